"""An overloaded host, where the load shares stacktally's session and so its share of the CPUs."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import STACKTALLY
from harness.agent import Agent, until
from harness.clocks import read_line
from harness.run import TIMEOUT, Recorder, descendants, record, running

NO_PRIORITY = ["prlimit", "--nice=0", "--rtprio=0", "setpriv", "--bounding-set=-sys_nice"]
USUAL = (os.SCHED_OTHER, 0)


def priority(task):
    return os.sched_getscheduler(task), os.getpriority(os.PRIO_PROCESS, task)


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


def sessions_below(pid):
    """By name, of the eldest that has it. Parsers come and go meanwhile."""
    sessions = {}
    for each in descendants(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            sessions.setdefault(name_of(each), os.getsid(each))
    return sessions


def sessions_have_shares():
    autogroups = Path("/proc/sys/kernel/sched_autogroup_enabled")
    groups = Path("/proc/self/cgroup").read_text()
    in_v1 = re.search(r"[:,]cpu[:,][^/]*/.", groups)
    top = re.search(r"^0::(/[^/\n]*)", groups, re.M)[1]
    in_v2 = any(Path(f"/sys/fs/cgroup{path}/cpu.weight").exists() for path in ("", top))
    return autogroups.exists() and autogroups.read_text() == "1\n" and not (in_v1 or in_v2)


LOADS = {"sleeping": (0, []), "spinning": (100_000, [])}
if sessions_have_shares():  # which is an unprivileged sampler's only way to a CPU
    LOADS["spinning-without-rights"] = (100_000, NO_PRIORITY)


@pytest.fixture
def herd(program):
    return program("herd.c")


@pytest.mark.alone
@pytest.mark.parametrize("load", LOADS)
def test_five_thousand_threads_cost_no_sample(herd, load):
    spins, rights = LOADS[load]
    run = record("--wall", "-d", "4s", "--", herd, 5000, spins, rate=(), prefix=rights)
    assert run.stats["lost"]["ring_full"] == 0 and not run.warnings, run.stderr
    assert run.stats["waits"] > 5000 and run.folded.through("run", "long_wait", "usleep")


@pytest.mark.alone
def test_threads_that_are_queued_from_the_start_have_all_their_time(herd):
    """They take turns on one CPU, so each would lack the time until its first."""
    threads, cpu = 100, min(os.sched_getaffinity(0))
    with running("taskset", "-c", cpu, herd, threads, 10**12) as load:
        tasks = Path(f"/proc/{load.pid}/task")
        until(lambda: sum(") R " in each.read_text() for each in tasks.glob("*/stat")) == threads)
        run = record("--wall", "-d", "400ms", "-p", load.pid, "--group-by", "tid,state", rate=())
    whole_run = run.folded.of(str(load.pid)).total  # the first thread only sleeps
    assert len(run.folded.roots) == threads + 1 and whole_run >= 400_000
    queued = run.folded.through("queued")
    assert 0.9 < queued.total / (threads * whole_run) < 1, run.folded
    assert queued.share("run", "short_wait") > 0.9, queued


def test_only_the_sampler_has_the_raised_priority(tmp_path):
    hook = tmp_path / "hook"
    hook.write_text(
        f"#!/bin/sh\n: >{tmp_path}/begun\nwhile [ -d /proc/$PPID ]; do sleep 0.1; done\n"
    )
    hook.chmod(0o755)
    options = ["--wall", "--exec", hook, "-f", "pprof", "--", "sleep", 600]
    with Agent(tmp_path, *options, hertz=99) as agent:
        until((tmp_path / "begun").exists)
        threads = [int(path.name) for path in Path(f"/proc/{agent.process.pid}/task").iterdir()]
        assert [priority(thread)[1] for thread in sorted(threads)[:2]] == [-20, -20]
        others = {name_of(pid): priority(pid) for pid in agent.children()}
    assert others["sleep"] == others["hook"] == USUAL
    # Where a session has no share of its own, a starved sampler lends these two nice -20.
    assert {others[name][0] for name in ("stacktally-work", "stacktally-scan")} == {os.SCHED_OTHER}


def test_priority_that_the_user_chose_stays():
    with Recorder("--", "sleep", 600, prefix=["nice", "-n", 7]) as recorder:
        family = [recorder.process.pid, *descendants(recorder.process.pid)[:2]]
        assert {priority(pid) for pid in family} == {(os.SCHED_OTHER, 7)}


def test_without_the_right_to_a_priority_it_leaves_the_session(tmp_path):
    command = [*NO_PRIORITY, STACKTALLY, "record", "--wall", "-o", "p.folded", "--"]
    command += ["sh", "-c", "trap 'exit 7' TERM; sleep 600 & wait"]
    with running(*command, cwd=tmp_path) as relay:
        try:
            until(lambda: "sleep" in sessions_below(relay.pid))
            sessions = sessions_below(relay.pid)
            relay.send_signal(signal.SIGTERM)
            assert relay.wait(TIMEOUT) == 7
        finally:
            os.killpg(relay.pid, signal.SIGKILL)
    assert sessions["sh"] == relay.pid and (tmp_path / "p.folded").read_text()
    assert (sessions.get("stacktally", relay.pid) != relay.pid) == sessions_have_shares()


@pytest.mark.alone
def test_starved_sampler_says_why(herd, tmp_path):
    """
    The user's choice of a priority binds it, and the command is the load. On one CPU that is the
    same on every host, and without -d the run cannot end before the load has begun.
    """
    bound = ["taskset", "-c", min(os.sched_getaffinity(0)), "nice", "-n", 1, STACKTALLY]
    args = ["record", "--wall", "-o", tmp_path / "p.folded", "--", herd, 1000, 1000000]
    with running(*bound, *args, stderr=subprocess.PIPE, bufsize=0) as run:
        assert "overloaded, and stacktally has waited" in read_line(run.stderr)
