"""What one run of a profiler costs, with every process that it starts."""

import re
import signal
import time
from dataclasses import dataclass

from sample_cost import program_of, spread

from harness.run import Cgroup, Recorder


def cpu_seconds(cgroup):
    return int(re.search(r"usage_usec (\d+)", (cgroup.path / "cpu.stat").read_text())[1]) / 1e6


def row(name, values, digits=2, target=""):
    print(f"  {name:48}{spread(values, digits):26}{target and 'target'} {target}", flush=True)


@dataclass
class Cost:
    start: float  # seconds until it samples
    end: float  # from the signal until the output has its name
    user: float  # CPU seconds outside the BPF program
    bpf: float  # and inside, if the kernel's statistics are on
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
                while not output.exists() and recorder.process.poll() is None:
                    time.sleep(0.002)
                end = time.monotonic() - began
                run = recorder.finish()
                bpf = spent() / 1e9
        return Cost(start, end, cpu_seconds(own), bpf, run.stats, len(run.folded.stacks))
