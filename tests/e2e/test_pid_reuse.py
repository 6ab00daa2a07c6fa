"""A target's PID, given to another process."""

import signal

from harness.programs import sh
from harness.run import Recorder, running


def test_heir_of_a_targets_pid_is_no_target(program):
    """The kernel side goes by the host's PIDs, so reuse within a new namespace would prove nothing."""
    split, heir = program("split.c"), program("heir.c")
    with (
        running("sleep", 600) as first,
        running(split, 600) as second,
        Recorder("-p", f"{first.pid},{second.pid}") as recorder,
    ):
        first.kill()
        first.wait()
        sh(heir, first.pid, 0.2)
        run = recorder.finish(signal.SIGINT)
    assert "split" in run.folded.roots and "heir" not in run.folded.roots
