"""A runtime's walker is loaded when that runtime is first met, and not before."""

import contextlib
import errno
import json
import os
import re
import signal
import subprocess
import sys

import pytest

from harness import BUILD, ROOT
from harness.clocks import until, wait_for_cpu
from harness.java import FIB, Jdk, named_share
from harness.programs import sh
from harness.run import Recorder, record, record_for, running, stacktally

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
ROWS = re.findall(
    r"ROW\(\w+, (\w+)\)", (ROOT / "src/abi/runtimes.h").read_text().split("#define")[1]
)
SPIN = [sys.executable, "-c", "def spin():\n while True: pass\nspin()"]
NAP = [sys.executable, "-uc", "import time\ndef nap(): print(); time.sleep(600)\nnap()"]


class Loads:
    """What loads.c has seen, and what it is to refuse."""

    def __init__(self, library, folder):
        self.folder = folder
        self.env = {**os.environ, "LD_PRELOAD": str(library), "LOADS": str(folder)}

    def of(self, program="tally_sample"):
        """The size and the walkers of each."""
        lines = [line.split() for line in (self.folder / "log").read_text().splitlines()]
        return [(int(size), set(rows)) for name, size, *rows in lines if name == program]

    def walkers(self, program="tally_sample"):
        return [rows - {"jit"} for _, rows in self.of(program)]

    def wait_for(self, row, program="tally_sample"):
        until(lambda: row in self.walkers(program)[-1], f"the walker {row}")

    def refuse(self, row, code=errno.EACCES):
        (self.folder / row).write_text(str(code))


@pytest.fixture
def loads(program, tmp_path):
    library = program("loads.c", "-shared", "-fPIC", f"-I{ROOT}/src", name="loads.so")
    return Loads(library, tmp_path)


@pytest.fixture(scope="module")
def java(folder):
    jdk = Jdk()
    jdk.build_tour(folder)
    return jdk.tour(folder, 600, "split")


def test_functions_of_a_walker_are_named_after_its_row():
    """By that name they are left out. The loop's other callees are the core's."""
    core = "".join(path.read_text() for path in (ROOT / "bpf/core").glob("*.h"))
    dump = sh("llvm-objdump", "-dr", BUILD / "bpf/profiler.bpf.o")
    code = re.split(r"\n\w+ <(?!LBB|\.L)", dump.split("<take_steps>:")[1])[0]
    callees = set(re.findall(r"R_BPF_64_32\s+(\w+)", code)) - set(re.findall(r"GLOBAL (\w+)", core))
    assert {name.split("_")[0] for name in callees} == set(ROWS), callees


def test_native_code_has_none_and_check_tries_all(program, loads):
    assert record("--", program("split.c"), 0.2, env=loads.env).folded.through("main", "heavy")
    assert stacktally("check", env=loads.env).returncode == 0
    (least, none), (most, every), _ = loads.of()
    assert (none, every) == ({"jit"}, set(ROWS)) and least < most / 2


def test_running_targets_have_theirs_in_the_first_load(loads, java):
    with running(*SPIN) as python, running(*java) as jvm:
        wait_for_cpu(0.5, python.pid, jvm.pid)
        pids = python.pid, jvm.pid
        run = record_for(0.3, pids, "-p", ",".join(map(str, pids)), env=loads.env)
    assert loads.walkers()[-1] == {"python", "hotspot"} and "python" in loads.walkers()[0]
    spinning = run.folded.of("python3")
    assert spinning.share("<module>", "spin") == 1 and run.folded.through(FIB, FIB).total > 100


def test_each_event_counts_once_while_the_program_is_replaced(program, loads, java, cgroup):
    with running(*cgroup.enter(), program("faulter.c"), **PIPES) as faulter:
        faulter.stdout.readline()
        rate = "-e", "page-faults", "-c", 1
        with Recorder("--cgroup", cgroup.path, rate=rate, env=loads.env) as recorder:
            faulter.stdin.write(b"\n")
            for row, command in (("python", SPIN), ("hotspot", java)):
                with running(*cgroup.enter(), *command):
                    loads.wait_for(row)
            wait_for_cpu(0.02, faulter.pid)
            faults = int(faulter.communicate()[0])
            run = recorder.finish(signal.SIGINT)
    assert loads.walkers() == [set(), {"python"}, {"python", "hotspot"}]
    assert run.folded.of("faulter").through("touch").total == faults > 100


