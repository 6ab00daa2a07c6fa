"""A runtime is a folder, a walker and a row: tests/toy is built in as that, and then used."""

import signal
import subprocess

from harness.bpf import count_entries
from harness.builds import with_toy
from harness.clocks import TIMEOUT, read_line, until
from harness.consumers import go_pprof
from harness.folded import Folded
from harness.run import running


def chain(phase, name):
    return "main", phase, f"{name}_outer", "inlined", f"{name}_inner", "inlined", "callback"


def test_runtime_steps_and_names_its_own_frames(program, tmp_path):
    stacktally, text, pprof = with_toy(), tmp_path / "p.folded", tmp_path / "p.pb.gz"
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
