"""Builds of Ruby, and the tour that they run."""

import os
import re
from pathlib import Path

from harness.programs import WORKLOADS, sh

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

    def tour(self, case, seconds, jit=False):
        """3.1 fills all of YJIT's memory at its start."""
        flags = ["--yjit", "--yjit-exec-mem-size=8", "--yjit-call-threshold=2"] * jit
        return [self.path, "--disable-gems", *flags, TOUR, case, seconds]


def rubies():
    return [Ruby(path) for path in os.environ.get("RUBIES", "/usr/bin/ruby").split()]


def line_of(mark):
    return next(n for n, line in enumerate(TOUR.read_text().splitlines(), 1) if mark in line)


def without_class(name):
    """As versions before 3.4 have it in a backtrace."""
    return re.sub(r"[A-Z][\w:]*[#.](?=\S+$)", "", name)
