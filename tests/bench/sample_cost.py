"""What a sample costs, beside the baselines, which take turns with stacktally on one running load.

Time inside a program is the kernel's own statistic, and includes that spent turning away other tasks.
"""

import contextlib
import os
import re
import select
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BUILD, ROOT
from harness.agent import until
from harness.bpf import SYS_BPF, borrowed, descriptors_with, syscall
from harness.programs import WORKLOADS, compile_to
from harness.run import Cgroup, Recorder, running
from harness.servers import QUIET, SERVERS, loaded_server

ROUNDS, SECONDS, LOOP_HERTZ, LOOP_SECONDS = 5, 3, 999, 1
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
BPF_ENABLE_STATS, PERF_EVENT_PROGRAM = 32, 7


def descriptor_of_program(pid):
    return next(descriptors_with(pid, f"\nprog_type:\t{PERF_EVENT_PROGRAM}\n"), None)


@contextlib.contextmanager
def program_of(pid):
    """Gives a function that reads the run time of a process's program, even once it has ended."""
    theirs = descriptor_of_program(pid)
    assert theirs
    with borrowed(pid, theirs) as ours:
        info = Path(f"/proc/self/fdinfo/{ours}")
        yield lambda: int(re.search(r"run_time_ns:\s+(\d+)", info.read_text())[1])


def spread(values, digits=1):
    low, middle, high = (f"{pick(values):.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low}-{high})"


# Each profiles a cgroup while it is entered. A BPF one gives its process, and a function that ends it
# and returns its samples.
@contextlib.contextmanager
def stacktally(cgroup, hertz, runs=None):
    def finish():
        stats = recorder.finish(signal.SIGINT).stats
        if runs is not None:
            runs.append(stats)
        return stats["samples"]

    with Recorder("--cgroup", cgroup.path, rate=("-F", hertz)) as recorder:
        yield recorder.process, finish


@contextlib.contextmanager
def baseline(cgroup, hertz, program="count_stack"):
    files = [BUILD / "tests/bench/stackid", BUILD / "tests/bench/stackid.bpf.o"]
    with running(*files, program, cgroup.path, hertz, **PIPES) as process:
        assert process.stdout.readline()
        yield process, lambda: int(process.communicate()[0])


@contextlib.contextmanager
def bpftrace(cgroup, hertz):
    def interrupt():
        """It misses a signal that comes between two of its polls."""
        process.send_signal(signal.SIGINT)
        return select.select([process.stdout], [], [], 3)[0]

    def finish():
        until(interrupt, "bpftrace's end")
        return sum(map(int, re.findall(rb"\]: (\d+)$", process.communicate(timeout=120)[0], re.M)))

    script = f"profile:hz:{hertz} /cgroup == {cgroup.path.stat().st_ino}/ {{ @[comm, kstack, ustack] = count(); }}"
    command = ["env", "BPFTRACE_CACHE_USER_SYMBOLS=1", "bpftrace", "-B", "none", "-e", script]
    with running(*command, stderr=subprocess.DEVNULL, **PIPES) as process:
        assert b"Attaching" in process.stdout.readline()
        until(lambda: descriptor_of_program(process.pid))
        time.sleep(0.3)
        yield process, finish


@contextlib.contextmanager
def perf(cgroup, hertz, kind):
    pids = ",".join((cgroup.path / "cgroup.procs").read_text().split())
    options = ["-e", "cpu-clock", "-F", hertz, "--call-graph", kind, "-p", pids, "-N", "-B"]
    with (
        tempfile.TemporaryDirectory() as folder,
        running(
            "taskset", "-c", 0, "perf", "record", *options, "-o", f"{folder}/data", **QUIET
        ) as process,
    ):
        time.sleep(0.5)
        assert process.poll() is None
        yield


def time_taken(loop, profiler):
    """Microseconds a sample that @loop, which works as gaps.h does, loses to interrupts."""
    with profiler:
        time.sleep(0.1)
        loop.stdin.write(b"\n")
        return int(loop.stdout.readline()) / 1000 / LOOP_HERTZ / LOOP_SECONDS


def pinned(cgroup, *command):
    return running(
        *cgroup.enter(), "taskset", "-c", max(os.sched_getaffinity(0)), *command, **PIPES
    )


def compare_on_loop():
    profilers = {
        "empty program": lambda *on: baseline(*on, "do_nothing"),
        "stacktally": stacktally,
        "bpf_get_stackid": baseline,
        "bpftrace": bpftrace,
        "perf -g": lambda *on: perf(*on, "fp"),
        "perf dwarf": lambda *on: perf(*on, "dwarf"),
    }
    taken = {name: [] for name in profilers}
    with (
        tempfile.TemporaryDirectory() as folder,
        Cgroup() as cgroup,
        pinned(cgroup, compile_to(Path(folder) / "gaps", "gaps.c"), LOOP_SECONDS) as loop,
    ):
        for _ in range(2 * ROUNDS - 1):
            alone = time_taken(loop, contextlib.nullcontext())
            for name, profiler in profilers.items():
                taken[name].append(time_taken(loop, profiler(cgroup, LOOP_HERTZ)) - alone)
    print(
        f"Microseconds that a sample takes from a 25-frame loop at {LOOP_HERTZ} Hz: median (range)"
    )
    for name, times in taken.items():
        ratios = [a / b for a, b in zip(times, taken["empty program"], strict=True)]
        print(f"{name:18}{spread(times):22}{spread(ratios, 2)}", flush=True)


def time_in_program(profiler):
    with profiler as (process, finish), program_of(process.pid) as spent:
        time.sleep(SECONDS)
        samples = finish()
        return spent() / samples / 1000


def load(name, cgroup):
    if name in SERVERS:
        return loaded_server(name, cgroup)
    gcc = f"while :; do gcc -O2 -D_GNU_SOURCE -I{ROOT}/src -S {ROOT}/src/unwind/cfi.c -o /dev/null; done"
    python = [sys.executable, WORKLOADS / "chain.py", "split", 600]
    return running(*cgroup.enter(), *(["sh", "-c", gcc] if name == "gcc" else python), **QUIET)


def compare_on_loads():
    print(f"Microseconds in the program at 99 Hz: median (range) of {ROUNDS} rounds of {SECONDS} s")
    print(f"{'load':10}{'stacktally':20}{'bpf_get_stackid':20}{'ratio':20}{'bpftrace':20}complete")
    for name in [*SERVERS, "gcc", "python"]:
        runs = []
        with Cgroup() as cgroup, load(name, cgroup):
            profilers = [lambda *on, runs=runs: stacktally(*on, runs), baseline, bpftrace]
            rounds = [
                [time_in_program(each(cgroup, 99)) for each in profilers] for _ in range(ROUNDS)
            ]
        ours, theirs, traced = zip(*rounds, strict=True)
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        complete, samples = (sum(run[key] for run in runs) for key in ("complete", "samples"))
        print(
            f"{name:10}{spread(ours):20}{spread(theirs):20}{spread(ratios, 2):20}{spread(traced):20}{complete} of {samples}",
            flush=True,
        )


def main():
    compare_on_loop()  # first, as the kernel's statistics cost time themselves
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)  # until this process ends
    compare_on_loads()


if __name__ == "__main__":
    main()
