"""CPython's frames. PYTHONS lists the interpreters to test; `make check-pythons` sets it."""

import collections
import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.agent import Agent, sum_of
from harness.clocks import wait_for_cpu
from harness.consumers import go_pprof
from harness.folded import Folded, margin
from harness.programs import WORKLOADS, compile_to, sh
from harness.run import OWN_PID_NAMESPACE, Recorder, record, record_for, running, stacktally

CHAIN = WORKLOADS / "chain.py"
PYTHONS = os.environ.get("PYTHONS", sys.executable).split()
GREENLET_ENTRY = re.compile("inner_bootstrap|g_initialstub")  # the second before greenlet 2
PY_SPY = os.environ.get("PY_SPY") or shutil.which("py-spy")


@functools.cache
def minor_of(python):
    return int(sh(python, "-c", "import sys; print(sys.version_info.minor)"))


KNOWN = [python for python in PYTHONS if minor_of(python) >= 9]


@pytest.fixture(params=KNOWN, ids=lambda path: Path(path).parents[1].name)
def python(request):
    return request.param


def method(python, name):
    """Code objects have had qualified names since 3.11."""
    return name if minor_of(python) >= 11 else name.split(".")[-1]


def line_of(mark):
    return next(n for n, line in enumerate(CHAIN.read_text().splitlines(), 1) if mark in line)


def assert_chain(folded, *chain, least=200):
    found = folded.through(chain[-1])
    assert found.total > least and found.share(*chain) >= 0.98 and found.whole >= 0.98, folded
    return found


def need_gevent(python):
    if sh(python, "-c", "import sysconfig as s; print(s.get_config_var('LDVERSION'))") == "3.13t\n":
        pytest.skip("gevent cannot be built for the free-threaded 3.13")


@contextlib.contextmanager
def started(*command):
    with running(*command, stdout=subprocess.PIPE) as load:
        load.stdout.readline()
        yield load


def switching(python, style):
    return started(python, WORKLOADS / "switching.py", style)


def test_chain_shares_and_lines(python, tmp_path):
    run = record("-o", tmp_path / "p.pb.gz", "--", python, CHAIN, "split", 2)
    heavy, light = (("split", method(python, f"Shop.{n}"), "spin") for n in ("heavy", "light"))
    spinning = run.folded.through("spin")
    assert spinning.total > 0.8 * 2 * 999 and not run.warnings
    assert sum(spinning.share("<module>", "main", *chain) for chain in (heavy, light)) >= 0.98
    assert spinning.share(*heavy) == pytest.approx(0.75, abs=margin(0.75, spinning.total))
    assert {stack[1] for stack in spinning.stacks} == {"_start"}
    assert not [frame for frame in spinning.frames if re.match(r"_?Py|\[python", frame)]

    lines = go_pprof(tmp_path / "p.pb.gz", "-lines")
    assert lines[f"split {CHAIN}:{line_of('the heavy call')}"][0] >= spinning.through(*heavy).total
    hot = [f"spin {CHAIN}:{line_of('the hot line') + n}" for n in (0, 1)]
    assert sum(lines.get(line, [0])[0] for line in hot) > 0.8 * spinning.total


@pytest.mark.alone
def test_shares_agree_with_py_spy(tmp_path):
    """
    On one run, with some 2,500 samples of py-spy's: 5 points are four standard deviations.
    py-spy goes by the wall clock, which is CPU time only while the script has a CPU to itself.
    It can crash on an interpreter that is starting, so it gets one that is under way.
    """
    with (
        started(sys.executable, CHAIN, "split_for_ever", 0.5) as load,
        Recorder("-p", load.pid) as recorder,
    ):
        spy = ["record", "-f", "raw", "-r", 500, "-d", 5, "-F", "-o", tmp_path / "spy"]
        sh(PY_SPY, *spy, "-p", load.pid)
        ours = recorder.finish(signal.SIGINT).folded.through("spin")
    text = re.sub(r" \([^;\n]*\)", "", (tmp_path / "spy").read_text())
    theirs = [line.rsplit(" ", 1) for line in text.splitlines() if ";spin" in line]
    for name in ("heavy", "light"):
        share = sum(int(n) for s, n in theirs if name in s) / sum(int(n) for _, n in theirs)
        assert ours.share(f"Shop.{name}") == pytest.approx(share, abs=0.05)


