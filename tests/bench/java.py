"""Java: how whole and how right its stacks are, and what they cost.

ASYNC_PROFILER is the path of libasyncProfiler.so, which then samples the same runs.
LEVEL_SECONDS is how long continuous mode watches a JVM that loads and unloads classes.
"""

import collections
import os
import signal
import struct
import tempfile
import time
from functools import partial
from pathlib import Path

from runtimes import compare_heaviest, compare_samples, innermost, watch, watch_beside_nginx
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness.folded import Folded
from harness.java import JETTY, METHOD, jdks, named_share
from harness.programs import sh
from harness.run import Cgroup, Recorder, record, running
from harness.servers import QUIET

PEER = os.environ.get("ASYNC_PROFILER")
NOT_USER_CODE = "entry_SYSCALL", "asm_exc_", "asm_sysvec_", "el0t_", "PerfEvents::signalHandler"
LEVEL_SECONDS = int(os.environ.get("LEVEL_SECONDS", "3600"))


def peer_flags(output):
    options = f"start,event=cpu-clock,interval=1003000,collapsed,dot,ann,file={output}"
    return [f"-agentpath:{PEER}={options}"] if PEER else []


def methods(name_of):
    def names_in(stack):
        names = list(filter(None, map(name_of, stack)))[-1:]
        return [name for name in names if "$$" not in name and ".invoke." not in name]

    return names_in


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


def in_user_code(stack):
    """The peer has a clock for each thread, which stops at a switch and from a tick to its handler."""
    return not any(frame.startswith(NOT_USER_CODE) for frame in stack)


def compare(ours, theirs):
    compare_heaviest(innermost(ours, methods(our_name)), innermost(theirs, methods(peer_name)))


def describe(name, jdk, folded, output, *path):
    wrong = jdk.impossible(folded, *path)
    print(
        f"{name}: {folded.total} samples, {folded.whole:.2%} whole, {named_share(folded):.3%} of "
        f"Java's frames named; {wrong.total} have a call that the bytecode does not make, "
        f"{wrong.total - wrong.truncated.total} of them whole"
    )
    if PEER:
        theirs = read_peer(output)
        compare(folded, theirs)
        print("  Outside the kernel and the peer's signal handler")
        compare(folded.where(in_user_code), theirs.where(in_user_code))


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


def chain(jdk, folder, depth, interpreted):
    """As write_chains(). None is inlined."""
    calls = "".join(f"static void f{n}() {{ f{n + 1}(); }}\n" for n in range(depth - 9))
    (folder / "Chain.java").write_text(
        f"class Chain {{ static volatile int turns = 0, sink;\n{calls}"
        f"static void f{depth - 9}() {{ for (int i = 0; i < turns; i++) sink++; }}\n"
        "public static void main(String[] a) { for (int i = 0; i < 200000; i++) f0();"
        "for (turns = 100000; ; ) f0(); } }"
    )
    sh(jdk.bin / "javac", "-d", folder, folder / "Chain.java")
    flags = ["-Xint"] * interpreted + ["-XX:-Inline", "-Xbatch"]
    return [jdk.bin / "java", *flags, "-cp", folder, "Chain"]


def watch_class_loading(jdk, folder):
    """It runs a tenth of the time, so this rate gives the samples of a busy core at 99 Hz."""
    jdk.build_tour(folder)
    command = jdk.tour(folder, LEVEL_SECONDS, "churn")
    with Cgroup() as cgroup, running(*cgroup.enter(), *command, **QUIET):
        watch("class loading", cgroup, folder, LEVEL_SECONDS, 999)


def main():
    for jdk in jdks():
        with tempfile.TemporaryDirectory() as folder:
            compare_stacks(jdk, Path(folder))
            with Cgroup() as cgroup, jdk.jetty(Path(folder), cgroup):
                watch_beside_nginx("Jetty", cgroup, Path(folder))
            watch_class_loading(jdk, Path(folder))
            syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
            compare_samples("Java", partial(chain, jdk, Path(folder)), Path(folder))


if __name__ == "__main__":
    main()
