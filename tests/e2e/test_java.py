"""Java with no flags. JAVACS names other JDKs than Debian's."""

import ctypes
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.agent import Agent, as_the_service, sum_of, until
from harness.clocks import wait_for_cpu
from harness.consumers import go_pprof
from harness.folded import ENTRIES, Folded, margin
from harness.java import CASES, FIB, LIGHT, METHOD, SOURCES, VISIT, jdks, named_share
from harness.programs import sh
from harness.run import Recorder, child_named, contained, record, record_for, running, stacktally
from harness.servers import AS_NOBODY
from harness.sliced import by_offset

UNLOCK = "-XX:+UnlockExperimentalVMOptions"
MODES = {
    "G1": ["-XX:+UseG1GC"],
    "interpreter": ["-Xint"],
    "C1": ["-XX:TieredStopAtLevel=1", "-XX:+UseParallelGC", "-Xshare:off"],
    "C2": ["-XX:-TieredCompilation", "-XX:+UseSerialGC", "-XX:+PreserveFramePointer"],
    "Z": [UNLOCK, "-XX:+UseZGC"],
    "Shenandoah": [UNLOCK, "-XX:+UseShenandoahGC"],
}
# More than is inlined. Between safepoints a JVM does not say exactly which inlined method runs.
CALLED = LIGHT, FIB, FIB, FIB
SINCE = {"Z": 11, "Shenandoah": 17}


def with_modes(*modes, since=8):
    chosen = [(j, m) for j in jdks() for m in modes if j.major >= max(since, SINCE.get(m, 0))]
    return pytest.mark.parametrize(("jdk", "mode"), chosen, ids=str)


each_jdk = pytest.mark.parametrize("jdk", jdks(), ids=str)


@pytest.fixture
def home(folder, jdk):
    return folder / str(jdk)


@pytest.fixture
def tour(home, jdk):
    if not home.exists():
        home.mkdir()
        jdk.build_tour(home)
    return lambda *arguments, mode="G1": jdk.tour(
        home, *arguments, flags=["-Xmx256m", *MODES[mode]]
    )


def page_out(pid, name):
    process_madvise, pageout, libc = 440, 21, ctypes.CDLL(None)
    with open(os.pidfd_open(pid)) as pidfd:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if line.endswith(name):
                span = (ctypes.c_ulong * 2)(start, end - start)
                assert libc.syscall(process_madvise, pidfd.fileno(), span, 1, pageout, 0) > 0


def line_of(mark):
    lines = (SOURCES / "Tour.java").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))


@with_modes(*MODES)
def test_stacks_from_its_start_to_its_end(jdk, mode, tour, home):
    run = record("--", *tour(0.25, *CASES, mode=mode))
    folded = run.folded
    assert folded.whole > 0.98 and named_share(folded) > 0.98 and not run.warnings, folded.truncated
    for calls in CASES.values():
        assert folded.through(*VISIT, *calls).total > 20, folded.through(calls[0])
    whole = folded.through(VISIT[0]).without("[truncated]")
    assert whole.share("JavaCalls::call_helper", "call_stub", VISIT[0]) == 1
    assert {stack[1] for stack in whole.stacks} <= ENTRIES
    assert not whole.through("void Tour.deep()").through(*CALLED).without(*CASES["deep"])
    assert whole.through("call_back").through("call_stub", LIGHT, FIB).total > 20
    assert jdk.impossible(folded.without("[truncated]"), home).total <= 1
    split = folded.through("void Tour.split()")
    assert split.share("void Tour.heavy()") == pytest.approx(0.75, abs=margin(0.75, split.total))
    assert "start it with" not in run.stderr and "--jvm-attach" not in run.stderr


@each_jdk
@pytest.mark.parametrize("case", ["search", "digest"])
def test_intrinsics_that_move_the_stack_pointer(jdk, tour, home, case):
    command = jdk.tour(
        home, 1, case, flags=["-Xbatch", "-XX:CompileThresholdScaling=0.05"] * (jdk.major > 8)
    )
    found = record("--", *command).folded.where(lambda stack: stack[0] == "java")
    assert found.whole > 0.98 and found.through(*VISIT).total > 500, found


