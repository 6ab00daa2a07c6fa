"""What goes wrong in mid-run does not cost the samples so far."""

import os
import re
import resource
import shutil
import signal
import subprocess

import pytest

from harness.agent import Agent, is_alive, sum_of
from harness.clocks import until, wait_for_cpu
from harness.folded import Folded
from harness.run import Recorder, child_named, report, running

ENDS_HERE = "the run ends here, with the samples so far"


@pytest.fixture
def load(program):
    with running(program("split.c"), 600) as process:
        yield process.pid


@pytest.fixture
def faults(program, tmp_path):
    """A folder in which a file named after a function of faults.c breaks it, and the environment."""
    library = program("faults.c", "-shared", "-fPIC", name="faults.so")
    return tmp_path, {**os.environ, "LD_PRELOAD": str(library), "FAULTS": str(tmp_path)}


@pytest.mark.parametrize("mode", [(), ("--wall",)], ids=["cpu", "wall"])
@pytest.mark.parametrize("function", ["bpf_map_lookup_elem", "bpf_map_update_elem"])
def test_failing_system_call(load, faults, function, mode):
    folder, env = faults
    with Recorder(*mode, "-p", load, env=env) as recorder:
        wait_for_cpu(0.5, load)
        (folder / function).touch()
        run = recorder.finish(status=1)
    assert run.stderr.count(ENDS_HERE) == 1 and "Input/output error" in run.stderr
    assert run.folded.through("main", "heavy").total > (250_000 if mode else 250)


def test_counts_that_cannot_be_fetched_are_lost_and_the_earlier_dumps_stay(load, faults):
    folder, env = faults
    with Agent(folder, "-p", load, interval="1h", env=env) as agent:
        wait_for_cpu(0.5, load)
        agent.process.send_signal(signal.SIGUSR1)
        until(lambda: agent.metrics["dumps_total"])
        (folder / "bpf_map_lookup_and_delete_batch").touch()
        wait_for_cpu(0.5, load)
        stats = agent.finish(status=1)
    assert stats["written"] == sum_of(agent.files()).total > 125 and stats["lost"]["error"] > 125


def test_failure_in_continuous_mode_writes_the_open_interval(load, faults):
    folder, env = faults
    with Agent(folder, "-p", load, interval="1h", env=env) as agent:
        wait_for_cpu(0.5, load)
        (folder / "bpf_map_update_elem").touch()
        stats = agent.finish(signal.SIGUSR1, status=1)
    assert sum_of(agent.files()).through("heavy").total > 125 and ENDS_HERE in agent.said
    assert stats["written"] == sum_of(agent.files()).total == stats["samples"]


def test_limit_on_descriptors_that_drops_to_nothing(load):
    with Recorder("-p", load) as recorder:
        wait_for_cpu(0.5, load)
        resource.prlimit(recorder.process.pid, resource.RLIMIT_NOFILE, (0, 0))
        run = recorder.finish(status=1)
    assert ENDS_HERE in run.stderr and run.folded.total > 250


def test_waits_that_never_arrive_show_in_the_books(program, faults):
    """The kernel side counts them too, so the balance of every other test can fail."""
    folder, env = faults
    (folder / "ring_buffer__consume").touch()
    with Recorder("--off-cpu", "--", program("sleeper.c"), "naps", 5, env=env) as recorder:
        with pytest.raises(AssertionError):
            recorder.finish()
        lost = re.search(r"lost: (\d+) unexplained", recorder.said)
    assert int(lost[1]) >= 5 * 100_000


def test_mappings_that_stay_locked_hold_up_nothing(program, faults):
    folder, env = faults
    script = f"read line; exec {program('split.c')} 0.5"
    with Recorder("--", "sh", "-c", script, env=env, stdin=subprocess.PIPE) as recorder:
        (folder / "open").touch()
        run = recorder.finish()
    assert run.folded.of("split").through("main", "heavy").total > 250


def test_output_folder_that_is_made_again(load, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    with Recorder("-p", load, "-o", folder / "p.pb.gz") as recorder:
        shutil.rmtree(recorder.folder)
        shutil.rmtree(folder)
        recorder.folder.mkdir()
        folder.mkdir()
        wait_for_cpu(0.2, load)
        run = recorder.finish(signal.SIGINT)
    assert Folded.parse(report(folder / "p.pb.gz")).total == run.folded.total > 100
    assert [line.endswith("written to the new one") for line in run.warnings] == [True] * 3


def test_dumps_that_wait_at_the_end_are_saved_elsewhere(load, tmp_path):
    disk, spare = tmp_path / "disk", tmp_path / "spare"
    disk.mkdir()
    spare.mkdir()
    full = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=4k full "$0" && '
            'head -c 4096 /dev/zero >"$0/filler" && exec "$@"', disk]  # fmt: skip
    with Agent(tmp_path, "-p", load, dumps=disk, prefix=full, env={"TMPDIR": spare}) as agent:
        until(lambda: agent.metrics["dumps_waiting"] >= 2)
        stats = agent.finish(status=1)
    (saved,) = spare.iterdir()
    count = len(list(saved.iterdir()))
    assert f"{count} dumps were saved in {saved} and 0 were dropped" in agent.said and count >= 3
    assert Folded.parse(report(saved)).total == stats["samples"] > 0


def test_scanner_that_dies_is_replaced(program):
    with (
        running(program("split.c"), 600) as load,
        Recorder("--off-cpu", "-p", load.pid) as recorder,
    ):
        pid = recorder.process.pid
        first = until(lambda: child_named(pid, "stacktally-scan"))
        os.kill(first, signal.SIGKILL)
        until(lambda: child_named(pid, "stacktally-scan") not in (None, first))
        (warning,) = recorder.finish(signal.SIGINT).warnings
    assert "scan of sleeping threads has failed" in warning


def test_duration_ends_all_that_the_command_started_but_daemons(program, tmp_path):
    names = ["child", "orphan", "leader", "daemon"]
    for name in names:
        shutil.copy(shutil.which("sleep"), tmp_path / name)
    script = """exec >/dev/null 2>&1
        ./child 600 & echo $! >child.pid
        (./orphan 600 & echo $! >orphan.pid)
        setsid ./leader 600 & echo $! >leader.pid
        (setsid ./daemon 600 & echo $! >daemon.pid)
        wait"""
    with Recorder("-d", "3s", "--", "sh", "-c", script, cwd=tmp_path) as recorder:
        recorder.finish()
    *ended, daemon = [int((tmp_path / f"{name}.pid").read_text()) for name in names]
    try:
        until(lambda: not any(map(is_alive, ended)), "their end")
        assert is_alive(daemon)
    finally:
        for pid in filter(is_alive, [*ended, daemon]):
            os.kill(pid, signal.SIGKILL)
