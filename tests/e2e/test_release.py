"""The two promises, against each release as git's history has it.

1. What was written against a release's commands, options, formats or library keeps working.
2. What was stored with a release opens whole.

Later versions may add, so most comparisons ask only that all of the old is in the new.
"""

import collections
import gzip
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BUILD, ROOT, STACKTALLY, builds, pprof
from harness.agent import DUMP, sum_of, until
from harness.folded import Folded
from harness.ingest import Ingest, fields
from harness.programs import WORKLOADS, sh
from harness.run import TIMEOUT, running

DIRECT = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}


def run(program, *args, **options):
    options = {"stdin": subprocess.DEVNULL, "env": DIRECT, "timeout": TIMEOUT, **options}
    return subprocess.run(list(map(str, [program, *args])), capture_output=True, **options)


def output(program, *args, **options):
    done = run(program, *args, **options)
    assert done.returncode == 0, f"{program} {args}: {done.stderr}"
    return done.stdout.decode()


@dataclass
class Release:
    source: Path

    @property
    def program(self):
        return self.source / "build/stacktally"

    @property
    def both(self):
        return self.program, STACKTALLY

    def same_output(self, *args, **options):
        old, new = (output(program, *args, **options) for program in self.both)
        assert old and new == old, args
        return new


@pytest.fixture(scope="module", params=builds.RELEASES)
def release(request):
    if os.geteuid():
        pytest.skip("NOT TESTED: loading BPF programs needs root; run sudo make check")
    commit = builds.RELEASES[request.param]
    try:
        return Release(builds.release(commit))
    except builds.NoHistoryError as why:
        pytest.skip(f"NOT TESTED: the release {commit} is built from git's history ({why})")