def python_stacks(profile):
    """As py-spy has them: without native frames, and without classes in the names."""
    stacks = collections.Counter()
    text = sh("go", "tool", "pprof", "-traces", "-lines", "-sample_index=0", profile)
    for trace in re.split(r"-+\+-+\n", text)[1:-1]:
        names = re.findall(r"([^ .]+) (?:\S+\.py|<frozen .*>)(?::\d+)?$", trace, re.M)
        stacks[tuple(reversed(names))] += int(re.search(r"^ *(\d+)   ", trace, re.M)[1])
    return stacks


@pytest.mark.alone
@pytest.mark.parametrize("style", ["generators", "coroutines", "greenlets"])
def test_stacks_agree_with_py_spy(style, tmp_path):
    """
    py-spy stops the program for each sample, which favours some places, so shares are not compared.
    What one of the two finds in 2% of its samples, the other must find too.
    """
    with (
        switching(sys.executable, style) as load,
        Recorder("-o", tmp_path / "p.pb.gz", "-p", load.pid) as recorder,
    ):
        spy = ["record", "-f", "raw", "-r", 400, "-d", 3, "--idle", "-o", tmp_path / "spy"]
        sh(PY_SPY, *spy, "-p", load.pid)
        wait_for_cpu(1, load.pid)
        recorder.finish(signal.SIGINT)
    ours, theirs = python_stacks(tmp_path / "p.pb.gz"), collections.Counter()
    for line in re.sub(r" \([^;\n]*\)", "", (tmp_path / "spy").read_text()).splitlines():
        stack, count = line.rsplit(" ", 1)
        theirs[tuple(filter(None, stack.split(";")))] += int(count)
    for one, other in [(ours, theirs), (theirs, ours)]:
        common = {stack for stack, count in one.items() if count > 0.02 * one.total()}
        assert len(common) >= 4 and not common - other.keys()
        assert sum(one[stack] for stack in other) > 0.85 * one.total() > 500


def test_native_code_without_the_gil(python):
    folded = record("--", python, CHAIN, "squeeze", 1.5).folded.through("squeeze")
    deflating = folded.through("deflate")
    in_order = deflating.where(lambda stack: stack.index("squeeze") < stack.index("deflate"))
    assert deflating.total > 500 and in_order.total == deflating.total
    assert in_order.through("<module>", "main", "squeeze").total >= 0.95 * folded.total, folded


def test_threads(python):
    folded = record("--", python, CHAIN, "threads", 2).folded
    caller = method(python, "Thread.run")
    for work, leaf in [("squeeze", "deflate"), ("split", "spin")]:
        found = folded.through(leaf)
        assert found.total > 500 and found.share(work) >= 0.98, found
        assert found.share(caller) >= 0.98 and not found.through("main")


def test_forked_workers_from_their_first_sample(python):
    folded = record("--", python, CHAIN, "forks", 1).folded
    found = assert_chain(folded, "<module>", "main", "forks", "worker", "spin")
    assert found.total > 0.8 * 999


def test_generators_and_coroutines(python):
    assert_chain(
        record("--", python, CHAIN, "generators", 0.6).folded, "generators", "produce", "spin"
    )
    found = assert_chain(
        record("--", python, CHAIN, "coroutines", 0.6).folded, "task", "step", "spin"
    )
    assert found.share("main", "coroutines", "run") >= 0.98


def test_native_frames_between_python_frames(python):
    found = record("--", python, CHAIN, "callback", 1).folded.through("spin")
    order = ["callback", "ffi_call", "bsearch", method(python, "callback.<locals>.compare"), "spin"]
    right = found.where(lambda stack: [frame for frame in stack if frame in order] == order)
    assert right.total > 500 and right.total >= 0.98 * found.total, found


def test_internals_on_request(python):
    found = record(
        "--runtime-internals", "--no-inline", "--", python, CHAIN, "generators", 0.6
    ).folded
    found = found.through("spin")
    assert found.share("Py_BytesMain") >= 0.98
    inside = found.where(lambda s: s[s.index("produce") - 1].startswith(("_PyEval_EvalFrame", "[")))
    assert inside.total >= 0.98 * found.total, found


