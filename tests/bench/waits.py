"""What --off-cpu and --wakers cost their targets, beside bcc, and how they bear many threads."""

import contextlib
import re
import signal
import tempfile
import time
from pathlib import Path

from costs import row
from probes import ROUNDS, bcc_environment, peer, take_turns

from harness.programs import compile_to, sh
from harness.run import OWN_PID_NAMESPACE, Cgroup, Recorder, record
from harness.servers import free_port, postgres

TRIPS = 200_000
SECONDS = 5
THREADS = 5000
HAS_KPROBES = Path("/sys/bus/event_source/devices/kprobe").exists()


@contextlib.contextmanager
def ours(cgroup, *options):
    with Recorder("--off-cpu", *options, "--cgroup", cgroup.path, rate=()) as recorder:
        yield
        assert recorder.finish(signal.SIGINT).stats["waits_walked"]


def compare(title, cgroup, env, slowness, target):
    tools = {"--off-cpu": lambda: ours(cgroup), "--wakers": lambda: ours(cgroup, "--wakers")}
    # They cannot follow a cgroup, so they watch the whole host.
    for name in ("offcputime", "offwaketime") if HAS_KPROBES else ():
        tools[name] = lambda name=name: peer([f"{name}-bpfcc"], "Tracing", env)

    def measure(tool):
        with tool(None):
            return slowness()

    rounds = take_turns(
        {name: lambda _, tool=tool: tool() for name, tool in tools.items()}, measure
    )
    for name in tools:
        ratios = [each[name] / each["bare"] for each in rounds]
        row(f"{title}, {name}: times as long", ratios, 3, target if name == "--off-cpu" else "")


def compare_ping_pong(sleeper, env):
    for title, pinned in ("pipes on one CPU", ["taskset", "-c", 0]), ("pipes on any", []):
        with Cgroup() as cgroup:
            command = [*cgroup.enter(), *pinned, sleeper, "ping_pong"]

            def slowness(command=command):
                sh(*command, TRIPS // 10)  # its binaries are read once, not for each trip
                time.sleep(0.3)
                return float(sh(*command, TRIPS))

            compare(title, cgroup, env, slowness, "1.10")


def compare_postgres(folder, env):
    folder.chmod(0o755)
    with Cgroup() as cgroup, postgres(cgroup, folder, free_port()) as load:
        load[load.index("-T") + 1] = SECONDS

        def slowness():
            return 1 / float(re.search(r"tps = ([\d.]+)", sh(*load))[1])

        compare("postgres", cgroup, env, slowness, "1.02")


def many_threads(waiter):
    """Each sleeps for 100 ms and for 300 ms, which makes 25,000 waits a second."""
    command = ["--", waiter, "herd", 100, THREADS]
    run = record("--off-cpu", "--group-by", "state", *command, prefix=OWN_PID_NAMESPACE, rate=())
    unwalked = 100 * run.stats["truncated"]["not_walked"] / run.stats["samples"]
    row(f"{THREADS} threads: % of the time not_walked", [unwalked], target="below 2")
    shorter, longer = (run.folded.of("sleep").through(name).total for name in ("shorter", "longer"))
    row("  the longer wait against the shorter", [longer / shorter], target="3")


def main():
    print(f"\nWaits: median (range) of {ROUNDS} rounds")
    if not HAS_KPROBES:
        print("  offcputime and offwaketime are left out, as this kernel has no kprobes")
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as data:
        folder = Path(name)
        env = bcc_environment(folder) if HAS_KPROBES else None
        compare_ping_pong(compile_to(folder / "sleeper", "sleeper.c"), env)
        compare_postgres(Path(data), env)
        many_threads(compile_to(folder / "waiter", "waiter.c"))


if __name__ == "__main__":
    main()
