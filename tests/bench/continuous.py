"""All the CPU time and memory of continuous mode at 99 Hz, on three servers and their clients."""

import contextlib
import signal
import struct
import tempfile
import time
from pathlib import Path

from costs import ON_DISK, cpu_seconds, heap_mib, row
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, program_of, syscall

from harness.agent import Agent
from harness.run import Cgroup, running
from harness.servers import QUIET, SERVERS, free_port

ROUNDS, INTERVAL = 3, 60  # the default interval


def start_servers(stack, cgroup):
    for server in SERVERS.values():
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        load = stack.enter_context(server(cgroup, folder, free_port()))
        stack.enter_context(running(*cgroup.enter(), *load, **QUIET))


def dump(agent, cgroup):
    """A signal saves waiting for the clock's next full minute. Gives the most heap that was seen."""
    done, peak = agent.metrics["dumps_total"], 0
    agent.process.send_signal(signal.SIGUSR1)
    while agent.metrics["dumps_total"] == done:
        assert agent.process.poll() is None
        peak = max(peak, heap_mib(cgroup))
        time.sleep(0.005)
    return peak


def main():
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    print(f"\nContinuous mode at 99 Hz: median (range) of {ROUNDS} intervals of {INTERVAL} s")
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ON_DISK)))
        servers, own = stack.enter_context(Cgroup()), stack.enter_context(Cgroup())
        start_servers(stack, servers)
        agent = stack.enter_context(
            Agent(home, "--cgroup", servers.path, interval="24h", hertz=99, prefix=own.enter())
        )
        spent = stack.enter_context(program_of(agent.process.pid))
        marks, memory, peaks = [], [], []
        for seconds in [5] + [INTERVAL] * ROUNDS:  # the first has the start-up in it
            time.sleep(seconds)
            peaks.append(dump(agent, own))
            marks.append((time.monotonic(), cpu_seconds(servers), cpu_seconds(own), spent() / 1e9))
            memory.append([agent.metrics[f"{part}_bytes"] / 2**20 for part in ("heap", "bpf_map")])
        stats = agent.finish()
    rounds = [[b - a for a, b in zip(*marks[i : i + 2], strict=True)] for i in range(ROUNDS)]
    row("busy cores", [busy / wall for wall, busy, _, _ in rounds])
    row("% of them in the BPF program", [100 * bpf / busy for _, busy, _, bpf in rounds], 3)
    row("% in the agent and its workers", [100 * user / busy for _, busy, user, _ in rounds], 3)
    row("% in all", [100 * (user + bpf) / busy for _, busy, user, bpf in rounds], 3, "0.15")
    row("MiB of heap", [heap for heap, _ in memory[1:]], 1)
    row("MiB of BPF maps", [maps for _, maps in memory[1:]], 1)
    row("MiB in all", [sum(parts) for parts in memory[1:]], 1)
    row(
        "MiB at a dump's peak, with the workers",
        [peak + maps for peak, (_, maps) in zip(peaks[1:], memory[1:], strict=True)],
        1,
        "32",
    )
    print(f"  {stats['complete']} of {stats['samples']} stacks are complete")


if __name__ == "__main__":
    main()
