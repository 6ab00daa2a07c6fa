"""stacktally, or its target, with other clocks than the host's."""

import time

import pytest

from harness.run import OWN_PID_NAMESPACE, record

AHEAD = ["unshare", "--time", "--monotonic", 100000, "--boottime", 200000, "--fork"]
BEHIND = ["unshare", "--time", "--monotonic", -20, "--boottime", -10, "--fork"]


@pytest.mark.parametrize("clocks", [AHEAD, BEHIND], ids=["ahead", "behind"])
def test_wait_that_is_open_at_the_end(clocks):
    began = time.monotonic()
    run = record("--off-cpu", "-d", "2s", "--", "sleep", 600, prefix=clocks)
    assert 0 < run.folded.through("clock_nanosleep").total <= run.stats["duration_ns"] / 1000
    assert run.stats["duration_ns"] <= (time.monotonic() - began) * 1e9


@pytest.mark.parametrize("kind", ["map", "dump"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(AHEAD, []), (AHEAD, BEHIND), ([], AHEAD)], ids=["both", "apart", "target"]
)
def test_generated_code_has_the_name_of_its_time(program, tmp_path, kind, ours, theirs):
    own_tmp = ["sh", "-c", 'cd "$0" && mount --bind . /tmp && exec "$@"', tmp_path]
    (tmp_path / "jitter").write_bytes(program("jitter.c").read_bytes())
    (tmp_path / "jitter").chmod(0o755)
    # A dump has times, so its code may be replaced.
    names = ["old", "new"] if kind == "dump" else ["old"]
    command = [*theirs, *OWN_PID_NAMESPACE, *own_tmp, "./jitter", 0.8, kind, *names]
    folded = record("--", *command, prefix=ours).folded
    for turn, name, other in zip(["first_turn", "later_turn"], names, ["new", "old"], strict=False):
        assert folded.through(turn, name).total > 200 and not folded.through(turn, other), folded
