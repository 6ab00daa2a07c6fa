"""What bpftrace and V8 write, and the files of other tools that are refused by name."""

import collections
import json
import re

import pytest

from harness.folded import Folded
from harness.programs import WORKLOADS, go_build, sh
from harness.run import refusal, report, running, stacktally


def piped(text, *args):
    return stacktally("report", *args, input=text, stdin=None)


def refused(text, *args):
    return refusal("report", *args, input=text, stdin=None)


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize(
    "keys",
    ["kstack, ustack, comm", "pid, comm, ustack, kstack", "comm, ustack(perf), kstack(perf)"],
)
def test_bpftraces_own_output(program, tmp_path, form, keys):
    binary = program("split.c", "-fno-omit-frame-pointer")
    with (
        running(binary, 600) as split,
        running("dd", "if=/dev/zero", "of=/dev/null", "bs=1M") as dd,
    ):
        script = f"""profile:hz:499 /pid == {split.pid} || pid == {dd.pid}/ {{
            @all = count(); @by_name[comm] = count(); @sizes = hist(3); @stacks[{keys}] = count();
            if (pid == {split.pid}) {{ @split++; }} else {{ @dd++; }}
            if (@split > 100 && @dd > 100) {{ exit(); }}
        }}"""
        text = sh("bpftrace", "-f", form, "-e", script)
    (tmp_path / "in").write_text(text)
    done = stacktally("report", tmp_path / "in", "--annotate")
    folded = Folded.parse(done.stdout)
    stacks = text[text.index("@stacks") :]
    counts = re.findall(r"\]: (\d+)$" if form == "text" else r'": (\d+)[,}]', stacks, re.M)
    assert folded.total == sum(map(int, counts)) > 200 and not done.stderr
    assert folded.roots == {"split", "dd"}
    # bpftrace loses any stack that meets another in its map, be it the heaviest.
    assert folded.through("main", "heavy") and folded.through("vfs_read_[k]")
    for stack in folded.stacks:
        in_kernel = [frame.endswith("_[k]") or frame == "[kernel]" for frame in stack]
        assert in_kernel == sorted(in_kernel), stack


MAPS = """\
Attached 2 probes
Tracing. Hit Ctrl-C to end.
^C
@a[]: 2
@a[
        [inlined] inner+0@/src/a.c:3
        operator+(int, int)+12@/src/a.c:9
        0x7f00aa
]: 5
@b[7,
\t4010 f+1 (/bin/app)
\t4020 0x4020 (/lib/libz.so)
,my thr]: 9
"""


def test_bpftraces_maps_are_chosen_and_never_summed():
    done = piped(MAPS, "--group-by", "none")
    assert done.stdout == "[no frames] 2\n[unknown];operator+(int, int);inner 5\n"
    assert "taking the map @a, and not @b" in done.stderr and "1 lines" in done.stderr
    assert piped(MAPS, "-e", "@b").stdout == "my thr;[libz.so];f 9\n"
    assert piped(MAPS, "-e", "b", "--group-by", "key1").stdout == "7;[libz.so];f 9\n"
    assert "choose from @a, @b" in refused(MAPS, "-e", "c")
    assert piped(MAPS.split("\n", 1)[1], "-e", "b").stdout == "my thr;[libz.so];f 9\n"
    assert piped("@[x];f 1\n").stdout == "@[x];f 1\n"


def test_bpftraces_doubtful_stack_has_the_order_of_the_others():
    """The kernel's own unwinder can stop at once, as it does in a thunk."""
    cut, whole = "@[\n  u+1\n, \n  k+1\n]: 1\n", "@[\n  v+1\n, \n  do_syscall_64+1\n]: 2\n"
    for text in (cut + whole, whole + cut):
        done = piped(text, "--group-by", "none")
        assert (done.stdout, done.stderr) == ("u;k 1\nv;do_syscall_64 2\n", "")


def test_bpftraces_doubtful_stacks_are_told_of():
    done = piped("@[\n  k+1\n, \n  u+1\n, app]: 4\n")
    assert done.stdout == "app;u;k 4\n" and "which of two stacks is the kernel's" in done.stderr
    assert piped("@[\n  0x10\n  0xffffffffffffffff\n]: 1\n", "-K").stdout == "[unknown] 1\n"
    assert piped("@[app, \n" + "  f+1\n" * 127 + "]: 1\n").stdout.startswith("app;[truncated];f;")


SCRIPT = """\
function spin(ms) { for (const end = Date.now() + ms; Date.now() < end; ); }
function deep(n) { return n ? deep(n - 1) + 1 : spin(200); }
function größe() { spin(200); }
größe();
deep(400);
"""


