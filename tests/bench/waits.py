"""
What --off-cpu and --wakers cost their targets, beside bcc, and how they bear many threads.

bcc's offcputime and offwaketime need kprobes. Its libbpf-tools need none, and there offcputime and
wakeuptime together stand for offwaketime. Arguments choose among the parts.
"""

import contextlib
import functools
import os
import re
import signal
import statistics
import struct
import sys
import tempfile
import time
from pathlib import Path

from costs import row
from probes import ROUNDS, peer, take_turns
from sample_cost import BPF_ENABLE_STATS, PIPES

from harness import BUILD, ROOT
from harness.bpf import SYS_BPF, descriptors_with, syscall
from harness.programs import compile_to, sh
from harness.run import OWN_PID_NAMESPACE, Cgroup, Recorder, record, running
from harness.servers import QUIET, free_port, postgres

BATCHES, READINGS = 20, 7
SECONDS = 2
THREADS = 5000


@contextlib.contextmanager
def ours(*options, prefix=()):
    with Recorder("--off-cpu", *options, prefix=prefix, rate=()) as recorder:
        yield
        assert recorder.finish(signal.SIGINT).stats["waits_walked"]


@contextlib.contextmanager
def empty_programs(prefix=()):
    files = BUILD / "tests/bench/switches", BUILD / "tests/bench/switches.bpf.o"
    with running(*prefix, *files, **PIPES) as process:
        assert process.stdout.readline()
        yield


@contextlib.contextmanager
def libbpf_tools(pid, *names, prefix=()):
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(peer([*prefix, name, "-p", pid], ""))
        yield


TOOLS = {
    "empty programs": lambda _: empty_programs(),
    "--off-cpu": lambda pid: ours("-p", pid),
    "offcputime": lambda pid: libbpf_tools(pid, "offcputime"),
    "--wakers": lambda pid: ours("--wakers", "-p", pid),
    "and wakeuptime": lambda pid: libbpf_tools(pid, "offcputime", "wakeuptime"),
}


def ping_pong(folder):
    program = compile_to(folder / "ping_pong", ROOT / "tests/bench/ping_pong.c")
    with running("taskset", "-c", 0, program, BATCHES, **PIPES) as process:

        def read():
            process.stdin.write(b"\n")
            trip, alone = map(float, process.stdout.readline().split())
            return trip / alone

        def measure(tool):
            with tool(process.pid):
                return statistics.median([read() for _ in range(2 + READINGS)][2:])

        rounds = take_turns(TOOLS, measure)
    for name in TOOLS:
        ratios = [each[name] / each["bare"] for each in rounds]
        row(f"pipes, {name}: times as long", ratios, 3, "1.10" * (name == "--off-cpu"))


def pids_in(cgroup):
    return (cgroup.path / "cgroup.procs").read_text().split()


def seconds_in_programs(pid):
    fds = descriptors_with(pid, "\nprog_type:")
    infos = [Path(f"/proc/{pid}/fdinfo/{fd}").read_text() for fd in fds]
    return sum(int(re.search(r"run_time_ns:\s+(\d+)", info)[1]) for info in infos) / 1e9


@contextlib.contextmanager
def loaded_postgres(folder, connections):
    """Throughput wavers by more than the target, so the time that profiling takes is added up."""
    folder.chmod(0o755)
    with (
        open(syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)),
        Cgroup() as server,
        Cgroup() as clients,
        postgres(server, folder, free_port()) as load,
    ):
        load[load.index("-T") + 1], load[load.index("-c") + 1] = 3600, connections

        def share(own):
            """In percent of the load's CPU time: that of the programs, and of userspace."""

            def read():
                busy = server.cpu_seconds() + clients.cpu_seconds()
                return sum(map(seconds_in_programs, pids_in(own))), own.cpu_seconds(), busy

            before = read()
            time.sleep(SECONDS)
            kernel, user, busy = (b - a for a, b in zip(before, read(), strict=True))
            return 100 * kernel / busy, 100 * user / busy

        with running(*clients.enter(), *load, **QUIET):
            time.sleep(1)
            yield server, share


def postgres_row(title, share, tool, target=""):
    with Cgroup() as own, tool(own.enter()):
        time.sleep(SECONDS)  # for the tables, and the first scans
        shares = [share(own) for _ in range(ROUNDS)]
    row(f"{title}: % of its CPU time", list(map(sum, shares)), target=target)
    row("  of which in userspace", [user for _, user in shares])


def postgres_alone(folder):
    """An interrupt wakes on top of any task, and a namespace keeps others' stacks out."""
    if os.getpid() != 1:
        command = [*OWN_PID_NAMESPACE, sys.executable, __file__, "postgres_alone"]
        print(sh(*command).split("rounds\n")[1], end="")
        return
    with loaded_postgres(folder, 4) as (server, share):
        postgres_row("postgres, empty programs", share, empty_programs)
        for options, target in (["--off-cpu"], "2"), (["--off-cpu", "--wakers"], ""):
            tool = functools.partial(ours, *options[1:], "--cgroup", server.path)
            postgres_row(f"postgres, {options[-1]}", share, lambda p, t=tool: t(prefix=p), target)


def postgres_beside_peers(folder):
    """With one connection, as the peers follow only one process."""
    with loaded_postgres(folder, 1) as (server, share):
        pid = next(
            pid for pid in pids_in(server) if b"tester" in Path(f"/proc/{pid}/cmdline").read_bytes()
        )
        tools = {
            "--off-cpu": lambda p: ours("-p", pid, prefix=p),
            "offcputime": lambda p: libbpf_tools(pid, "offcputime", prefix=p),
            "--wakers": lambda p: ours("--wakers", "-p", pid, prefix=p),
            "and wakeuptime": lambda p: libbpf_tools(pid, "offcputime", "wakeuptime", prefix=p),
        }
        for name, tool in tools.items():
            postgres_row(f"one backend, {name}", share, tool)


def many_threads(folder):
    """Each sleeps for 100 ms and for 300 ms, which makes 25,000 waits a second."""
    command = ["--", compile_to(folder / "waiter", "waiter.c"), "herd", 100, THREADS]
    run = record("--off-cpu", "--group-by", "state", *command, prefix=OWN_PID_NAMESPACE, rate=())
    unwalked = 100 * run.stats["truncated"]["not_walked"] / run.stats["samples"]
    row(f"{THREADS} threads: % of the time not_walked", [unwalked], target="below 2")
    shorter, longer = (run.folded.of("sleep").through(name).total for name in ("shorter", "longer"))
    row("  the longer wait against the shorter", [longer / shorter], target="3")


def main():
    print(f"\nWaits: median (range) of {ROUNDS} rounds")
    for part in ping_pong, postgres_alone, postgres_beside_peers, many_threads:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main()