def test_names_beyond_ascii(python):
    assert_chain(record("--", python, CHAIN, "wide", 0.4).folded, "wide", "größe_λ", "spin")


def test_code_at_reused_addresses_keeps_its_own_name(python):
    folded = record("--", python, CHAIN, "reuse", 1).folded
    assert min(folded.through("even", "made_0").total, folded.through("odd", "made_1").total) > 200
    assert not folded.through("even", "made_1") and not folded.through("odd", "made_0")


def test_deep_stacks(python):
    assert_chain(
        record("--", python, CHAIN, "deep", 0.4, 100).folded, "deep", *["recurse"] * 101, "spin"
    )
    run = record("--", python, CHAIN, "deep", 0.4, 2000)
    found = run.folded.through("spin")
    assert found.share(*["recurse"] * 100, "spin") >= 0.98 and found.whole == 0
    assert run.stats["truncated"]["too_deep"] >= found.total > 200
    assert not found.frames & {"_start", "__libc_start_main"}


def test_garbage_costs_only_the_frames_behind_it(python):
    run = record("--", python, CHAIN, "garbage", 0.5)
    found = run.folded.through("spin")
    assert found.total > 200 and found.whole == 0 and not found.frames & {"garbage", "_start"}
    assert run.stats["truncated"]["interpreter_state"] >= found.total


def test_name_that_cannot_be_read_costs_only_itself(python):
    folded = record("--", python, CHAIN, "nameless", 0.5).folded
    assert_chain(folded, "<module>", "main", "nameless", "[interpreted]", "spin")


def test_generators_that_are_linked_and_not_run(python):
    found = record("--", python, CHAIN, "throw", 0.5).folded.through("spin")
    outer, inner = ["<module>", "throw", "delegate"], ["delegate", "catch", "callback"]
    # 3.9 keeps no link from the innermost of them to the others.
    root, *order = ["[truncated]"] if minor_of(python) == 9 else ["_start", *outer]
    order += [*inner, "bsearch", "spin"]
    assert found.total > 200 and {stack[1] for stack in found.stacks} == {root}, found
    for stack in found.stacks:
        assert [frame for frame in stack if frame in order + outer] == order, stack


def test_linked_generators_stand_after_the_native_caller_of_throw(python):
    found = record("--", python, CHAIN, "throw_from_c", 0.5).folded.through("spin")
    running = [method(python, f"throw_from_c.<locals>.{name}") for name in ("relay", "thrower")]
    order = ["<module>", *running, "ffi_call", "delegate", "delegate", "catch"]
    whole = found.without("[truncated]")
    assert found.total > 200 and (minor_of(python) == 9 or found.whole > 0.9), found
    for stack in whole.stacks:
        assert [frame for frame in stack if frame in order][: len(order)] == order, stack


def test_no_moment_of_a_throw_loses_the_callers_unmarked(python):
    with running(python, CHAIN, "throw_often", 600) as load:
        wait_for_cpu(0.5, load.pid)
        folded = record_for(2, [load.pid], "-U", "-p", load.pid, rate=("-F", 4999)).folded
    whole = folded.without("[truncated]")
    assert whole.through("delegate") or minor_of(python) == 9
    assert folded.whole > 0.9 or minor_of(python) == 9, folded.truncated
    assert not whole.through("delegate").without("throw_often")


def test_switch_between_greenlets_gives_no_wrong_stack(python):
    """Only the main greenlet has <module>, and only that one begins at _start."""
    need_gevent(python)
    with switching(python, "greenlets") as load:
        folded = record_for(2, [load.pid], "-U", "-p", load.pid, rate=("-F", 4999)).folded
    whole = folded.without("[truncated]")
    main, others = whole.through("_start"), whole.without("_start")
    assert main.total > 100 and others.total > 5000 and folded.whole > 0.85, folded.truncated
    assert not main.without("<module>") and not others.through("<module>")
    assert not others.where(lambda stack: not GREENLET_ENTRY.search(stack[1]))


def test_greenlets_end_at_their_entry(python):
    need_gevent(python)
    found = assert_chain(record("--", python, CHAIN, "greenlets", 1).folded, "green", "spin")
    assert not found.frames & {"_start", "greenlets", "map_next"}, found
    assert all(GREENLET_ENTRY.search(stack[1]) for stack in found.without("[truncated]").stacks)


