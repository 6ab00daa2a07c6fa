"""States and wakers on other kernels, and throttling, which needs a CPU controller of our own."""

import pytest
import verifier
from test_kernels import of_case

from harness.waits import assert_kinds


def throttled_seconds(guest, name):
    stat = dict(line.split() for line in guest.read(f"{name}.stat").splitlines())
    v2 = "throttled_usec" in stat
    seconds = int(stat["throttled_usec"]) / 1e6 if v2 else int(stat["throttled_time"]) / 1e9
    assert seconds > 0.5
    return seconds


@of_case("check")
def test_wakers_leave_room_in_the_verifier(guest):
    usage = verifier.parse(guest.read("verifier"))["tally_waking"]
    assert usage.within(verifier.Usage(500_000, 6, 384)), usage


@of_case("waits")
def test_states_and_wakers(guest):
    assert_kinds(guest.recording("wakers").folded)


@of_case("waits")
def test_queued_time(guest):
    folded = guest.recording("queued").folded
    measured = int(guest.read("queued.err").split("sampling ")[1].splitlines()[1])
    assert folded.through("nap").of("queued").total == pytest.approx(measured, rel=0.1)
    assert "throttled" not in folded.roots


@of_case("waits")
def test_throttled_time(guest):
    """The limit is on the cgroup above the thread's."""
    found = guest.recording("throttled").folded.of("throttled")
    assert found.total / 1e6 == pytest.approx(throttled_seconds(guest, "throttled"), rel=0.1)
    assert found.through("main", "heavy")


@of_case("waits")
def test_profile_of_cpu_time_tells_of_throttling(guest):
    run = guest.recording("limited")
    assert "a CPU limit throttled them" in run.stderr
    measured = throttled_seconds(guest, "limited")
    assert run.stats["throttled_ns"] / 1e9 == pytest.approx(measured, rel=0.1)
