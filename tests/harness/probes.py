"""Recordings of probes, whose workloads can wait at a gate (tests/workloads/gate.h)."""

import contextlib
import os
import re
import signal
import subprocess

from harness.clocks import read_line
from harness.run import Recorder, running

MIB = 1 << 20
# The bytes that each function of `hoarder kinds` keeps in a round.
HELD = {
    "by_malloc": 100,
    "by_calloc": 200,
    "by_realloc": 300,
    "by_aligned_alloc": 448,
    "by_posix_memalign": 500,
    "by_memalign": 600,
    "by_strdup": 7,
    "by_huge_malloc": 40 * MIB,
    "by_mmap": 2 * MIB,
    "half_unmapped": MIB,
    "trimmed": 2 * MIB,
    "hole_reused": 2 * MIB,
    "front_reused": 2 * MIB,
    "lodger": MIB,
    "enclosed": 0,
    "reserving": 0,
    "failing": 0,
    "outgrown": 0,
    "handed_on": 0,
}


def count(*args, **options):
    with Recorder(*args, rate=(), **options) as recorder:
        return recorder.finish()


@contextlib.contextmanager
def gated(*command, env=None):
    """A workload that has come to its first gate."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with running(*command, env={**os.environ, "GATE": "1", **(env or {})}, **pipes) as process:
        assert read_line(process.stdout) == "\n"
        yield process


def to_next_gate(process):
    process.stdin.write(b"\n")
    assert read_line(process.stdout) == "\n"


def count_attached(process, *args, target=None):
    """What a gated workload does between two gates."""
    with Recorder(*args, *(target or ["-p", process.pid]), rate=()) as recorder:
        to_next_gate(process)
        return recorder.finish(signal.SIGINT)


def took(text):
    """The microseconds that a workload has measured itself."""
    return [int(number) for number in re.search(r"^took (.*)", text, re.MULTILINE)[1].split()]