def lacks(new, old, path=""):
    """The places where the JSON `new` does not have what `old` has."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lacks(new.get(key), old[key], f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [at for i, item in enumerate(old) for at in lacks(new[i], item, f"{path}/{i}")]
    return [] if new == old else [f"{path}: {old!r} is now {new!r}"]


def shape(value, path=""):
    """The keys of some JSON, with the kinds of their values."""
    if isinstance(value, dict):
        return {path}.union(*(shape(item, f"{path}/{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path + "[]"}.union(*(shape(item, path + "[]") for item in value))
    return {f"{path}: {'int' if isinstance(value, float) else type(value).__name__}"}


def contents(path):
    """All that a pprof file says, without the numbers by which its parts refer to each other."""
    top = list(fields(gzip.decompress(path.read_bytes())))
    strings = [value for number, value in top if number == 6]
    # By field: where strings are meant, and the messages that numbers refer to.
    texts = {1: {1, 2}, 3: {5, 6}, 5: {2, 3, 4}, 11: {1, 2}, "label": {1, 2, 4}}
    known = {3: {}, 4: {}, 5: {}}

    def numbers(packed):
        if isinstance(packed, int):
            return [packed]
        varints = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", packed)
        return [next(fields(b"\x08" + varint))[1] for varint in varints]

    def read(kind, message):
        found = []
        for number, value in fields(message):
            if number in texts.get(kind, ()):
                value = strings[value]
            elif (kind, number) in {(4, 2), ("line", 1)}:
                value = known[3 if kind == 4 else 5][value]
            elif (kind, number) in {(4, 4), (2, 3)}:
                value = read("line" if kind == 4 else "label", value)
            elif kind == 2:
                value = tuple(known[4][n] if number == 1 else n for n in numbers(value))
            found.append((number, value))
        return tuple(found)

    for kind in 3, 5, 4:
        for parts in (read(kind, value) for number, value in top if number == kind):
            known[kind][dict(parts)[1]] = tuple(part for part in parts if part[0] != 1)
    said = [(number, read(number, value)) for number, value in top if number in (1, 2, 11)]
    said += [(13, strings[n]) for number, value in top if number == 13 for n in numbers(value)]
    return collections.Counter(said + [field for field in top if field[0] in (9, 10, 12)])


@pytest.fixture(scope="module")
def stored(release, program, tmp_path_factory):
    """Profiles by the release, with every kind of frame, in each format that can be read."""
    folder = tmp_path_factory.mktemp("stored")
    programs = [program("inlined.c", "-g"), program("generated.c"), WORKLOADS / "chain.py"]
    script = '"$0" 0.1; "$1" 0.1 anonymous; /usr/bin/python3 "$2" split 0.1; sleep 0.05'
    script += "; dd if=/dev/zero of=/dev/null bs=1M count=2000"
    for name, options in {"cpu": [], "wall": ["--wall", "--no-inline"]}.items():
        files = ["-o", f"{name}.pb.gz", "-o", f"{name}.folded", "--annotate"]
        args = ["record", "-F", 999, *options, *files, "--", "sh", "-c", script, *programs]
        output(release.program, *args, cwd=folder)
    text = (folder / "cpu.folded").read_text()
    assert all(mark in text for mark in ["_[k]", "_[i]", "_[j]", "heavy"])
    assert "[off-cpu]" in (folder / "wall.folded").read_text()
    return folder


@pytest.mark.parametrize("name", ["cpu", "wall"])
def test_stored_profiles_open_whole(release, stored, tmp_path, name):
    folded, kept = stored / f"{name}.folded", stored / f"{name}.pb.gz"
    for path in folded, kept:
        assert output(STACKTALLY, "report", path, "--annotate") == folded.read_text()
    keys = "host,pod,container,cgroup,process,pid,thread,tid"
    release.same_output("report", kept, "--group-by", keys)
    # Whatever today's reader dropped, today's writer could not write again.
    output(STACKTALLY, "report", kept, "-o", tmp_path / "again.pb.gz")
    assert not contents(kept) - contents(tmp_path / "again.pb.gz")


@pytest.mark.parametrize("name", ["cpu.pb.gz", "wall.pb.gz", "cpu.folded"])
@pytest.mark.parametrize("part", [("--ignore", "<module>"), ("--focus", "^split$")], ids=str)
def test_formats_are_written_as_before(release, stored, name, part):
    """Without Python's imports: the release's graphs make one function of every <module>."""
    for kind in "folded", "callgrind", "gprof", "dot", "json":
        options = ["-f", kind, *(part if kind not in ("folded", "json") else ())]
        old, new = (output(p, "report", stored / name, *options) for p in release.both)
        if kind == "json":
            assert not lacks(json.loads(new), json.loads(old))
        else:
            old, new = (re.sub(r"stacktally \d[\d.]+", "", text) for text in (old, new))
            assert new == old, kind


def test_names_of_files_give_the_same_formats(release, stored, tmp_path):
    said = output(release.program, "report", "--help")
    listed = re.findall(r"^ {20,}(\w+) +(\S*\*.*)$", said, re.M)
    assert len(listed) >= 9
    for kind, patterns in listed:
        written = run(STACKTALLY, "report", stored / "cpu.folded", "-f", kind).stdout
        for pattern in patterns.split(", "):
            path = tmp_path / pattern.replace("*", "p")
            output(STACKTALLY, "report", stored / "cpu.folded", "-o", path)
            assert written and path.read_bytes() == written, pattern


def test_filters_select_the_same(release, stored):
    for options in [
        "-U",
        "-K",
        "--no-inline",
        "--group-by none",
        "--where process=py* --where process=dd",
        "--focus heavy|light --ignore light",
        "--min-count 2",
        "--top 3",
        "-e samples",
        "-f dot --node-threshold 10% --edge-threshold 5% --ignore <module>",
        "cpu.folded -F 99",
    ]:
        release.same_output("report", "cpu.pb.gz", *options.split(), cwd=stored)


# For each name that help gives to a value, the forms that the manual allows.
VALUES = {
    "PID,...": ["1", "1,2", "1 2\n3"],
    "TID,...": ["1,2"],
    "LIST": ["0,2-5"],
    "TIME": ["90m", "1h30m", "7d"],
    "TIME..TIME": ["01:00..02:00"],
    "HZ": ["99"],
    "N": ["5"],
    "SIZE": ["500M", "1G"],
    "PERCENT": ["5%", "0.5%"],
    "KEY": ["self", "total", "address", "none"],
    "KEY,...": ["none", "process,pid,thread,tid,cgroup,container,pod,host"],
    "KEY=VALUE": ["env=prod"],
    "KEY=GLOB": ["process=a*"],
    "FORMAT": ["folded", "json", "text", "html", "svg"],
    "DIR": ["."],
    "URL": ["http://127.0.0.1:1"],
    "record --duration": ["30", "30s", "500ms", "100us", "1h30m"],
    "record --frequency": ["99", "max"],
    "record --config": ["/dev/null"],
}
NEEDS = {"--sudo": ["--host", "localhost"], "--remote-path": ["--host", "localhost"]}


def test_every_command_and_option_is_taken(release):
    """With --help, the options are parsed and nothing is done."""
    commands = re.findall(r"^  (\w+) ", output(release.program, "--help"), re.M)
    lines = [["--version"], ["-V"], ["-h"], *(["help", command] for command in commands)]
    for command in commands:
        assert run(STACKTALLY, command, "--no-such-option", "--help").returncode == 2
        said = output(release.program, command, "--help")
        found = re.findall(r"^  (?:(-\w), |    )(--[\w-]+)(?: ([A-Z][^a-z\s]*)(?= ))?", said, re.M)
        assert len(found) == len(re.findall(r"^ {2,6}-", said, re.M)) > 0
        for letter, option, value in found:
            forms = VALUES.get(f"{command} {option}", VALUES.get(value, ["x"]))
            spellings = [[name, *forms[:1] * bool(value)] for name in (letter, option) if name]
            spellings += [[f"{option}={form}"] for form in forms if value]
            lines += [[command, *words, *NEEDS.get(option, []), "--help"] for words in spellings]
    refused = [line for line in lines if run(STACKTALLY, *line).returncode]
    for line in refused:
        output(release.program, *line)  # or the fault is in VALUES
    assert len(lines) > 300 and not refused


def test_exit_statuses(release, tmp_path):
    for name, count in {"before": 1000, "after": 3000}.items():
        pprof.write(tmp_path / name, {"app;main;f": count, "app;main;g": 1000})
    (tmp_path / "damaged").write_bytes((tmp_path / "before").read_bytes()[:-20])
    for status, *args in [
        (0, "diff", "after", "before", "--fail-above", "5%"),
        (0, "completion", "bash"),
        (0, "manual", "record"),
        (1, "report", "missing"),
        (1, "report", "damaged"),
        (2,),
        (2, "no-such-command"),
        (2, "report", "before", "-U", "-K"),
        (2, "diff", "before"),
        (3, "diff", "before", "after", "--fail-above", "5%"),
        (7, "record", "-o", "p", "--", "sh", "-c", "exit 7"),
        (128 + 9, "record", "-o", "p", "--", "sh", "-c", "kill -9 $$"),
    ]:
        assert [run(p, *args, cwd=tmp_path).returncode for p in release.both] == [status] * 2, args


def test_diffs_are_written_as_before(release, tmp_path):
    before = pprof.write(tmp_path / "a", {"app;main;f": 1000, "app;main;gone": 50})
    after = pprof.write(tmp_path / "b", {"app;main;f": 900, "app;main;f;new": 20}, hertz=200)
    for scale in [], ["--share"]:
        release.same_output("diff", before, after, *scale)
        args = ["diff", before, after, "-f", "json", "--fail-above", "50%", *scale]
        old, new = (json.loads(output(program, *args)) for program in release.both)
        assert old["verdict"] and not lacks(new, old)


@pytest.mark.parametrize("mode", [[], ["--off-cpu"]], ids=["cpu", "off-cpu"])
def test_counters_keep_their_keys(release, program, tmp_path, mode):
    found = []
    for recorder in release.both:
        files = ["-o", tmp_path / "p.folded", "--stats", tmp_path / "stats"]
        script = ["sh", "-c", '"$0" 0.1; sleep 0.05', program("split.c", "-s")]
        output(recorder, "record", "-F", 499, "-U", *mode, *files, "--", *script)
        found.append(json.loads((tmp_path / "stats").read_text()))
    old, new = found
    # Which binaries lack names, if any, is up to the samples.
    either = {key for key in shape(old) if "[]/" in key and not new["unnamed_binaries"]}
    assert shape(old) - either <= shape(new)
    assert not lacks(new, {key: old[key] for key in ["event", "frequency", "period", "unit"]})


def test_check_keeps_its_keys_and_names(release):
    old, new = (json.loads(output(p, "check", "--json")) for p in release.both)
    assert shape(old) <= shape(new) and new["ok"]
    assert {check["name"] for check in old["checks"]} <= {check["name"] for check in new["checks"]}
    assert {check["status"] for check in new["checks"]} <= {"ok", "warn", "fail"}


def test_plain_tables_keep_their_columns(release, program):
    args = ["top", "--batch", "-U", "--", program("split.c"), 0.2]
    old, new = (re.search(r"^.*Self.*$", output(p, *args), re.M)[0].split() for p in release.both)
    assert new == old


CONFIG = """\
# Each way to write a line.
dir = dumps
interval 1s
--frequency=499  # a comment
format = 'pprof,folded'
hostname = web-1.example
label = env=prod
label = "team=a #1"
no-inline
debuginfod = false
user = yes
keep = 7d
metrics-file = metrics
stats = stats
"""


def run_agent(program, home, load, server, dumps, awaited=()):
    """Runs until `dumps` more have samples, and the `awaited` ones have left the queue."""

    def count():
        return sum(path.stat().st_size > 0 for path in home.glob("dumps/web*.folded"))

    def done():
        return count() >= goal and not any((home / "dumps/.push" / n).exists() for n in awaited)

    goal = count() + dumps
    args = ["record", "--config", "config", "-p", load, "--push", server.url]
    with running(program, *args, cwd=home, env=DIRECT) as agent:
        until(lambda: done() or agent.poll() is not None)
        agent.terminate()
        assert agent.wait(TIMEOUT) == 0


@pytest.fixture(scope="module")
def agents_home(release, program, tmp_path_factory):
    """What the release's agent leaves when its server has been down."""
    home = tmp_path_factory.mktemp("agent")
    (home / "config").write_text(CONFIG)
    with Ingest(then=503) as server, running(program("split.c"), 600) as load:
        run_agent(release.program, home, load.pid, server, dumps=2)
    return home


