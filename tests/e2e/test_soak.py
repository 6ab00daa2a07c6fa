"""Programs come and go for long, and the agent stays the same size. `make soak` is the long form."""

import os
import statistics
import time

import pytest

from harness.agent import Agent, sum_of
from harness.programs import sh
from harness.sanitizers import HOLDS_MEMORY
from harness.stamped import stamp

SECONDS = int(os.environ.get("SOAK_SECONDS", "48"))
BINARIES = int(os.environ.get("SOAK_BINARIES", "200"))
MIB = 1 << 20
LONGEST_HELD = 17  # seconds, with the binaries that are always there counted in


def resident(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("RssAnon"))


@pytest.mark.early
@pytest.mark.deadline(SECONDS + 300)
def test_soak(program, cgroup, tmp_path):
    pattern, sizes = program("stamped.c", "-Wl,--build-id=none"), []
    with Agent(tmp_path, "--cgroup", cgroup.path, "--keep", "20s", hertz=199) as agent:
        for number in range(1, BINARIES + 1):
            due = time.monotonic() + SECONDS / BINARIES
            path = tmp_path / f"p{number}"
            stamp(pattern, path, number)
            sh(*cgroup.enter(), path, 0.05)
            (tmp_path / f"p{number - 20}").unlink(missing_ok=True)
            metrics = agent.metrics
            sizes.append(
                {
                    "heap": metrics["heap_bytes"],
                    "maps": metrics["bpf_map_bytes"],
                    "resident": resident(agent.process.pid),
                    "descriptors": len(agent.descriptors()),
                    "binaries": metrics["binaries"],
                }
            )
            time.sleep(max(0, due - time.monotonic()))
        name = stamp(pattern, tmp_path / "last", BINARIES + 1)
        sh(*cgroup.enter(), tmp_path / "last", 0.5)
        stats = agent.finish()

    third = BINARIES // 3
    slack = {"heap": MIB, "maps": 4 * MIB, "resident": 2 * MIB, "descriptors": 8}
    if HOLDS_MEMORY:
        del slack["resident"]
    middle, end = (
        {key: [size[key] for size in part] for key in sizes[0]}
        for part in (sizes[third:-third], sizes[-third:])
    )
    # It holds the programs of the last seconds, and a busy host may have slowed the middle's.
    held = statistics.median(end["binaries"])
    assert held < LONGEST_HELD * BINARIES / SECONDS
    more = max(1, held / max(middle["binaries"]))
    for key, allowed in slack.items():
        medians = [statistics.median(part[key]) for part in (middle, end)]
        print(f"{key}: median {medians[0]:.0f}, then {medians[1]:.0f}")
        assert medians[1] <= max(middle[key]) * more * 1.1 + allowed, key
    print(stats)
    assert agent.metrics["binaries_evicted_total"] > BINARIES / 2 and not agent.warnings
    last = sum_of(agent.files()).of("last").through(name)
    assert last.total > 50 and not last.without("__libc_start_call_main", "main", name)
    assert not any(stats["lost"].values()) and stats["complete"] > 0.99 * stats["samples"]