def test_walks_are_deferred_until_the_walker_is_in(loads, java, folder, cgroup):
    with Recorder("--cgroup", cgroup.path, env=loads.env) as recorder:
        (loads.folder / "hold").touch()
        with running(*cgroup.enter(), *java) as jvm:
            wait_for_cpu(1, jvm.pid)
            jvm.send_signal(signal.SIGSTOP)
            (loads.folder / "hold").unlink()
            run = recorder.finish(signal.SIGINT)
    assert loads.walkers() == [set(), {"hotspot"}] and run.folded.through(FIB, FIB).total > 100
    assert run.folded.whole > 0.98 and named_share(run.folded) > 0.98, run.folded
    assert Jdk().impossible(run.folded.without("[truncated]"), folder).total <= 1


def test_thread_that_fell_asleep_before_its_walker_came(loads, cgroup):
    with Recorder("--wall", "--cgroup", cgroup.path, env=loads.env) as recorder:
        recorder.process.send_signal(signal.SIGSTOP)
        with running(*cgroup.enter(), *NAP, **PIPES) as python:
            python.stdout.readline()
            recorder.process.send_signal(signal.SIGCONT)
            loads.wait_for("python", "tally_sleepers")
            with running(*cgroup.enter(), *SPIN) as second:
                wait_for_cpu(0.3, second.pid)
            run = recorder.finish(signal.SIGINT)
    for name in ("tally_sample", "tally_switch", "tally_sleepers"):
        assert loads.walkers(name) == [set(), {"python"}]
    assert run.folded.through("<module>", "nap").total > 300_000, run.folded
    assert run.folded.through("<module>", "spin").total > 100_000


@pytest.mark.parametrize("late", [False, True], ids=["at_the_start", "later"])
def test_refused_walker_is_the_only_loss(loads, java, cgroup, late):
    def start():
        return [stack.enter_context(running(*cgroup.enter(), *each)).pid for each in (SPIN, java)]

    loads.refuse("python")
    with contextlib.ExitStack() as stack:
        if not late:
            wait_for_cpu(0.5, *(pids := start()))
        recorder = stack.enter_context(Recorder("--wall", "--cgroup", cgroup.path, env=loads.env))
        wait_for_cpu(1, *(start() if late else pids))
        run = recorder.finish(signal.SIGINT)
    (warning,) = run.warnings
    assert "cannot load the BPF walker for Python" in warning and "--verbose" in warning
    assert loads.walkers()[-1] == loads.walkers("tally_sleepers")[-1] == {"hotspot"}
    python = run.folded.of("python3")
    assert python.share("_PyEval_EvalFrameDefault") > 0.5 and python.whole > 0.9, python
    assert run.folded.through(FIB, FIB).total > 100_000


def test_check_names_a_refused_walker(loads):
    loads.refuse("hotspot")
    report = json.loads(stacktally("check", "--json", env=loads.env).stdout)
    (walker,) = [check for check in report["checks"] if check["name"] == "walker"]
    assert report["ok"] and walker["status"] == "warn" and "for Java" in walker["detail"]


@pytest.mark.early
def test_walker_that_found_no_memory_is_tried_again(loads):
    loads.refuse("python", errno.ENOMEM)
    with running(*SPIN) as python:
        wait_for_cpu(0.1, python.pid)
        python.send_signal(signal.SIGSTOP)
        with Recorder("-p", python.pid, env=loads.env) as recorder:
            (loads.folder / "python").unlink()
            loads.wait_for("python")
            python.send_signal(signal.SIGCONT)
            wait_for_cpu(0.3, python.pid)
            run = recorder.finish(signal.SIGINT)
    (warning,) = run.warnings
    assert "tried again" in warning and run.folded.through("<module>", "spin").total > 100


def test_without_cap_sys_admin(loads):
    """The service has no more than these once its events are open."""
    kept = "-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search,+checkpoint_restore,+syslog"
    kept += ",+sys_nice"  # in place of the unit's LimitNICE
    script = 'exec "$0" -c "import time\ndef spin():\n while time.process_time() < 1: pass\nspin()"'
    prefix = ["setpriv", f"--bounding-set={kept}"]
    run = record("--wall", "--", "sh", "-c", script, sys.executable, prefix=prefix, env=loads.env)
    assert loads.walkers("tally_sleepers") == [set(), {"python"}] and not run.warnings
    assert run.folded.through("<module>", "spin")
