"""Builds of Ruby, and the tour that they run."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from harness.programs import WORKLOADS, sh
from harness.run import Recorder, running

SOURCES = WORKLOADS / "ruby"
TOUR = SOURCES / "tour.rb"


class Ruby:
    def __init__(self, path):
        self.path = path
        self.version = sh(path, "--disable-gems", "-e", r"print RUBY_VERSION[/\d+\.\d+/]")
        self.has_yjit = "+YJIT" in sh(path, "--yjit", "--version")

    def __str__(self):
        return f"ruby{self.version}"

    @property
    def library(self):
        return Path(re.search(r"libruby\S* => (\S+)", sh("ldd", self.path))[1]).resolve()

    @contextlib.contextmanager
    def waiting(self, case, seconds, jit=False, prefix=(), **variables):
        """The tour, before it begins. 3.1 fills all of YJIT's memory at its start."""
        flags = ["--yjit", "--yjit-exec-mem-size=8", "--yjit-call-threshold=2"] * jit
        flags += ["--disable-gems"] * ("STACKPROF" not in variables)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        command = [*prefix, self.path, *flags, TOUR, case, seconds]
        with running(*command, env={**os.environ, **variables}, **pipes) as process:
            assert process.stdout.readline() == b"ready\n"
            yield process

    def record(self, case, seconds, *args, ends=False, **options):
        """The recording, with the tour's lines of output as `said`."""
        with (
            self.waiting(case, seconds, **options) as process,
            Recorder(*args, "-p", process.pid) as recorder,
        ):
            process.stdin.write(b"\n")
            said = []
            while (line := process.stdout.readline().decode()) != "done\n":
                assert line, said
                said.append(line.rstrip())
            if ends:
                process.stdin.close()
            run = recorder.finish(None if ends else signal.SIGINT)
        run.said = said
        return run


def rubies():
    return [Ruby(path) for path in os.environ.get("RUBIES", "/usr/bin/ruby").split()]


def line_of(mark):
    return next(n for n, line in enumerate(TOUR.read_text().splitlines(), 1) if mark in line)


def without_class(name):
    """As versions before 3.4 have it in a backtrace."""
    return re.sub(r"[A-Z][\w:]*[#.](?=\S+$)", "", name)
