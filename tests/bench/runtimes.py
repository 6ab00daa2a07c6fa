"""What the benchmarks of the runtimes share."""

import collections
import math
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runtime_cost import ROUNDS, cost_row, write_chains

from harness.agent import Agent
from harness.run import Cgroup, child_named
from harness.servers import loaded_server

HEAVIEST = 20


def innermost(folded, names_in):
    """The samples of each function as the last of the runtime's in its stack."""
    counts = collections.Counter()
    for stack, count in folded.stacks.items():
        for name in names_in(stack)[-1:]:
            counts[name] += count
    return counts


def compare_shares(name, ours, theirs):
    """Each side is the function's samples, and all."""
    share = (ours[0] + theirs[0]) / (ours[1] + theirs[1])
    sigma = math.sqrt(share * (1 - share) * (1 / ours[1] + 1 / theirs[1]))
    a, b = ours[0] / ours[1], theirs[0] / theirs[1]
    print(f"  {a:7.2%}{b:7.2%}{(a - b) / (sigma or 1):8.1f}  {name}", flush=True)


def compare_heaviest(ours, theirs, rows=HEAVIEST):
    print(f"  {'here':>7}{'peer':>7}{'sigmas':>8}  as the innermost function")
    for name, count in theirs.most_common(rows):
        compare_shares(name, (ours[name], ours.total()), (count, theirs.total()))


def compare_samples(language, chain, folder):
    """`chain` gives a command that is about so deep in calls of distinct functions."""
    print(f"Microseconds in the program: median (range) of {ROUNDS} rounds")
    print(f"{'':13}{'Hz':6}{'frames':10}{language:20}{'native':20}ratio")
    for tier, hertz, depth in [
        *(("compiled", *each) for each in [(99, 30), (99, 100), (999, 30)]),
        ("interpreted", 99, 30),
    ]:
        commands = chain(depth, tier == "interpreted"), write_chains(folder, depth - 2)[1]
        print(f"{tier:13}{cost_row(commands, hertz)}", flush=True)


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


def watch_beside_nginx(name, cgroup, folder):
    """nginx, whose frames take no reading, shows what the profiler costs in any case."""
    with Cgroup() as native, loaded_server("nginx", native), ThreadPoolExecutor() as pool:
        sides = [(name, cgroup), ("nginx", native)]
        list(pool.map(lambda side: watch(*side, folder, 300, 99), sides))
