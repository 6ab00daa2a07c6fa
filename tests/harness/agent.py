"""Runs continuous mode, and reads what it leaves."""

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

from harness import STACKTALLY
from harness.clocks import TIMEOUT, until
from harness.folded import Folded
from harness.programs import sh
from harness.run import running

DUMP = re.compile(r"(.+)-(\d{8}T\d{6}Z)(\.\d+)?\.(folded|pb\.gz)")


def read_metrics(path):
    lines = [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]
    return {name.removeprefix("stacktally_"): float(value) for name, value in lines}


def sum_of(paths):
    stacks = {}
    for path in paths:
        for stack, count in Folded.parse(path.read_text()).stacks.items():
            stacks[stack] = stacks.get(stack, 0) + count
    return Folded(stacks)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def as_the_service(folder):
    """The folder and the prefix for an agent with its own user and the unit's capabilities."""
    caps = "-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search,+checkpoint_restore,+syslog,+sys_admin"
    limits = [f"--{kind}={caps}" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
    own = Path(sh("mktemp", "-d", "-p", folder).strip())
    sh("chown", 61000, own)
    return own, ["setpriv", "--reuid=61000", "--regid=61000", "--clear-groups", *limits]


class Agent:
    """`record --dir`, which has begun to sample when it is entered. Its other files go in `home`."""

    def __init__(self, home, *args, dumps=None, interval="1s", hertz=499, prefix=(), env=None):
        self.dumps = dumps or home / "dumps"
        self.log, self.metrics_file, self.stats_file = (home / n for n in ("log", "prom", "stats"))
        files = [
            "--dir",
            self.dumps,
            "--metrics-file",
            self.metrics_file,
            "--stats",
            self.stats_file,
        ]
        self.command = [*prefix, STACKTALLY, "record", "-v", "--interval", interval, "-F", hertz]
        self.command += [*files, *args]
        direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.env = {**direct, "TMPDIR": home, **(env or {})}

    def __enter__(self):
        with contextlib.ExitStack() as stack, self.log.open("w") as log:
            self.process = stack.enter_context(
                running(*self.command, stderr=log, stdout=subprocess.DEVNULL, env=self.env)
            )
            until(lambda: "stacktally: sampling " in self.said or self.process.poll() is not None)
            assert "stacktally: sampling " in self.said, self.said
            self.cleanup = stack.pop_all()
        return self

    def __exit__(self, *error):
        self.cleanup.close()

    @property
    def said(self):
        return self.log.read_text()

    @property
    def warnings(self):
        return [line for line in self.said.splitlines() if "stacktally: warning:" in line]

    @property
    def metrics(self):
        return read_metrics(self.metrics_file)

    def files(self, ending="folded"):
        return sorted(
            self.dumps.glob(f"*.{ending}"), key=lambda path: DUMP.match(path.name).groups("")
        )

    def files_with_samples(self):
        return [path for path in self.files() if path.stat().st_size]

    def wait_for(self, metric, more=1):
        goal = self.metrics[metric] + more
        until(lambda: self.metrics[metric] >= goal, metric)

    def children(self, name=None):
        pid = self.process.pid
        pids = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return [p for p in pids if not name or Path(f"/proc/{p}/comm").read_text() == name + "\n"]

    def descriptors(self):
        links = []
        for path in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(path))
        return links

    def finish(self, number=signal.SIGTERM, status=0):
        """Ends it, checks its books, and gives its counters."""
        if number:
            self.process.send_signal(number)
        assert self.process.wait(TIMEOUT) == status, self.said
        stats = json.loads(self.stats_file.read_text())
        assert stats["samples"] == stats["written"] + stats["filtered"] + sum(
            stats["lost"].values()
        )
        assert stats["lost"]["unexplained"] == 0
        return stats
