"""Loads far past the usual. Each recording's books are checked, and a hang is a timeout."""

import os
import random
import signal
import subprocess

import pytest

from harness import STACKTALLY
from harness.agent import Agent, is_alive, sum_of, until
from harness.folded import margin
from harness.loaded import bpf_objects, is_loaded
from harness.programs import sh
from harness.run import TIMEOUT, Recorder, record, running
from harness.stamped import stamp

STARTS = int(os.environ.get("STRESS_STARTS", "500"))
FAST = ("-F", 4999)


def assert_three_to_one(folded):
    assert folded.whole > 0.99
    assert not folded.through("heavy").without("main", "heavy")
    heavy, light = (folded.through("main", name).total for name in ("heavy", "light"))
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=margin(0.75, heavy + light))


def test_fork_and_exec_storm(program, cgroup, tmp_path):
    """Four shells run 200 programs, which differ only in a name, 6,000 times in all."""
    pattern = program("stamped.c", "-Wl,--build-id=none", "-no-pie", "-DFILLERS=10")
    names = {f"p{n}": stamp(pattern, tmp_path / f"p{n}", n) for n in range(1, 201)}
    loop = "for n in $(seq 1500); do ./p$((n % 200 + 1)) 0.0005; done"
    storm = [*cgroup.enter(), "sh", "-c", f"{loop} & " * 4 + "wait"]
    with Agent(tmp_path, "--cgroup", cgroup.path, hertz=1999) as agent:
        held = []
        for _ in range(2):
            agent.wait_for("dumps_total", 2)
            held.append(len(agent.descriptors()))
            if len(held) == 1:
                sh(*storm, cwd=tmp_path, timeout=TIMEOUT)
        stats = agent.finish()
    folded = sum_of(agent.files())
    assert folded.total == stats["written"] and not agent.warnings
    for root, name in names.items():
        own = folded.of(root)
        assert {frame for frame in own.frames if frame.startswith("stamp_")} == {name}
        assert own.through("_start").through("main", name)
    assert held[1] <= held[0] + 4


def test_ten_thousand_threads(program):
    run = record("--", program("strain.c"), "threads", 10_000, rate=FAST)
    working = run.folded.through("work")
    assert working.total > 2500 and not any(run.stats["lost"].values())
    assert not working.without("[truncated]").without("start_thread", "member", "work")
    assert working.whole > 0.99


def test_ten_thousand_threads_that_wait(program):
    run = record("--off-cpu", "--", program("strain.c"), "threads", 10_000, rate=())
    waiting = run.folded.through("member").without("[truncated]")
    assert waiting and not waiting.without("start_thread", "member")


def test_twenty_thousand_mappings(program):
    run = record("--", program("strain.c"), "mappings", 20_000, rate=FAST)
    working = run.folded.through("work")
    assert working.total > 2500 and not working.without("main", "mappings", "work")
    assert run.folded.whole > 0.99


def test_mmap_churn(program):
    folded = record("--", program("strain.c"), "churn", 3, rate=FAST).folded
    whole = folded.without("[truncated]")
    assert folded.whole > 0.99 and whole.through("work").total > 7500
    assert not whole.through("work").without("main", "churn", "work")
    assert whole.through("remap") and not whole.through("remap").without("start_thread", "remap")


def test_dlopen_churn(program):
    flags = ["-shared", "-fPIC", "-Dmain=plugin_main"]
    callers = {"first": "even_plugin", "other": "odd_plugin"}
    plugins = [program("split.c", *flags, f"-DHEAVY={name}") for name in callers]
    folded = record("--", program("plugin_host.c"), 0.00001, 5000, *plugins, rate=FAST).folded
    assert folded.whole > 0.99
    for name, caller in callers.items():
        named = folded.without("[truncated]").through(name)
        assert named.total > 200 and not named.without("main", caller, "plugin_main", name)


def test_more_stacks_than_the_maps_hold(program):
    """Each path faults once, so one that is counted twice has taken another's sample."""
    count = 200_000
    with (
        running(program("strain.c"), "stacks", count, stdin=subprocess.PIPE) as load,
        Recorder("-p", load.pid, rate=("-e", "page-faults", "-c", 1)) as recorder,
    ):
        load.communicate(b"\n")
        run = recorder.finish()
    faults, paths = run.folded.through("fault"), set()
    for stack, samples in faults.stacks.items():
        bits = [frame == "one" for frame in stack if frame in ("zero", "one")]
        assert len(bits) == 18 and samples == 1, stack
        paths.add(sum(bit << level for level, bit in enumerate(bits)))
    assert len(paths) == faults.total > 50_000 and max(paths) < count
    assert run.stats["drains"] > 5  # each time that a map was half full, or full
    assert faults.total + sum(run.stats["lost"].values()) >= count


def test_highest_rate(program):
    """On a timer: with a PMU the kernel might lower its limit for the whole machine."""
    run = record("-e", "cpu-clock", "--", program("split.c"), 2, rate=("-F", "max"))
    # How many ticks a machine manages is its own affair. The rest must be reported.
    assert run.stats["samples"] + run.stats["skipped_estimate"] > 0.9 * 2 * run.stats["frequency"]
    assert run.stats["samples"] > 10_000
    # The kernel skips ticks at this rate, so shares do not follow from the sample count.
    assert run.folded.whole > 0.99
    for name in ("heavy", "light"):
        named = run.folded.without("[truncated]").through(name)
        assert named and not named.without("__libc_start_call_main", "main", name)


def test_two_at_once(program):
    script = f"read go; exec {program('split.c')} 2"
    with (
        running("sh", "-c", script, stdin=subprocess.PIPE) as load,
        Recorder("-p", load.pid) as first,
        Recorder("-p", load.pid, rate=("-F", 1999)) as second,
    ):
        load.communicate(b"\n")
        for run, rate in [(first.finish(), 999), (second.finish(), 1999)]:
            assert run.stats["samples"] > rate and not run.warnings
            assert_three_to_one(run.folded.of("split"))


def test_starts_and_stops(program, cgroup, tmp_path):
    """Each way to end takes its turn. One start in five is killed at a moment before it is ready."""
    endings = [signal.SIGINT, signal.SIGTERM, None, signal.SIGKILL, "early"]
    chance, objects, samples = random.Random(1), set(), 0
    inside = cgroup.enter()
    with running(program("split.c"), 36_000) as load:
        for number in range(STARTS):
            ending = endings[number % len(endings)]
            if ending == "early":
                command = [*inside, STACKTALLY, "record", "-p", load.pid, "-o", "p.folded"]
                with (
                    running(*command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process,
                    pytest.raises(subprocess.TimeoutExpired),
                ):
                    process.wait(chance.uniform(0, 0.2))
                continue
            duration = ["-d", "50ms"] * (not ending)
            with Recorder("-p", load.pid, "--no-inline", *duration, prefix=inside) as recorder:
                if ending:
                    objects |= bpf_objects(recorder.process.pid)
                if ending == signal.SIGKILL:
                    recorder.process.kill()
                    continue
                folded = recorder.finish(ending).folded
            assert folded.roots <= {"split"} and not folded.without("main", "heavy")
            samples += folded.total
        assert is_alive(load.pid)
    assert samples > STARTS  # a fifth of the runs alone should have ten times as many
    assert len(objects) > STARTS and not os.listdir(tmp_path)
    until(lambda: not (cgroup.path / "cgroup.procs").read_text(), "the end of every helper")
    until(lambda: not any(is_loaded(*one) for one in objects), "the release of every BPF object")
