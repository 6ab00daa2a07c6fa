"""What goes wrong in mid-run does not cost the samples so far."""

import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import STACKTALLY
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


def test_names_that_find_no_memory_cost_no_sample(load, faults):
    folder, env = faults
    with Recorder("-p", load, env=env) as recorder:
        wait_for_cpu(0.5, load)
        (folder / "mmap").touch()
        run = recorder.finish(signal.SIGINT)
    assert "its answer found no memory" in run.stderr and "heavy" not in run.folded.frames
    assert run.folded.total == run.stats["samples"] > 250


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


@pytest.mark.skipif("san/" in str(STACKTALLY), reason="a sanitizer's allocator aborts at the limit")
@pytest.mark.parametrize("dumps", [False, True], ids=["file", "dumps"])
def test_memory_that_runs_out(program, tmp_path, dumps):
    """No stack of the maze repeats, so the limit is soon reached."""
    with running(program("maze.c"), 600, 60) as maze:
        agent = Agent(tmp_path, "-p", maze.pid, interval="1h", hertz=4999)
        with agent if dumps else Recorder("-p", maze.pid, rate=("-F", 4999)) as recorder:
            wait_for_cpu(0.5, maze.pid)
            status = Path(f"/proc/{recorder.process.pid}/status").read_text()
            limit = int(re.search(r"VmData:\s+(\d+)", status)[1]) * 1024 + (1 << 20)
            resource.prlimit(recorder.process.pid, resource.RLIMIT_DATA, (limit, limit))
            ended = recorder.finish(None, status=1)
    folded = sum_of(agent.files()) if dumps else ended.folded
    assert "out of memory" in recorder.said and ENDS_HERE in recorder.said
    assert folded.through("main").total > 1250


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
    """TMPDIR has room for one, and what stands in for /var/tmp takes the rest."""
    disk, small, large = folders = [tmp_path / name for name in ("disk", "small", "large")]
    for folder in folders:
        folder.mkdir()
    shutil.copy(STACKTALLY, tmp_path)
    script = f"""mount -t tmpfs -o size=4k full {disk} && head -c 4096 /dev/zero >{disk}/filler &&
        mount -t tmpfs -o size=4k small {small} && mount --bind {large} /var/tmp &&
        shift && exec {tmp_path}/stacktally "$@" """
    full = ["unshare", "--mount", "sh", "-c", script, "sh"]
    with Agent(tmp_path, "-U", "-p", load, dumps=disk, prefix=full, env={"TMPDIR": small}) as agent:
        until(lambda: agent.metrics["dumps_waiting"] >= 3)
        inside = os.open(f"/proc/{agent.process.pid}/ns/mnt", os.O_RDONLY)
        kept = os.open(f"/proc/{agent.process.pid}/root{small}", os.O_RDONLY)
        stats = agent.finish(status=1)
    dumps = [*Path(f"/proc/{os.getpid()}/fd/{kept}").glob("*/*"), *large.glob("*/*")]
    said = rf"{len(dumps)} dumps were saved in {small}/\S+, /var/tmp/\S+ and 0 were dropped"
    assert re.search(said, agent.said), agent.said
    assert Folded.parse(report(*dumps)).total == stats["samples"] > 0
    os.close(kept)
    os.close(inside)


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


def test_duration_ends_a_stopped_command_and_lets_it_clean_up(tmp_path):
    script = "trap 'sleep 0.3 && : >cleaned; exit 0' TERM; : >ready; kill -STOP $$"
    with Recorder("-d", "2s", "--", "sh", "-c", script, cwd=tmp_path) as recorder:
        recorder.finish()
    assert {path.name for path in tmp_path.iterdir()} == {"ready", "cleaned"}
