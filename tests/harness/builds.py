"""
Other builds of stacktally. `make check-e2e` runs this module first, because a compiler that shares
the CPUs with tests starves them and is starved by them.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess

from harness import BUILD, ROOT
from harness.programs import sh

RELEASES = {"0.1.0": "187adfe0d4964910525d7151c1e835d09c4f592a"}
TOY = ROOT / "tests" / "toy"


class NoHistoryError(Exception):
    pass


def built(top, unpack, goal, inputs=()):
    """Builds in `top` what `unpack` puts there, unless that was done after `inputs` last changed."""
    top.parent.mkdir(parents=True, exist_ok=True)
    stamp = top / "built"
    with top.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or any(i.stat().st_mtime > stamp.stat().st_mtime for i in inputs):
            shutil.rmtree(top, ignore_errors=True)
            top.mkdir()
            unpack(top)
            # The settings of the make that runs the tests are not meant for this one.
            sh("make", "-C", top, "CFLAGS=-O0", goal, env={"PATH": os.environ["PATH"]})
            stamp.touch()
    return top


def release(commit):
    def unpack(top):
        archive = ["git", "-C", ROOT, "archive", commit]
        found = shutil.which("git") and subprocess.run(archive, capture_output=True)
        if not found or found.returncode:
            raise NoHistoryError(found.stderr.decode().strip() if found else "git is not installed")
        subprocess.run(["tar", "-xC", top], input=found.stdout, check=True)

    return built(BUILD / "releases" / commit, unpack, "all")


def add_toy(top):
    """A runtime is a folder, a walker and a row."""
    for name in ("bpf", "include", "src", "vmlinux"):
        shutil.copytree(ROOT / name, top / name)
    shutil.copy(ROOT / "Makefile", top)
    (top / "tests").symlink_to(ROOT / "tests")
    shutil.copytree(TOY, top / "src/runtime/toy", ignore=shutil.ignore_patterns("walker.h"))
    shutil.copy(TOY / "walker.h", top / "bpf/runtimes/toy.h")
    rows, walkers = top / "src/abi/runtimes.h", top / "bpf/runtimes/all.h"
    rows.write_text(rows.read_text().replace("ROW(JIT,", "ROW(TOY, toy) ROW(JIT,"))
    walkers.write_text(walkers.read_text() + '#include "runtimes/toy.h"\n')


def with_toy():
    goal, inputs = "build/stacktally", [BUILD / "stacktally", *TOY.iterdir()]
    return built(BUILD / "toy", add_toy, goal, inputs) / goal


if __name__ == "__main__":
    with_toy()
    for each in RELEASES.values():
        with contextlib.suppress(NoHistoryError):  # which the release's tests report
            release(each)