@pytest.mark.parametrize("mode", ["-Xperf", "-Xperf_jit", "jit"])
def test_generated_code_of_the_interpreter(python, mode):
    """A Python that has no such thing ignores the request. Each has a /tmp of its own for its map."""
    script = 'mount -t tmpfs tmp /tmp && cd /tmp && exec env "$@"'
    command = ["PYTHON_JIT=1", python] if mode == "jit" else [python, mode]
    run = record("--", *OWN_PID_NAMESPACE, "sh", "-c", script, "sh", *command, CHAIN, "split", 2)
    found = run.folded.through("spin")
    assert found.total > 1000 and found.whole > 0.9, found
    whole = found.without("[truncated]")
    assert {stack[1] for stack in whole.stacks} == {"_start"}
    assert whole.share("<module>", "main", "split") > 0.98, whole
    assert not [frame for frame in whole.frames if frame.startswith("py::")]


def test_trampolines_of_perf_change_no_stack(python):
    script = 'mount -t tmpfs tmp /tmp && cd /tmp && exec "$@"'

    def commonest(*flags):
        command = [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh", python, *flags, CHAIN, "sort", 1.5]
        callers = collections.Counter()
        for stack, count in record("--", *command).folded.through("spin").stacks.items():
            if "[truncated]" not in stack and "[jit]" not in stack:
                callers[stack[: stack.index("spin")]] += count
        return callers.most_common(1)[0][0]

    assert commonest("-Xperf") == commonest()


def test_traces_of_the_jit_have_no_frame(python):
    """Those for arithmetic need every register, and 3.14's then borrow the frame pointer."""
    with running("env", "PYTHON_JIT=1", python, CHAIN, "arithmetic", 600) as load:
        wait_for_cpu(0.3, load.pid)
        folded = record_for(1, [load.pid], "-p", load.pid).folded
    found = assert_chain(folded, "<module>", "main", "arithmetic", "squares")
    assert found.share("[jit]") < 0.02, found


@pytest.mark.parametrize("case", ["hide_lines", "show_lines_late"])
def test_line_table_that_is_out_of_reach(case, tmp_path):
    """The name comes at once, and the lines of all samples as soon as they can be read."""
    run = record("-o", tmp_path / "p.pb.gz", "--", sys.executable, CHAIN, case, 0.4)
    found = assert_chain(run.folded, "hide_lines", "hidden", "spin")
    line = f":{line_of('the call with hidden lines')}" if case == "show_lines_late" else ""
    assert go_pprof(tmp_path / "p.pb.gz", "-lines")[f"hidden {CHAIN}{line}"][0] >= found.total


def test_stripped_and_renamed_in_a_namespace(python, tmp_path):
    """A venv's copy. In its own PID namespace, the thread has another id than the kernel's."""
    sh(python, "-m", "venv", "--copies", "--without-pip", tmp_path)
    app = tmp_path / "bin/app"
    sh("strip", "-o", app, tmp_path / "bin/python3")
    env = {**os.environ, "LD_LIBRARY_PATH": str(Path(python).parents[1] / "lib")}
    run = record("--", *OWN_PID_NAMESPACE, app, CHAIN, "generators", 1.5, env=env)
    assert_chain(run.folded.of("app"), "main", "generators", "produce", "spin")


@pytest.mark.parametrize("copied", [False, True])
def test_embedded_libpython(tmp_path, copied):
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    host = compile_to(tmp_path / "host", "embedder.c", f"-l{version}", *["-DCOPIED"] * copied)
    assert sh("readelf", "-r", host).count("_COPY") == 2 * copied
    found = record("--", host, CHAIN, "generators", 1.5).folded
    assert_chain(found, "main", "host_python", "<module>", "main", "generators", "produce", "spin")


NESTED = """
import ctypes, sys
libc = ctypes.CDLL(None)
libc.dlmopen.restype = ctypes.c_void_p
handle = libc.dlmopen(ctypes.c_long(-1), b"libpython%d.%d.so.1.0" % sys.version_info[:2], 2)
other = ctypes.CDLL("other", handle=handle)
other.Py_InitializeEx(0)
def outer():
    other.PyRun_SimpleString(b'''
import time
def inner(seconds):
    while time.process_time() < seconds:
        pass
def warm_up():
    inner(0.5)
def steady():
    inner(2)
warm_up()
steady()
''')
outer()
"""


def test_two_interpreters_in_one_stack():
    found = record("--", sys.executable, "-c", NESTED).folded.through("steady", "inner")
    shown = found.where(lambda stack: stack.count("<module>") == 2 and "outer" in stack)
    assert shown.total > 0.98 * found.total > 500 and found.whole > 0.98, found
    for stack in shown.stacks:
        assert stack.index("outer") < stack.index("ffi_call") < stack.index("steady"), stack


def test_unknown_version_gives_native_frames_and_one_warning(program):
    future = program("split.c", "-rdynamic", WORKLOADS / "future_python.c")
    cases = [([future, 0.5], "main", "Python 3.99 ")]
    for old in set(PYTHONS) - set(KNOWN):
        cases.append(([old, CHAIN, "split", 0.5], "_PyEval_EvalFrameDefault", "3.8 or older"))
    for command, native, version in cases:
        run = record("--", *command)
        assert len(run.warnings) == 1 and version in run.warnings[0]
        assert run.folded.share(native) > 0.5 and run.folded.whole > 0.98


def test_check_names_the_version(python):
    with started(python, CHAIN, "sleepers", 600) as process:
        said = stacktally("check", "-p", process.pid).stdout
    assert f"runs Python 3.{minor_of(python)}, whose functions get names" in said


def test_check_names_the_known_versions(program):
    with running(program("split.c", "-rdynamic", WORKLOADS / "future_python.c"), 600) as process:
        said = stacktally("check", "-p", process.pid).stdout
    assert "runs Python 3.99" in said and "3.9 to 3.15" in said


def test_every_interval_has_its_names(python, tmp_path):
    with (
        running(python, CHAIN, "wide", 600) as process,
        Agent(tmp_path, "-p", process.pid) as agent,
    ):
        agent.wait_for("dumps_total", 4)
        agent.finish()
    for path in agent.files()[2:-1]:
        assert_chain(Folded.parse(path.read_text()), "main", "wide", "größe_λ", "spin", least=0)
    assert "[interpreted]" not in sum_of(agent.files()).frames


def test_sleeping_threads(python):
    with started(python, CHAIN, "sleepers", 600) as process:
        run = record("--off-cpu", "-d", 1, "-p", process.pid, rate=())
    for caller in ("sleepers", method(python, "Thread.run")):
        found = run.folded.through(caller, "nap")
        assert found.total == pytest.approx(run.stats["duration_ns"] / 1000, rel=0.05), run.folded


def test_threads_that_start_threads(python):
    """Until 3.12 a new thread's state bears its creator's id at first, and has no frame."""
    run = record("--off-cpu", "--runtime-internals", "--", python, CHAIN, "relay", 300, rate=())
    threads = run.folded.through("_PyEval_EvalFrameDefault").without("_start")
    bare = threads.without(method(python, "Thread._bootstrap"))
    assert threads.through("relay") and not bare.without("[truncated]")
    assert bare.total < 0.02 * threads.total, bare


def test_sleepers_beside_threads_that_end(python):
    """The scan follows the interpreter's list through copies of pages, which soon are stale."""
    with started(python, CHAIN, "churn", 600) as process:
        run = record("--off-cpu", "--runtime-internals", "-d", 1, "-p", process.pid, rate=())
    napping = run.folded.through("clock_nanosleep") or run.folded.through("select")
    assert not napping.without("nap").without("[truncated]")
    each = run.stats["duration_ns"] / 1000
    assert napping.through("nap").total >= 0.98 * 200 * each, napping


@pytest.mark.parametrize("mode", [[], ["--off-cpu"]], ids=["cpu", "off_cpu"])
def test_thread_that_cannot_be_found_is_marked(python, mode):
    with started(python, CHAIN, "torn", 600) as process:
        run = record_for(0.2, [process.pid], *mode, "-t", process.pid)
    assert run.folded.through("_PyEval_EvalFrameDefault") and run.folded.whole == 0, run.folded
    assert run.stats["truncated"]["interpreter_state"] > 0.9 * run.folded.total
