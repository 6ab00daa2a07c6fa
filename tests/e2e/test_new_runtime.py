"""A runtime is a folder, a walker and a row: tests/toy is built in as that, and then used."""

import os
import shutil
import signal
import subprocess

import pytest

from harness import ROOT
from harness.bpf import count_entries
from harness.clocks import TIMEOUT, read_line, until
from harness.consumers import go_pprof
from harness.folded import Folded
from harness.programs import sh
from harness.run import running

TOY = ROOT / "tests" / "toy"


def build_with_toy(top):
    for name in ("bpf", "include", "src", "vmlinux"):
        shutil.copytree(ROOT / name, top / name)
    shutil.copy(ROOT / "Makefile", top)
    (top / "tests").symlink_to(ROOT / "tests")
    shutil.copytree(TOY, top / "src/runtime/toy", ignore=shutil.ignore_patterns("walker.h"))
    shutil.copy(TOY / "walker.h", top / "bpf/runtimes/toy.h")
    rows, walkers = top / "src/abi/runtimes.h", top / "bpf/runtimes/all.h"
    rows.write_text(rows.read_text().replace("ROW(JIT,", "ROW(TOY, toy) ROW(JIT,"))
    walkers.write_text(walkers.read_text() + '#include "runtimes/toy.h"\n')
    plain = {"PATH": os.environ["PATH"]}
    sh("nice", "make", "-j1", "-C", top, "CFLAGS=-O0", "build/stacktally", env=plain)
    return top / "build/stacktally"


def chain(phase, name):
    return "main", phase, f"{name}_outer", "inlined", f"{name}_inner", "inlined", "callback"


@pytest.mark.early
def test_runtime_steps_and_names_its_own_frames(program, tmp_path):
    stacktally, text, pprof = build_with_toy(tmp_path), tmp_path / "p.folded", tmp_path / "p.pb.gz"
    with (
        running(program("toy_program.c"), "first", "second") as toy,
        running("sleep", 600) as other,
        running(
            *(stacktally, "record", "-v", "-F", 999, "-p", f"{toy.pid},{other.pid}"),
            *("-o", text, "-o", pprof),
            stderr=subprocess.PIPE,
            bufsize=0,
        ) as recorder,
    ):
        until(lambda: "stacktally: sampling " in read_line(recorder.stderr))
        # The program that an execve has replaced is forgotten only with its process.
        for lives in (1, 2):
            until(lambda wanted=lives: count_entries(recorder.pid, "runtimes") == wanted)
            toy.send_signal(signal.SIGUSR1)
        assert toy.wait(TIMEOUT) == 0
        until(lambda: not count_entries(recorder.pid, "runtimes"))
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(TIMEOUT) == 0
    folded = Folded.parse(text.read_text()).through("callback")
    for life in ("first", "second"):
        for phase, name in (("steady", life), ("renamed", "new")):
            found = folded.of(life).through(phase)
            named = found.through(*chain(phase, name))
            unnamed = found.through(phase, "[jit]", "[jit]", "callback")
            assert found.whole == 1 and named.total + unnamed.total == found.total, found
            assert named.total > found.total / 2 > 250, found
    # These have ended before they could be attached.
    assert folded.through("main", "forked").total > 100
    lines = go_pprof(pprof, "-lines")
    assert {"first_outer app.toy:11", "first_inner app.toy:12", "inlined lib.toy:2"} <= set(lines)
