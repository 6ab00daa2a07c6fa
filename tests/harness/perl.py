"""Builds of Perl, and the tour that they run."""

import os
import re
import shutil
from pathlib import Path

from harness.programs import WORKLOADS, compile_to, sh

SOURCES = WORKLOADS / "perl"
OLDEST_MINOR = 36


class Perl:
    def __init__(self, command):
        self.path = Path(shutil.which(command))
        self.minor = int(sh(self.path, "-e", "print $^V").split(".")[1])
        self.pod2man = self.path.with_name("pod2man")

    def __str__(self):
        return f"perl5.{self.minor}"

    def config(self, name):
        return sh(self.path, "-MConfig", "-e", f"print $Config{{{name}}}")

    def compile(self, path, source, *flags):
        headers = f"-I{self.config('archlibexp')}/CORE"
        return compile_to(path, SOURCES / source, headers, "-D_REENTRANT", *flags)

    def tour(self, folder):
        """The command, which takes seconds and cases."""
        home = folder / str(self)
        if not home.exists():
            self.compile(home / "bridge.so", "bridge.c", "-shared", "-fPIC")
            for name in ("tour.pl", "part.pl"):
                shutil.copy(SOURCES / name, home)
        return [self.path, home / "tour.pl"]


def perls():
    return [Perl(command) for command in os.environ.get("PERLS", "/usr/bin/perl").split()]


def scripted(stack):
    """Perl's frames, of a stack of the tour or of pod2man."""
    return tuple(frame for frame in stack if re.match(r"<\w+>$|\w+::|lexical$", frame))


def told(text):
    """What `caller` has said in the tour: for each stack, each frame's name, file and line."""
    for line in text.splitlines():
        fields = line.split("\t")
        yield list(zip(["<main>", *fields[::3]], fields[1::3], fields[2::3], strict=False))
