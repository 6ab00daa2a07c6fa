"""Waiting for events and for CPU time. On a busy host the wall clock says little of either."""

import math
import os
import resource
import select
import time
from pathlib import Path

TIMEOUT = 180
CLOCK_TICKS = os.sysconf("SC_CLK_TCK")


def until(condition, what="the condition"):
    """Waits for `condition` to give something, and gives that."""
    deadline = time.monotonic() + TIMEOUT / 2
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(0.02)
    return result


def read_line(pipe):
    """Of an unbuffered pipe. It is empty at the pipe's end."""
    assert select.select([pipe], [], [], TIMEOUT)[0], f"no line came in {TIMEOUT} s"
    return pipe.readline().decode(errors="replace")


def cpu_seconds(user):
    """Of a PID, or of anything that has such a method."""
    if not isinstance(user, int):
        return user.cpu_seconds()
    fields = Path(f"/proc/{user}/stat").read_text().rsplit(")")[-1].split()
    return (int(fields[11]) + int(fields[12])) / CLOCK_TICKS


def wait_for_cpu(seconds, *users):
    """Until each has run for that much more."""
    goals = [(user, cpu_seconds(user) + seconds) for user in users]
    until(lambda: all(cpu_seconds(user) >= goal for user, goal in goals), f"{seconds} s of CPU")


def stolen_seconds():
    return int(Path("/proc/stat").read_text().split()[8]) / CLOCK_TICKS


def preemptions():
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_nivcsw


class Ticks:
    """How many samples a command should get for its CPU time. Make it before the command starts."""

    def __init__(self):
        self.stolen, self.preemptions = stolen_seconds(), preemptions()

    def assert_samples(self, count, seconds, hertz=999, rel=0.05):
        """
        Each stay on a CPU has one tick more or less by chance, with a variance of at most 1/4, so
        a command that was often preempted gets five such deviations where they exceed `rel`. And
        the timer runs on through a hypervisor's short thefts, which are not CPU time.
        """
        expected = seconds * hertz
        variance = min((preemptions() - self.preemptions) / 4, expected)
        allowed = max(rel * expected, 5 * math.sqrt(variance))
        stolen = min(stolen_seconds() - self.stolen, seconds / 2) * hertz
        assert expected - allowed <= count <= expected + allowed + stolen
