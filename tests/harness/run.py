"""Runs stacktally and other processes, and ends them again."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import STACKTALLY
from harness.clocks import TIMEOUT, read_line, until, wait_for_cpu
from harness.folded import Folded

OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def stacktally(*args, prefix=(), **options):
    options = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, **options}
    command = list(map(str, [*prefix, STACKTALLY, *args]))
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT, **options)


@contextlib.contextmanager
def running(*command, **options):
    """A process in a group of its own, which is killed afterwards."""
    options = {"stdin": subprocess.DEVNULL, **options}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def contained(*command, before="true"):
    """With a PID namespace and a /tmp of its own, which both end with it. Its PID there is 1."""
    script = f'mount -t tmpfs tmp /tmp && cd /tmp && {before} && exec "$@"'
    return [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh", *command]


def descendants(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [found for child in children for found in [int(child), *descendants(child)]]


def child_named(pid, name):
    """The first descendant with that name, or None."""
    for child in descendants(pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == name + "\n":
                return child
    return None


@dataclass
class Recording:
    folded: Folded
    stats: dict
    stderr: str

    @classmethod
    def checked(cls, text, stats, stderr):
        """Every recording of every test must balance its books."""
        folded, stats = Folded.parse(text), json.loads(stats)
        kept = stats["written"] + stats["filtered"]
        assert stats["samples"] == kept + sum(stats["lost"].values())
        assert stats["lost"]["unexplained"] == 0
        assert stats["complete"] + sum(stats["truncated"].values()) == kept
        if stats["hits"]:  # the lines of probes count weights, for which each test has its answer
            return cls(folded, stats, stderr)
        assert folded.total == stats["written"]
        if not stats["filtered"]:
            assert folded.truncated.total == sum(stats["truncated"].values())
        return cls(folded, stats, stderr)

    @property
    def warnings(self):
        return [line for line in self.stderr.splitlines() if "warning" in line]


class Recorder:
    """A run of `record` that has begun to sample when it is entered."""

    READY = "stacktally: sampling "

    def __init__(self, *args, prefix=(), rate=("-F", 999), **options):
        self.args, self.prefix, self.options = [*rate, *args], prefix, options
        self.said = ""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            files = ["-o", self.folder / "p.folded", "--stats", self.folder / "stats"]
            command = [*self.prefix, STACKTALLY, "record", "-v", *files, *self.args]
            options = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, **self.options}
            self.process = stack.enter_context(running(*command, bufsize=0, **options))
            while self.READY not in self.said:
                line = read_line(self.process.stderr)
                assert line, self.said
                self.said += line
            self.cleanup = stack.pop_all()
        return self

    def __exit__(self, *error):
        self.cleanup.close()

    def finish(self, signal=None, status=0):
        if signal:
            self.process.send_signal(signal)
        self.said += self.process.communicate(timeout=TIMEOUT)[1].decode(errors="replace")
        assert self.process.returncode == status, self.said
        text, stats = ((self.folder / name).read_text() for name in ("p.folded", "stats"))
        return Recording.checked(text, stats, self.said)


def record(*args, **options):
    with Recorder(*args, **options) as recorder:
        return recorder.finish()


def record_for(seconds, users, *args, **options):
    """Records until each of `users`, a PID or a Cgroup, has had that much CPU time."""
    with Recorder(*args, **options) as recorder:
        wait_for_cpu(seconds, *users)
        return recorder.finish(signal.SIGINT)


def report(*args, **options):
    """What a `report` that must succeed writes to standard output."""
    done = stacktally("report", *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*args, status=1, **options):
    """The one line with which a command fails."""
    done = stacktally(*args, **options)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, "") and "; " in line
    return line


class Cgroup:
    """A cgroup (v2) that is emptied and removed afterwards, with its descendants."""

    def __init__(self):
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        self.root = Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"))
        self.path = Path(tempfile.mkdtemp(prefix="stacktally-test-", dir=self.root))

    def enter(self, below=""):
        """What to put before a command to run it here."""
        (self.path / below).mkdir(parents=True, exist_ok=True)
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self.path / below / "cgroup.procs"]

    def cpu_seconds(self):
        return int((self.path / "cpu.stat").read_text().split("usage_usec")[1].split()[0]) / 1e6

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if not self.path.exists():
            return
        (self.path / "cgroup.kill").write_text("1")
        until(lambda: "populated 0" in (self.path / "cgroup.events").read_text(), "an empty cgroup")
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)
