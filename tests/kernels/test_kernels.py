"""Real profiles from other kernels and from arm64, and the cases that need a machine of their own."""

import json
import re

import pytest
import verifier
from guests import of_case

from harness import node
from harness.agent import sum_of
from harness.folded import Folded, margin
from harness.java import CASES, VISIT, Jdk, named_share
from harness.probes import HELD, took


def checks_of(guest, name):
    return {check["name"]: check for check in json.loads(guest.output(name))["checks"]}


def assert_split(folded):
    burning = folded.through("main")
    assert folded.roots == {"burner"} and burning.total > 200
    assert burning.share("main", "heavy") == pytest.approx(0.75, abs=margin(0.75, burning.total))
    assert {stack[1] for stack in burning.stacks} == {"_start"}
    assert folded.whole > 0.99


@of_case("check")
def test_check_names_what_the_kernel_lacks(guest):
    waits = checks_of(guest, "check")["off-CPU"]
    assert waits["status"] == ("warn" if guest.kernel == "5.10" else "ok")
    assert waits["status"] == "ok" or "5.18" in waits["remedy"]


@of_case("check")
def test_programs_leave_room_in_the_verifier(guest, capsys):
    """Of a million instructions, 8 call frames and 512 bytes, for the runtimes and events to come."""
    programs = verifier.parse(guest.read("verifier"))
    walkers = ["tally_sample", "tally_switch", *["tally_sleepers"] * (guest.kernel != "5.10")]
    with capsys.disabled():
        print("".join(f"\n{guest.kernel:15}{name:15}{programs[name]}" for name in walkers))
    assert "walker" not in checks_of(guest, "check")  # else those are of a program without it
    assert all(programs[name].within(verifier.Usage(500_000, 6, 384)) for name in walkers)


@of_case("stacks")
def test_shares_of_a_command(guest):
    assert_split(guest.recording("stacks").folded.of("burner"))


SHAPES = {
    "deep": ("leaf", ["main", "deep", *["recurse"] * 1000, "leaf"]),
    "on_other_stack": ("handler", ["main", "on_other_stack", "interrupted"]),
    "clock_loop": ("clock_gettime", ["main", "clock_loop", "clock_gettime"]),
    "big_frame": ("leaf", ["main", "big_frame", "leaf"]),
    "realigned": ("leaf", ["main", "realigned", "leaf"]),
    "short_calls": ("frameless", ["main", "short_calls", "pushy", "frameless"]),
    "through_plt": ("through_plt", ["main", "through_plt"]),
    "wild_call": ("handler", ["main", "wild_call", "[unknown]"]),
    "coroutine": ("leaf", ["__start_context", "routine", "leaf"]),
    "thread_churn": ("thread_churn", ["main", "thread_churn"]),
    "bare": ("leaf", ["main", "growing", "leaf"]),
    "musl": ("handler", ["main", "on_other_stack", "interrupted"]),
    "musl_threads": ("thread_churn", ["main", "thread_churn"]),
    "probed": ("leaf", ["main", "traced", "leaf"]),
    "gopher": ("main.(*mill).grind", ["main.work", "main.(*mill).grind"]),
    "python3": ("inner", ["<module>", "outer", "outer.<locals>.<genexpr>", "inner"]),
    "jitter": ("callback", ["main", "first_turn", *["compiled"] * 300, "callback"]),
}


@of_case("stacks")
@pytest.mark.parametrize("shape", SHAPES)
def test_shape(guest, shape):
    leaf, callers = SHAPES[shape]
    folded = guest.recording("stacks").folded.of(shape)
    found = folded.through(leaf)
    assert found.total > 10, folded
    assert not found.without(*callers) and not found.truncated
    if shape == "gopher" and "arm64" in guest.kernel:  # Go before 1.21 leaves no way back
        folded = folded.without("[truncated]", "runtime.systemstack")
    assert folded.whole > 0.97, folded.truncated


@of_case("stacks")
def test_lazy_binding(guest):
    """Every call goes through the loader."""
    folded = guest.recording("stacks").folded.of("unbound")
    in_loader = folded.through("through_plt").where(lambda stack: "ld-linux" in stack[-1])
    assert in_loader.share("main", "through_plt") > 0.9 and in_loader.total > 20


@of_case("stacks")
def test_code_without_symbols_is_named(guest):
    folded = guest.recording("stacks").folded
    assert folded.of("in_stub").through("main", "through_plt", "getppid@plt").total > 10
    in_vdso = folded.of("clock_loop").where(
        lambda stack: sum("clock_gettime" in frame for frame in stack) > 1
    )
    assert in_vdso.total > 10 and not in_vdso.without("clock_loop", "clock_gettime")


@of_case("probes")
@pytest.mark.parametrize(
    "case, leaf",
    [
        ("uprobe", ["cheap"]),
        ("syscall", ["sys_write"]),
        ("tracepoint", ["raw_syscalls:sys_exit"]),
        ("kprobe", ["ksys_write", "vfs_write"]),
    ],
)
def test_hits_are_exact(guest, case, leaf):
    folded = guest.recording(case).folded.through("main", "split").through(*leaf)
    assert [folded.through(name).total for name in ("often", "seldom")] == [297, 150], folded
    assert {(stack[1], stack[-1]) for stack in folded.stacks} == {("_start", leaf[-1])}


