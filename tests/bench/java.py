"""Java: how whole and how right its stacks are, and what they cost.

ASYNC_PROFILER is the path of libasyncProfiler.so, which then samples the same runs.
LEVEL_SECONDS is how long continuous mode watches a JVM that loads and unloads classes.
"""

import collections
import math
import os
import re
import signal
import struct
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runtime_cost import ROUNDS, sample_cost, write_chains
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, spread, syscall

from harness.agent import Agent
from harness.folded import Folded
from harness.java import JETTY, METHOD, jdks, named_share
from harness.programs import sh
from harness.run import Cgroup, Recorder, child_named, record, running
from harness.servers import QUIET, loaded_server

PEER = os.environ.get("ASYNC_PROFILER")
LEVEL_SECONDS = int(os.environ.get("LEVEL_SECONDS", "3600"))
HEAVIEST = 20


def peer_flags(output):
    options = f"start,event=cpu-clock,interval=1003000,collapsed,dot,ann,file={output}"
    return [f"-agentpath:{PEER}={options}"] if PEER else []


def innermost(folded, name_of):
    """The samples of each method as the last of Java's in its stack."""
    counts = collections.Counter()
    for stack, count in folded.stacks.items():
        name = next(filter(None, map(name_of, reversed(stack))), None)
        if name and "$$" not in name and ".invoke." not in name:
            counts[name] += count
    return counts


def our_name(frame):
    return (found := METHOD.fullmatch(frame)) and ".".join(found.groups())


def peer_name(frame):
    return frame[:-4] if frame.endswith(("_[j]", "_[i]", "_[0]", "_[1]")) else None


def read_peer(output):
    stacks = collections.Counter()
    for line in output.read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(count)
    return Folded(stacks)


def describe(name, jdk, folded, output, *path):
    wrong = jdk.impossible(folded, *path)
    print(
        f"{name}: {folded.total} samples, {folded.whole:.2%} whole, {named_share(folded):.3%} of "
        f"Java's frames named; {wrong.total} have a call that the bytecode does not make, "
        f"{wrong.total - wrong.truncated.total} of them whole"
    )
    if not PEER:
        return
    ours, theirs = innermost(folded, our_name), innermost(read_peer(output), peer_name)
    print(f"  {'here':>7}{'peer':>7}{'sigmas':>8}  as the innermost method")
    for method, count in theirs.most_common(HEAVIEST):
        share = (ours[method] + count) / (ours.total() + theirs.total())
        sigma = math.sqrt(share * (1 - share) * (1 / ours.total() + 1 / theirs.total()))
        a, b = ours[method] / ours.total(), count / theirs.total()
        print(f"  {a:7.2%}{b:7.2%}{(a - b) / sigma:8.1f}  {method}", flush=True)


def compare_stacks(jdk, folder):
    output = folder / "peer.txt"
    run = record("--", *jdk.compilation(folder, 150, peer_flags(output)))
    describe("javac", jdk, run.folded, output)
    with Cgroup() as cgroup, Recorder("--cgroup", cgroup.path) as recorder:
        with jdk.jetty(folder, cgroup, peer_flags(output)) as server:
            time.sleep(30)
            server.terminate()
            server.wait()
        run = recorder.finish(signal.SIGINT)
    describe("Jetty", jdk, run.folded, output, *JETTY, folder)


def write_java_chain(jdk, folder, depth):
    """As write_chains(). The methods are compiled, and none is inlined."""
    calls = "".join(f"static void f{n}() {{ f{n + 1}(); }}\n" for n in range(depth - 9))
    (folder / "Chain.java").write_text(
        f"class Chain {{ static volatile int turns = 0, sink;\n{calls}"
        f"static void f{depth - 9}() {{ for (int i = 0; i < turns; i++) sink++; }}\n"
        "public static void main(String[] a) { for (int i = 0; i < 200000; i++) f0();"
        "for (turns = 100000; ; ) f0(); } }"
    )
    sh(jdk.bin / "javac", "-d", folder, folder / "Chain.java")
    return ["-XX:-Inline", "-Xbatch", "-cp", folder, "Chain"]


def compare_samples(jdk, folder):
    print(f"Microseconds in the program: median (range) of {ROUNDS} rounds")
    print(f"{'':13}{'Hz':6}{'frames':10}{'Java':20}{'native':20}ratio")
    for tier, hertz, depth in [
        *(("compiled", *each) for each in [(99, 30), (99, 100), (999, 30)]),
        ("interpreted", 99, 30),
    ]:
        flags = ["-Xint"] * (tier == "interpreted") + write_java_chain(jdk, folder, depth)
        commands = [jdk.bin / "java", *flags], write_chains(folder, depth - 2)[1]
        rounds = [[sample_cost(command, hertz) for command in commands] for _ in range(ROUNDS)]
        java, native = ([each[side][0] for each in rounds] for side in (0, 1))
        ratios = [a / b for a, b in zip(java, native, strict=True)]
        frames = "/".join(f"{side[1]:.0f}" for side in rounds[0])
        print(
            f"{tier:13}{hertz:<6}{frames:10}{spread(java):20}{spread(native):20}{spread(ratios)}",
            flush=True,
        )


def reader_bytes(agent):
    """Its private memory, which the agent's heap leaves out."""
    reader = child_named(agent.process.pid, "stacktally-read")
    pages = Path(f"/proc/{reader}/smaps_rollup").read_text() if reader else ""
    return 1024 * sum(map(int, re.findall(r"Private_Dirty: +(\d+)", pages)))


def watch(name, cgroup, folder, seconds, hertz):
    """Continuous mode. The figures are those of the whole profiler."""
    home = Path(tempfile.mkdtemp(dir=folder))
    with Cgroup() as own:
        options = {"interval": "60s", "hertz": hertz, "prefix": own.enter()}
        with Agent(home, "--cgroup", cgroup.path, **options) as agent:
            for part in range(1, 6):
                before = own.cpu_seconds()
                time.sleep(seconds / 5)
                print(
                    f"{name} after {part * seconds // 5} s: "
                    f"{(own.cpu_seconds() - before) / (seconds / 5):.3%} of a core in userspace, "
                    f"heap {agent.metrics['heap_bytes'] / 2**20:.1f} MiB, "
                    f"reader {reader_bytes(agent) / 2**20:.1f} MiB",
                    flush=True,
                )
            agent.finish()


def watch_class_loading(jdk, folder):
    """It runs a tenth of the time, so this rate gives the samples of a busy core at 99 Hz."""
    jdk.build_tour(folder)
    command = jdk.tour(folder, LEVEL_SECONDS, "churn")
    with Cgroup() as cgroup, running(*cgroup.enter(), *command, **QUIET):
        watch("class loading", cgroup, folder, LEVEL_SECONDS, 999)


def watch_server(jdk, folder):
    """Beside it nginx, whose frames take no reading, shows what the profiler costs in any case."""
    with (
        Cgroup() as java,
        Cgroup() as native,
        jdk.jetty(folder, java),
        loaded_server("nginx", native),
        ThreadPoolExecutor() as pool,
    ):
        sides = [("Jetty", java), ("nginx", native)]
        list(pool.map(lambda side: watch(*side, folder, 300, 99), sides))


def main():
    for jdk in jdks():
        with tempfile.TemporaryDirectory() as folder:
            compare_stacks(jdk, Path(folder))
            watch_server(jdk, Path(folder))
            watch_class_loading(jdk, Path(folder))
            syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
            compare_samples(jdk, Path(folder))


if __name__ == "__main__":
    main()
