"""What holds for every test: a deadline, the marker `alone`, and no skipping in CI."""

import contextlib
import fcntl
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

DEADLINES = {"e2e": 300}
OTHER_DEADLINE = 3600
CLEANUP_SECONDS = 30


def pytest_collection_modifyitems(items):
    """Long tests come first, so that the workers end together. Then none waits for `alone`."""
    marked = pytest.Item.get_closest_marker
    items.sort(key=lambda item: (bool(marked(item, "alone")), not marked(item, "early")))


@contextlib.contextmanager
def turn_of(item):
    """Parallel workers share a lock, and `alone` takes it whole. The gate keeps it from starving."""
    if not hasattr(item.config, "workerinput"):
        yield
        return
    shared = Path(item.config.option.basetemp).parent
    with (shared / "gate").open("w") as gate, (shared / "turn").open("w") as turn:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(turn, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        yield


@contextlib.contextmanager
def deadline_of(item):
    """Fails the test wherever it waits, and then each step of its cleanup that waits too."""
    marker = item.get_closest_marker("deadline")
    seconds = marker.args[0] if marker else DEADLINES.get(item.path.parent.name, OTHER_DEADLINE)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"not done after {seconds} s"))
    signal.setitimer(signal.ITIMER_REAL, seconds, CLEANUP_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    with turn_of(item), deadline_of(item):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """In CI a test that did not run has failed."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
