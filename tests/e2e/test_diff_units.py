"""The gate counts samples, also where a profile counts microseconds, bytes or hits."""

import json
import math
import random

import pytest

from harness import pprof
from harness.programs import WORKLOADS, go_build, sh
from harness.run import record, report, stacktally


def gate(before, after, limit="1%"):
    done = stacktally("diff", before, after, "--fail-above", limit, "-f", "json")
    result = json.loads(done.stdout)
    assert done.returncode == (3 if result["verdict"] == "regressed" else 0), done.stderr
    return {**result, "said": done.stderr}


def test_waits(program, tmp_path):
    """In real time, since the host's load would add queued time, and make equal runs differ."""
    waverer, rounds = program("waverer.c", "-lm"), 150
    for name, factor in {"a": 1, "b": 1, "slow": 15}.items():
        path = tmp_path / f"{name}.pb.gz"
        record("--off-cpu", "-o", path, "--", "chrt", "-f", 2, waverer, rounds, factor, rate=())
    same = gate(tmp_path / "a.pb.gz", tmp_path / "b.pb.gz")
    assert same["verdict"] == "too_few_samples" and "warning" not in same["said"]
    # Frequent waits are subsampled, and the program's start has a few more.
    assert rounds / 2 < same["before"]["samples"] < 3 * rounds < same["before"]["weight"]
    # The idle thread has half of the time, and must not hide this.
    assert gate(tmp_path / "a.pb.gz", tmp_path / "slow.pb.gz", "5%")["verdict"] == "regressed"
    report(tmp_path / "a.pb.gz", "-o", tmp_path / "again.pb.gz")
    assert gate(tmp_path / "again.pb.gz", tmp_path / "b.pb.gz")["functions"] == same["functions"]


def test_wall_counts_its_timers_samples(program, tmp_path):
    path = tmp_path / "p.pb.gz"
    run = record("--wall", "-o", path, "--", program("split.c"), 0.3, rate=("-F", 1000))
    ticks = run.folded.without("[off-cpu]").total // 1000
    assert 100 < ticks <= gate(path, path)["before"]["samples"] <= ticks + run.stats["waits"] + 1


def test_gos_heap(tmp_path):
    churn = go_build(tmp_path / "churn", WORKLOADS / "churn/main.go")
    for name, small in {"a": 100, "b": 100, "more": 400}.items():
        sh(churn, tmp_path / name, small, 200)
    same = gate(tmp_path / "a", tmp_path / "b")
    assert same["verdict"] == "too_few_samples"
    expected = 100 * 2 + 200 * 4 * -math.expm1(-0.5)  # one for each 512 KiB
    assert same["before"]["samples"] == pytest.approx(expected, abs=5 * math.sqrt(expected))
    assert gate(tmp_path / "a", tmp_path / "more", "5%")["verdict"] == "regressed"
    report(tmp_path / "a", "-o", tmp_path / "again.pb.gz")
    assert gate(tmp_path / "again.pb.gz", tmp_path / "b")["functions"] == same["functions"]


def drawn(path, chance, spread, knows_squares, slower=1):
    stacks = {}
    for name, hits, mean in [("often", 3000, 1e3 * slower), ("seldom", 30, 1e6), ("rare", 3, 1e6)]:
        times = [round(mean * spread(chance)) for _ in range(hits)]
        squares = sum(time**2 for time in times) * knows_squares
        stacks[f"main;{name}"] = (hits, squares, hits, sum(times))
    return pprof.write_weighed(path, ["hits/count", "syscalls/nanoseconds"], stacks)


@pytest.mark.parametrize(
    ("spread", "knows_squares"),
    [
        (lambda chance: chance.expovariate(1), False),
        (lambda chance: 200 if chance.random() < 0.003 else 1, True),
    ],
    ids=["exponential", "outliers"],
)
def test_unequal_weights(tmp_path, spread, knows_squares):
    chance = random.Random(1)
    for _ in range(100):
        runs = [drawn(tmp_path / name, chance, spread, knows_squares) for name in "ab"]
        assert gate(*runs)["verdict"] == "too_few_samples"
    # In one run of eleven an outlier is most of the time, and then nothing can be told.
    caught = 0
    for _ in range(20):
        runs = [drawn(tmp_path / str(n), chance, spread, knows_squares, n) for n in (1, 200)]
        caught += gate(*runs, "5%")["verdict"] == "regressed"
    assert caught >= (12 if knows_squares else 20)


def test_thinned_hits_count_as_their_samples(tmp_path):
    for thinning, verdict in (1, "regressed"), (1000, "too_few_samples"):
        runs = [
            pprof.write_weighed(
                tmp_path / str(f),
                ["sched:sched_switch/count"],
                {"f": (f // thinning, 0, f), "g": (50_000 // thinning, 0, 50_000)},
            )
            for f in (50_000, 70_000)
        ]
        assert gate(*runs)["verdict"] == verdict


def test_dumps_add_up_their_samples(tmp_path):
    for second in range(3):
        path = tmp_path / f"web-20010909T0146{second}0Z.pb.gz"
        types = ["alloc_objects/count", "alloc_space/bytes"]
        pprof.write_weighed(path, types, {"f": (7, 0, 900, 1 << 20)})
    found = gate(tmp_path, tmp_path)["before"]
    assert (found["samples"], found["weight"]) == (21, 3 << 20)


def test_files_that_do_not_tell(tmp_path):
    def folded(name, mark, microseconds):
        (tmp_path / name).write_text(f"p;f{mark} {microseconds}\np;g 500000\n")
        return tmp_path / name

    def released(name, microseconds):
        stacks = {"f": (0, 0, microseconds), "g": (0, 0, 500_000)}
        return pprof.write_weighed(tmp_path / name, ["wall/microseconds"], stacks, ours=False)

    for write in released, lambda name, time: folded(name, ";[off-cpu]", time):
        same = gate(write("a", 500_000), write("b", 600_000))
        assert same["verdict"] == "too_few_samples" and "one for each 10 ms" in same["said"]
        assert gate(write("a", 500_000), write("b", 5_000_000))["verdict"] == "regressed"
    bare = gate(folded("a", "", 500_000), folded("b", "", 600_000))
    assert bare["verdict"] == "regressed" and "are taken for samples" in bare["said"]
