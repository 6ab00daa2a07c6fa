"""Containers, made here from the parts that the runtimes use."""

import secrets
import shutil
import signal
import subprocess

import pytest

from harness.clocks import until
from harness.run import Recorder, child_named, record_for, running, stacktally

# --container looks through all of the host's cgroups, where other tests have theirs.
ONE, TWO = secrets.token_hex(32), secrets.token_hex(32)
POD = "0f9c1e52-7d3b-4c8a-9e21-5b6a7c8d9e0f"
DOCKER = f"system.slice/docker-{ONE}.scope"
KUBERNETES = f"kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice/cri-containerd-{TWO}.scope"
START = """
    cd "$0" && mkdir upper work root && mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work x root &&
    cd root && pivot_root . old && exec "$@"
"""


@pytest.fixture
def container(program, cgroup, tmp_path):
    """The command for a container whose /bin/app burns in the function `name`."""

    def make(name, group, *command):
        image = tmp_path / name / "image"
        (image / "bin").mkdir(parents=True)
        (image / "old").mkdir()
        shutil.copy(program("relay.c", f"-DNAME={name}", "-static", "-g"), image / "bin/app")
        shutil.copy(shutil.which("busybox"), image / "bin/sh")
        isolate = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        return [*cgroup.enter(group), *isolate, "sh", "-c", START, image.parent, *command]

    return make


def test_two_containers_with_different_binaries_at_one_path(container, cgroup):
    first, second = (
        container("one", DOCKER, "/bin/app", 0.5),
        container("two", KUBERNETES, "/bin/app", 0.5),
    )
    with Recorder("--cgroup", cgroup.path, "--group-by", "container,pod,cgroup") as recorder:
        with running(*first) as one, running(*second) as two:
            assert one.wait() == two.wait() == 0
        (cgroup.path / DOCKER).rmdir()  # before any drain
        folded = recorder.finish(signal.SIGINT).folded
    for name, labels in [("one", (ONE, "[host]", DOCKER)), ("two", (TWO, POD, KUBERNETES))]:
        burning = folded.through("main", name).without("[truncated]")
        assert burning.total > 380
        assert {stack[:3] for stack in burning.stacks} == {
            (*labels[:2], f"/{cgroup.path.name}/{labels[2]}")
        }


def test_container_as_target_and_as_filter(container, cgroup):
    with (
        running(*container("one", DOCKER, "/bin/app", 600)) as one,
        running(*container("two", KUBERNETES, "/bin/app", 600)) as two,
    ):
        apps = [until(lambda pid=each.pid: child_named(pid, "app")) for each in (one, two)]
        target = record_for(0.3, apps, "--container", ONE[:12])
        filtered = record_for(
            0.3, apps, "--cgroup", cgroup.path, "--where", f"container={TWO[:4]}*"
        )
    assert target.folded.through("one") and not target.folded.through("two")
    assert filtered.folded.through("two") and not filtered.folded.through("one")
    assert filtered.stats["filtered"] > 100


def test_process_that_is_gone_is_found_through_its_container(container, cgroup):
    """The profiler is stopped while the program runs, so only its path is left to go by."""
    script = "read go; /bin/app 0.1; echo done; read end"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        running(*container("one", DOCKER, "/bin/sh", "-c", script), **pipes) as shell,
        Recorder("--cgroup", cgroup.path) as recorder,
    ):
        recorder.process.send_signal(signal.SIGSTOP)
        shell.stdin.write(b"\n")
        shell.stdout.readline()
        recorder.process.send_signal(signal.SIGCONT)
        run = recorder.finish(signal.SIGINT)
    assert run.folded.of("app").share("main", "one") > 0.9
    assert run.folded.of("app").whole > 0.95


def test_ambiguous_container_id(cgroup):
    cgroup.enter(f"docker-{ONE}.scope")
    cgroup.enter(f"docker-{ONE[:32]}{TWO[32:]}.scope")
    done = stacktally("record", "-d", "1", "--container", ONE[:20])
    assert done.returncode == 1 and "2 containers" in done.stderr
