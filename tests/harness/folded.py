"""Folded stacks, read strictly, and the questions that tests ask of them."""

import math
import re

ENTRIES = {"_start", "_dl_start_user", "clone3", "clone", "__clone"}


def margin(share, samples):
    """Five standard deviations of a measured share: passed by chance once in two million."""
    return 5 * math.sqrt(share * (1 - share) / samples)


def holds(stack, run):
    """Whether the frames of `run` stand next to each other, in order, in `stack`."""
    return any(stack[i : i + len(run)] == run for i, f in enumerate(stack) if f == run[0])


class Folded:
    def __init__(self, stacks):
        self.stacks = stacks

    @classmethod
    def parse(cls, text):
        stacks = {}
        assert not text or text.endswith("\n")
        for line in text.split("\n")[:-1]:
            match = re.fullmatch(r"(.+) ([1-9][0-9]*)", line)
            assert match, line
            stack = tuple(match[1].split(";"))
            assert stack not in stacks and all(stack), line
            stacks[stack] = int(match[2])
        return cls(stacks)

    def __repr__(self):
        heaviest = sorted(self.stacks.items(), key=lambda item: -item[1])[:12]
        return "".join(f"\n{';'.join(stack)[:700]} {count}" for stack, count in heaviest)

    def __bool__(self):
        return bool(self.stacks)

    @property
    def total(self):
        return sum(self.stacks.values())

    @property
    def roots(self):
        return {stack[0] for stack in self.stacks}

    @property
    def frames(self):
        return {frame for stack in self.stacks for frame in stack[1:]}

    def where(self, wanted):
        return Folded({stack: count for stack, count in self.stacks.items() if wanted(stack)})

    def of(self, root):
        return self.where(lambda stack: stack[0] == root)

    def through(self, *run):
        return self.where(lambda stack: holds(stack[1:], run))

    def without(self, *run):
        return self.where(lambda stack: not holds(stack[1:], run))

    def share(self, *run):
        return self.through(*run).total / self.total

    @property
    def truncated(self):
        return self.through("[truncated]")

    @property
    def whole(self):
        """The share of samples that are not marked as truncated."""
        return 1 - self.truncated.total / self.total
