"""Where the BPF program's time goes at 99 Hz, by a build that has parts.h in it.

A minimal bpf_get_stackid program runs at the same time. Its figure is the kernel's own statistic.
"""

import contextlib
import ctypes
import struct
import sys
import tempfile
import time
from pathlib import Path

from continuous import start_servers
from costs import ON_DISK
from mixed import start_loads
from runtime_cost import write_chains
from sample_cost import BPF_ENABLE_STATS, baseline, program_of

from harness import BUILD, STACKTALLY
from harness.agent import Agent
from harness.bpf import LOOKUP, NEXT_KEY, SYS_BPF, map_call, map_named, syscall
from harness.run import Cgroup, running

PARTS = ("prefetch", "labels", "kernel", "native", "runtime", "copy", "count")
HERTZ, SETTLING, SECONDS, FEWEST_SAMPLES = 99, 10, 30, 200
DEPTH = 30
RECURSION = """
def call(left):
    while not left: pass
    call(left - 1)
call({depth})
"""


def read_times(pid):
    """By the process's name: its samples, and the nanoseconds of each part."""
    key, value = ctypes.create_string_buffer(16), ctypes.create_string_buffer(8 + 8 * len(PARTS))
    times = {}
    with map_named(pid, "part_times") as fd, contextlib.suppress(FileNotFoundError):
        while True:
            map_call(NEXT_KEY, fd, key if times else None, key)
            map_call(LOOKUP, fd, key, value)
            times[key.value.decode()] = struct.unpack(f"{1 + len(PARTS)}Q", value.raw)
    return times


def print_times(before, after):
    rows = {
        name: [b - a for a, b in zip(before.get(name, [0] * len(now)), now, strict=True)]
        for name, now in sorted(after.items())
    }
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    for name, (samples, *parts) in rows.items():
        if samples >= FEWEST_SAMPLES:
            figures = "".join(f"{ns / samples / 1000:9.1f}" for ns in [*parts, sum(parts)])
            print(f"  {name:16}{samples:8}{figures}")


def start_chains(stack, cgroup, folder):
    """In a recursion only the frames are read, as they would be if no caller's name had to be."""
    (folder / "recursion").symlink_to(sys.executable)
    recursion = [folder / "recursion", "-c", RECURSION.format(depth=DEPTH - 2)]
    for command in [*write_chains(folder, DEPTH), recursion]:
        stack.enter_context(running(*cgroup.enter(), *command))


def measure(start):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ON_DISK)))
        cgroup = stack.enter_context(Cgroup())
        start(stack, cgroup, folder)
        agent = Agent(folder, "--cgroup", cgroup.path, interval="24h", hertz=HERTZ)
        agent.command[agent.command.index(STACKTALLY)] = BUILD / "parts/stacktally"
        pid = stack.enter_context(agent).process.pid
        time.sleep(SETTLING)
        with baseline(cgroup, HERTZ) as (process, finish), program_of(process.pid) as spent:
            before = read_times(pid)
            time.sleep(SECONDS)
            print_times(before, read_times(pid))
            samples = finish()
            print(f"  {'bpf_get_stackid':16}{samples:8}{spent() / samples / 1000:72.1f}")


def main():
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    print(f"\nMicroseconds a sample in the BPF program, over {SECONDS} s")
    for title, start in {
        "The mixed host": start_loads,
        "Three servers": lambda stack, cgroup, _: start_servers(stack, cgroup),
        f"{DEPTH} calls": start_chains,
    }.items():
        print(f"{title:18}{'samples':>8}" + "".join(f"{name:>9}" for name in [*PARTS, "in all"]))
        measure(start)


if __name__ == "__main__":
    main()
