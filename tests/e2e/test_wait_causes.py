"""Why a thread waited and for whom, with planted causes. A guest tests throttling."""

import re
import subprocess
import sys

import pytest

from harness import STACKTALLY
from harness.folded import Folded
from harness.java import SOURCES, Jdk
from harness.programs import WORKLOADS, sh
from harness.run import OWN_PID_NAMESPACE, Recorder, record, report, stacktally
from harness.waits import assert_kinds, blocked, waiting_in, woken_from

BY_STATE = ["--group-by", "state"]


@pytest.fixture
def waiter(program):
    return program("waiter.c")


def with_wakers(*args, mode="--off-cpu"):
    """An interrupt wakes on top of any task, and the namespace keeps others' stacks out."""
    return record(mode, "--wakers", *BY_STATE, *args, prefix=OWN_PID_NAMESPACE, rate=())


def assert_led_to(found, *run):
    assert found.total > 100_000 and woken_from(found, *run).total >= 0.95 * found.total, found


@pytest.mark.alone
def test_queued_time_is_the_schedulers(waiter):
    command = ["taskset", "-c", 0, waiter, "crowded", 100]
    with Recorder("--wall", *BY_STATE, "--", *command, stdout=subprocess.PIPE) as recorder:
        queued = float(recorder.process.stdout.readline())
        folded = recorder.finish().folded
    assert folded.through("nap").of("queued").total == pytest.approx(queued, rel=0.1)
    assert folded.through("nap").of("sleep").total >= 100 * 25_000 * 0.95
    assert folded.through("spin").roots >= {"running", "queued"}
    assert folded.without("[off-cpu]").roots == {"running"}


def test_profile_of_cpu_time_tells_of_starving(waiter):
    run = record("--", "taskset", "-c", 0, waiter, "crowded", 50)
    assert "starved of a CPU" in run.stderr and not run.stats["throttled_ns"]
    # Each of four spinners waits for the three others.
    assert run.stats["queued_ns"] > 2 * run.stats["samples"] * run.stats["period"]


@pytest.mark.parametrize("mode", ["--off-cpu", "--wall"])
def test_states_and_wakers_of_each_kind(waiter, mode):
    assert_kinds(with_wakers("--", waiter, "kinds", 10, mode=mode).folded)


def test_interrupts_are_told_apart_without_kernel_frames(waiter):
    folded = with_wakers("-U", "--", waiter, "kinds", 10).folded
    assert "try_to_wake_up" not in folded.frames
    woken = waiting_in(folded, "in_sleep").through("--")
    assert {stack[-2:] for stack in woken.stacks} == {("--", "[timer]")}
    assert woken_from(waiting_in(folded, "from_pipe"), "tell", "produce")


def test_mutex_leads_to_its_holder_and_the_summary_says_so(waiter, tmp_path):
    kept = tmp_path / "p.pb.gz"
    folded = with_wakers("-o", kept, "--", waiter, "mutex", 100).folded
    assert_led_to(waiting_in(folded, "take_mutex").of("lock"), "hold", "holder")
    assert not woken_from(waiting_in(folded, "take_mutex"), "twin")
    assert Folded.parse(report(kept, "-K")).through("--").total == folded.through("--").total
    text = report(kept, "-f", "text")
    assert re.match(r"[\d.]+ s off the CPU, summed over 11 threads, in [\d.]+ s", text)
    locked = float(re.search(r"([\d.]+) +[\d.]+%  lock +take_mutex\n", text)[1])
    assert locked * 1e6 == pytest.approx(waiting_in(folded, "take_mutex").of("lock").total, abs=500)
    assert re.search(r"%  lock +take_mutex +waiter: hold\n", text)
    assert re.search(r"%  \d+ +waiter +\w+ +take_mutex\n", text)
    assert re.search(r"100.0%  8 +waiter +lock +idler\n", text)
    assert not re.search(r"%  lock +idler\n", text)


def test_wakers_across_intervals(waiter, tmp_path):
    dumps = ["--dir", tmp_path, "--interval", "1s", "--off-cpu", "--wakers"]
    command = [STACKTALLY, "record", *dumps, "--", waiter, "mutex", 120]
    sh(*OWN_PID_NAMESPACE, *command)
    found = waiting_in(Folded.parse(report(tmp_path)), "take_mutex")
    assert found.whole == 1
    assert_led_to(found.through("--"), "hold", "holder")


