"""The real consumers of each format find the figures that the folded stacks have."""

import json
import os
import pty
import re
import shutil

import pytest

from harness import STACKTALLY, pprof
from harness.callgrind import annotate
from harness.consumers import flamegraph, go_pprof, gprof2dot, graphviz, quietly
from harness.folded import Folded
from harness.programs import build_id, sh
from harness.run import record, report, running, stacktally
from harness.terminal import shown_on

ENDINGS = ["pb.gz", "json", "dot", "gprof", "txt", "callgrind"]


def outputs(folder):
    return [word for ending in ENDINGS for word in ("-o", folder / f"p.{ending}")]


@pytest.fixture
def run(program, tmp_path):
    """Without the kernel, whose interrupts can make a circle of calls that gprof2dot cannot read."""
    script = f"{program('inlined.c', '-g')} 0.3; {program('shapes.c', '-g')} deep 0.2 5"
    folded = record(
        "-U", "--node-threshold", 0, *outputs(tmp_path), "--", "sh", "-c", script
    ).folded
    (tmp_path / "p.folded").write_text(report(tmp_path / "p.pb.gz"))
    return folded


def test_consumers_agree_with_folded(run, tmp_path):
    assert Folded.parse((tmp_path / "p.folded").read_text()).stacks == run.stacks
    by_go = go_pprof(tmp_path / "p.pb.gz")
    by_gprof2dot = [
        gprof2dot(tmp_path / "p.gprof", "prof"),
        gprof2dot(tmp_path / "p.callgrind", "callgrind"),
    ]
    drawn = {lines[0]: lines[-2:] for lines in graphviz(tmp_path / "p.dot")}
    boxes = flamegraph(tmp_path / "p.folded")
    assert ("all", run.total) in boxes
    for name in ["outer", "middle", "inner", "deep", "recurse", "leaf"]:
        total = run.through(name).total
        own = run.where(lambda stack, name=name: stack[-1] == name).total
        shares = (100 * total / run.total, 100 * own / run.total)
        assert by_go[name] == (total, own) and (name, total) in boxes
        assert drawn[name] == [f"total {shares[0]:.2f}%", f"self {shares[1]:.2f}%"]
        assert all(found[name] == pytest.approx(shares, abs=0.011) for found in by_gprof2dot)


def json_stacks(node, above=()):
    own = node["value"] - sum(child["value"] for child in node["children"])
    stacks = {above: own} if own else {}
    for child in node["children"]:
        stacks |= json_stacks(child, (*above, child["name"]))
    return stacks


def test_json_is_the_tree_of_the_stacks(run, tmp_path):
    text = (tmp_path / "p.json").read_text()
    assert json_stacks(json.loads(text)) == run.stacks
    assert '"name":"inner","libtype":"inlined"' in text


def test_pprof_keeps_everything(run, program, tmp_path):
    raw = quietly("go", "tool", "pprof", "-raw", tmp_path / "p.pb.gz")
    assert build_id(program("inlined.c", "-g")) in raw and "Period: 1001001" in raw
    assert re.search(r"inner \S+/inlined.c:\d+\b.*\n +middle ", raw) and "process:[shapes]" in raw
    (tmp_path / "again").mkdir()
    report(tmp_path / "p.pb.gz", "--node-threshold", 0, *outputs(tmp_path / "again"))
    for name in (f"p.{ending}" for ending in ENDINGS if ending != "pb.gz"):
        assert (tmp_path / name).read_text() == (tmp_path / "again" / name).read_text()


def test_text_is_one_screen(program, tmp_path):
    record("-o", tmp_path / "p.txt", "--", program("split.c"), 1)
    text = (tmp_path / "p.txt").read_text()
    assert len(text.splitlines()) <= 42 and max(map(len, text.splitlines())) <= 100
    assert float(re.search(r"([\d.]+)% user, [\d.]+% kernel", text)[1]) > 90
    assert float(
        re.search(r"by self\n +([\d.]+)% +[\d.]+%  heavy +split", text)[1]
    ) == pytest.approx(75, abs=7)
    assert "split: heavy < main < " in text


