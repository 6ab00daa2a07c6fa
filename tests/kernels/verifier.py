"""How much of the verifier's limits each program takes, from what verifier_stats.c has noted."""

from dataclasses import astuple, dataclass

# As Linux 5.10 counts. Later kernels round less.
STACK_UNIT = 32


@dataclass
class Usage:
    instructions: int
    frames: int
    stack: int

    def within(self, other):
        return all(a <= b for a, b in zip(astuple(self), astuple(other), strict=True))

    def __str__(self):
        return f"{self.instructions:7} instructions, {self.frames} call frames, {self.stack} bytes of stack"


def usage_of(instructions, depths, *calls):
    stacks = [-(-max(int(depth), 1) // STACK_UNIT) * STACK_UNIT for depth in depths.split("+")]
    callees = [set() for _ in stacks]
    for call in calls:
        caller, callee = map(int, call.split(">"))
        callees[caller].add(callee)
    assert set().union(*callees) == set(range(1, len(stacks)))

    def deepest(function, costs):
        return costs[function] + max((deepest(c, costs) for c in callees[function]), default=0)

    return Usage(int(instructions), deepest(0, [1] * len(stacks)), deepest(0, stacks))


def parse(text):
    """Each program's first load, which `check` makes with everything switched on."""
    lines = [line.split() for line in reversed(text.splitlines())]
    return {name: usage_of(*rest) for name, *rest in lines}