@each_jdk
def test_shared_classes_that_are_paged_out(jdk, tour, home):
    """The kernel side cannot read them, and nothing in the JVM touches them again."""
    archive = ["-XX:+UnlockDiagnosticVMOptions", f"-XX:SharedArchiveFile={home}/own.jsa"]
    sh(jdk.bin / "java", *archive, "-Xshare:dump")
    sh("sync", home / "own.jsa")
    command = jdk.tour(home, 600, "split", flags=[*archive, "-Xshare:on"])
    with running(*command) as java, Recorder("-p", java.pid) as recorder:
        wait_for_cpu(1, java.pid)
        page_out(java.pid, "own.jsa")
        wait_for_cpu(1, java.pid)
        folded = recorder.finish(signal.SIGINT).folded
    assert folded.through("void Tour.split()").whole > 0.97, folded.truncated


@each_jdk
def test_files_lines_and_inlined_methods(tour, tmp_path):
    command, path = tour(0.7, "split", "inlined"), tmp_path / "p.pb.gz"
    folded = record("--annotate", "-o", path, "--", *command).folded
    assert folded.through("long Tour.grind(long)_[i]").total > 100
    lines = go_pprof(path, "-lines")
    for name in (FIB, "void Tour.heavy()", "long Tour.wrapper(long)", "long Tour.grind(long)"):
        place = f"{name} Tour.java:{line_of(METHOD.fullmatch(name)[2])}"
        assert lines[place][0] > 0.8 * go_pprof(path)[name][0], lines
    assert any("java/lang/" in place for place in lines)
    plain = record("--no-inline", "--annotate", "--", *tour(0.5, "inlined")).folded
    assert plain.through(f"{VISIT[0]}_[j]") and not [f for f in plain.frames if "_[i]" in f]


@each_jdk
def test_generated_classes_have_the_same_names_in_each_run(tour):
    found = record("--", *tour(0.4, "generated")).folded.through(LIGHT).without("[jit]")
    ((proxy, handler, _, lambda_, _),) = {
        stack[stack.index("void Tour.generated()") + 1 : stack.index(LIGHT)]
        for stack in found.without("[truncated]").stacks
    }
    assert proxy in ("void com.sun.proxy.$Proxy.run()", "void jdk.proxy.$Proxy.run()")
    assert handler.startswith("java.lang.Object Tour$$Lambda.invoke(java.lang.Object, ")
    assert lambda_ == "void Tour$$Lambda.run()"


@with_modes("G1", "interpreter", "C2", "Z", "Shenandoah")
def test_unloaded_class_never_gives_its_name_to_the_next(mode, tour):
    folded = record("--", *tour(1.5, "unloading", mode=mode)).folded
    assert len(checked_plugins(folded)) >= 3, folded


@each_jdk
def test_walks_that_waited_through_an_unloading_get_no_wrong_name(tour, cgroup, tmp_path):
    """The plugins' numbers rise with time."""
    path = tmp_path / "p.pb.gz"
    with Recorder("--slice", "100ms", "-o", path, "--cgroup", cgroup.path) as recorder:
        recorder.process.send_signal(signal.SIGSTOP)
        with running(*cgroup.enter(), *tour(600, "unloading", mode="interpreter")) as java:
            wait_for_cpu(1.5, java.pid)
            recorder.process.send_signal(signal.SIGCONT)
            until(lambda: child_named(recorder.process.pid, "stacktally-read"))
            wait_for_cpu(1, java.pid)
            recorder.finish(signal.SIGINT)
    slices = sorted(by_offset(path).items())
    numbers = [number for _, stacks in slices for number in sorted(checked_plugins(Folded(stacks)))]
    assert numbers and numbers == sorted(numbers), numbers


def checked_plugins(folded):
    """Plugins with even numbers run under even(), and the others under odd()."""
    seen = set()
    for stack in folded.stacks:
        numbers = set(re.findall(r"(?:Plugin|work)(\d{4})", ";".join(stack)))
        for odd, turn in enumerate(("even", "odd")):
            if f"void Tour.{turn}(java.lang.Runnable)" in stack and numbers:
                assert [int(number) % 2 for number in numbers] == [odd], stack
                seen |= numbers
    return seen


@each_jdk
def test_parked_threads_are_as_jstack_has_them(jdk, tour):
    with running(*tour(600, "nap"), stdout=subprocess.PIPE) as java:
        java.stdout.readline()
        folded = record("--off-cpu", "-d", 2, "-p", java.pid, rate=()).folded
        dump = sh(jdk.bin / "jstack", java.pid)
    ours = {
        tuple(".".join(found.groups()) for found in map(METHOD.fullmatch, stack) if found)
        for stack in folded.without("[truncated]").stacks
    }
    threads = [
        re.findall(r"\tat ([^(]+)", part) for part in dump.split("\n\n") if "WAITING" in part
    ]
    assert len(threads) >= 2
    for frames in threads:
        assert tuple(reversed(frames)) in ours
    assert folded.through(*VISIT, "void Tour.nap()").total > 1_500_000, folded.where(
        lambda stack: "JavaMain" in stack or "[truncated]" in stack
    )


