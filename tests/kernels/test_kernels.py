"""Real profiles from older kernels, and the cases that need a machine of their own."""

import json

import pytest
from guest import KERNELS, boot

from harness.agent import sum_of
from harness.folded import Folded, margin
from harness.run import Recording


class Results:
    def __init__(self, folder):
        self.folder = folder

    def read(self, name):
        return (self.folder / name).read_text()

    def recording(self, name):
        assert self.read(f"{name}.status") == "0\n", self.read(f"{name}.err")[-3000:]
        return Recording.checked(*(self.read(f"{name}.{end}") for end in ("out", "json", "err")))

    def refusal(self, name):
        assert self.read(f"{name}.status") == "1\n"
        (line,) = self.read(f"{name}.err").splitlines()
        return line


@pytest.fixture(scope="module", params=KERNELS)
def guest(request, tmp_path_factory):
    return Results(boot(request.param, tmp_path_factory.mktemp("guest")))


def test_check_passes(guest):
    assert json.loads(guest.read("check.out"))["ok"], guest.read("check.err")[-3000:]


def test_shares_of_a_command(guest):
    folded = guest.recording("command").folded
    burning = folded.through("main")
    assert folded.roots == {"burner"} and burning.total > 200
    assert burning.share("main", "heavy") == pytest.approx(0.75, abs=margin(0.75, burning.total))
    assert {stack[1] for stack in burning.stacks} == {"_start"}
    assert folded.whole > 0.99


@pytest.mark.parametrize(
    ("case", "leaf", "callers"),
    [
        ("deep", "leaf", ["main", "deep", *["recurse"] * 1000, "leaf"]),
        ("signal", "handler", ["main", "on_other_stack", "interrupted"]),
        ("vdso", "clock_gettime", ["main", "clock_loop", "clock_gettime"]),
    ],
)
def test_shapes(guest, case, leaf, callers):
    found = guest.recording(case).folded.through(leaf)
    assert found.total > 20
    assert not found.without(*callers) and not found.truncated


def test_python(guest):
    folded = guest.recording("python").folded.through("inner")
    assert folded.total > 50
    assert folded.share("<module>", "outer", "outer.<locals>.<genexpr>", "inner") > 0.98, folded


def test_generated_code(guest):
    folded = guest.recording("jit").folded.through("callback")
    assert folded.total > 50 and not folded.without("first_turn", *["compiled"] * 300, "callback")


def test_off_cpu(guest):
    run = guest.recording("off_cpu")
    measured = int(guest.read("off_cpu.err").split("sampling ")[1].splitlines()[1].split()[1])
    found = run.folded.through("main", "alternate", "lengthy")
    assert found.total == pytest.approx(measured, rel=0.05), run.folded
    assert {stack[-1] for stack in found.stacks} == {"__schedule"}


def test_wall(guest):
    folded = guest.recording("wall").folded
    assert folded.through("work").without("[off-cpu]")
    assert folded.through("lengthy").through("[off-cpu]").total >= 5 * 50000 * 0.95


def test_thread_that_was_asleep(guest):
    run = guest.recording("asleep")
    found = run.folded.through("<module>", "nap")
    assert found.total == pytest.approx(run.stats["duration_ns"] / 1000, rel=0.01), run.folded


@pytest.mark.parametrize("case", ["pid", "cgroup"])
def test_targets(guest, case):
    run = guest.recording(case)
    assert run.folded.roots == {"burner"} and run.folded.share("main", "heavy") > 0.9
    assert run.stats["other_tasks"] > 20
    assert case == "pid" or {stack[1] for stack in run.folded.stacks} == {"/service/inner"}


def test_whole_host(guest):
    run = guest.recording("host")
    assert run.stats["samples"] == run.stats["written"] and run.stats["outside_namespace"] == 0
    assert run.folded.of("swapper").through("do_idle_[k]")
    assert run.folded.through("brd_submit_bio_[k]")  # in a module
    assert run.folded.of("fresh").through("main", "one").total > 20
    assert run.stats["finished_in_userspace"] > 0
    assert run.folded.whole > 0.98, run.folded.truncated
    threads = run.folded.where(
        lambda stack: stack[0].startswith(("swapper", "kworker", "ksoftirqd"))
    )
    assert all(frame.endswith("_[k]") for frame in threads.frames)


def test_pid_namespace(guest):
    run = guest.recording("namespace")
    assert "burner" in run.folded.roots and "outsider" not in run.folded.roots
    assert run.stats["outside_namespace"] > 20


def test_ended_process_on_overlayfs(guest):
    folded = guest.recording("overlay").folded.of("app")
    assert folded.through("main", "one").total > 15 and folded.whole > 0.9


def test_successive_images_on_one_loop_device(guest):
    folded = guest.recording("squashfs").folded.of("app")
    assert min(folded.share("main", name) for name in ("one", "two")) > 0.25, folded


def test_cgroup_v1(guest):
    assert "cgroup v1 is not supported" in guest.refusal("cgroup_v1")
    assert "cgroup v1 hierarchy" in guest.refusal("cgroup_hybrid")
    assert guest.recording("label_v1").folded.through("heavy").roots == {"/old"}


def test_offline_cpu(guest):
    run = guest.recording("offline")
    assert len(run.warnings) == 1 and "1 offline CPU" in run.warnings[0]
    assert run.folded.through("main", "heavy")


def test_cpu_that_comes_and_returns(guest):
    folded = guest.recording("hotplug").folded
    assert all(folded.of(name).through("main").total > 100 for name in ("burner", "outsider"))


def test_stepped_clock(guest):
    stats, dumps = json.loads(guest.read("clock.json")), list(guest.folder.glob("dumps/*.folded"))
    assert guest.read("clock.status") == "0\n" and any(".1." in path.name for path in dumps)
    assert sum_of(dumps).total == stats["samples"] == stats["written"] > 500
    assert Folded.parse(guest.read("clock_report.out")).stacks == sum_of(dumps).stacks


def test_hidden_kernel_addresses(guest):
    run = guest.recording("hidden")
    assert len(run.warnings) == 1 and "kptr_restrict" in run.warnings[0]
    assert run.folded.through("[kernel]") and "vfs_read" not in run.folded.frames


def test_symbols_from_a_file_where_addresses_are_hidden(guest):
    run = guest.recording("given")
    assert run.folded.through("vfs_read") and not run.warnings


def test_rate_limit(guest):
    assert "limit of 500" in guest.refusal("too_fast")


def test_lockdown(guest):
    assert guest.recording("integrity").folded.through("main", "heavy")
    assert "lockdown=integrity" in guest.refusal("confidentiality")
    assert "lockdown" in guest.refusal("confidentiality_unseen")


def test_kernel_log_is_clean(guest):
    assert not [
        line
        for line in guest.read("kernel.log").splitlines()
        if "WARNING:" in line or "BUG" in line
    ]
