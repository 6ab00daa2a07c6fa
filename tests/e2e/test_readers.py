"""Text and pprof inputs as people really have them, merged and filtered, and broken ones."""

import gzip
import os
import re

import pytest

from harness import pprof
from harness.consumers import go_pprof
from harness.folded import Folded
from harness.programs import WORKLOADS, go_build, sh
from harness.run import refusal, report, stacktally

FOLDED = "app;main;café 3\napp;main;f(int, long) 40\nmy thr;[truncated];g 5\n"
SCRIPT = """\
my thr 12  100/101 [001]  50.000100:    1000000 cpu-clock:u:
\t            1221 café+0xa1 (inlined)
\t            1221 outer(int (*)(long))+0xa1 (/opt/app (deleted))
\t    7f9ca5486ec5 [unknown] (/lib/libz.so.1)

dd  102/102 [000]  50.000200:          7 page-faults:
\t            1000 other (/bin/dd)

dd  102/102 [000]  50.001100:    1000000 cpu-clock:u:
\tffffffff8103d0ca vfs_read+0x1 ([kernel.kallsyms])
\t               0 [unknown] ([unknown])
"""
SCRIPT_FOLDED = "dd;[unknown];vfs_read 1\nmy thr 12;[libz.so.1];outer(int (*)(long));café 1\n"
MAPS = """\
Attaching 1 probe...

@[,\x20
    café+4
    main+20
, app]: 3
@[
    vfs_read+7
    entry_SYSCALL_64_after_hwframe+118
,\x20
    0x7f3f59aa624a
, my thr]: 40
"""
MAPS_FOLDED = "app;main;café 3\nmy thr;[unknown];entry_SYSCALL_64_after_hwframe;vfs_read 40\n"

SAVED_AS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "comments": lambda text: ("# rate 99\n\n" + text + "\n  \n# end 1\n").encode(),
    "trailing_blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no_last_newline": lambda text: text.rstrip().encode(),
    "spaces_for_tabs": lambda text: text.expandtabs().encode(),
    "no_indent": lambda text: "\n".join(map(str.strip, text.splitlines())).encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16_big": lambda text: text.encode("utf-16-be"),
    "latin1": lambda text: text.encode("latin-1"),
    "gzip_joined": lambda text: b"".join(
        gzip.compress(line.encode()) for line in text.splitlines(True)
    ),
    "gzip_utf16": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [(FOLDED, FOLDED), (SCRIPT, SCRIPT_FOLDED), (MAPS, MAPS_FOLDED)],
    ids=["folded", "script", "bpftrace"],
)
def test_text_as_it_is_saved(tmp_path, form, text, expected):
    (tmp_path / "in").write_bytes(SAVED_AS[form](text))
    assert report(tmp_path / "in") == expected
    with open(tmp_path / "in") as source:
        assert report("-", stdin=source) == expected


def piped(text, *args):
    return stacktally("report", *args, input=text, stdin=None)


def test_folded_details():
    assert piped("a;b\t2\na;b   3\n a;b 5.0\na;c 0\n").stdout == "a;b 10\n"
    assert "rounded" in piped("a;b 1.5\n").stderr
    assert "two numbers" in piped("a;b 1 2\na;c 3 4\n").stderr
    marked = "p;f;g_[i];h_[i];j_[j];k_[k] 1\n"
    assert piped(marked, "--annotate").stdout == marked
    assert piped(marked, "--no-inline").stdout == "p;f;j;k 1\n"
    assert piped(marked, "-K").stdout == "p;k 1\n" and piped(marked, "-U").stdout == "p;f;g;h;j 1\n"
    assert piped("").stdout == "" and "no samples" in piped("").stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("java 19983 cycles:\nffff8103d0ca write_msr ([kernel.kallsyms])\n", "java;write_msr 1\n"),
        ("      dd 7  1.5:   250000 cpu-clock:  1f read+0x1 (/c.so)\n" * 2, "dd;read 2\n"),
        ("w 1  345 \n\t 10 f\n\t 20 main\n\nw 1  345 \n\t 10 f\n", "w 1;f 1\nw 1;main;f 1\n"),
        ("a 1 [000] 2.5: raw_syscalls:sys_exit: NR 0 = 1\n\t 10 f (/a)\n", "a;f 1\n"),
        ("a 1 2.5: 1 cs:\n\t 10 in\n  x.c:6 (inlined)\n\t 10 out (/a)\n  x.c:9\n", "a;out;in 1\n"),
        (
            "a 1 2.5: 3 cs:\n\t 10 f (/a)\n\n" * 3 + "a 1 2.6: 27 cs:\n\t 10 g (/a)\n",
            "a;f 1\na;g 3\n",
        ),
    ],
)
def test_perf_script_layouts(text, expected):
    assert piped(text).stdout == expected