def test_nodes_own_profile(tmp_path):
    (tmp_path / "my app.js").write_text(SCRIPT)
    sh("node", "--cpu-prof", "--cpu-prof-name=p", "my app.js", cwd=tmp_path)
    written = json.loads((tmp_path / "p").read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in written["nodes"]}
    folded, leaves = Folded.parse(report(tmp_path / "p")), collections.Counter()
    for stack, count in folded.stacks.items():
        leaves[re.sub(r"^\(anonymous.*", "", stack[-1] if stack[1:] else "(root)")] += count
    assert leaves == collections.Counter(names[id] for id in written["samples"])
    assert folded.roots == {"node"} and folded.through("(anonymous my app.js:1)", "größe")
    assert folded.through("deep", "spin").whole == 0 and folded.through("größe").whole == 1
    seconds = (written["endTime"] - written["startTime"]) / 1e6
    assert f"samples of wall in {seconds:.1f} s" in report(tmp_path / "p", "-f", "text")
    assert f"{tmp_path}/my app.js" in report(tmp_path / "p", "-f", "callgrind")
    for encoding in "utf-8-sig", "utf-16":
        (tmp_path / "pretty").write_text(json.dumps(written, indent=2, sort_keys=True), encoding)
        assert report(tmp_path / "pretty") == report(tmp_path / "p")


def node(id, name, **more):
    return {"id": id, "callFrame": {"functionName": name, "url": "", "lineNumber": -1}, **more}


def tree(*nodes, **more):
    return json.dumps({"nodes": nodes, **more})


def test_cpuprofile_with_parents_and_hit_counts():
    text = tree(
        node(3, 'a"\U0001f600\ud800', parent=2, hitCount=4),
        node(2, "main", parent=1, hitCount=1, positionTicks=[{"x": [None, True, -1.5e-7]}]),
        node(1, "(root)"),
    )
    assert piped(text, "--group-by", "none").stdout == 'main 1\nmain;a"\U0001f600\ufffd 4\n'


REFUSED = {
    "no_stacks": ("Attaching 1 probe...\n\n@[dd]: 3\n", "no bpftrace map with a stack"),
    "histogram": ("@[\n  f+1\n]: \n[2, 4)  5 |@@|\n", "values that are no counts"),
    "waker": ("@[\n  asm_exc_a+1\n, \n  asm_exc_b+1\n]: 1\n", "stacks of several threads"),
    "cut_map": ("@[\n  f+1\n]: 1\n@[\n  g+1\n", "cut short within an entry"),
    "deep_map": ("@[\n" + "f\n" * 70000 + "]: 1\n", "limit of 65536 frames"),
    "cut_json": (tree(node(1, "f"))[:-5], "JSON is cut short"),
    "two_profiles": (tree(node(1, "f")) * 2, "more follows"),
    "nested": ('{"x":' + "[" * 100000, "JSON is malformed"),
    "negative": (tree(node(1, "f", hitCount=-1)), "JSON is malformed"),
    "dangling": (tree(node(1, "f"), samples=[2]), "a node that it does not have"),
    "same_id": (tree(node(1, "f"), node(1, "g")), "another's id"),
    "circle": (tree(node(1, "f", children=[1]), samples=[1]), "in a circle"),
    "jfr": ("FLR\0\0\2\0\1" + "\0" * 60, "Java Flight Recorder"),
    "jfr_text": ("jdk.ExecutionSample {\n  state = 1\n}\n", "JFR recording as text"),
    "jfr_json": ('{"recording": {"events": []}}', "JFR recording as JSON"),
    "perf_json": ('{"linux-perf-json-version": 1}', "perf data convert"),
    "v8_log": ("v8-version,11,3\ntick,0x10,5\n", "V8's log"),
    "bcc": ("Sampling at 9 Hertz of PID 7 by user stack for 1 secs.\n", "bcc's profile"),
    "speedscope": ('{"name": "p", "shared": {"frames": []}, "profiles": []}', "a speedscope file"),
    "trace": ('[{"name": "f", "ph": "X"}]', "a trace of Chrome"),
    "other_json": ('{"a": 1}', "is JSON, but neither"),
    "ftrace": ("# tracer: nop\n dd-7 [000] d..2. 5.000001: sched_switch: a\n", "ftrace's text"),
    "prose": ("Usage of tool:\n", "give folded stacks"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_read_is_named(case):
    text, cause = REFUSED[case]
    assert cause in refused(text)


@pytest.mark.parametrize("kind", ["json", "svg", "html", "callgrind"])
def test_our_own_reports_are_no_input(tmp_path, kind):
    piped("a;b 1\n", "-f", kind, "-o", tmp_path / "out")
    assert re.search("only written|made from", refusal("report", tmp_path / "out"))


def test_gos_profiles_as_text_are_named(tmp_path):
    go_build(tmp_path / "textprof", WORKLOADS / "textprof/main.go")
    for name, debug in ("heap", 1), ("goroutine", 1), ("goroutine", 2), ("block", 1), ("mutex", 1):
        assert re.search(r" is .*Go.*; ", refused(sh(tmp_path / "textprof", name, debug))), name
