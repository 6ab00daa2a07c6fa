"""How the cost of a recording follows each size of the work, and what it costs a bystander."""

import contextlib
import statistics
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from costs import record_for, row
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, program_of, syscall

from harness.programs import compile_to, sh
from harness.run import Cgroup, Recorder, running

ROUNDS, HERTZ, BYSTANDER_ROUNDS = 3, 4999, 7
BASE = {"processes": 100, "mappings": 200, "stacks": 10, "depth": 40, "seconds": 1}


def crowd_cost(crowd, sizes):
    *shape, seconds = sizes.values()
    with (
        Cgroup() as cgroup,
        running(*cgroup.enter(), crowd, *shape, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdout.readline()
        cost = record_for(seconds, "-F", HERTZ, "--cgroup", cgroup.path)
    samples = cost.stats["samples"]
    whole = 100 * cost.stats["complete"] / samples
    return cost.stacks, whole, 1e6 * cost.bpf / samples, cost.user, cost.start, cost.end, cost.peak


def tenfold(crowd):
    cases = {"base": BASE} | {f"10 x {key}": BASE | {key: 10 * BASE[key]} for key in BASE}
    cases["1000 x stacks"] = BASE | {"stacks": 1000 * BASE["stacks"]}
    print(f"\nGrowth at {HERTZ} Hz: medians of {ROUNDS}. The base is {BASE}")
    names = ["stacks", "% complete", "BPF us", "user CPU s", "start s", "end s", "MiB"]
    print(" " * 18 + "".join(f"{name:>12}" for name in names))
    rounds = [[crowd_cost(crowd, sizes) for sizes in cases.values()] for _ in range(ROUNDS)]
    for name, runs in zip(cases, zip(*rounds, strict=True), strict=True):
        stacks, *rest = map(statistics.median, zip(*runs, strict=True))
        print(f"  {name:16}{stacks:12}" + "".join(f"{value:12.2f}" for value in rest), flush=True)


def timed(script):
    began = time.monotonic()
    sh("sh", "-c", script)
    return time.monotonic() - began


def bystanders():
    """The slowdown has the interrupt and the hooks on fork and exec in it, and the host's noise."""
    print(f"\nOthers, while -p samples at 99 Hz: median (range) of {BYSTANDER_ROUNDS} rounds")
    loop = "i=0; while [ $((i += 1)) -lt {} ]; do {}; done"
    jobs = {"computing": loop.format(400_000, ":"), "forking": loop.format(1000, "/bin/true")}
    for name, script in jobs.items():
        slower, shares = [], []
        for _ in range(BYSTANDER_ROUNDS):
            alone = timed(script)
            with contextlib.ExitStack() as stack:
                target = stack.enter_context(running("sleep", 60))
                recorder = stack.enter_context(Recorder("-p", target.pid, rate=()))
                spent = stack.enter_context(program_of(recorder.process.pid))
                watched = timed(script)
                shares.append(100 * spent() / 1e9 / watched)
            slower.append(watched / alone)
        row(f"{name}: % of a core in the sampling program", shares, 3)
        row(f"{name}: time against that without it", slower)


def main():
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    with tempfile.TemporaryDirectory() as folder:
        tenfold(compile_to(Path(folder, "crowd"), "crowd.c"))
    bystanders()


if __name__ == "__main__":
    main()