def test_java_monitor_leads_to_its_holder(tmp_path):
    """A quarter of each round before the JVM is attached stays the timer's, so there are many."""
    jdk = Jdk()
    sh(jdk.bin / "javac", "-d", tmp_path, SOURCES / "Turns.java")
    java = [jdk.bin / "java", "-XX:-UsePerfData", "-cp", tmp_path, "Turns", 20]
    run = with_wakers("-o", tmp_path / "p.pb.gz", "--", *java)
    assert_led_to(blocked(waiting_in(run.folded, "void Turns.enter()")), "void Turns.hold()")
    # This one of the JVM's own threads wakes every 50 ms.
    text = report(tmp_path / "p.pb.gz", "-f", "text", "--where", "thread=VM Periodic Tas")
    idle = float(re.search(r"([\d.]+) s are of idle threads", text)[1])
    assert idle > sum(map(float, re.findall(r"([\d.]+) +[\d.]+%  lock\n", text)))


@pytest.mark.parametrize(
    ("bound", "rounds"),
    [(["taskset", "-c", 0], 600), pytest.param([], 3000, marks=pytest.mark.alone)],
    ids=["one-cpu", "two-cpus"],
)
def test_gil_leads_to_its_holder(bound, rounds):
    """
    The waiter's first try ends at a timer. Only on one CPU does it always sleep in a second.
    On two, the handover is told by its timing, so the run is long enough to outweigh a stall.
    """
    run = with_wakers("--", *bound, sys.executable, "-IS", WORKLOADS / "turns.py", rounds)
    assert_led_to(waiting_in(run.folded, "want").of("lock"), "hold")


@pytest.mark.parametrize("mode", ["--off-cpu", "--wall"])
def test_folded_waits_are_read_back_as_time(waiter, tmp_path, mode):
    waits, samples = tmp_path / "waits.folded", tmp_path / "cpu.folded"
    record(mode, "-o", waits, "--", waiter, "mutex", 5)
    samples.write_text("waiter;_start;main;__schedule 3\n")
    assert report(waits) == waits.read_text()
    text = report(waits, "-f", "text")
    assert "off the CPU" in text.splitlines()[0] and re.search(r" take_mutex\n", text)
    assert report(samples, "-f", "text").startswith("3 samples")
    assert "microseconds of waits" in stacktally("report", waits, samples).stderr


def test_folded_waits_without_kernel_frames_are_read_back_as_time(waiter, tmp_path):
    path = tmp_path / "p.folded"
    record("--off-cpu", "-U", "-o", path, "--", waiter, "mutex", 50, rate=())
    text = report(path, "-f", "text")
    assert "off the CPU" in text.splitlines()[0] and " take_mutex\n" in text
    for samples in "dd;_start;main;read 500000\n", "app;_start;main;epoll_wait 50000\n":
        path.write_text(samples)
        assert report(path, "-f", "text").startswith(f"{samples.split()[1]} samples")


def test_own_function_of_a_stripped_program_is_its_own(program, tmp_path):
    kept = [tmp_path / "p.pb.gz", tmp_path / "p.folded"]
    command = [program("waiter.c", "-s"), "mutex", 5]
    record("--off-cpu", *(f"-o{path}" for path in kept), "--", *command, rate=())
    for path in kept:
        rows = report(path, "-f", "text").partition("own function\n")[2].split("\n\n")[0]
        assert re.fullmatch(r"\[waiter\+0x\w+]", rows.splitlines()[0].split()[-1]), rows


@pytest.mark.alone
def test_many_threads_keep_their_stacks(waiter):
    """They wake in bursts, far above a CPU's budget of walks."""
    run = record("--off-cpu", *BY_STATE, "--", waiter, "herd", 100, 5000, rate=())
    assert run.stats["truncated"]["not_walked"] < 0.02 * run.stats["samples"]
    asleep = run.folded.of("sleep")
    for name, seconds in ("shorter", 1), ("longer", 3):
        assert asleep.through(name).total == pytest.approx(5000 * seconds * 1e6, rel=0.03)


def test_ordinary_timeouts_are_the_timers(program):
    """Nine ticks time out, and a signal ends the tenth."""
    found = blocked(waiting_in(with_wakers("--", program("ticking.c")).folded, "tick"))
    assert woken_from(found, "[timer]").total >= 7 * 20_000, found


def test_parent_of_a_vfork_waits_for_its_child(program):
    found = blocked(waiting_in(with_wakers("--", program("ticking.c")).folded, "spawn"))
    found = found.without("usleep")  # which is the child
    assert found.roots == {"child"} and found.total >= 50_000


def test_python_threads_in_a_deadlock_are_not_idle(tmp_path):
    script = """import os, queue, threading, time
lock = threading.Lock()
lock.acquire()
def stuck(): lock.acquire()
def worker(): queue.Queue().get()
for target in stuck, worker: threading.Thread(target=target).start()
time.sleep(2)
os._exit(0)"""
    record("--off-cpu", "-o", tmp_path / "p.pb.gz", "--", sys.executable, "-c", script, rate=())
    busy, _, idle = report(tmp_path / "p.pb.gz", "-f", "text").partition("idle in")
    assert " stuck\n" in busy and " stuck\n" not in idle and " worker\n" in idle