@of_case("slices")
def test_slices(guest):
    timed = Folded.parse(guest.output("offsets"))
    heavy, light = (sorted(map(int, timed.through(name).roots)) for name in ("heavy", "light"))
    assert timed.total == guest.recording("sliced").folded.total
    assert len(heavy) >= 10 and heavy[-1] <= light[0]
    assert Folded.parse(guest.output("offsets_of_hits")).through("often", "cheap").total == 297


@of_case("probes")
def test_usdt(guest):
    if guest.kernel == "5.10":
        assert "5.15" in guest.refusal("usdt")
        return
    folded = guest.recording("usdt").folded
    assert folded.through("often", "shop:sold").total == 3 * 297
    assert folded.through("seldom", "shop:bought").total == (300 % 7 + 3) * 3


@of_case("probes")
@pytest.mark.parametrize("case", ["syscall_time", "kprobe_time", "uprobe_time"])
def test_time_until_return(guest, case):
    run = guest.recording(case)
    naps = run.folded.through("main", "naps")
    assert 10 * 4000 <= naps.without("fprintf").total <= sum(took(run.stderr)), naps
    assert naps.through("timed_outer", "timed_inner").total >= 10 * 3000 and not naps.truncated


@of_case("probes")
def test_leaks(guest):
    folded = guest.recording("leaks").folded
    assert {name: folded.through("main", "kinds", name).total / 3 for name in HELD} == HELD


@of_case("probes")
def test_probe_in_python(guest):
    assert guest.recording("probed_python").folded.through("<module>", "often").total == 50


@of_case("probes")
def test_misspelt_kernel_function(guest):
    assert guest.read("misspelt.status") == "2\n" and "vfs_write" in guest.read("misspelt.err")


@of_case("java")
def test_java(guest, tmp_path):
    run, jdk = guest.recording("java"), Jdk()
    assert run.folded.whole > 0.98 and not run.warnings, run.folded.truncated
    assert named_share(run.folded) > 0.99
    for case, calls in CASES.items():
        assert run.folded.through(*VISIT, *calls).total > 20, (case, run.folded.through(calls[0]))
    jdk.build_tour(tmp_path)
    assert not jdk.impossible(run.folded.without("[truncated]"), tmp_path)


@of_case("node")
def test_node(guest):
    run = guest.recording("node")
    touring = run.folded.through("visit")
    assert run.folded.whole > 0.99 and not run.warnings, run.folded.truncated
    assert node.named_share(touring) > 0.99, touring.through("[jit]")
    for case, calls in node.CASES.items():
        assert node.passing(touring, *node.VISIT, *calls).total > 20, (case, touring.through(case))
    assert node.impossible(touring).total <= 0.002 * touring.total, node.impossible(touring)


@of_case("waits")
def test_off_cpu(guest):
    run = guest.recording("off_cpu")
    measured = int(guest.read("off_cpu.err").split("sampling ")[1].splitlines()[1].split()[1])
    found = run.folded.through("main", "alternate", "lengthy")
    assert found.total == pytest.approx(measured, rel=0.05), run.folded
    assert {stack[-1] for stack in found.stacks} == {"__schedule"}


@of_case("wall")
def test_wall(guest):
    folded = guest.recording("wall").folded
    assert folded.through("work").without("[off-cpu]")
    assert folded.through("lengthy").through("[off-cpu]").total >= 3 * 50000 * 0.95


@of_case("waits")
def test_thread_that_was_asleep(guest):
    run = guest.recording("asleep")
    if guest.kernel == "5.10":
        assert "asleep already" in run.warnings[0]
        found = run.folded.through("[truncated]").through("do_syscall_64")
        assert found.total == pytest.approx(run.stats["duration_ns"] / 1000, rel=0.01), run.folded
        return
    found = run.folded.through("<module>", "nap")
    assert found.total == pytest.approx(run.stats["duration_ns"] / 1000, rel=0.01), run.folded


@of_case("waits")
def test_walker_that_comes_later(guest):
    run = guest.recording("late")
    assert len(run.warnings) == (guest.kernel == "5.10"), run.warnings
    assert run.folded.through("<module>", "nap").total > 1_000_000, run.folded


@of_case("targets")
@pytest.mark.parametrize("case", ["pid", "cgroup"])
def test_targets(guest, case):
    run = guest.recording(case)
    assert "outsider" not in run.folded.roots and run.folded.through("main", "heavy").total > 40
    assert run.stats["other_tasks"] > 40
    assert case == "pid" or {stack[1] for stack in run.folded.stacks} == {"/service/inner"}


@of_case("targets")
@pytest.mark.parametrize("case", ["rules", "rules_probed"])
def test_targets_by_rule(guest, case):
    folded = guest.recording(case).folded
    folded = folded.through("main") if case == "rules" else folded
    found = {stack[:2] for stack in folded.stacks if stack[1] != "sh"}
    assert found == {("pay", "burner"), ("web.service", "outsider")}


