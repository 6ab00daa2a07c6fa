import functools
import os
import tempfile
from pathlib import Path

import pytest

from harness.programs import compile_to
from harness.run import Cgroup
from harness.sanitizers import take_reports


@pytest.fixture(autouse=True)
def privileges():
    if os.geteuid():
        pytest.skip("NOT TESTED: loading BPF programs needs root; run sudo make check")


@pytest.fixture(scope="session")
def program():
    """Builds a workload, once for each set of flags. Its process has the source's name."""
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)

        @functools.cache
        def build(source, *flags, name=None, compiler="gcc"):
            folder = Path(top, str(len(os.listdir(top))))
            return compile_to(
                folder / (name or Path(source).stem), source, *flags, compiler=compiler
            )

        yield build


@pytest.fixture(scope="module")
def folder():
    """Outside /tmp, which the workloads hide."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def cgroup():
    with Cgroup() as group:
        yield group


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    yield
    if reports := take_reports():
        pytest.fail(reports, pytrace=False)
