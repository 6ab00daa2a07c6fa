"""Made-up recordings with --slice, and what is in real ones."""

import collections

from harness import labelled
from harness.run import report

STEADY = ["accept", "parse", "look_up", "render", "compress", "reply"]


def write(path, slices, length=20):
    """Each slice maps "process;leaf" to a number of samples at 100 Hz."""
    samples = [
        (
            ["main", stack.split(";")[1]],
            count,
            {"process": stack.split(";")[0], "offset": i * length},
        )
        for i, stacks in enumerate(slices)
        for stack, count in stacks.items()
        if count
    ]
    comments = [f"milliseconds in a slice: {length}"]
    return labelled.write(path, samples, comments, seconds=len(slices) * length / 1000)


def server(dice, seconds, duty, cores=1, spikes=(), extra=2):
    """Slices of 20 ms. Each core is busy at a tick with the chance `duty`, and each of `spikes`, a
    first slice, adds `extra` samples to ten slices."""
    slices = [
        collections.Counter(
            f"app;{dice.choice(STEADY)}" for _ in range(2 * cores) if dice.random() < duty
        )
        for _ in range(seconds * 50)
    ]
    for first in spikes:
        for stacks in slices[first : first + 10]:
            stacks["app;flush"] += extra
    return slices


def by_offset(path, *options):
    """For each offset in milliseconds, the counts of its stacks."""
    found = collections.defaultdict(collections.Counter)
    for line in report(path, "--group-by", "offset", "-f", "folded", *options).splitlines():
        stack, count = line.rsplit(" ", 1)
        offset, *frames = stack.split(";")
        found[int(offset)][tuple(frames)] += int(count)
    return dict(found)
