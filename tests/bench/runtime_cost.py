"""What a Python sample costs beside a native one, and what --off-cpu costs a pipe ping-pong.

The two sides of each comparison take turns, so that a noisy host burdens both.
"""

import contextlib
import signal
import statistics
import struct
import sys
import tempfile
import time
from pathlib import Path

import sample_cost as cost
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, program_of, spread, syscall

from harness.clocks import cpu_seconds, until
from harness.programs import WORKLOADS, compile_to, sh
from harness.run import Cgroup, Recorder, running

ROUNDS, SECONDS, TRIPS, TRIP_ROUNDS = 5, 2, 100_000, 15
GLANCE = 0.25


def is_idle(cgroup):
    before = cgroup.cpu_seconds()
    time.sleep(GLANCE)
    return cgroup.cpu_seconds() - before < GLANCE / 20


def sample_cost(command, hertz):
    """Microseconds a sample, the mean depth of the stacks as shown, and the first once settled.

    The whole run includes the copies of the stack that are made until a large binary has been read.
    """
    with running(*command) as process:
        time.sleep(0.5)
        with (
            Cgroup() as own,
            Recorder("-p", process.pid, prefix=own.enter(), rate=("-F", hertz)) as recorder,
            program_of(recorder.process.pid) as spent,
        ):
            time.sleep(SECONDS - 1 - GLANCE)
            until(lambda: is_idle(own), "an idle profiler")
            before = spent(), cpu_seconds(process.pid)
            time.sleep(1)
            late = (spent() - before[0]) / (cpu_seconds(process.pid) - before[1]) / hertz / 1000
            run = recorder.finish(signal.SIGINT)
            depth = sum((len(stack) - 1) * n for stack, n in run.folded.stacks.items())
            return spent() / run.stats["samples"] / 1000, depth / run.folded.total, late


def cost_row(commands, hertz):
    """What a sample costs in a runtime's command and in its native twin, as a table's row."""
    rounds = [[sample_cost(command, hertz) for command in commands] for _ in range(ROUNDS)]
    own, native = ([each[side][0] for each in rounds] for side in (0, 1))
    ratios, late = ([a[part] / b[part] for a, b in rounds] for part in (0, 2))
    frames = "/".join(f"{side[1]:.0f}" for side in rounds[0])
    return (
        f"{hertz:<6}{frames:10}{spread(own):20}{spread(native):20}"
        f"{spread(ratios)}, settled {spread(late)}"
    )


# As gaps.h does, for the innermost function.
WATCH = """
import sys, time
def watch(clock=time.monotonic_ns):
    for _ in sys.stdin:
        taken, last, left = 0, clock(), int(sys.argv[1]) * 10**9
        while left > 0:
            gap = clock() - last
            last += gap
            if gap <= 300000:
                left -= gap
                taken += gap if gap >= 2000 else 0
        print(taken, flush=True)
"""


def write_chains(folder, depth, watching=False):
    """Every frame is another function, in both languages: recursion would flatter both."""
    script, source, last = folder / "chain.py", folder / "chain.c", depth - 2
    calls = "".join(f"def function_{n}(): function_{n + 1}()\n" for n in range(last))
    leaf = "watch()" if watching else "while True: pass"
    script.write_text(f"{WATCH}{calls}def function_{last}():\n {leaf}\nfunction_0()\n")
    leaf = "answer(1)" if watching else "for (;;) SPIN(1000)"
    source.write_text(
        f'#include "{WORKLOADS}/gaps.h"\nFRAME void f{last}(void) {{ {leaf}; }}\n'
        + "".join(f"FRAME void f{n}(void) {{ f{n + 1}(); }}\n" for n in reversed(range(last)))
        + "FRAME int main(void) { f0(); }\n"
    )
    return [sys.executable, script, 1], [compile_to(folder / "chain", source)]


def time_taken(command):
    with Cgroup() as cgroup, cost.pinned(cgroup, *command) as loop:
        alone = cost.time_taken(loop, contextlib.nullcontext())
        return cost.time_taken(loop, cost.stacktally(cgroup, cost.LOOP_HERTZ)) - alone


def compare_time_taken(folder):
    print(
        f"Microseconds that a sample takes from the program at {cost.LOOP_HERTZ} Hz, interrupt included"
    )
    print(f"{'calls':16}{'Python':20}{'native':20}ratio")
    for depth in (10, 30, 100):
        commands = write_chains(folder, depth, watching=True)
        rounds = [[time_taken(command) for command in commands] for _ in range(ROUNDS)]
        python, native = zip(*rounds, strict=True)
        ratios = [a / b for a, b in rounds]
        print(f"{depth:<16}{spread(python):20}{spread(native):20}{spread(ratios)}", flush=True)


def compare_samples(folder):
    print(f"Microseconds in the program: median (range) of {ROUNDS} rounds of {SECONDS} s")
    print(f"{'Hz':6}{'frames':10}{'Python':20}{'native':20}ratio")
    for hertz, depth in [(99, 10), (99, 30), (99, 100), (999, 30)]:
        print(cost_row(write_chains(folder, depth), hertz), flush=True)


def compare_ping_pong(folder):
    sleeper = compile_to(folder / "sleeper", "sleeper.c")
    print(f"Nanoseconds a round trip through two pipes: median (range) of {TRIP_ROUNDS} rounds")
    print(f"{'CPUs':6}{'alone':28}{'--off-cpu':28}slower by")
    for name, pinned in [("one", ["taskset", "-c", 0]), ("any", [])]:
        with Cgroup() as cgroup:
            command = [*cgroup.enter(), *pinned, sleeper, "ping_pong", TRIPS]
            alone, watched = [], []
            for _ in range(TRIP_ROUNDS):
                alone.append(float(sh(*command)))
                with Recorder("--off-cpu", "--cgroup", cgroup.path, rate=()) as recorder:
                    sh(*command[:-1], TRIPS // 10)  # its binaries are read once, not for each trip
                    time.sleep(0.3)
                    watched.append(float(sh(*command)))
                    recorder.finish(signal.SIGINT)
        slower = statistics.median(b / a - 1 for a, b in zip(alone, watched, strict=True))
        print(f"{name:6}{spread(alone):28}{spread(watched):28}{slower:.1%}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        compare_ping_pong(Path(folder))  # first, as the kernel's statistics cost time themselves
        compare_time_taken(Path(folder))
        syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
        compare_samples(Path(folder))


if __name__ == "__main__":
    main()