@pytest.mark.parametrize(
    "name", ["tick 0.5: a", "t 1 0.5: a", "a 1 b: c", "0.500000: x", "w [001] 2.5:", "2026-12-25 x"]
)
@pytest.mark.parametrize(
    "fields",
    [
        " 4001   100.000001:    1001001 cpu-clock: ",
        " 4000/4001  [001]   100.000001001: cpu-clock: ",
        " 4001 2026-12-25 02:00:01.000001   100.000001:    1001001 cpu-clock: ",
        " 4001 2026-12-25 02:00:01.000001    1001001 cpu-clock: ",
        " 4001   100.000001: app:log: at 7 5.000000: x: y",
    ],
)
def test_perf_script_names_that_look_like_fields(name, fields):
    done = piped(f"{name} {fields}\n\t 10 f (/a)\n", "--group-by", "process,tid")
    assert done.stdout == f"{name};4001;f 1\n"


def test_perf_script_with_deferred_chains():
    sample = "a 1 2.000000: 1 cs:\n\t ffffffff81000000 k ([kernel.kallsyms])\n"
    sample += "\t b00000006 (cookie) ([unknown])\n\n"
    assert piped(sample).stdout == "a;[truncated];k 1\n"
    apart = sample + "a 1 2.000001: DEFERRED CALLCHAIN [cookie: b00000006]\n\t 10 f (/a)\n"
    assert "--no-merge-callchains" in refusal("report", input=apart, stdin=None)


def weighted(periods):
    return "".join(
        f"a 1 2.000000: {period} cycles:\n\t 10 {name} (/a)\n\n"
        for name, each in periods.items()
        for period in each
    )


@pytest.mark.parametrize(
    "periods",
    [
        {"f": [1], "g": [1, 8], "h": [100000] * 10, "i": [300000] * 10},
        {"f": [2] * 22, "g": [1]},
        {"f": [1] * 14, "g": [2] * 9},
        {"f": [2**61], "g": [2**60, 1], "h": [1]},
    ],
)
def test_uneven_periods_keep_counts_and_weights(tmp_path, periods):
    (tmp_path / "in").write_text(weighted(periods))
    report(tmp_path / "in", "-o", tmp_path / "p.pb.gz")
    samples, weights = sum(map(len, periods.values())), {n: sum(p) for n, p in periods.items()}
    for path in tmp_path / "in", tmp_path / "p.pb.gz":
        folded = Folded.parse(report(path))
        assert folded.total == samples and folded.frames == set(periods)
        assert f"\ntotals: {samples}\n" in report(path, "-f", "callgrind")
        assert report(path, "--weights") == "".join(f"a;{n} {w}\n" for n, w in weights.items())
        text = report(path, "-f", "text")
        assert text.startswith(f"{samples} samples of cycles")
        for name, weight in weights.items():
            assert re.search(rf" {100 * weight / sum(weights.values()):.1f}%  {name} ", text)
        assert " cycles, 100" in report(path, "-f", "svg")


def test_light_stacks_take_their_counts_from_the_heavy():
    done = piped(weighted({"f": [1], "g": [1, 8], "h": [100000] * 10, "i": [300000] * 9}))
    assert done.stdout == "a;f 1\na;g 1\na;h 5\na;i 15\n"
    assert "gain 9% of the total" in done.stderr and "--weights" in done.stderr
    assert not piped(weighted({"f": [1], "g": [1000] * 200})).stderr


