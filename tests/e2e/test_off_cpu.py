"""Blocked time, held against what the workload measures of itself."""

import math
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.agent import Agent, sum_of, until
from harness.bpf import entry_hidden
from harness.folded import Folded, margin
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE, Recorder, record, refusal, report, running


@pytest.fixture
def sleeper(program):
    return program("sleeper.c")


def measure(*args, mode="--off-cpu", rate=()):
    """The recording, and the figures that the workload printed."""
    with Recorder(mode, *args, rate=rate, stdout=subprocess.PIPE) as recorder:
        figures = list(map(float, recorder.process.stdout.readline().split()))
        return recorder.finish(), figures


def wait_until_asleep(process):
    process.stdout.readline()
    stats = list(Path(f"/proc/{process.pid}/task").glob("*/stat"))
    until(lambda: all(") S " in path.read_text() for path in stats))


def test_twenty_sleeps(sleeper, tmp_path):
    run, (_, lengthy, *_) = measure("-o", tmp_path / "p.pb.gz", "--", sleeper, "naps", 20)
    found = run.folded.through("main", "alternate", "lengthy", "usleep")
    assert found.total >= 2_000_000 * 0.95 and found.total == pytest.approx(lengthy, rel=0.05)
    assert {(stack[1], stack[-1]) for stack in found.stacks} == {("_start", "__schedule")}
    assert run.stats["unit"] == "microseconds" and run.folded.whole > 0.999
    assert Folded.parse(report(tmp_path / "p.pb.gz")).stacks == run.folded.stacks
    assert " s off the CPU in " in report(tmp_path / "p.pb.gz", "-f", "text")


