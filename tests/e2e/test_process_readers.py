"""The readers, which stay in the sandbox to name the frames of attached processes."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.agent import Agent, is_alive, sum_of
from harness.bpf import count_entries
from harness.clocks import read_line, until
from harness.java import SOURCES, Jdk
from harness.programs import sh
from harness.run import Recorder, descendants, running

MAX_READERS = 64
MAIN = "void Errands.main(java.lang.String[])"
SMALL = ["-Xint", "-Xmx8m", "-XX:+UseSerialGC", "-XX:-UsePerfData"]


class Errands:
    """A JVM that runs only when it is told to."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def run(self, method, milliseconds):
        self.process.stdin.write(f"{method} {milliseconds}\n".encode())
        assert read_line(self.process.stdout) == "\n"

    def end(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


@pytest.fixture
def start(tmp_path):
    jdk, pipes = Jdk(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    sh(jdk.bin / "javac", "-d", tmp_path, SOURCES / "Errands.java")
    with contextlib.ExitStack() as stack:

        def start_one(*prefix):
            command = [*prefix, jdk.bin / "java", *SMALL, "-cp", tmp_path, "Errands"]
            java = Errands(stack.enter_context(running(*command, **pipes)))
            java.run("first", 0)
            return java

        yield start_one


def readers_of(profiler):
    """For each reader that is in its sandbox, what it has open."""
    found = {}
    for pid in descendants(profiler.process.pid):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            if "Name:\tstacktally-read\n" in status and "NoNewPrivs:\t1" in status:
                found[pid] = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}
    return found


def reader_of(profiler, java):
    memory = f"/proc/{java.pid}/mem"
    return next((pid for pid, files in readers_of(profiler).items() if memory in files), None)


def run_until_read(profiler, java):
    return until(lambda: java.run("first", 50) or reader_of(profiler, java), "a reader")


def samples_in(folded, method):
    return folded.through(MAIN, f"void Errands.{method}(long)", "void Errands.burn(long)").total


def test_reader_has_one_process_and_no_privileges(start):
    javas = [start(), start()]
    with Recorder("-p", ",".join(str(java.pid) for java in javas)) as recorder:
        for java in javas:
            reader = run_until_read(recorder, java)
            files = {re.sub(r":.*", "", name) for name in readers_of(recorder)[reader]}
            assert files == {"/dev/null", "socket", f"/proc/{java.pid}/mem"}
            until(lambda pid=reader: "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text())
            status = Path(f"/proc/{reader}/status").read_text()
            assert "Uid:" + "\t65534" * 4 in status and f"CapPrm:\t{0:016}" in status
            assert "bpf-map" not in Path(f"/proc/{reader}/maps").read_text()
        readers = readers_of(recorder)
        assert samples_in(recorder.finish(signal.SIGINT).folded, "first") > 0
    until(lambda: not any(map(is_alive, readers)))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_reader_is_replaced_and_no_name_is_lost(start, fault):
    java, other = start(), start()
    with Recorder("-p", f"{java.pid},{other.pid}") as recorder:
        run_until_read(recorder, other)
        reader = run_until_read(recorder, java)
        os.kill(reader, fault)
        java.run("second", 300)
        other.run("third", 300)
        until(lambda: not is_alive(reader) and reader_of(recorder, java))
        run = recorder.finish(signal.SIGINT)
    assert samples_in(run.folded, "second") > 200 and samples_in(run.folded, "third") > 200
    assert not run.folded.through("[jit]") and not run.warnings


def test_readers_come_back_after_their_worker(start, tmp_path):
    java = start()
    with Agent(tmp_path, "-p", java.pid) as agent:
        reader = run_until_read(agent, java)
        (worker,) = agent.children("stacktally-work")
        os.kill(worker, signal.SIGKILL)
        until(lambda: not is_alive(reader))
        java.run("second", 300)
        until(lambda: samples_in(sum_of(agent.files()), "second") > 100)
        run_until_read(agent, java)
        agent.finish()


def test_names_are_read_before_the_end_and_the_end_is_noticed(start):
    """No interval ends while the JVM lives, so only its reader can have named the last method."""
    java = start()
    with running("sleep", 600) as other, Recorder("-p", f"{java.pid},{other.pid}") as recorder:
        reader = run_until_read(recorder, java)
        java.run("third", 1500)
        assert count_entries(recorder.process.pid, "runtimes")
        java.end()
        until(lambda: not count_entries(recorder.process.pid, "runtimes"))
        until(lambda: not is_alive(reader))
        folded = recorder.finish(signal.SIGINT).folded
    assert samples_in(folded, "third") > 1200


def test_idle_reader_ends(start, tmp_path):
    java = start()
    with Agent(tmp_path, "-p", java.pid) as agent:
        reader = run_until_read(agent, java)
        until(lambda: not is_alive(reader))
        java.run("second", 300)
        until(lambda: samples_in(sum_of(agent.files()), "second") > 100)
        agent.finish()
    assert not agent.warnings


@pytest.mark.early
def test_more_processes_than_readers(start, cgroup):
    """Each runs one method, and must never get the name of its neighbour's."""
    javas = [start(*cgroup.enter()) for _ in range(MAX_READERS + 8)]
    methods, most = ("first", "second", "third"), 0
    with Recorder("--cgroup", cgroup.path, "--group-by", "pid") as recorder:
        for milliseconds in (5, 5, 20):
            for number, java in enumerate(javas):
                java.run(methods[number % 3], milliseconds)
                most = max(most, len(readers_of(recorder))) if number % 8 == 7 else most
        run = recorder.finish(signal.SIGINT)
    assert 1 < most <= MAX_READERS and not run.warnings
    for number, java in enumerate(javas):
        own = run.folded.where(lambda stack, pid=java.pid: str(pid) in re.findall(r"\d+", stack[0]))
        assert [m for m in methods if samples_in(own, m)] == [methods[number % 3]], own
