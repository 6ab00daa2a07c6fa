"""What a run writes and says, and how it ends."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import STACKTALLY
from harness.callgrind import annotate
from harness.clocks import until, wait_for_cpu
from harness.folded import Folded
from harness.run import Recorder, child_named, record, running, stacktally
from harness.terminal import shown_on


@pytest.mark.parametrize("shape", [("mutual", 1), ("deep", 0.4, 50), ("deep", 0.4, 2000)])
def test_callgrind_totals_equal_folded(program, tmp_path, shape):
    path = tmp_path / "callgrind.out.test"
    folded = record("-o", path, "--", program("shapes.c", "-g"), *shape).folded
    inclusive, own = annotate(path, inclusive=True), annotate(path, inclusive=False)
    assert inclusive["[all]"] == inclusive["shapes"] == sum(own.values()) == folded.total
    for name in folded.frames & {"main", "ping", "pong", "recurse", "leaf", "[truncated]"}:
        assert inclusive[name] == folded.through(name).total, name
        leaves = folded.where(lambda stack, name=name: stack[-1] == name)
        assert own.get(name, 0) + own.get(f"{name}'2", 0) == leaves.total


def test_private_functions_keep_their_scope_and_identity(program, tmp_path):
    path = tmp_path / "callgrind.out"
    folded = record("-o", path, "--", program("private.cpp", "-g", compiler="g++"), 0.3).folded
    (turn,) = {frame for frame in folded.frames if "operator()" in frame}
    assert re.fullmatch(r"main::\{lambda( at line \d+)?\}::operator\(\)", turn)
    assert folded.share("main", turn, "(anonymous namespace)::Mill::run") > 0.4
    assert re.search(r"::grind \[private.cpp, line \d+\]", path.read_text())


def test_replaced_file_keeps_its_owner_and_mode(tmp_path):
    path = tmp_path / "p.folded"
    path.touch(0o600)
    os.chown(path, 1234, 1234)
    assert stacktally("record", "-o", path, "--", "true").returncode == 0
    assert (path.stat().st_uid, path.stat().st_mode & 0o777) == (1234, 0o600)


def test_repeated_signal_gives_up_on_a_stalled_reader(program):
    reader, writer = os.pipe()
    os.write(writer, bytes(65536))
    with running(STACKTALLY, "record", "--", program("split.c"), 600, stdout=writer) as recorder:
        wait_for_cpu(0.3, until(lambda: child_named(recorder.pid, "split")))
        for _ in range(100):
            time.sleep(0.6)
            recorder.terminate()
            if recorder.poll() is not None:
                break
        assert recorder.returncode == -signal.SIGTERM
    os.close(reader)
    os.close(writer)


def test_profile_on_standard_output_is_sorted_and_unmixed(program):
    done = stacktally(
        "record", "-F", 999, "--", "sh", "-c", f"echo noise; {program('split.c')} 0.3; exit 7"
    )
    assert done.returncode == 7
    assert done.stdout.splitlines() == sorted(done.stdout.splitlines())
    folded = Folded.parse(done.stdout)
    summary = rf"noise\nstacktally: {folded.total} samples in [\d.]+ s, 0 lost, [\d.]+% complete, [\d.]+% unnamed\n"
    assert re.match(summary, done.stderr)


def test_command_keeps_its_output_when_the_profile_has_a_file(tmp_path):
    done = stacktally("record", "-o", tmp_path / "p.folded", "--", "cat", input="hello", stdin=None)
    assert (done.returncode, done.stdout) == (0, "hello")


def test_command_inherits_nothing_of_ours(tmp_path):
    probe = ["sh", "-c", "ls /proc/self/fd; ulimit -n; grep -E 'SigBlk|SigIgn' /proc/self/status"]
    limit = ["prlimit", "--nofile=200:"]
    direct = subprocess.run([*limit, *probe], capture_output=True, text=True).stdout
    assert stacktally("record", "-o", tmp_path / "p", "--", *probe, prefix=limit).stdout == direct


def test_command_killed_by_a_signal():
    assert (
        stacktally("record", "--", "sh", "-c", "kill -USR1 $$").returncode == 128 + signal.SIGUSR1
    )


def test_duration_ends_the_command(program):
    assert record("-d", "300ms", "--", program("split.c"), 6000).folded.through("main", "heavy")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_the_run_and_writes(program, number):
    heeding = ["env", "--default-signal"]  # the tests may run under nohup
    with (
        running(program("split.c"), 600) as load,
        Recorder("-p", load.pid, prefix=heeding) as recorder,
    ):
        wait_for_cpu(0.3, load.pid)
        os.killpg(recorder.process.pid, number)
        run = recorder.finish(number)  # twice, as timeout(1) sends it
    assert run.folded.share("main", "heavy") > 0.95


def test_signal_reaches_the_command(program):
    with Recorder("--", program("split.c"), 6000) as recorder:
        wait_for_cpu(0.3, until(lambda: child_named(recorder.process.pid, "split")))
        assert recorder.finish(signal.SIGTERM, status=128 + signal.SIGTERM).folded.through("heavy")


def test_kill_leaves_the_old_file_and_nothing_else(program, tmp_path):
    (tmp_path / "p.folded").write_text("old")
    with (
        running(program("split.c"), 600) as load,
        Recorder("-p", load.pid, "-o", tmp_path / "p.folded") as recorder,
    ):
        pid = recorder.process.pid
        worker = os.pidfd_open(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()))
        recorder.process.kill()
        assert select.select([worker], [], [], 60)[0]
        os.close(worker)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("p.folded", "old")]


def test_output_through_a_link_keeps_the_link(program, tmp_path):
    (tmp_path / "latest.folded").symlink_to("real")
    run = record("-o", tmp_path / "latest.folded", "--", program("split.c"), 0.1)
    assert Folded.parse((tmp_path / "real").read_text()).stacks == run.folded.stacks


def test_full_disk_saves_the_profile_elsewhere(program, tmp_path):
    (tmp_path / "small").mkdir()
    fill = 'mount -t tmpfs -o size=4k x small; head -c 4096 /dev/zero > small/filler; "$@"; s=$?; ls -A small; exit $s'
    done = stacktally(
        *[
            "record",
            "-F",
            999,
            "-o",
            "small/p.folded",
            "-o",
            "other.folded",
            "--",
            program("split.c"),
            0.2,
        ],
        prefix=["unshare", "--mount", "sh", "-c", fill, "sh"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": tmp_path},
    )
    assert (done.returncode, done.stdout) == (1, "filler\n")
    saved = re.search(
        r"cannot write small/p.folded: No space left on device; .* saved as (\S+)", done.stderr
    )
    assert Path(saved[1]).read_text() == (tmp_path / "other.folded").read_text() != ""


def test_full_standard_output(program, tmp_path):
    with open("/dev/full", "w") as full:
        done = stacktally(
            "record", "--", program("split.c"), 0.2, stdout=full, env={"TMPDIR": tmp_path}
        )
    assert done.returncode == 1 and "cannot write standard output" in done.stderr


def test_progress_on_a_terminal_only(program, tmp_path):
    ours, theirs = pty.openpty()
    with running(program("split.c"), 600) as load:
        args = ["record", "-d", "1s", "-p", load.pid, "-o", tmp_path / "p.folded"]
        with running(STACKTALLY, *args, stderr=theirs) as recorder:
            recorder.wait()
        shown = shown_on(ours, theirs)
        assert "\r" not in stacktally(*args).stderr
    os.close(ours)
    os.close(theirs)
    assert re.search(r"\rsampling: 0 of 1 s, [1-9]\d* samples", shown)
    assert "\r\x1b[Kstacktally: " in shown


def test_filters(program):
    split = ["-U", "--", program("split.c"), 0.4]
    focused = record("--focus", "^(heavy|light)$", "--ignore", "heavy", *split)
    assert focused.folded.share("light") == 1 and focused.stats["filtered"] > 250
    assert [stack[-1] for stack in record("--top", 1, *split).folded.stacks] == ["heavy"]
    assert {stack[-1] for stack in record("--min-count", 50, *split).folded.stacks} == {
        "heavy",
        "light",
    }
    assert record("--group-by", "none", "--focus", "main", *split).folded.roots == {"_start"}


def test_check():
    done = stacktally("check", "--json", "-p", os.getpid())
    report = json.loads(done.stdout)
    checks = {check["name"]: check for check in report["checks"]}
    assert done.returncode == 0 and report["ok"]
    assert checks.keys() >= {"kernel", "BTF", "privileges", "lockdown", "PMU", "cgroups", "process"}
    assert all(check["remedy"] for check in checks.values() if check["status"] != "ok")
    assert "can record here" in stacktally("check").stdout
