"""Every sample is taken, counted once, and put under the right stack."""

import re
import signal
import subprocess

import pytest

from harness.clocks import Ticks
from harness.folded import ENTRIES
from harness.programs import sh
from harness.run import Recorder, record, record_for, running
from harness.servers import SERVERS, loaded_server


def test_three_seconds_split_three_to_one(program):
    split, ticks = program("split.c"), Ticks()
    run = record("--", split, 3)
    ticks.assert_samples(run.stats["samples"], 3)
    assert run.stats["written"] == run.stats["samples"]
    assert run.folded.roots == {"split"}
    assert run.folded.share("main", "heavy") == pytest.approx(0.75, abs=0.03)
    assert run.folded.share("main", "light") == pytest.approx(0.25, abs=0.03)
    assert {stack[1] for stack in run.folded.through("main").stacks} == {"_start"}
    assert not run.warnings


def path_number(stack):
    bits = [frame == "one" for frame in stack if frame in ("zero", "one")]
    assert len(bits) == 12, stack
    return sum(bit << i for i, bit in enumerate(bits))


def leaves(folded):
    return [(stack, frame) for stack in folded.stacks for frame in stack if frame[:5] == "leaf_"]


def test_4096_paths_none_lost_none_swapped(program):
    run = record("--", program("paths.c"), 0.0016, rate=("-F", 4999))
    found = leaves(run.folded)
    assert {path_number(stack) for stack, _ in found} == set(range(4096))
    assert all(leaf == f"leaf_{path_number(stack) % 5}" for stack, leaf in found)
    assert run.stats["written"] == run.stats["samples"]
    assert run.stats["drains"] > 1


def overflow(processes):
    """While the profiler is stopped nothing drains. Each process faults in dozens of places."""
    script = f"read go; for i in $(seq {processes}); do /bin/true; done"
    with (
        running("sh", "-c", script, stdin=subprocess.PIPE) as load,
        Recorder("-p", load.pid, rate=("-e", "page-faults", "-c", 1)) as recorder,
    ):
        recorder.process.send_signal(signal.SIGSTOP)
        load.communicate(b"\n")
        return recorder.finish(signal.SIGCONT)


def test_full_counts_map_loses_nothing():
    run = overflow(300)
    assert run.stats["written"] == run.stats["samples"] > 8192 * 1.2


def test_full_ring_is_a_counted_loss():
    run = overflow(5000)
    assert run.stats["lost"]["ring_full"] > 0
    assert f"{run.stats['lost']['ring_full']} ring_full" in run.stderr


@pytest.mark.parametrize("server", SERVERS)
def test_stock_servers_are_whole(server, cgroup):
    with loaded_server(server, cgroup):
        run = record_for(1.5, [cgroup], "--cgroup", cgroup.path)
    # Being unmarked is not enough: the stack must begin where a thread does.
    rooted = run.folded.where(lambda stack: stack[1] in ENTRIES or stack[2] == "__libc_start_main")
    assert run.stats["samples"] > 500
    assert rooted.total >= 0.99 * run.stats["samples"], run.folded.truncated
    assert run.stats["complete"] >= 0.99 * run.stats["samples"]


def test_count_sets_the_period(program):
    split, ticks = program("split.c"), Ticks()
    run = record("--", split, 1, rate=("-c", 2_000_000))
    ticks.assert_samples(run.stats["samples"], 1, hertz=500)


def test_default_rate_is_99_hz(program):
    split, ticks = program("split.c"), Ticks()
    run = record("--", split, 2, rate=())
    assert run.stats["frequency"] == 99
    ticks.assert_samples(run.stats["samples"], 2, hertz=99, rel=0.1)


def test_every_page_fault_with_a_count_of_one():
    touch = "b = bytearray(64 << 20)"
    no_huge_pages = "import ctypes; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); "
    run = record(
        "--", "/usr/bin/python3", "-c", no_huge_pages + touch, rate=("-e", "page-faults", "-c", 1)
    )
    assert 16384 <= run.stats["samples"] < 16384 + 4000
    assert run.folded.whole > 0.95


@pytest.mark.alone
def test_page_faults_at_a_frequency_keep_their_periods(tmp_path):
    """The kernel's period lags behind, so only the last one's worth of faults can be missing."""
    touch = "for _ in range(16): bytearray(64 << 20)"
    no_huge_pages = "import ctypes; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)\n"
    faulting = ["/usr/bin/python3", "-c", no_huge_pages + touch]
    run = record("-o", tmp_path / "p.pb.gz", "--", *faulting, rate=("-e", "page-faults"))
    top = sh("go", "tool", "pprof", "-top", "-sample_index=1", tmp_path / "p.pb.gz")
    faults = int(re.search(r"of (\d+) total", top)[1])
    assert faults > 10 * run.stats["samples"] and faults == pytest.approx(16 * 16384, rel=0.25)


@pytest.mark.parametrize("hertz", [1000, 999])
def test_work_in_step_with_the_timer(program, hertz):
    run = record("--", program("lockstep.c"), hertz, 3, rate=("-F", hertz))
    assert run.folded.share("main", "brief") == pytest.approx(0.1, abs=0.05)


COPY = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=256", "count=400000", "status=none"]


def test_kernel_frames_follow_user_frames():
    run = record("--annotate", "--", *COPY)
    for stack in run.folded.stacks:
        marks = [frame.endswith("_[k]") for frame in stack]
        assert marks == sorted(marks)
    reads = run.folded.through("vfs_read_[k]").through("__libc_start_main")
    assert reads.total > 0.3 * run.folded.total
    assert not reads.without("read").without("setlocale")  # libc reads by another name


def test_only_user_frames():
    run = record("-U", "--annotate", "--", *COPY)
    assert not any(frame.endswith("_[k]") for frame in run.folded.frames)
    assert run.folded.share("read") > 0.3


def test_only_kernel_frames():
    run = record("-K", "--annotate", "--", *COPY)
    assert all(frame.endswith("_[k]") for frame in run.folded.frames)
    assert run.folded.share("vfs_read_[k]") > 0.3
    assert run.folded.stacks[("dd",)] > 0  # the time in user mode is still counted


def test_bpf_programs_are_named(program):
    """Our own program on the clock's interrupt cannot be sampled, but one on a tracepoint can."""
    forks = "i=0; while [ $i -lt 4000 ]; do (:); i=$((i+1)); done"
    run = record("--", "sh", "-c", forks, rate=("-F", 20000))
    assert any(
        f.startswith("bpf_prog_") and f.endswith("_tally_newtask") for f in run.folded.frames
    )
