"""Continuous mode names the frames of a binary that stays in use from its index."""

import shutil
from pathlib import Path

import pytest

from harness.agent import Agent, sum_of
from harness.clocks import until
from harness.programs import sh
from harness.run import running


def indexes(agent):
    maps = Path(f"/proc/{agent.process.pid}/maps").read_text()
    return [line for line in maps.splitlines() if f"{agent.dumps}/#" in line]


def has_index_of(agent, function):
    folder = Path(f"/proc/{agent.process.pid}/map_files")
    return any(function in (folder / line.split()[0]).read_bytes() for line in indexes(agent))


def test_an_index_outlives_the_debug_file(program, tmp_path):
    if sh("stat", "-fc%T", tmp_path).strip() == "tmpfs" or shutil.disk_usage(tmp_path).free < 2**32:
        pytest.skip("indexes need a disk with room")
    binary, app, debug = program("inlined.c", "-g"), tmp_path / "app", tmp_path / "app.debug"
    sh("objcopy", "--only-keep-debug", binary, debug)
    sh("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", binary, app)
    with running(app, 600) as load, Agent(tmp_path, "-p", load.pid) as agent:
        until(lambda: has_index_of(agent, b"\0middle\0"), "an index")
        debug.unlink()
        earlier = len(agent.files()) + 1
        until(lambda: sum_of(agent.files()[earlier:]).total > 100, "samples")
        agent.finish()
    assert sum_of(agent.files()[earlier:]).share("main", "outer", "middle", "inner") > 0.9
    assert not agent.warnings
