"""Time inside the BPF program for each sample at 99 Hz, beside a minimal bpf_get_stackid program.

The kernel's own run-time statistics do the timing. Both programs are charged with all their time,
also that spent turning away other tasks, and take turns on the same running server.
"""

import contextlib
import ctypes
import os
import re
import signal
import statistics
import struct
import subprocess
import time
from pathlib import Path

from harness import BUILD
from harness.run import Cgroup, Recorder, running
from harness.servers import SERVERS, loaded_server

ROUNDS, SECONDS = 5, 6
SYS_BPF, SYS_PIDFD_GETFD, BPF_ENABLE_STATS, PERF_EVENT_PROGRAM = 321, 438, 32, 7


def syscall(*args):
    result = ctypes.CDLL(None, use_errno=True).syscall(*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@contextlib.contextmanager
def program_of(pid):
    """Gives a function that reads the run time of a process's program, even once it has ended."""
    infos = Path(f"/proc/{pid}/fdinfo")
    theirs = None
    for info in infos.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if f"prog_type:\t{PERF_EVENT_PROGRAM}\n" in info.read_text():
                theirs = int(info.name)
    pidfd = os.pidfd_open(pid)
    ours = syscall(SYS_PIDFD_GETFD, pidfd, theirs, 0)
    try:
        info = Path(f"/proc/self/fdinfo/{ours}")
        yield lambda: int(re.search(r"run_time_ns:\s+(\d+)", info.read_text())[1])
    finally:
        os.close(ours)
        os.close(pidfd)


def stacktally_round(cgroup):
    with (
        Recorder("--cgroup", cgroup.path, rate=()) as recorder,
        program_of(recorder.process.pid) as spent,
    ):
        time.sleep(SECONDS)
        stats = recorder.finish(signal.SIGINT).stats
        return spent() / stats["samples"] / 1000, stats["complete"], stats["samples"]


def baseline_round(cgroup):
    command = [BUILD / "tests/bench/stackid", BUILD / "tests/bench/stackid.bpf.o", cgroup.path]
    with running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as baseline:
        baseline.stdout.readline()
        with program_of(baseline.pid) as spent:
            time.sleep(SECONDS)
            samples = int(baseline.communicate()[0])
            return spent() / samples / 1000


def spread(values):
    return f"{statistics.median(values):.1f} ({min(values):.1f}-{max(values):.1f})"


def main():
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)  # until this process ends
    print(f"Microseconds a sample at 99 Hz: median (range) of {ROUNDS} rounds of {SECONDS} s")
    print(f"{'server':10}{'stacktally':20}{'bpf_get_stackid':20}{'ratio':18}complete")
    for server in SERVERS:
        with Cgroup() as cgroup, loaded_server(server, cgroup):
            rounds = [(*stacktally_round(cgroup), baseline_round(cgroup)) for _ in range(ROUNDS)]
        ours, complete, samples, theirs = zip(*rounds, strict=True)
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{server:10}{spread(ours):20}{spread(theirs):20}{spread(ratios):18}{sum(complete)} of {sum(samples)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