def test_dump_folder_opens_whole(release, agents_home, tmp_path):
    dumps = agents_home / "dumps"
    files = sorted(dumps.glob("*.folded"))
    assert Folded.parse(release.same_output("report", dumps)).stacks == sum_of(files).stacks
    release.same_output("report", dumps, "--timeline")
    middle = DUMP.match([path for path in files if path.stat().st_size][-1].name)[2]
    release.same_output("report", dumps, "--since", middle, "--group-by", "host")
    release.same_output("diff", dumps, "--before", f"..{middle}", "--after", f"{middle}..")
    # As with -f folded, where the names of the files are all that tells the time.
    for path in files:
        shutil.copy(path, tmp_path)
    assert Folded.parse(release.same_output("report", tmp_path)).stacks == sum_of(files).stacks


def test_upgraded_agent_takes_up_the_config_and_the_queue(release, agents_home, program, tmp_path):
    stored = {path.name: path.read_bytes() for path in agents_home.glob("dumps/web*")}
    queued = {path.name for path in agents_home.glob("dumps/.push/*")}
    started = max(dict(fields(gzip.decompress(stored[name])))[9] for name in queued)
    found = []
    for number, agent in enumerate(release.both):
        home = Path(shutil.copytree(agents_home, tmp_path / str(number)))
        (home / "metrics").unlink()
        with Ingest() as server, running(program("split.c"), 600) as load:
            run_agent(agent, home, load.pid, server, dumps=1, awaited=queued)
        dumps = {path.name: path.read_bytes() for path in home.glob("dumps/web*")}
        assert stored.items() < dumps.items()
        added = [DUMP.fullmatch(name) for name in dumps.keys() - stored.keys()]
        stats = json.loads((home / "stats").read_text())
        pushes = sorted((p for p in server.taken if p.time <= started), key=lambda p: p.time)
        for index, push in enumerate(pushes):
            (home / f"{index}.pushed").write_bytes(push.body)
        pushed = Folded.parse(output(release.program, "report", *home.glob("*.pushed")))
        assert pushed.stacks == sum_of(agents_home.glob("dumps/*.folded")).stacks
        lines = (home / "metrics").read_text().splitlines()
        found.append(
            {
                "files": sorted({(name[1], name[4]) for name in added}),
                "frequency": stats["frequency"],
                "keys": dict.fromkeys(shape({**stats, "unnamed_binaries": []}), True),
                "queries": [push.query for push in pushes],
                "labels": [dict.fromkeys(push.label_keys, True) for push in pushes],
                "metrics": dict(line.split()[2:] for line in lines if line.startswith("# TYPE")),
                "series": {line.split()[0]: True for line in lines if not line.startswith("#")},
            }
        )
    old, new = found
    assert old["frequency"] == 499 and len(old["metrics"]) > 10 and not lacks(new, old)


