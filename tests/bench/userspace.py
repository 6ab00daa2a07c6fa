"""The cost outside the kernel of one recording, and of compiling unwind tables."""

import subprocess
import tempfile
from pathlib import Path

from costs import cpu_seconds, record_for, row
from reports import measure

from harness import BUILD
from harness.programs import sh
from harness.run import Cgroup
from harness.servers import QUIET, loaded_server

ROUNDS, SECONDS, TABLE_ROUNDS = 3, 20, 7


def perf_cpu(pid, folder):
    """perf is spared inlined functions, and folding; stacktally does both."""
    data = folder / "perf.data"
    record = ["record", "-N", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf", "-p", pid]
    with Cgroup() as own:
        for args in (
            [*record, "-o", data, "--", "sleep", SECONDS],
            ["script", "--no-inline", "-i", data],
        ):
            subprocess.run(list(map(str, [*own.enter(), "perf", *args])), check=True, **QUIET)
        data.unlink()
        return cpu_seconds(own)


def against_perf(folder):
    print(f"\n{SECONDS} s of redis at 999 Hz to folded text: median (range) of {ROUNDS} rounds")
    with Cgroup() as cgroup, loaded_server("redis", cgroup):
        pid = (cgroup.path / "cgroup.procs").read_text().split()[0]
        rounds = [
            (record_for(SECONDS, "-F", 999, "-p", pid), perf_cpu(pid, folder))
            for _ in range(ROUNDS)
        ]
    ours, theirs = zip(*rounds, strict=True)
    row("CPU s of stacktally and its workers", [cost.user for cost in ours])
    row("CPU s of perf record (dwarf) and perf script", theirs)
    row("ratio", [cost.user / perf for cost, perf in rounds], target="0.1")
    row("s from start to sampling", [cost.start for cost in ours], target="0.3")
    row("s from the end to written output", [cost.end for cost in ours], target="0.3")
    row("% complete", [100 * cost.stats["complete"] / cost.stats["samples"] for cost in ours])


def against_readelf():
    cc1 = sh("gcc", "-print-prog-name=cc1").strip()
    commands = [BUILD / "tests/bench/cfi_table"], ["readelf", "--debug-dump=frames-interp"]
    print(f"\nThe CFI of cc1: median (range) of {TABLE_ROUNDS} rounds")
    rounds = [[measure(*command, cc1)[0] for command in commands] for _ in range(TABLE_ROUNDS)]
    row("ms to an unwind table", [1000 * ours for ours, _ in rounds], 0)
    row("ms of readelf --debug-dump=frames-interp", [1000 * theirs for _, theirs in rounds], 0)
    row("times as fast", [theirs / ours for ours, theirs in rounds], 1, "10")


def main():
    against_readelf()
    with tempfile.TemporaryDirectory() as folder:
        against_perf(Path(folder))


if __name__ == "__main__":
    main()
