"""Ruby: how whole and how right Puma's stacks are, and what a sample costs.

Debian's Puma serves a Rack application, and stackprof samples one of the runs too.
"""

import collections
import os
import re
import signal
import struct
import tempfile
import time
from functools import partial
from pathlib import Path

from runtimes import compare_heaviest, compare_samples, innermost
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness.ruby import SOURCES, rubies
from harness.run import Cgroup, Recorder, running
from harness.servers import QUIET, free_port, wait_for_port

SECONDS = int(os.environ.get("LOAD_SECONDS", "30"))


def in_ruby(stack):
    return [frame for frame in stack if re.search(r"[A-Z]\w*[#.][^.]+$|^block |^<", frame)]


def serve(name, *options, **variables):
    port, env = free_port(), {**os.environ, **variables}
    puma = ["puma", "-e", "production", "-b", f"tcp://127.0.0.1:{port}", *options]
    with (
        Cgroup() as cgroup,
        running(*cgroup.enter(), *puma, SOURCES / "shop.ru", env=env, **QUIET) as server,
    ):
        wait_for_port(port)
        url = f"http://127.0.0.1:{port}/search?q=red+tea+cup"
        with (
            running("wrk", "-t1", "-c8", "-d2h", url, **QUIET),
            Recorder("--cgroup", cgroup.path) as recorder,
        ):
            time.sleep(SECONDS)
            folded = recorder.finish(signal.SIGINT).folded
        server.terminate()
        server.wait()
    good = folded.where(in_ruby).without("[truncated]").without("[interpreted]")
    print(f"{name}: {folded.total} samples, {good.total / folded.total:.2%} whole and named")
    return folded


def compare_with_stackprof(folder):
    """stackprof names a block as its method, and counts the collector's time apart."""
    folded = serve("Puma with stackprof", PEER=str(folder / "peer"))
    ours = innermost(folded, lambda stack: [f.split(" in ")[-1] for f in in_ruby(stack)])
    theirs = collections.Counter()
    for line in (folder / "peer").read_text().splitlines():
        count, name = line.split(" ", 1)
        theirs[name.split(" in ")[-1]] += int(count) * (not name.startswith("("))
    compare_heaviest(ours, theirs)


def chain(ruby, folder, depth, interpreted):
    """As write_chains(). Five or so frames lead to the first."""
    last = depth - 6
    calls = "".join(f"def f{n}(n) = f{n + 1}(n) + 1\n" for n in range(last))
    (folder / "chain.rb").write_text(
        f"{calls}def f{last}(n)\n  n -= 1 while n > 0\n  n\nend\n"
        "100.times { f0(1) }\nf0(100_000) while true\n"
    )
    return [ruby.path, "--disable-gems", *["--yjit"] * (not interpreted), folder / "chain.rb"]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        serve("Puma, 2 workers", "-w", 2)
        serve("Puma, 2 workers, YJIT", "-w", 2, RUBY_YJIT_ENABLE="1")
        compare_with_stackprof(folder)
        syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
        for ruby in rubies():
            compare_samples(str(ruby), partial(chain, ruby, folder), folder)


if __name__ == "__main__":
    main()