def test_packaged_config_file_is_taken(release, tmp_path):
    text = (release.source / "src/packaging/stacktally.conf").read_text()
    (tmp_path / "token").write_text("t0ken\n")
    text = text.replace("/etc/stacktally.credentials", str(tmp_path / "token"))
    (tmp_path / "config").write_text(re.sub(r"^#(?=\S)", "", text, flags=re.M))
    # --help has the file read and checked, and starts nothing.
    for program in release.both:
        output(program, "record", "--config", tmp_path / "config", "--help")
    (tmp_path / "config").write_text(text + "keep = 7\n")
    assert run(STACKTALLY, "record", "--config", tmp_path / "config", "--help").returncode == 2


def test_library_keeps_its_symbols_and_declarations(release, tmp_path):
    old, new = (folder / "libstacktally.so" for folder in (release.source / "build", BUILD))
    was, now = (set(re.findall(r" T (\w+)@+(\S+)", sh("nm", "-D", path))) for path in (old, new))
    # A released version gains nothing, or a new program would start with an old library, and fail.
    versions = {version for _, version in was}
    assert was and {(name, version) for name, version in now if version in versions} == was
    # Two declarations of one function must agree.
    header = (release.source / "include/stacktally.h").read_text()
    (tmp_path / "both.c").write_text(
        "#include <stacktally.h>\n" + header.replace("STACKTALLY_", "RELEASED_")
    )
    sh("gcc", "-std=c99", "-Werror", "-fsyntax-only", "-I", ROOT / "include", tmp_path / "both.c")