ROOTLESS = "main 2\nmain;f 6\nworker;main 1\n"


def total_of(name, text):
    found = re.search(rf"^ +[\d.]+% +([\d.]+)%  {name}$", text, re.M)
    return found and float(found[1])


def test_first_frames_count_as_functions_where_nothing_tells(tmp_path):
    assert piped(ROOTLESS).stdout == ROOTLESS
    piped(ROOTLESS, "-o", tmp_path / "p.pb.gz")
    for text in piped(ROOTLESS, "-f", "text").stdout, report(tmp_path / "p.pb.gz", "-f", "text"):
        assert total_of("main", text) == 100 and total_of("worker", text) == 11.1
    told = piped(ROOTLESS, "-f", "text", "--first-frame", "process").stdout
    assert total_of("f", told) == 66.7 and not total_of("worker", told)
    evident = piped("app;_start;main 5\napp;f 1\n", "-f", "text").stdout
    assert total_of("main", evident) == 83.3 and not total_of("app", evident)


def test_first_frames_that_may_be_functions_are_one_node_of_a_graph():
    graph = piped(ROOTLESS, "-f", "dot").stdout
    assert r'"main\ntotal 100.00%\nself 33.33%"' in graph and "[group]" not in graph
    assert graph.count("ellipse") == 1
    assert "main: self 33.33%, total 100.00%" in piped(ROOTLESS, "--source", "main").stdout


def test_entry_point_is_not_taken_for_a_process():
    text = piped("ret_from_fork_asm;ret_from_fork;f 1\n" + ROOTLESS, "-f", "text").stdout
    assert total_of("main", text) == 90


def test_first_frames_that_are_said_to_be_functions():
    said = ["--first-frame", "function"]
    assert piped(ROOTLESS, *said).stdout == ROOTLESS
    assert piped(ROOTLESS, *said, "--group-by", "none").stdout == ROOTLESS
    assert (
        piped("k_[k];f_[i] 1\nu 1\n", *said, "-K", "--no-inline").stdout == "[no frames] 1\nk 1\n"
    )
    assert "process" not in piped(ROOTLESS, *said, "-f", "text").stdout
    assert "process or function" in refusal("report", "--first-frame", "x", status=2)


def test_perf_script_cut_within_a_frame():
    done = piped(SCRIPT[: SCRIPT.index("_read+")])
    assert "cut short" in done.stderr and "vfs" not in done.stdout


def test_events_are_chosen_and_never_summed():
    assert "not 1 of page-faults; -e chooses" in piped(SCRIPT).stderr
    assert piped(SCRIPT, "-e", "page-faults").stdout == "dd;other 1\n"
    assert piped(
        SCRIPT, "-e", "cpu-clock", "--group-by", "tid", "--focus", "caf"
    ).stdout.startswith("101;")
    assert "2 of cpu-clock:u" in refusal("report", "-e", "cycles", input=SCRIPT, stdin=None)


