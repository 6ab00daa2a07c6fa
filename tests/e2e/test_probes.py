"""Tracepoints, system calls, uprobes and USDT probes. Those of kprobes run in the guests."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness.agent import sum_of
from harness.clocks import until
from harness.probes import count, count_attached, gated, to_next_gate, took
from harness.programs import WORKLOADS, go_build, sh
from harness.run import OWN_PID_NAMESPACE, Recorder, descendants, refusal, stacktally

START = ["_start", "__libc_start_main", "__libc_start_call_main", "main"]


@pytest.fixture
def caller(program):
    return program("caller.c")


def callers(folded, *below):
    return [folded.through(name, *below).total for name in ("often", "seldom")]


def is_probed(pid, path):
    """Whether the process's code differs from the file's."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        extent, rights, offset, *_, name = line.split()
        if name == str(path) and "x" in rights:
            start, end = (int(each, 16) for each in extent.split("-"))
            with open(f"/proc/{pid}/mem", "rb") as memory:
                memory.seek(start)
                return memory.read(end - start) not in path.read_bytes()[int(offset, 16) :]
    raise AssertionError(path)


def attachments(pid):
    kinds = sh(
        "sh", "-c", "ls -l $@; true", "sh", *(f"/proc/{n}/fd" for n in [pid, *descendants(pid)])
    )
    return len(re.findall("bpf.link|perf_event", kinds))


def test_function_is_counted_exactly_with_its_direct_caller(caller):
    run = count("-e", f"uprobe:{caller}:cheap", "--", caller, "split", 3000)
    assert run.folded.stacks == {
        ("caller", *START, "split", "often", "cheap"): 2970,
        ("caller", *START, "split", "seldom", "cheap"): 30,
    }
    assert run.stats["hits"] == run.stats["samples"] == 3000 and "thinned" not in run.stderr


def test_threads_that_preempt_each_other(caller):
    run = count("-e", f"uprobe:{caller}:cheap", "--", caller, "threads", 10000)
    lost = run.stats["lost"]["skipped"]
    assert run.folded.total + lost == 80000 and lost < 400
    assert sum(callers(run.folded.through("start_thread", "split"), "cheap")) == run.folded.total


@pytest.mark.parametrize(
    "event, weight, expected",
    [
        ("syscalls:sys_enter_write", None, [2970, 30]),
        ("syscalls:sys_exit_wri*", None, [2970, 30]),
        ("syscalls:write", None, [2970, 30]),
        ("syscalls", None, [2970, 30]),
        ("syscalls:sys_enter_write", "arg3", [2970, 1500]),
        ("syscalls:sys_enter_write", "count", [2970, 1500]),
        ("syscalls:sys_exit_write", "ret", [2970, 1500]),
        ("raw_syscalls:sys_enter", None, [2970, 30]),
        ("raw_syscalls:sys_*", None, [5940, 60]),
        ("raw_syscalls:sys_exit", "ret", [2970, 1500]),
        ("uprobe:libc:write", "arg3", [2970, 1500]),
        ("uprobe:{}:cheap", "arg2", [2970, 1500]),
        ("uprobe:{}:chea*", None, [5940, 60]),
        ("usdt:{}:shop:sold", None, [2970, 0]),
        ("usdt:{}:shop:*", "arg2", [3 * 2970, 7 * 30]),
        ("usdt:{}:shop:bought", "arg1", [0, 3000 * 30]),
    ],
)
def test_attached_to_a_running_process(caller, event, weight, expected):
    with gated(caller, "split", 3000) as process:
        weighed = ["--weight", weight] if weight else []
        run = count_attached(process, "-e", event.format(caller), *weighed)
    assert callers(run.folded.through(*START, "split")) == expected, run.folded
    assert run.folded.whole == 1 and not run.warnings


@pytest.mark.parametrize(
    "event, leaf",
    [
        ("syscalls", "sys_write"),
        ("raw_syscalls:sys_enter", "raw_syscalls:sys_enter"),
        ("usdt:{}:shop:sold", "shop:sold"),
    ],
)
def test_event_is_the_leaf(caller, event, leaf):
    run = count("-e", event.format(caller), "--", caller, "split", 100)
    assert {stack[-1] for stack in run.folded.through("often").stacks} == {leaf}


def test_time_of_system_calls(caller):
    run = count("-e", "syscalls", "--weight", "time", "--", caller, "naps", 50)
    asleep = run.folded.through("sys_clock_nanosleep")
    assert 50 * 4000 <= asleep.through("naps", "timed_outer").total <= took(run.stderr)[0]
    assert asleep.through("timed_outer", "timed_inner").total >= 50 * 3000


