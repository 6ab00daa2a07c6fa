"""Builds of Erlang, the tour that they run, and what its source says a stack can be."""

import collections
import functools
import os
import re
import shutil
from itertools import pairwise
from pathlib import Path

from harness.programs import WORKLOADS, compile_to, sh

SOURCES = WORKLOADS / "beam"
# Idle schedulers would otherwise spin, and take most of the samples.
CALM = "+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"


class Erlang:
    def __init__(self, command):
        self.path = Path(shutil.which(command))
        self.root = self.path.resolve().parent.parent
        self.release = int(max(self.root.glob("releases/[0-9]*")).name)
        (self.machine,) = self.root.glob("erts-*/bin/beam.smp")

    def __str__(self):
        return f"otp{self.release}"

    def tour(self, folder, *flags):
        """The command, which takes seconds and cases."""
        home = folder / str(self)
        if not home.exists():
            headers = f"-I{self.root}/usr/include"
            compile_to(home / "bridge.so", SOURCES / "bridge.c", "-shared", "-fPIC", headers)
            shutil.copy(SOURCES / "tour.erl", home)
            sh(self.path.with_name("erlc"), "tour.erl", cwd=home)
        start = "+pc", "unicode", "+fnu", "-noshell", "-pa", home, "-run", "tour", "main"
        return [self.path, *CALM, *flags, *start]

    def unexplained(self, folded):
        """The stacks in which a function stands under one whose bytecode cannot lead to it."""
        pairs = {pair for stack in folded.stacks for pair in pairwise(functions(stack))}
        modules = {name.partition(":")[0] for pair in pairs for name in pair}
        edges = {"call": collections.defaultdict(set), "tail": collections.defaultdict(set)}
        listing = sh(self.path.with_name("escript"), SOURCES / "calls.escript", *modules)
        for caller, kind, callee in (line.split("\t") for line in listing.splitlines()):
            edges[kind][caller].add(callee)

        @functools.cache
        def callees(caller):
            found, new = set(), edges["call"][caller]
            while new:
                found |= new
                new = {callee for name in new for callee in edges["tail"].get(name, ())} - found
            return found

        def is_possible(caller, callee):
            known = caller in edges["tail"] and callee in edges["tail"]
            loads = callee.startswith(("error_handler:", "code:", "code_server:"))
            return not known or loads or {callee, "?"} & callees(caller)

        wrong = {pair for pair in pairs if not is_possible(*pair)}
        return folded.where(lambda stack: not wrong.isdisjoint(pairwise(functions(stack))))


def erlangs():
    return [Erlang(command) for command in os.environ.get("ERLS", "/usr/bin/erl").split()]


def functions(stack):
    """Erlang's frames."""
    return tuple(frame for frame in stack if re.fullmatch(r"[\w.]+:[^:].*/\d+", frame))


def told(text):
    """The backtraces that the tour has printed: for each, each frame's name, file and line."""
    for line in text.splitlines():
        fields = line.split("\t")
        yield list(zip(fields[::3], fields[1::3], fields[2::3], strict=False))


def impossible(folded):
    """The stacks of calls/0 in which a function stands under one that does not call it."""
    callees = {
        "tour:calls/0": {"tour:repeat/1"},
        "tour:repeat/1": {"tour:narrow/1", "tour:wide/3"},
        "tour:narrow/1": {"tour:narrow2/1"},
        "tour:narrow2/1": {"tour:narrow3/1"},
        "tour:narrow3/1": {"tour:same/1"},
        "tour:same/1": set(),
        "tour:wide/3": {"tour:leaf/1"},
        "tour:leaf/1": set(),
    }
    return folded.where(
        lambda stack: any(b not in callees.get(a, {b}) for a, b in pairwise(functions(stack)))
    )
