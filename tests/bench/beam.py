"""Erlang: how whole its compiler's stacks are, and what they cost. perf samples the same run."""

import collections
import re
import signal
import struct
import tempfile
from pathlib import Path

from runtime_cost import ROUNDS, cost_row, write_chains
from runtimes import compare_heaviest, innermost
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness.beam import CALM, erlangs, functions
from harness.clocks import wait_for_cpu
from harness.programs import sh
from harness.run import Recorder, record, running
from harness.servers import QUIET

SECONDS = 5.0


def describe(erlang, folder):
    folded = record("--", *erlang.tour(folder), SECONDS, "compiler").folded
    named = folded.without("[truncated]").without("[jit]").total / folded.total
    print(
        f"The compiler on {erlang}: {folded.total} samples, {named:.2%} whole and named; "
        f"{erlang.unexplained(folded).total} have a call that the bytecode does not make"
    )


def compare_with_perf(erlang, folder):
    """Of the samples whose leaf is in a module. perf names those by the VM's own map."""
    with running(*erlang.tour(folder, "+JPperf", "map"), 600.0, "compiler", **QUIET) as node:
        wait_for_cpu(2, node.pid)
        perf = "perf", "record", "-q", "-e", "cpu-clock", "-F", 997, "-o", folder / "perf.data"
        with Recorder("-p", node.pid) as recorder, running(*perf, "-p", node.pid) as peer:
            wait_for_cpu(SECONDS, node.pid)
            peer.send_signal(signal.SIGINT)
            folded = recorder.finish(signal.SIGINT).folded
            peer.wait()
    leaves = sh("perf", "script", "-i", folder / "perf.data", "-F", "ip,sym").replace("'", "")
    Path(f"/tmp/perf-{node.pid}.map").unlink()
    theirs = collections.Counter(re.findall(r"\$(\w+:[^:\s]\S*/\d+)", leaves))
    compare_heaviest(innermost(folded, lambda stack: functions(stack[-1:])), theirs)


def compare_cost(erlang, folder):
    print(f"Microseconds in the program: median (range) of {ROUNDS} rounds")
    print(f"{'Hz':6}{'frames':10}{'Erlang':20}{'native':20}ratio")
    for hertz, depth in [(99, 30), (99, 100), (999, 30)]:
        calls = "".join(f"f{n}() -> f{n + 1}() + 1.\n" for n in range(depth - 1))
        (folder / "chain.erl").write_text(
            "-module(chain).\n-export([main/0, f0/0]).\nmain() -> spawn(fun f0/0).\n"
            f"{calls}f{depth - 1}() -> case get(stop) of 1 -> 1; _ -> f{depth - 1}() end.\n"
        )
        sh(erlang.path.with_name("erlc"), "chain.erl", cwd=folder)
        chain = erlang.path, *CALM, "-noshell", "-pa", folder, "-run", "chain", "main"
        commands = chain, write_chains(folder, depth - 2)[1]
        print(cost_row(commands, hertz), flush=True)


def main():
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    for erlang in erlangs():
        with tempfile.TemporaryDirectory() as name:
            describe(erlang, Path(name))
            compare_with_perf(erlang, Path(name))
            compare_cost(erlang, Path(name))


if __name__ == "__main__":
    main()