def test_time_of_nested_functions_counts_once(caller):
    run = count("-e", f"uprobe:{caller}:timed_*", "--weight", "time", "--", caller, "naps", 50)
    outer = ("caller", *START, "naps", "timed_outer")
    assert set(run.folded.stacks) == {outer, (*outer, "timed_inner")} and run.stats["hits"] == 100
    assert run.folded.stacks[outer] >= 50 * 1000
    assert run.folded.through("timed_inner").total >= 50 * 3000
    assert run.folded.total <= took(run.stderr)[0]


@pytest.mark.parametrize("function, why", [("leaper", "return probe"), ("spin", "a loop")])
def test_function_that_cannot_be_timed(caller, function, why):
    probe = ["-e", f"uprobe:{caller}:{function}"]
    assert why in refusal("record", *probe, "--weight", "time", "--", caller, "split", 1)
    warnings = count(*probe, "--", caller, "split", 1).warnings
    assert ["each turn counts" in line for line in warnings] == [True] * (function == "spin")


def test_exceptions_pass_through_a_timed_function(program):
    thrower = program("thrower.cpp", compiler="g++")
    run = count("-e", f"uprobe:{thrower}:shop::check", "--weight", "time", "--", thrower, 100)
    assert run.stats["hits"] == 50 and run.folded.total >= 50 * 1000
    assert run.stats["lost"]["skipped"] == 49  # each is found out by the next call
    assert {stack[-2] for stack in run.folded.stacks} == {"main"}


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["plain", "stripped"])
def test_go_whose_stacks_move(tmp_path, flags):
    grower = go_build(tmp_path / "grower", *flags, cwd=WORKLOADS / "grower")
    probe = ["-e", f"uprobe:{grower}:main.visit"]
    assert count(*probe, "--", grower).folded.through("main.main.func1", "main.visit").total == 400
    assert count(*probe, "--weight", "arg1", "--", grower).folded.total == 2000
    run = count(*probe, "--weight", "time", "--", grower)
    assert run.stats["hits"] == 400 and 400 * 1000 <= run.folded.total <= took(run.stderr)[0] + 100
    assert run.folded.through("main.main.func1", "main.visit").total == run.folded.total


def test_function_known_only_from_a_debug_file(program, tmp_path):
    whole, debug = program("caller.c", "-g"), tmp_path / "caller.debug"
    sh("objcopy", "--only-keep-debug", whole, debug)
    sh("strip", "-o", tmp_path / "caller", whole)
    command = ["-e", f"uprobe:{tmp_path}/caller:cheap", "--", tmp_path / "caller", "split", 100]
    assert "no function cheap" in refusal("record", *command, status=2)
    assert callers(count("--debug-dir", debug, *command).folded, "cheap") == [99, 1]


def test_library_in_a_container(caller, tmp_path):
    libc = Path("/lib/x86_64-linux-gnu/libc.so.6")
    script = f'mount -t tmpfs none {tmp_path} && cp {libc} {tmp_path} && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", caller, "split", 100]
    with gated(*command, env={"LD_LIBRARY_PATH": str(tmp_path)}) as process:
        run = count_attached(process, "-e", "uprobe:libc:write")
    assert callers(run.folded, "cheap_write") == [99, 1]


def test_python_frames():
    script = """import os
def often(): os.getppid()
def seldom(): os.getppid()
for i in range(3000): often() if i % 100 else seldom()"""
    for event in ("syscalls:sys_enter_getppid", "uprobe:libc:getppid"):
        run = count("-e", event, "--", sys.executable, "-c", script)
        assert callers(run.folded.through("<module>")) == [2970, 30], run.folded


def test_other_processes_are_not_probed_and_none_is_after_a_kill(caller):
    with gated(caller, "split", 1) as target, gated(caller, "split", 1) as other:
        with Recorder("-e", f"uprobe:{caller}:cheap", "-p", target.pid, rate=()) as recorder:
            assert is_probed(target.pid, caller) and not is_probed(other.pid, caller)
            recorder.process.kill()
            until(lambda: not is_probed(target.pid, caller), "the probe's removal")
        with Recorder("-e", f"uprobe:{caller}:cheap", "--", "sleep", 60, rate=()):
            assert not is_probed(other.pid, caller)


def test_children_of_a_command_are_counted_from_their_start(caller, tmp_path):
    own = shutil.copy(caller, tmp_path)
    run = count("-e", f"uprobe:{own}:cheap", "--", "sh", "-c", f"{own} forks 100; {own} split 100")
    assert callers(run.folded) == [198, 2] and not run.stats["probed_late"]


def test_child_of_a_running_process_is_probed_and_told_of(caller):
    with (
        gated(caller, "forks", 100) as process,
        Recorder("-e", f"uprobe:{caller}:cheap", "-p", process.pid, rate=()) as recorder,
    ):
        before = attachments(recorder.process.pid)
        to_next_gate(process)
        until(lambda: attachments(recorder.process.pid) > before, "the child's probe")
        to_next_gate(process)
        run = recorder.finish(signal.SIGINT)
    assert callers(run.folded) == [99, 1] and "1 new process got probes only after" in run.stderr


