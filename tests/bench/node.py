"""Node: how whole and how right its stacks are, and what they cost. --cpu-prof samples the same runs.

LEVEL_SECONDS is how long continuous mode watches a process whose scripts come and go.
"""

import contextlib
import os
import re
import signal
import struct
import tempfile
import time
from functools import partial
from pathlib import Path

from runtimes import (
    HEAVIEST,
    compare_heaviest,
    compare_samples,
    compare_shares,
    innermost,
    watch,
    watch_beside_nginx,
)
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness import BUILD
from harness.folded import Folded
from harness.node import SOURCES, build_tour, nodes
from harness.run import Cgroup, Recorder, record, report, running
from harness.servers import QUIET, free_port, wait_for_port

LEVEL_SECONDS = int(os.environ.get("LEVEL_SECONDS", "3600"))
TYPESCRIPT = (BUILD / "tools/typescript/node_modules/typescript/lib").resolve()
EXPRESS = (BUILD / "tools/express/node_modules").resolve()
TSC_FOUND_ERRORS = 2


def scripted(stack):
    """Of an annotated stack. --cpu-prof counts the collector apart, and its own work not at all."""
    names, generated = [], False
    for frame in stack:
        generated = frame.endswith("_[j]") or (generated and frame.endswith("_[i]"))
        names += [frame[:-4]] * generated
    return [] if re.search("::CollectGarbage|[Pp]rofiler", ";".join(stack)) else names


def peer_scripted(stack):
    return [] if stack[-1] in ("(program)", "(idle)", "(garbage collector)") else stack[1:]


def describe(name, folded, peer, rows=HEAVIEST):
    frames = [(frame, n) for stack, n in folded.stacks.items() for frame in scripted(stack)]
    unnamed = sum(n for frame, n in frames if frame == "[jit]") / sum(n for _, n in frames)
    print(f"{name}: {folded.total} samples, {folded.whole:.2%} whole, {1 - unnamed:.3%} named")
    known = {frame for frame, _ in frames}
    theirs = Folded.parse(report(peer, "-f", "folded"))

    def peer_names(stack):
        return [frame for frame in peer_scripted(stack) if frame in known]

    heaviest = innermost(theirs, peer_names)
    compare_heaviest(innermost(folded, scripted), heaviest, rows)
    print("  The same functions with their callees")
    for function, _ in heaviest.most_common(rows):
        sides = (folded, scripted), (theirs, peer_names)
        compare_shares(function, *(with_callees(function, *side) for side in sides))


def with_callees(function, folded, names_in):
    stacks = [(names_in(stack), count) for stack, count in folded.stacks.items()]
    return sum(n for names, n in stacks if function in names), sum(n for s, n in stacks if s)


@contextlib.contextmanager
def express(node, cgroup, flags=()):
    """Under load from outside the cgroup."""
    port, env = free_port(), {**os.environ, "NODE_PATH": EXPRESS}
    command = [*cgroup.enter(), node.path, *flags, SOURCES / "shop.js", port]
    with running(*command, env=env, **QUIET) as server:
        wait_for_port(port)
        url = f"http://127.0.0.1:{port}/search?q=red+tea+cup"
        with running("wrk", "-t1", "-c8", "-d2h", url, **QUIET):
            yield server


def compare_control(node, folder, flags, peer):
    """A known answer: outer() only calls inner(), which spends its time in a builtin without a frame."""
    (folder / "control.js").write_text(
        "const shapes = Array.from({ length: 64 }, (_, i) => ({ [`p${i}`]: i, x: i }));\n"
        "function inner() { let s = 0; for (let i = 0; i < 6400; i++) s += shapes[i & 63].x; }\n"
        "function outer() { inner(); }\nfor (let i = 0; i < 60000; i++) outer();"
    )
    run = record(
        "--annotate", "--", node.path, *flags, "--no-turbo-inlining", folder / "control.js"
    )
    describe("control", run.folded, peer, 2)


def compare_stacks(node, folder):
    peer = folder / "peer.cpuprofile"
    flags = ["--cpu-prof", f"--cpu-prof-dir={folder}", f"--cpu-prof-name={peer.name}"]
    compare_control(node, folder, flags, peer)
    check = ["--noEmit", "--allowJs", "--checkJs", "--target", "es2020", TYPESCRIPT / "tsc.js"]
    with Recorder("--annotate", "--", node.path, *flags, TYPESCRIPT / "tsc.js", *check) as recorder:
        run = recorder.finish(status=TSC_FOUND_ERRORS)
    describe(f"tsc on {node}", run.folded, peer)
    with Cgroup() as cgroup, Recorder("--annotate", "--cgroup", cgroup.path) as recorder:
        with express(node, cgroup, flags) as server:
            time.sleep(30)
            server.terminate()
            server.wait()
        run = recorder.finish(signal.SIGINT)
    describe(f"Express on {node}", run.folded, peer)


def chain(node, folder, depth, interpreted):
    """As write_chains(). None is inlined, and 18 or so frames lead to the first."""
    last = depth - 19
    calls = "".join(f"function f{n}() {{ f{n + 1}(); sink++; }}\n" for n in range(last))
    (folder / "chain.js").write_text(
        f"let turns = 0, sink = 0;\n{calls}"
        f"function f{last}() {{ for (let i = 0; i < turns; i++) sink ^= i; }}\n"
        "for (let i = 0; i < 200000; i++) f0();\n"
        "for (turns = 100000; ; ) f0();"
    )
    flags = ["--no-sparkplug", "--no-opt"] * interpreted
    return [node.path, *flags, "--no-turbo-inlining", folder / "chain.js"]


def watch_new_scripts(node, folder):
    """It runs a tenth of the time, so this rate gives the samples of a busy core at 99 Hz."""
    command = [node.path, "--expose-gc", build_tour(folder), LEVEL_SECONDS, "trickle"]
    with Cgroup() as cgroup, running(*cgroup.enter(), *command, **QUIET):
        watch("new scripts", cgroup, folder, LEVEL_SECONDS, 999)


def main():
    for node in nodes():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            compare_stacks(node, folder)
            with Cgroup() as cgroup, express(node, cgroup):
                watch_beside_nginx("Express", cgroup, folder)
            watch_new_scripts(node, folder)
            syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
            compare_samples("Node", partial(chain, node, folder), folder)


if __name__ == "__main__":
    main()
