"""How fast `report` reads and writes, and how its time and memory grow."""

import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import ROOT, STACKTALLY
from harness.run import running
from harness.servers import QUIET

ROUNDS, PATIENCE = 3, 20
WRITERS = ["folded", "callgrind", "pprof", "json", "dot", "gprof", "text"]


def measure(*command):
    """Seconds on the clock, and the most MiB in use."""
    start = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), **QUIET)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.monotonic() - start, usage.ru_maxrss / 1024


def in_turns(*commands):
    """The median time and memory of each."""
    rounds = [[measure(*command) for command in commands] for _ in range(ROUNDS)]
    return [
        [statistics.median(v) for v in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]


def plain_perf_script(data):
    """Its seconds, as text. For inlined functions its addr2line may take many minutes on cc1."""
    start = time.monotonic()
    with running("perf", "script", "-i", data, **QUIET) as process:
        try:
            assert process.wait(PATIENCE) == 0
        except subprocess.TimeoutExpired:
            return f"over {PATIENCE} s"
    return f"{time.monotonic() - start:.2f} s"


def against_perf_script(folder):
    """stacktally resolves inlined functions in every case; the ratio is to a perf that does not."""
    build = f"for f in {ROOT}/src/[bu]*/*.c; do gcc -O2 -D_GNU_SOURCE -I{ROOT}/src -c $f -o /dev/null; done"
    data = folder / "perf.data"
    print(
        f"{'perf.data of gcc':26}{'MB':>6}{'perf script':>14}{'--no-inline':>14}{'to folded':>12}{'ratio':>8}"
    )
    for kind in (["-F", "19999", "-g"], ["-F", "999", "--call-graph", "dwarf"]):
        measure("perf", "record", "-e", "cpu-clock", *kind, "-o", data, "--", "sh", "-c", build)
        (theirs, _), (ours, _) = in_turns(
            ["perf", "script", "--no-inline", "-i", data], [STACKTALLY, "report", data]
        )
        size = data.stat().st_size / 1e6
        print(
            f"{' '.join(kind):26}{size:6.0f}{plain_perf_script(data):>14}{theirs:12.2f} s{ours:10.2f} s{theirs / ours:8.1f}",
            flush=True,
        )


def write_stacks(path, count):
    """Distinct stacks, 20 to 30 deep, through a call graph of 5,000 functions."""
    chance = random.Random(1)
    names = [f"module_{i % 50}::function_number_{i}" for i in range(5000)]
    callees = [chance.sample(range(len(names)), 4) for _ in names]
    with open(path, "w") as file:
        for number in range(count):
            at, frames = 0, []
            for depth in range(20 + number % 11):
                at = callees[at][number >> depth % 20 // 2 * 2 & 3]
                frames.append(names[at])
            file.write(f"app;{';'.join(frames)} {1 + number % 9}\n")
    return path


def growth(folder):
    small, large = (write_stacks(folder / str(count), count) for count in (100_000, 1_000_000))
    repeated = folder / "repeated"
    with open(repeated, "wb") as file:
        for _ in range(10):
            with open(small, "rb") as part:
                file.writelines(part)
    size = large.stat().st_size / 1e6
    print(
        f"\nfolded input, {size:.0f} MB for 1,000,000 stacks; the last column has the 100,000 ten times over"
    )
    print(f"{'writer':10}{'100,000':>18}{'1,000,000':>18}{'growth':>8}{'MB/s':>7}{'repeated':>18}")
    for writer in WRITERS:
        runs = in_turns(
            *([STACKTALLY, "report", path, "-f", writer] for path in (small, large, repeated))
        )
        few, many, again = (f"{seconds:7.2f} s{memory:5.0f} MiB" for seconds, memory in runs)
        print(
            f"{writer:10}{few}{many}{runs[1][0] / runs[0][0]:8.1f}{size / runs[1][0]:7.0f}{again}",
            flush=True,
        )


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder  # for perf's cache
        against_perf_script(Path(folder))
        growth(Path(folder))


if __name__ == "__main__":
    main()
