"""Folded stacks with wakers, and what the workload waiter.c must give."""

from harness.folded import Folded, holds

# Its case "kinds": who waits in which state, and the end of the line that names the waker.
KINDS = {
    "take_file": ("lock", "hold_file", "other"),
    "from_pipe": ("other", "produce", "other"),
    "from_socket": ("network", "produce", "other"),
    "in_poll": ("poll", "try_to_wake_up", "[timer]"),
    "in_sleep": ("sleep", "try_to_wake_up", "[timer]"),
    "in_stop": ("stopped", "main", "waiter"),
    "for_child": ("child", "try_to_wake_up", "other"),
}


def halves(stack):
    at = stack.index("--") if "--" in stack else len(stack)
    return stack[:at], stack[at + 1 :]


def waiting_in(folded, *run):
    return folded.where(lambda stack: holds(halves(stack)[0], run))


def woken_from(folded, *run):
    """`run` is in the line's order, which has a callee before its caller."""
    return folded.where(lambda stack: holds(halves(stack)[1], run))


def blocked(folded):
    """Of stacks that are grouped by state."""
    return folded.where(lambda stack: stack[0] not in ("queued", "throttled", "running"))


def assert_kinds(folded: Folded):
    """A waker may be missing, where the kernel has skipped its tracepoint, but never wrong."""
    for function, (state, waker, process) in KINDS.items():
        found = blocked(waiting_in(folded, function))
        assert found.roots == {state}, found
        woken = found.through("--")
        assert {stack[-1] for stack in woken.stacks} <= {process}, woken
        assert woken_from(woken, waker).total == woken.total, woken
        assert woken or function in ("in_stop", "for_child"), found
    assert not woken_from(folded.through("[timer]"), "main")
