"""Comparisons with known answers, and a gate that chance does not trip."""

import collections
import json
import random

import pytest

from harness import pprof
from harness.run import record, refusal, stacktally


def diff(*args, status=0):
    done = stacktally("diff", *args)
    assert done.returncode == status, done.stderr
    return done


def functions(*args):
    result = json.loads(diff(*args, "-f", "json").stdout)
    return result["unit"], {row["name"]: row for row in result["functions"]}


@pytest.fixture
def pair(tmp_path):
    """The second is twice as long and twice as dense. One core of `gone` has become half of `come`."""
    before = pprof.write(tmp_path / "a", {"p;main;same;same": 1000, "p;main;gone": 1000})
    after = pprof.write(
        tmp_path / "b", {"p;main;same;same": 4000, "p;main;come": 2000}, hertz=200, seconds=20
    )
    return before, after


def test_in_cores_untouched_code_is_unchanged(pair):
    unit, rows = functions(*pair)
    assert unit == "cores"
    assert {name: row["self"]["change"] for name, row in rows.items()} == {
        "gone": -1,
        "come": 0.5,
        "same": 0,
        "main": 0,
        "p": 0,
    }
    assert (
        rows["main"]["total"]["before"],
        rows["main"]["total"]["after"],
        rows["same"]["total"]["after"],
    ) == (2, 1.5, 1)
    assert [
        (rows[n]["status"], rows[n]["self"]["significant"]) for n in ("gone", "come", "same")
    ] == [("vanished", True), ("new", True), ("present", False)]
    assert (
        diff(*pair).stdout == "p;main;come 0 2000\np;main;gone 4000 0\np;main;same;same 4000 4000\n"
    )
    assert "-1.000*  gone (vanished)" in diff(*pair, "-f", "text").stdout


def test_by_share(pair, tmp_path):
    unit, rows = functions(*pair, "--share")
    assert unit == "share" and rows["same"]["self"]["change"] == pytest.approx(1 / 6)
    assert "same;same 3000 4000" in diff(*pair, "--share").stdout
    (tmp_path / "bare").write_text("p;main;same;same 30\np;main;gone 10\n")
    assert functions(tmp_path / "bare", pair[1])[0] == "share"
    assert "same;same 30 4000" in diff(tmp_path / "bare", pair[1]).stdout


def test_filters_make_nothing_vanish(tmp_path):
    before = pprof.write(tmp_path / "a", {"p;f": 60, "p;g": 1})
    after = pprof.write(tmp_path / "b", {"p;f": 40, "p;g": 2})
    assert diff(before, after, "--min-count", 50).stdout == "p;f 60 40\n"


def test_gate(pair):
    assert "come" in diff(*pair, "--fail-above", "5%", status=3).stderr
    assert "no function grew" in diff(*pair, "--fail-above", "40%").stderr
    assert (
        json.loads(diff(*pair, "--fail-above", "25", "-f", "json").stdout)["verdict"]
        == "too_few_samples"
    )


def test_gate_is_not_misled(tmp_path):
    old = pprof.write(tmp_path / "a", {"v1;f": 5000, "v1;g": 5000})
    diff(old, pprof.write(tmp_path / "b", {"v2;f": 5000, "v2;g": 5000}), "--fail-above", 10)
    grown = pprof.write(tmp_path / "c", {"v1;f": 15000, "v1;g": 5000})
    diff(old, grown, "--share", "--focus", "^f$", "--fail-above", 10, status=3)
    assert "too few" in diff(old, pprof.write(tmp_path / "d", {}), "--fail-above", 10).stderr


def drawn(path, chance, weights, samples):
    names = [f"p;main;f{i}" for i in range(len(weights))]
    counts = collections.Counter(chance.choices(names, weights, k=samples))
    path.write_text("".join(f"{name} {count}\n" for name, count in counts.items()))
    return path


def test_chance_does_not_trip_the_gate(tmp_path):
    """With 300 samples, 16% strays from 9% to 23%."""
    chance, weights = random.Random(1), [16] * 3 + [1] * 52
    for _ in range(200):
        runs = [drawn(tmp_path / name, chance, weights, 300) for name in "ab"]
        assert "too few samples (300 and 300)" in diff(*runs, "--fail-above", "1%").stderr
    runs = [drawn(tmp_path / name, chance, weights, 30000) for name in "ab"]
    assert "no function grew" in diff(*runs, "--fail-above", "5%").stderr
    diff(
        runs[0],
        drawn(tmp_path / "c", chance, [27, *weights[1:]], 30000),
        "--fail-above",
        "5%",
        status=3,
    )


def test_real_runs(program, tmp_path):
    for name in ("old", "new"):
        binary = program("relay.c", f"-Drelay_work={name}")
        record("-o", tmp_path / f"{name}.pb.gz", "--", binary, 0.5)
    done = diff(tmp_path / "old.pb.gz", tmp_path / "new.pb.gz", "--fail-above", "10%", status=3)
    assert "new (new)" in done.stdout and "old (vanished)" in done.stdout


def test_refusals(pair, tmp_path):
    cycles = pprof.write(tmp_path / "cycles", {"a;f": 10}, kind=("cycles", "count"))
    assert "two profiles" in refusal("diff", pair[0], status=2)
    assert "cannot be written as dot" in refusal("diff", *pair, "-f", "dot", status=2)
    assert "'-5'" in refusal("diff", *pair, "--fail-above", "-5", status=2)
    assert "different units" in refusal("diff", pair[0], cycles)
    assert "no samples" in refusal("diff", pair[0], "/dev/null")