PPROF = pprof.encode({"p;main;f": 3})
BROKEN = {
    "no_count": (b"a;b 1\n\na;c\n", "in:3: the line ends in 'a;c'"),
    "negative": (b"a;b -1\n", "in:1: "),
    "huge_count": (b"a;b 99999999999999999999\n", "in:1: "),
    "huge_sum": (b"a;b 9000000000000000000\n" * 3, "limit of 2^63"),
    "nul": (b"abc;b 1\na\0b 1\n", "in:2: a NUL byte"),
    "escape": (b"abc \x1b[2J\n", r"\x1b[2J"),
    "long_line": (b"a" * (17 << 20) + b" 1\n", "limit of 16 MiB"),
    "deep": (b"a;" * 70000 + b"b 1\n", "limit of 65536 frames"),
    "stray_line": (SCRIPT.encode() + b"Warning: lost chunks\n", "in:12: 'Warning"),
    "odd_utf16": (FOLDED.encode("utf-16") + b"x", "UTF-16 is broken"),
    "cut_gzip": (gzip.compress(FOLDED.encode())[:-9], "cut short"),
    "bad_checksum": (gzip.compress(PPROF)[:-8] + bytes(8), "corrupt"),
    "bomb": (gzip.compress(PPROF) + gzip.compress(bytes(64 << 20)) * 17, "limit of 1 GiB"),
    "cut_pprof": (PPROF[:-1], "at byte "),
    "dangling_id": (
        PPROF + pprof.message((2, pprof.message((1, 99), (2, 1), (2, 1)))),
        "refers to nothing",
    ),
    "negative_value": (pprof.encode({"p;f": -3}), "negative"),
    "program": (b"\x7fELF\2\1\1", "is a program"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_broken_input_is_refused(tmp_path, case):
    contents, cause = BROKEN[case]
    (tmp_path / "in").write_bytes(contents)
    assert cause in refusal("report", "in", "-o", "out.folded", cwd=tmp_path)
    assert os.listdir(tmp_path) == ["in"]


def test_mixed_rates_are_weighted_by_time(tmp_path):
    slow = pprof.write(tmp_path / "slow", {"a;f": 990}, hertz=99)
    fast = pprof.write(tmp_path / "fast", {"b;g": 9990}, hertz=999)
    assert report(slow, fast) == "a;f 9990\nb;g 9990\n"
    report(slow, fast, "-o", tmp_path / "both.pb.gz")
    assert report(tmp_path / "both.pb.gz") == "a;f 9990\nb;g 9990\n"
    assert "2.00 cores" in report(slow, fast, "-f", "text")
    later = pprof.write(tmp_path / "later", {"b;g": 1000}, start=10**9 + 500)
    assert "in 20.0 s" in report(slow, later, "-f", "text")


def test_mixed_units_are_refused(tmp_path):
    (tmp_path / "bare").write_text("c;h 100\n")
    slow, fast = (
        pprof.write(tmp_path / str(hertz), {"a;f": 10}, hertz=hertz) for hertz in (100, 1000)
    )
    cycles = pprof.write(tmp_path / "cycles", {"a;f": 10}, kind=("cycles", "count"))
    assert "cpu/nanoseconds and cycles/count" in refusal("report", slow, cycles)
    assert "different units" in refusal("report", cycles, tmp_path / "bare")
    assert "-F" in refusal("report", slow, fast, tmp_path / "bare")
    assert "100 Hz" in stacktally("report", slow, tmp_path / "bare").stderr
    assert report(slow, tmp_path / "bare", "-F", 50) == "a;f 10\nc;h 200\n"


def test_filters_see_the_merged_inputs(tmp_path):
    (tmp_path / "in").write_text("a;f;x 3\na;g 4\nb;f 1\n")
    twice = [tmp_path / "in"] * 2
    assert report(*twice, "--min-count", 7) == "a;g 8\n"
    assert report(*twice, "--where", "process=b*", "--group-by", "none") == "f 2\n"
    assert report(*twice, "--focus", "^f$", "--ignore", "x") == "b;f 2\n"
    assert "no sample has the label pid" in stacktally("report", *twice, "--group-by", "pid").stderr
    assert "'colour'" in refusal("report", *twice, "--group-by", "colour", status=2)


def test_gos_own_profiles(tmp_path):
    go_build(tmp_path / "selfprof", WORKLOADS / "selfprof/main.go")
    sh(tmp_path / "selfprof", "cpu", "heap", cwd=tmp_path)
    folded = Folded.parse(report(tmp_path / "cpu"))
    assert folded.roots == {"selfprof"}
    assert folded.through("main.grind").total == go_pprof(tmp_path / "cpu")["main.grind"][0] > 5
    assert Folded.parse(report(tmp_path / "cpu", "--group-by", "tenant")).through(
        "main.grind"
    ).roots == {"blue"}
    heap = Folded.parse(report(tmp_path / "heap", "-e", "inuse_space"))
    assert heap.through("main.grind").total == pytest.approx(8 << 20, rel=0.1)
    assert "different units" in refusal("report", tmp_path / "cpu", tmp_path / "heap")