@each_jdk
def test_wall(tour):
    with running(*tour(600, "nap"), stdout=subprocess.PIPE) as napping:
        napping.stdout.readline()
        with running(*tour(600, "split")) as busy:
            pids = f"{napping.pid},{busy.pid}"
            folded = record_for(1.5, [busy.pid], "--wall", "-p", pids).folded
    assert folded.through("void Tour.nap()").through("[off-cpu]").total > 500_000
    assert folded.through(*VISIT, *CASES["split"]).without("[off-cpu]").total > 100_000


@each_jdk
def test_another_users_container_from_the_service(tour, folder, cgroup):
    """With the unit's capabilities. One JVM runs already, and one comes and goes."""
    agents, prefix = as_the_service(folder)

    def start(*arguments):
        return [*cgroup.enter(), *contained(*AS_NOBODY, *tour(*arguments))]

    with running(*start(600, "deep"), stdout=subprocess.PIPE) as outer:
        outer.stdout.readline()
        with Agent(agents, "--cgroup", cgroup.path, prefix=prefix) as agent:
            sh(*start(1, "split"))
            agent.wait_for("dumps_total", 2)
            agent.finish()
        status = Path(f"/proc/{child_named(outer.pid, 'java')}/status").read_text()
    folded = sum_of(agent.files())
    assert not agent.warnings and folded.whole > 0.98 and named_share(folded) > 0.99, folded
    assert all(folded.through(*VISIT, *CASES[case]).total > 100 for case in ("deep", "split"))
    assert "TracerPid:\t0" in status


@each_jdk
def test_jvm_is_left_alone_and_needs_no_advice(tour):
    with running(*tour(600, "split"), stdout=subprocess.PIPE) as java:
        java.stdout.readline()
        assert record_for(0.5, [java.pid], "-p", java.pid).folded.through(FIB).whole > 0.98
        checks = json.loads(stacktally("check", "--json", "-p", java.pid).stdout)["checks"]
        threads = [p.read_text() for p in Path(f"/proc/{java.pid}/task").glob("*/comm")]
    (check,) = [check for check in checks if check["name"] == "runtime"]
    assert check["status"] == "ok" and "runs Java" in check["detail"]
    assert "Attach Listener\n" not in threads


@pytest.mark.parametrize("jdk", [jdk for jdk in jdks() if jdk.major >= 17], ids=str)
def test_methods_are_spelled_as_in_the_jvms_own_map(jdk, tour):
    with running(*contained(*tour(600, "exceptions", mode="C1")), stdout=subprocess.PIPE) as outer:
        outer.stdout.readline()
        pid = child_named(outer.pid, "java")
        run = record_for(1, [pid], "--jvm-attach", "-p", pid)
        lines = Path(f"/proc/{pid}/root/tmp/perf-1.map").read_text().splitlines()
    names = {line.split(" ", 2)[2] for line in lines}
    both = {"void Tour.raise(int)", "java.lang.Throwable java.lang.Throwable.fillInStackTrace(int)"}
    assert both <= names & run.folded.frames and not run.warnings


@each_jdk
def test_unknown_version(jdk, tour, home):
    run = record("--", *jdk.disguised(home), *tour(0.5, "split"))
    (warning,) = run.warnings
    assert "Java 99" in warning and "only its native frames" in warning
    assert run.folded.through("[jit]") and not any(map(METHOD.fullmatch, run.folded.frames))
    assert not run.folded.through("[jit]").without("[truncated]")


if any(jdk.major >= 21 for jdk in jdks()):

    @with_modes("G1", "interpreter", "C1", "Z", "Shenandoah", since=21)
    def test_virtual_threads(mode, tour):
        """After each park, all but a few of the frames are on the heap."""
        found = record("--", *tour(2, "virtual", mode=mode)).folded.through(*CALLED)
        calls = "void Tour.task()", *["void Tour.resume(int)"] * 301, LIGHT
        assert found.total > 100 and found.whole > 0.95, found.truncated
        whole = found.without("[truncated]").without("[jit]")
        assert whole.share(*calls) == whole.share("void jdk.internal.vm.Continuation.run()") == 1