def test_wait_whose_end_the_kernel_does_not_report(sleeper):
    """Without its entry, the thread comes back unseen."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Recorder("--off-cpu", "--", sleeper, "released", rate=(), **pipes) as recorder:
        process = recorder.process
        process.stdout.readline()
        time.sleep(1)
        with entry_hidden(process.pid, "waiters"):
            os.write(process.stdin.fileno(), b"\n")
            process.stdout.readline()
            time.sleep(0.3)
        least, most = map(float, process.stdout.readline().split())
        found = recorder.finish().folded.through("released", "held")
    assert 0.95 * least < found.total < 1.05 * most


def test_min_block(sleeper):
    run, (_, lengthy, *_, briefs, _) = measure("--min-block", "90000us", "--", sleeper, "naps", 5)
    assert run.folded.through("lengthy").total == pytest.approx(lengthy, rel=0.05)
    # On a busy host the wait for a CPU can make a brief one long enough.
    kept = run.folded.through("brief").total
    assert not kept or 90000 <= kept <= briefs


@pytest.mark.alone
def test_frequent_waits_are_weighted_without_bias(sleeper):
    """Two callers share one call site, so only the weights tell their times apart."""
    run, measured = measure("--", sleeper, "frequent", 6000)
    walked = run.stats["waits_walked"]
    assert 500 < walked < run.stats["waits"] and run.stats["waits"] >= 11000
    # A wait counts N times with a chance of 1/N, so its variance is below N times its square. N
    # varies, and gets twice its mean. No spread may excuse a caller's loss of half its time.
    weight = 2 * run.stats["waits"] / walked
    for at, name in enumerate(("brief", "lengthy")):
        spent, squares, elapsed = measured[at::2]
        allowed = min(5 * math.sqrt(weight * squares), spent / 2)
        # A thread's CPU clock starts at its wake-up, some microseconds before it is switched in. So
        # the truth lies between the time that this clock stood still and the time that passed.
        assert spent - allowed < run.folded.through(name).total < elapsed + allowed, run.folded


@pytest.mark.alone
def test_rare_caller_of_a_busy_call_site_is_measured_exactly(sleeper):
    run, (lengthy,) = measure("--", sleeper, "seldom", 40)
    assert run.stats["waits_walked"] < run.stats["waits"] / 2
    assert run.folded.through("lengthy").total == pytest.approx(lengthy, rel=0.05), run.folded


@pytest.mark.alone
def test_long_wait_after_a_burst_counts_once(sleeper):
    """Its call site is the busy one, where about one wait in a hundred is walked."""
    run, _ = measure("--", "taskset", "-c", 0, sleeper, "burst", 20000)
    assert run.stats["waits_walked"] < run.stats["waits"] / 2
    assert run.folded.through("lengthy").total >= 2_000_000 * 0.95
    answering = run.folded.through("answer", "read").total
    assert 2_000_000 * 0.9 <= answering <= run.stats["duration_ns"] / 1000 * 1.3, run.folded


@pytest.mark.parametrize("target", ["pid", "tid", "cgroup"])
def test_threads_that_sleep_throughout(sleeper, cgroup, target):
    with (
        running(sleeper, "asleep", 1, stdout=subprocess.PIPE) as outsider,
        running(*cgroup.enter("inner"), sleeper, "asleep", 300, stdout=subprocess.PIPE) as process,
    ):
        wait_until_asleep(outsider)
        wait_until_asleep(process)
        which = cgroup.path if target == "cgroup" else process.pid
        run = record("--off-cpu", "-d", "300ms", f"--{target}", which, rate=())
    each = run.stats["duration_ns"] / 1000
    threads = 1 if target == "tid" else 300
    assert run.folded.through("main", "asleep", "parked").total == pytest.approx(each, abs=1)
    assert run.folded.through("parked", "pause").total == run.folded.total
    assert run.folded.total == pytest.approx(threads * each, abs=threads)


def test_whole_host_in_a_namespace(sleeper):
    script = f'{sleeper} asleep 3 | {{ read -r _; "$@"; kill -- -1; }}; true'
    run = record(
        "--off-cpu", "-d", 1, prefix=[*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"], rate=()
    )
    assert {re.sub("^stacktally.*", "ours", root) for root in run.folded.roots} == {
        "sleeper",
        "sh",
        "ours",
    }
    parked = run.folded.through("parked").total
    assert parked == pytest.approx(3 * run.stats["duration_ns"] / 1000, rel=0.05)


def test_first_waits_in_a_new_binary(program, cgroup):
    """They end before its table has come."""
    with Recorder("--off-cpu", "--cgroup", cgroup.path, rate=()) as recorder:
        *_, elapsed, _ = map(
            float, sh(*cgroup.enter(), program("sleeper.c", "-static"), "naps", 1).split()
        )
        run = recorder.finish(signal.SIGINT)
    found = run.folded.through("main", "alternate", "brief")
    assert 2000 * 0.9 <= found.total <= elapsed and found.whole == 1
    assert run.stats["finished_in_userspace"] > 0


@pytest.mark.alone
def test_full_ring_loses_time_and_invents_none(sleeper, cgroup, tmp_path):
    """While the profiler is stopped, ends are lost. Their waits must not stay open for good."""
    many = f"for i in $(seq 10); do {sleeper} naps 100 & {sleeper} frequent 15000 & done; wait"
    small_ring = ["--max-memory", "128M"]
    with Agent(tmp_path, "--off-cpu", "--cgroup", cgroup.path, *small_ring) as agent:
        with running(*cgroup.enter(), sleeper, "asleep", 1, stdout=subprocess.PIPE) as outlasting:
            wait_until_asleep(outlasting)
            agent.wait_for("dumps_total")
            agent.process.send_signal(signal.SIGSTOP)
            sh(*cgroup.enter(), "sh", "-c", many)
        agent.process.send_signal(signal.SIGCONT)
        agent.wait_for("dumps_total", 4)
        stats = agent.finish()
    assert stats["lost"]["ring_full"] > 0 and stats["truncated"]["not_walked"] > 0
    assert not sum_of(agent.files()[-2:])


@pytest.mark.alone
def test_wall_adds_up_to_the_time_that_passed(sleeper):
    """Each preemption is a wait too, and a flood of them would have the twenty subsampled."""
    run, (elapsed,) = measure("--", sleeper, "mixed", 20, mode="--wall", rate=("-F", 999))
    found = run.folded.through("mixed")
    on_cpu = found.without("[off-cpu]")
    assert on_cpu.through("work").total == pytest.approx(1e6, rel=2 * margin(0.5, 1000))
    assert found.through("lengthy").through("[off-cpu]").total >= 1e6 * 0.95
    assert found.total == pytest.approx(elapsed, rel=margin(0.5, 1000))


def test_open_waits_are_charged_in_every_interval(sleeper, tmp_path):
    with running(sleeper, "asleep", 2, stdout=subprocess.PIPE) as process:
        wait_until_asleep(process)
        with Agent(tmp_path, "--off-cpu", "-p", process.pid, "--group-by", "cgroup") as agent:
            agent.wait_for("dumps_total", 14)  # past the time for which binaries are kept
            stats = agent.finish()
    folded = sum_of(agent.files())
    assert folded.through("parked", "pause").total == folded.total == stats["written"]
    assert folded.total == pytest.approx(2 * stats["duration_ns"] / 1000, abs=2)
    assert len(folded.roots) == 1 and all(path.read_text() for path in agent.files()[2:])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--off-cpu", "--wall"], "one of them"),
        (["--min-block", "1ms"], "--off-cpu"),
        (["--off-cpu", "-C", 0], "-C"),
        (["--wall", "--idle"], "--idle"),
        (["--wall", "-e", "page-faults"], "-e"),
    ],
)
def test_combinations_that_make_no_sense(options, named):
    target = [] if "--idle" in options else ["--", "true"]
    assert named in refusal(
        "record", "-d", 1, *options, *target, status=2, prefix=OWN_PID_NAMESPACE
    )