def link_to_release(release, code, path):
    """Builds `code` with the release's header and library, and gives how to load either library."""
    path.with_suffix(".c").write_text(code)
    flags = ["-I", release.source / "include", "-L", release.source / "build", "-lstacktally"]
    sh("gcc", path.with_suffix(".c"), *flags, "-o", path)
    old, new = ({"LD_LIBRARY_PATH": str(folder)} for folder in (release.source / "build", BUILD))
    assert f"=> {BUILD}/libstacktally.so" in sh("ldd", path, env=new)
    return old, new


def test_example_of_the_library_runs_without_a_new_build(release, program, tmp_path):
    (code,) = re.findall(r"```c\n(.*?)```", (release.source / "docs/library.md").read_text(), re.S)
    _, today = link_to_release(release, code, tmp_path / "example")
    with running(program("split.c"), 600) as load:
        said = output(tmp_path / "example", load.pid, tmp_path / "p.pb.gz", env=today)
    saved = Folded.parse(output(STACKTALLY, "report", tmp_path / "p.pb.gz"))
    assert sum(int(line.split()[0]) for line in said.splitlines()) == saved.total
    assert saved.through("main", "heavy")


def test_library_reads_and_names_as_before(release, stored, program, tmp_path):
    code = (release.source / "tests/workloads/client.c").read_text()
    code = code.replace("STACKTALLY_VERSION", "stacktally_version()")
    libraries = link_to_release(release, code, tmp_path / "client")
    binary = program("inlined.c", "-g")
    main = int(re.search(r"^(\w+) T main$", sh("nm", binary), re.M)[1], 16)
    for args in [
        ("read", stored / "cpu.pb.gz"),
        ("read", stored / "wall.folded"),
        ("name", binary, *range(main, main + 64, 4)),
    ]:
        old, new = (output(tmp_path / "client", *args, env=env).splitlines() for env in libraries)
        assert sorted(new) == sorted(old) and any(" main@" in line for line in old)
