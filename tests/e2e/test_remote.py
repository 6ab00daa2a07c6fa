"""--host, through the real ssh and sshd."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import STACKTALLY, pprof
from harness.agent import is_alive, until
from harness.clocks import wait_for_cpu
from harness.folded import Folded
from harness.run import Recorder, refusal, report, running, stacktally
from harness.sshd import ssh_server
from harness.terminal import Terminal


@pytest.fixture
def env(tmp_path):
    with ssh_server(tmp_path) as environment:
        yield environment


@pytest.fixture
def load(program):
    with running(program("trickle.c")) as process:
        yield process.pid


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def busy(program):
    with running(program("split.c"), 6000) as process:
        yield process.pid


@pytest.mark.alone
def test_record(busy, env, tmp_path):
    (tmp_path / ".bashrc").write_text("echo Welcome; echo 'last login: never' >&2\n")
    options = ["--host", "root@server", "-p", busy, "-d", "500ms", "--group-by", "pid"]
    with running(
        STACKTALLY,
        "record",
        *options,
        "-F",
        999,
        "-U",
        "-o",
        tmp_path / "p.html",
        "-o",
        "-",
        env=env,
        stdout=subprocess.PIPE,
        text=True,
    ) as run:
        folded = Folded.parse(run.communicate()[0])
    assert run.returncode == 0 and folded.roots == {str(busy)} and (tmp_path / "p.html").exists()
    assert folded.share("__libc_start_call_main", "main", "heavy") == 1 and folded.total > 100


def recorded(*args, env, **options):
    done = stacktally("record", "--host", "server", "-F", 999, *args, env=env, **options)
    return done, Folded.parse(done.stdout)


def test_arguments_arrive_intact(program, env, tmp_path):
    words = ["a b", "'", '"', "$(touch pwned)", "`id`;*", "\n", "", "\\", "-x", "é\udcff"]
    keeper = script(
        tmp_path / "keep it",
        f'printf "%s\\0" "$@" > {tmp_path}/args; printf "out\\033[2J\\n"; {program("split.c")} 0.2; exit 7',
    )
    done, folded = recorded("--stats", tmp_path / "stats", "--", keeper, *words, env=env)
    assert (tmp_path / "args").read_bytes().split(b"\0")[:-1] == list(map(os.fsencode, words))
    assert done.returncode == 7 and folded.through("heavy") and "out\\x1b[2J\n" in done.stderr
    assert f'"written": {folded.total},' in (tmp_path / "stats").read_text()


@pytest.mark.parametrize("sudo", [[], ["--sudo"]])
def test_remote_path(load, env, tmp_path, sudo):
    (tmp_path / "remote/stacktally").rename(tmp_path / "it's $here")
    said = refusal("record", "--host", "server", *sudo, "-p", load, env=env)
    assert "stacktally cannot be run on server" in said and "--remote-path" in said
    done, folded = recorded(*sudo, "--remote-path", "~/it's $here", "-p", load, "-d", 0.3, env=env)
    assert done.returncode == 0 and folded.through("heavy")


@pytest.mark.parametrize(
    "text",
    [
        "echo \"stacktally: unknown command 'serve'\" >&2; exit 2",
        "echo stacktally wire 2; cat",
        "true",
        "yes",
    ],
)
def test_incompatible_program(load, env, tmp_path, text):
    options = ["--host", "server", "--remote-path", script(tmp_path / "old", text), "-p", load]
    assert "not compatible" in refusal("record", *options, env=env)


def test_failures_are_named(load, env, tmp_path):
    def said(*options, status=1, env=env):
        return refusal("record", *options, status=status, env=env, cwd=tmp_path)

    assert "Permission denied" in said("--host", "stranger", "-p", load)
    assert "server: no process with id 4194303" in said("--host", "server", "-p", 4194303)
    assert "install the OpenSSH" in said("--host", "server", env={"PATH": str(tmp_path / "none")})
    assert "bad host" in said("--host", "-oProxyCommand=touch${IFS}pwned", status=2)
    assert "bad host" in said("--host", "-V", status=2) and not (tmp_path / "pwned").exists()
    script(tmp_path / "remote/sudo", "echo 'sudo: a password is required' >&2; exit 1")
    assert "sudo on server refuses" in said("--host", "server", "--sudo", "-p", load)


class RemoteRecorder(Recorder):
    READY = "stacktally: server: sampling "


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT])
@pytest.mark.parametrize("shared", [False, True])
def test_interrupt_brings_the_profile_home(load, env, tmp_path, number, shared):
    with (tmp_path / "ssh_config").open("a") as config:
        config.write(f"ControlPath {tmp_path}/m\n" * shared)
    with running("ssh", "-M", "-N", "server", env=env):
        until(lambda: not shared or (tmp_path / "m").exists())
        with RemoteRecorder("--host", "server", "-p", load, env=env) as recorder:
            wait_for_cpu(0.05, load)
            os.killpg(recorder.process.pid, number)
            assert recorder.finish().folded.through("main", "heavy")


@pytest.mark.parametrize("victim", ["ssh", "stacktally"])
def test_dropped_connection_ends_the_run_there(program, env, tmp_path, victim):
    command = ["sh", "-c", f"echo $$ $PPID > {tmp_path}/pids; exec {program('split.c')} 600"]
    with RemoteRecorder("--host", "server", "--", *command, env=env) as recorder:
        pids = until(
            lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text().split()
        )
        local = recorder.process.pid
        ssh = int(Path(f"/proc/{local}/task/{local}/children").read_text())
        os.kill(ssh if victim == "ssh" else local, signal.SIGKILL)
        until(lambda: not any(map(is_alive, [*pids, ssh])))
        said = recorder.process.communicate()[1]
    assert victim != "ssh" or (
        b"connection to server was lost" in said and recorder.process.returncode == 1
    )


def test_report_on_a_folder_there(env, tmp_path):
    (tmp_path / "my dumps").mkdir()
    for minute in range(3):
        path = tmp_path / f"my dumps/web1-20010909T01{47 + minute}00Z.pb.gz"
        pprof.write(
            path, {f"app;f{minute}": 60, "cron;g": 6}, start=10**9 + 20 + 60 * minute, seconds=60
        )
    options = [
        "--host",
        "server",
        tmp_path / "my dumps",
        "--since",
        "2001-09-09T01:48",
        "--where",
        "process=app",
    ]
    done = stacktally("report", *options, env=env)
    assert done.stdout == "app;f1 60\napp;f2 60\n" and "server: 2 intervals from" in done.stderr
    assert [row.split()[4] for row in report(*options, "--timeline", env=env).splitlines()[1:]] == [
        "60"
    ] * 2
    assert "no standard input" in refusal("report", "--host", "server", "-", status=2, env=env)
    assert "no interval" in refusal("report", *options, "--since", "2002-01-01", env=env)


def test_top(load, env, tmp_path):
    with Terminal(tmp_path, STACKTALLY, "top", "--host", "server", "-p", load, env=env) as top:
        top.see("heavy", "on server")
        top.press("C-c")
        top.assert_restored()
