"""Profiles of bytes, time and hits in every format."""

import re

import pytest

from harness import pprof
from harness.browser import browser
from harness.consumers import go_pprof, gprof2dot, quietly
from harness.run import refusal, report, stacktally

PROBE = "uprobe:/usr/lib/x86_64-linux-gnu/libparse.so.1:parse_*"
# The columns; g's weight; the total and f's part as people read them; callgrind's event.
KINDS = {
    "alloc": (
        ["alloc_objects/count", "alloc_space/bytes"],
        1 << 20,
        "4.00 MiB",
        "3.00 MiB",
        "Bytes",
    ),
    "leaks": (["inuse_objects/count", "inuse_space/bytes"], 10240, "40.0 KiB", "30.0 KiB", "Bytes"),
    "hits": ([f"{PROBE}/count"], 10, "40 hits", "30 hits", "Hits"),
    "time": (["hits/count", f"{PROBE}/nanoseconds"], 10**8, "400 ms", "300 ms", "Microseconds"),
    "field": (["hits/count", "block:rq_issue/units"], 50, "200 units", "150 units", "Units"),
}


def write(path, kind):
    """f has three times the weight of g, with fewer samples."""
    types, weight, *_ = KINDS[kind]
    rows = {"main;f": (2, 30, 3 * weight), "main;g": (5, 10, weight)}
    stacks = {stack: (row[0], 0, *row[-len(types) :]) for stack, row in rows.items()}
    return pprof.write_weighed(path, types, stacks)


@pytest.mark.parametrize("kind", KINDS)
def test_formats(tmp_path, kind):
    types, weight, total, of_f, counted = KINDS[kind]
    count = weight // 1000 if kind == "time" else weight
    path = tmp_path / "p.pb.gz"
    report(write(tmp_path / "in", kind), "-o", path)
    assert report(path) == f"app;main;f {3 * count}\napp;main;g {count}\n"
    assert report(path, "-e", types[-1].rsplit("/", 1)[0]) == report(path)
    assert report(path, "--min-count", count + 1) == f"app;main;f {3 * count}\n"
    assert f"app;main;f {3 * weight}\n" in report(path, "--weights")
    said = {name: report(path, "-f", name) for name in ["text", "callgrind", "dot", "gprof", "svg"]}
    said["diff"] = stacktally("diff", path, path, "-f", "text").stdout.replace(str(path), "")
    said["listing"] = report(path, "--source", "^f$")
    assert said["text"].startswith(f"{total} of {types[-1].rsplit('/', 1)[0]} ")
    assert f"events: {counted}\nsummary: {4 * count}\n" in said["callgrind"]
    assert f"Total {total}." in said["dot"] and f"f ({of_f}, 75.00%)" in said["svg"]
    assert f"before: {total} in" in said["diff"] and f"75.00% of {total}\n" in said["listing"]
    for name, text in said.items():
        assert not re.search(r"\b(samples?|cores)\b", text, re.I), name
    (tmp_path / "p.gprof").write_text(said["gprof"])
    assert gprof2dot(tmp_path / "p.gprof", "prof")["f"] == (75, 75)


@pytest.mark.parametrize(
    ("kind", "default", "events"),
    [
        ("alloc", "alloc_space", "-alloc_objects"),
        ("leaks", "inuse_space", "-inuse_objects"),
        ("time", PROBE, "-sample_index=hits"),
        ("hits", PROBE, "-sample_index=0"),
    ],
)
def test_go_tool_pprof(tmp_path, kind, default, events):
    """Also after a merge and a filter."""
    path = tmp_path / "p.pb.gz"
    report(write(tmp_path / "a", kind), write(tmp_path / "b", kind), "--focus", "^f$", "-o", path)
    assert go_pprof(path, events, index=None)["f"] == (60, 60)
    said = quietly("go", "tool", "pprof", "-top", path)
    total = {"alloc": "6MB", "leaks": "60kB", "time": "600ms", "hits": "60"}[kind]
    assert f"Type: {default}\n" in said and f"100% of {total} total" in said


def test_small_times_stay_in_the_total(tmp_path):
    stacks = {f"main;f{i}": (1, 0, 1, 300) for i in range(100)}
    stacks["main;instant"] = (4, 0, 4, 0)
    path = pprof.write_weighed(tmp_path / "p", KINDS["time"][0], stacks)
    assert sum(int(line.split()[-1]) for line in report(path).splitlines()) == 30
    assert report(path, "-f", "text").startswith(f"30.0 us of {PROBE} (104 hits)")
    for name in "callgrind", "gprof", "dot", "json", "svg":
        assert not re.search(r"\bnan\b", report(path, "-f", name, "--focus", "instant|f1$"))


def test_other_profilers_nanoseconds_stay_as_they_are(tmp_path):
    types = ["contentions/count", "delay/nanoseconds"]
    path = pprof.write_weighed(tmp_path / "p", types, {"f": (0, 0, 3, 12345)}, ours=False)
    report(path, "-o", tmp_path / "again.pb.gz")
    assert report(path) == report(tmp_path / "again.pb.gz") == "app;f 12345\n"


def test_kinds_are_not_mixed(tmp_path):
    said = refusal("report", write(tmp_path / "a", "hits"), write(tmp_path / "b", "time"))
    assert f"{PROBE}/count and {PROBE}/nanoseconds" in said


def test_timeline(tmp_path):
    write(tmp_path / "web-20010909T014640Z.pb.gz", "alloc")
    head, row = report(tmp_path, "--timeline").splitlines()
    assert head.split()[:4] == ["Start", "Seconds", "Bytes", "Share"]
    assert row.index("4.00 MiB") + len("4.00 MiB") == head.index("Bytes") + len("Bytes")


@pytest.mark.early
def test_page(tmp_path):
    with browser() as page:
        for kind, (_, _, total, of_f, _) in KINDS.items():
            path, html = write(tmp_path / kind, kind), tmp_path / f"{kind}.html"
            report(path, "-o", html)
            page.open(html)
            assert page.text("#summary").startswith(f"{total} in 10.0 s")
            assert page.hover_frame(0.2, 3)[:2] == ["f", f"{of_f}, 75.00%"]
            for tab in "functions", "overview":
                page("click", f"[data-tab={tab}]")
                assert not re.search(
                    r"\b(samples?|cores)\b", page.each("body", "e.innerText")[0], re.I
                )
            assert of_f.startswith(page.rows("#table tbody tr")[0][1])
        stacktally("diff", path, path, "-o", html)
        page.open(html)
        assert page.text("#summary").startswith(f"before: {total} in")
