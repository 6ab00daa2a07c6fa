"""Builds of Node, the tour that they run, and what its source says a stack can be."""

import os
import re
import shutil
from itertools import pairwise
from pathlib import Path

from harness.programs import WORKLOADS, compile_to, sh

SOURCES = WORKLOADS / "node"
# For each case of tour.js, the calls that lead to where it spends its time.
VISIT = "(anonymous tour.js:1)", "main", "visit"
CASES = {
    "split": ("split", "heavy", "fib"),
    "inlined": ("inlined", "wrapper", "grind"),
    "deep": ("deep", *["descend"] * 501, "light"),
    "callbacks": ("callbacks",),
    "exceptions": ("exceptions", *["raise"] * 13),
    "generators": ("generators", "steps", "fib"),
    "garbage": ("garbage",),
    "regexp": ("regexp", "RegExp:(?:a|b)*c[0-9]"),
    "wasm": ("wasm", "run_in_wasm", "wasm-function[2]"),
    "addon": ("addon", "cross", "call_back", "napi_call_function", "light"),
    "names": ("names", "Shop.sell", "get größe", "fib"),
}


class Node:
    def __init__(self, command="node"):
        """The PATH may lead to a shim."""
        path, major = sh(command, "-p", "process.execPath + ' ' + process.versions.node").split()
        self.path, self.major = Path(path), int(major.split(".")[0])
        library = re.search(r"libnode\S* => (\S+)", sh("ldd", path))
        self.engine = Path(library[1]).resolve() if library else self.path

    def __str__(self):
        return f"node{self.major}"

    def with_engine(self, copy):
        """What to put before a command, for it to find `copy` in place of the file that has V8."""
        script = 'mount --bind "$0" "$1" && shift && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, copy, self.engine]

    def disguised(self, folder):
        """The same, for a V8 that is none of the known builds."""
        copy = folder / f"{self}-unknown"
        if not copy.exists():
            copy.write_bytes(self.engine.read_bytes().replace(b"v8dbg_Tagged", b"v8dbg_Hidden"))
            copy.chmod(0o755)
        return self.with_engine(copy)


def nodes():
    return [Node(command) for command in os.environ.get("NODES", "node").split()]


def build_tour(folder, *flags, compiler="gcc"):
    compile_to(
        folder / "bridge.node", SOURCES / "bridge.c", "-shared", "-fPIC", *flags, compiler=compiler
    )
    shutil.copy(SOURCES / "wasm.js", folder)
    return shutil.copy(SOURCES / "tour.js", folder)


def line_of(pattern):
    lines = (SOURCES / "tour.js").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(pattern, line))


def passing(folded, *calls):
    """The stacks that have `calls` in order, with only frames that are not the tour's between."""
    kept = {*calls, *functions(), "[jit]"}
    return folded.where(
        lambda stack: f";{';'.join(calls)};" in f";{';'.join(f for f in stack if f in kept)};"
    )


def functions():
    """For each of the tour's plain functions, the words in it."""
    found = re.findall(
        r"^function\*? (\w+)(\(.*?)^}", (SOURCES / "tour.js").read_text(), re.M | re.S
    )
    return {name: set(re.findall(r"\w+", body)) for name, body in found}


def impossible(folded):
    """The stacks in which one of the tour's functions stands under one that does not call it."""
    words = functions()
    words["visit"] |= {*CASES, "churn", "nap"}
    words["wasm"].discard("imported")

    def has_wrong_call(stack):
        scripted = [frame for frame in stack if not frame.startswith("Builtins_")]
        pairs = [pair for pair in pairwise(scripted) if set(pair) <= words.keys()]
        return any(callee not in words[caller] for caller, callee in pairs)

    return folded.where(has_wrong_call)


def named_share(folded):
    """Of the frames that are in the tour's functions, or in generated code without a name."""
    known = functions()
    named = sum(n * sum(frame in known for frame in s) for s, n in folded.stacks.items())
    return named / (named + sum(n * s.count("[jit]") for s, n in folded.stacks.items()))