def test_cgroup(caller, cgroup):
    with gated(*cgroup.enter(), caller, "split", 100) as inside, gated(caller, "split", 1) as other:
        probe = ["-e", f"uprobe:{caller}:cheap", "--cgroup", cgroup.path]
        with Recorder(*probe, rate=()) as recorder:
            assert not is_probed(other.pid, caller)
            to_next_gate(inside)
            assert callers(recorder.finish(signal.SIGINT).folded) == [99, 1]


def test_process_that_joins_a_cgroup_is_told_of(caller, cgroup):
    with Recorder("-e", f"uprobe:{caller}:cheap", "--cgroup", cgroup.path, rate=()) as recorder:
        sh(*cgroup.enter(), caller, "split", 100)
        assert recorder.finish(signal.SIGINT).stats["probed_late"] == 1


def test_whole_host(caller, tmp_path):
    script = f"""(until [ -s said ]; do sleep 0.1; done; {caller} split 100; kill -INT $$) &
        exec "$@" 2>said"""
    prefix = [*OWN_PID_NAMESPACE, "sh", "-c", f"sh -c '{script}' sh \"$@\"; true", "sh"]
    done = stacktally("record", "-v", "-e", f"uprobe:{caller}:cheap", prefix=prefix, cwd=tmp_path)
    assert ";often;cheap 99\n" in done.stdout, (tmp_path / "said").read_text()


def test_only_some_cpus(caller):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    script = f"taskset -c {first} {caller} split 100; taskset -c {second} {caller} split 200"
    run = count("-e", "syscalls:sys_enter_write", "-C", second, "--", "sh", "-c", script)
    assert callers(run.folded) == [198, 2]


def test_thinning_that_was_asked_for_is_unbiased(caller):
    run = count("-e", "syscalls:sys_enter_write", "-c", 20, "--", caller, "flood", 100000)
    for found, hits in zip(callers(run.folded), [75000, 25000], strict=True):
        assert found == pytest.approx(hits, abs=5 * (19 * hits) ** 0.5)
    assert run.stats["hits"] == 100000 and " of 100000 hits had their stack taken" in run.stderr


@pytest.mark.xdist_group("floods")
def test_flood_is_thinned_and_unbiased(caller):
    hits = 8_000_000
    run = count("-e", "syscalls:sys_enter_write", "--", caller, "flood", hits)
    assert run.stats["hits"] >= hits and run.stats["hits_walked"] < hits / 4
    # No hit stands for more than those of a CPU's second at ten million, over its 10,000 stacks.
    for found, made in zip(callers(run.folded), [0.75 * hits, 0.25 * hits], strict=True):
        assert found == pytest.approx(made, abs=5 * (1000 * made) ** 0.5)
    assert "thinned: " in run.stderr and "% of a CPU" in run.stderr


def test_continuous_mode(caller, tmp_path):
    script = f"for i in 1 2 3; do {caller} split 1000; sleep 1; done"
    options = ["--dir", tmp_path, "--interval", "1s", "-f", "folded,pprof"]
    done = stacktally(
        "record", "-e", "syscalls:sys_enter_write", *options, "--", "sh", "-c", script
    )
    dumps = list(tmp_path.glob("*.folded"))
    assert done.returncode == 0 and len(dumps) >= 3 and callers(sum_of(dumps)) == [2970, 30]
    assert ";often;" in stacktally("report", tmp_path).stdout


def test_top(caller):
    done = stacktally("top", "-e", "syscalls", "--", caller, "split", 3000)
    assert done.returncode == 0 and "sys_write" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("-e sched:sched_swich", "sched:sched_switch"),
        ("-e syscalls:sys_enter_fsinc", "sys_enter_fsync"),
        ("-e uprobe:libc:maloc", "malloc"),
        ("-e uprobe:nowhere:f", "nowhere"),
        ("-e uprobe:libc:*", "1000 can be probed"),
        ("-e usdt:libc:no:such", "no USDT probe"),
        ("-e sched:sched_switch --weight size", "prev_pid"),
        ("-e sched:sched_switch --weight time", "prev_pid"),
        ("-e uprobe:libc", "FUNCTION"),
        ("-e kprobe:", "vfs_read"),
        ("-e cycles:x", "unknown event"),
        ("-e uprobe:libc:write --weight arg7", "arg6"),
        ("-e usdt:libc:a:b --weight time", "uprobe:"),
        ("--weight time", "-e syscalls"),
        ("-e syscalls -F 99", "-c N"),
        ("-e syscalls --wall", "--wall"),
        ("-e uprobe:libc:write -K", "-K"),
    ],
)
def test_refusals(arguments, words):
    assert words in refusal("record", *arguments.split(), "--", "true", status=2)
