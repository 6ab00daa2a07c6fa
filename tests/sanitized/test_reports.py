"""A run without reports means something only if a sandboxed process can make one."""

import contextlib
import os
import signal
from pathlib import Path

from harness.programs import compile_to
from harness.run import Recorder, descendants, running
from harness.sanitizers import take_reports


def test_crash_of_a_parser_is_reported(tmp_path):
    def crash_a_parser():
        for pid in descendants(recorder.process.pid):
            with contextlib.suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                if "Uid:\t65534" in status and "Seccomp:\t2" in status:
                    os.kill(pid, signal.SIGSEGV)

    program = compile_to(tmp_path / "split", "split.c", "-g")
    with running(program, 600) as load, Recorder("-d", 1, "-p", load.pid) as recorder:
        while recorder.process.poll() is None:
            crash_a_parser()
    assert "Sanitizer: SEGV" in take_reports()