@of_case("targets")
def test_service_of_a_sleeper(guest):
    named = "sleep" if guest.kernel == "5.10" else "dormant"
    assert guest.recording("rules_asleep").folded.roots == {named}


def assert_dumps_add_up(guest, case, folder):
    guest.output(case)
    stats, dumps = (
        json.loads(guest.read(f"{case}.json")),
        list(guest.folder.glob(f"{folder}/*.folded")),
    )
    assert len(dumps) >= 3 and sum_of(dumps).total == stats["samples"] == stats["written"] > 200
    assert Folded.parse(guest.output(f"{case}_report")).stacks == sum_of(dumps).stacks
    assert sum_of(dumps).of("burner").share("main", "heavy") > 0.5
    return dumps


@of_case("dumps")
def test_dumps(guest):
    assert_dumps_add_up(guest, "dumps", "dumps")


@of_case("clock")
def test_stepped_clock(guest):
    assert any(".1." in path.name for path in assert_dumps_add_up(guest, "clock", "stepped"))


@of_case("host")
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


@of_case("namespace")
def test_pid_namespace(guest):
    run = guest.recording("namespace")
    assert "burner" in run.folded.roots and "outsider" not in run.folded.roots
    assert run.stats["outside_namespace"] > 20


@of_case("files")
def test_ended_process_on_overlayfs(guest):
    folded = guest.recording("files").folded.of("merged")
    assert folded.through("main", "one").total > 15 and folded.whole > 0.9


@of_case("files")
def test_successive_images_on_one_loop_device(guest):
    folded = guest.recording("files").folded.of("app")
    assert min(folded.share("main", name) for name in ("one", "two")) > 0.25, folded


@of_case("cgroup_v1")
def test_cgroup_v1(guest):
    assert "cgroup v1 is not supported" in guest.refusal("cgroup_v1")
    assert "cgroup v1 hierarchy" in guest.refusal("cgroup_hybrid")
    assert guest.recording("label_v1").folded.through("heavy").roots == {"/old"}


@of_case("offline")
def test_offline_cpu_in_the_middle_of_160_possible(guest):
    run = guest.recording("offline")
    assert guest.read("possible") == "0-159\n" and run.stats["cpus"] == 2
    assert len(run.warnings) == 1 and "1 offline CPU" in run.warnings[0]
    assert all(run.folded.of(name).through("main").total > 50 for name in ("ticker", "tocker"))


@of_case("hotplug")
def test_cpu_that_comes_and_returns(guest):
    folded = guest.recording("hotplug").folded
    assert all(folded.of(name).through("main").total > 100 for name in ("burner", "outsider"))


@of_case("crowd")
def test_each_of_64_cpus_is_sampled(guest):
    run = guest.recording("crowd")
    burning = run.folded.of("ticker").through("main")
    assert run.stats["cpus"] == len({stack[1] for stack in burning.stacks}) == 64
    assert not burning.without("_start")


@of_case("hidden")
def test_hidden_kernel_addresses(guest):
    run = guest.recording("hidden")
    assert len(run.warnings) == 1 and "kptr_restrict" in run.warnings[0]
    assert run.folded.through("[kernel]") and "vfs_read" not in run.folded.frames


@of_case("hidden")
def test_symbols_from_a_file_where_addresses_are_hidden(guest):
    run = guest.recording("given")
    assert run.folded.through("vfs_read") and not run.warnings


@of_case("rate")
def test_rate_limit(guest):
    assert "limit of 500" in guest.refusal("too_fast")


@of_case("lockdown")
def test_lockdown(guest):
    assert guest.recording("integrity").folded.through("main", "heavy")
    assert "lockdown=integrity" in guest.refusal("confidentiality")
    assert "lockdown" in guest.refusal("confidentiality_unseen")


@of_case("btf")
def test_types_from_a_file(guest):
    assert "--btf FILE" in guest.refusal("no_btf")
    assert guest.recording("btf").folded.through("_start").through("main", "heavy").total > 40
    assert "--off-cpu" in guest.refusal("btf_off_cpu")
    assert "own BTF" in checks_of(guest, "btf_check")["off-CPU"]["detail"]
    assert "/work/other.btf" in guest.refusal("other_btf")


@of_case("cycles")
def test_hardware_event(guest):
    run = guest.recording("cycles")
    assert run.stats["event"] == "cycles" and not run.warnings
    assert_split(run.folded)


@of_case("perf_data")
def test_stacks_that_perf_copied_on_arm64(guest):
    assert_split(Folded.parse(guest.output("perf_data")).of("burner"))


@of_case("listing")
def test_arm64_is_disassembled(guest):
    text = guest.output("listing")
    assert re.search(r"str +x30, \[sp", text) and re.search(r"bl +#0x\w+ <frameless>", text), text


@of_case("signing")
def test_this_guest_signs_addresses_and_has_large_pages(guest):
    assert " paca" in guest.read("features") and " 16 kB" in guest.read("page_size")


@of_case("")
def test_kernel_log_is_clean(guest):
    assert not [
        line
        for line in guest.read("kernel.log").splitlines()
        if "WARNING:" in line or "BUG" in line
    ]