def test_text_gives_cores(tmp_path):
    text = report(pprof.write(tmp_path / "p", {"a;f": 1500, "b;g": 500}), "-f", "text")
    assert "2000 samples of cpu in 10.0 s from 2001-09-09 01:46:40 UTC: 2.00 cores busy" in text
    assert re.search(r"75.0% +1.50  a\n +25.0% +0.50  b\n", text)


def test_dot_thresholds(tmp_path):
    path = pprof.write(tmp_path / "p", {"p;a;big": 900, "p;a;small": 4, "p;b": 80, "p;b;big": 16})
    assert "small" not in report(path, "-f", "dot")
    assert "small" in report(path, "-f", "dot", "--node-threshold", "0.4%")
    assert report(path, "-f", "dot").count("->") == 4
    assert report(path, "-f", "dot", "--edge-threshold", "2").count("->") == 3


AWKWARD = [
    b"a;b",
    b'say "hi" \\N',
    b"<script>&amp;",
    b"two\nlines",
    b"\xff\x1b[2J",
    b"# 1",
    b"f [3]",
    b" ",
]


def test_awkward_names_stay_one_frame_of_plain_text(tmp_path):
    source = pprof.write(tmp_path / "in", {(b"#p", name): 10 for name in AWKWARD})
    report(source, "-o", tmp_path / "p.folded", *outputs(tmp_path))
    for name in (f"p.{ending}" for ending in ["folded", *ENDINGS] if ending != "pb.gz"):
        assert not re.search(r"[\x00-\x08\x0b\x0d-\x1f]", (tmp_path / name).read_text("utf-8"))
    clean = {
        "a;b",
        'say "hi" \\N',
        "<script>&amp;",
        r"two\x0alines",
        r"\xff\x1b[2J",
        "# 1",
        "f [3]",
        " ",
    }
    assert json_stacks(json.loads((tmp_path / "p.json").read_text())).keys() == {
        ("#p", n) for n in clean
    }
    assert "<" not in (tmp_path / "p.json").read_text()
    assert {lines[0] for lines in graphviz(tmp_path / "p.dot")} >= clean - {" "}
    assert set(go_pprof(tmp_path / "p.pb.gz")) == clean
    assert [count for _, count in flamegraph(tmp_path / "p.folded")].count(10) == len(AWKWARD)
    assert list(gprof2dot(tmp_path / "p.gprof", "prof").values()).count((12.5, 12.5)) == len(
        AWKWARD
    )
    assert sum(annotate(tmp_path / "p.callgrind", inclusive=False).values()) == 10 * len(AWKWARD)
    assert report(tmp_path / "p.folded") == (tmp_path / "p.folded").read_text()


def test_terminal_gets_text_and_record_saves_a_profile(program, tmp_path):
    ours, theirs = pty.openpty()
    with running(
        STACKTALLY,
        "record",
        "--",
        program("split.c"),
        0.5,
        stdout=theirs,
        stderr=theirs,
        cwd=tmp_path,
    ) as process:
        assert process.wait() == 0
    shown = shown_on(ours, theirs)
    (saved,) = tmp_path.iterdir()
    assert "functions by self" in shown and f"saved as {saved.name}" in shown
    assert Folded.parse(report(saved)).through("main", "heavy")
    assert "not for a terminal" in stacktally("report", saved, "-f", "pprof", stdout=theirs).stderr
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie"), ("-fuse-ld=lld",)])
def test_name_later_from_the_debug_file_alone(program, tmp_path, flags):
    binary, symbols, saved = tmp_path / "app", tmp_path / "symbols", tmp_path / "p.pb.gz"
    symbols.mkdir()
    shutil.copy(program("inlined.c", "-g", *flags), binary)
    sh("objcopy", "--only-keep-debug", program("split.c", "-g"), symbols / "app.debug")
    sh("strip", binary)
    before = record("-o", saved, "--", binary, 0.3).folded
    binary.unlink()
    wrong = stacktally("report", saved, "--debug-dir", symbols)
    assert "main" not in before.frames and not Folded.parse(wrong.stdout).frames & {"main", "heavy"}
    sh("objcopy", "--only-keep-debug", program("inlined.c", "-g", *flags), symbols / "app.debug")
    after = Folded.parse(report(saved, "--debug-dir", symbols))
    assert after.total == before.total and after.share("main", "outer", "middle", "inner") > 0.9
    assert "inner" not in report(saved, "--debug-dir", symbols, "--no-inline")
