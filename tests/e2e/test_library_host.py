"""libstacktally in programs that are unlike the manual's example."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.clocks import TIMEOUT, until, wait_for_cpu
from harness.run import descendants, running

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def bpf_objects(pid):
    """Its descriptors and mappings of them, and of perf events."""
    try:
        links = [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
        lines = links + Path(f"/proc/{pid}/maps").read_text().splitlines()
    except OSError:
        return []
    return [line for line in lines if "anon_inode:bpf" in line or "[perf_event]" in line]


def family(pid):
    """With the children of all its threads."""
    found = [pid]
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def is_sampling(pid):
    """The ring's thread is the last thing that a sampler starts."""
    return bpf_objects(pid) and len(os.listdir(f"/proc/{pid}/task")) > 1


@pytest.fixture
def host_program(program):
    flags = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lstacktally"]
    return program("library_host.c", *flags)


def test_children_of_a_host_that_is_in_the_library_can_use_it(host_program):
    """About one in a hundred forks falls while the library's own fork holds a lock."""
    with running(host_program, "forks", 300) as host:
        assert host.wait(TIMEOUT) == 0


@pytest.mark.parametrize("case", ["large", "small-stack", "fork"])
def test_host(program, host_program, case):
    with (
        running(program("split.c"), 600) as load,
        running(host_program, case, load.pid, **PIPES) as host,
    ):
        until(lambda: any(map(is_sampling, family(host.pid))), "the recording")
        if case == "fork":
            os.write(host.stdin.fileno(), b"\n")
            (child,) = until(lambda: descendants(host.pid))
            assert not bpf_objects(child)
        wait_for_cpu(2, load.pid)
        load.send_signal(signal.SIGKILL)
        assert host.wait(TIMEOUT) == 0
        printed, said = host.stdout.read().decode(), host.stderr.read()
    assert sum(map(int, re.findall(r";main;heavy (\d+)$", printed, re.M))) > 500 and not said
