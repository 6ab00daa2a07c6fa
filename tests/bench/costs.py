"""What one run of a profiler costs, with every process that it starts."""

import contextlib
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from sample_cost import program_of, spread

from harness.run import Cgroup, Recorder

ON_DISK = "/var/tmp"  # for dumps, as /tmp may be in memory


def cpu_seconds(cgroup):
    return int(re.search(r"usage_usec (\d+)", (cgroup.path / "cpu.stat").read_text())[1]) / 1e6


def heap_mib(cgroup):
    """The anonymous memory of all its processes, in which a page that forks share counts once."""
    total = 0
    for pid in (cgroup.path / "cgroup.procs").read_text().split():
        with contextlib.suppress(OSError):
            text = Path(f"/proc/{pid}/smaps_rollup").read_text()
            total += sum(map(int, re.findall(r"Pss_Anon: +(\d+)", text)))
    return total / 1024


def row(name, values, digits=2, target=""):
    print(f"  {name:48}{spread(values, digits):26}{target and 'target'} {target}", flush=True)


@dataclass
class Cost:
    start: float  # seconds until it samples
    end: float  # from the signal until the output has its name
    user: float  # CPU seconds outside the BPF program
    bpf: float  # and inside, if the kernel's statistics are on
    peak: float  # MiB resident in the main process, at most
    stats: dict
    stacks: int


def record_for(seconds, *args):
    with Cgroup() as own:
        began = time.monotonic()
        with Recorder(*args, prefix=own.enter(), rate=()) as recorder:
            start = time.monotonic() - began
            with program_of(recorder.process.pid) as spent:
                time.sleep(seconds)
                began = time.monotonic()
                recorder.process.send_signal(signal.SIGINT)
                output = recorder.folder / "p.folded"
                status, peak = Path(f"/proc/{recorder.process.pid}/status"), 0
                while not output.exists() and recorder.process.poll() is None:
                    peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", status.read_text()))])
                    time.sleep(0.002)
                end = time.monotonic() - began
                run = recorder.finish()
                bpf = spent() / 1e9
        return Cost(
            start, end, cpu_seconds(own), bpf, peak / 1024, run.stats, len(run.folded.stacks)
        )
