""".NET with no flags. DOTNETS names the builds, of which the first must have an SDK."""

import json
import math
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.clocks import wait_for_cpu
from harness.consumers import go_pprof
from harness.dotnet import (
    TOUR,
    callers_in,
    dotnets,
    leaves_by_perf,
    leaves_of,
    line_of,
    mapped_methods,
    under_perf,
    write_classes,
)
from harness.folded import margin
from harness.run import Recorder, contained, record, running, stacktally
from harness.servers import AS_NOBODY

DOTNETS = dotnets(os.environ.get("FIRST_DOTNET", "").split())
__test__ = bool(DOTNETS)

TIERS = {
    "tiered": [],
    "unoptimized": ["ReadyToRun=0", "TC_BackgroundWorkerTimeoutMs=0", "TC_CallCounting=0"],
    "optimized": ["TieredCompilation=0", "EnableWriteXorExecute=0"],
}
VISIT = "Tour.Main(string[])", "Tour.Visit(double, Action)"
FIB, HEAVY, LIGHT = "Tour.Fib(int)", "Tour.Heavy()", "Tour.Light()"
COMPARE = "Tour.Compare(int*, int*)"
# For each case of the tour, the calls that lead from it to where it spends its time.
CASES = {
    "Split": (HEAVY, FIB),
    "Leaves": ("Tour.Mix(long)",),
    "Deep": (*["Tour.Descend(int)"] * 301, LIGHT),
    "Generics": ("Shop.Shelf<T>.Row.Größe<U>(T, U[])", FIB),
    "Interfaces": (),
    "Exceptions": ("Tour.Raise()",),
    "Native": (),
    "Kernel": (),
    "Garbage": (),
}

each_dotnet = pytest.mark.parametrize("dotnet", DOTNETS, ids=str)


@pytest.fixture(scope="module")
def assembly(folder):
    return DOTNETS[0].build(TOUR, folder, "-debug:embedded")


@pytest.fixture
def tour(dotnet, assembly):
    return lambda *arguments, tier="tiered": dotnet.command(
        assembly, *arguments, settings=TIERS[tier]
    )


def named(folded):
    return folded.without("[truncated]").without("[jit]")


def callers_of(folded, method):
    return {s[i - 1] for s in folded.stacks for i, frame in enumerate(s) if frame == method}


@each_dotnet
@pytest.mark.parametrize("tier", TIERS)
def test_stacks_from_its_start_to_its_end(tier, tour):
    run = record("--", *tour(0.25, "Async", *CASES, tier=tier))
    whole = named(run.folded)
    assert whole.total > 0.98 * run.folded.total and not run.warnings, run.folded.truncated
    for case, calls in CASES.items():
        found = whole.through(f"Tour.{case}()")
        assert found.through(*calls or VISIT).total > 20, found
        assert found.share(*VISIT, f"Tour.{case}()") == found.share("coreclr_execute_assembly") == 1
    assert not whole.through("Tour.Deep()").through(FIB).without("Tour.Deep()", *CASES["Deep"])
    split = whole.through("Tour.Split()").through(FIB)
    assert split.share(HEAVY) == pytest.approx(0.75, abs=margin(0.75, split.total))
    # Without their unwind codes, methods that have no frame would hide their callers.
    assert callers_of(whole, "Tour.Mix(long)") == {"Tour.Leaves()"}
    assert callers_of(whole, "Tour.Square.Area()") == {"Tour.Interfaces()"}
    assert callers_of(whole, HEAVY) == {"Tour.Split()"}
    assert callers_of(whole, FIB) == {FIB, HEAVY, LIGHT, CASES["Generics"][0], COMPARE}
    assert whole.through("Tour.Serve.MoveNext()", VISIT[1], LIGHT).share("start_thread") == 1
    assert whole.through("Tour.Exceptions()", LIGHT, FIB).total > 20
    assert whole.through(COMPARE, FIB).share("qsort_r") == 1
    assert whole.through("Tour.Kernel()").through("vfs_read").where(has_read_at_offset)


def has_read_at_offset(stack):
    return any(frame.startswith("System.IO.RandomAccess.Read") for frame in stack)


@each_dotnet
@pytest.mark.parametrize("tier", ["unoptimized", "optimized"])
def test_lines_from_an_embedded_pdb(tier, tour, tmp_path):
    path = tmp_path / "p.pb.gz"
    record("-o", path, "--", *tour(0.6, "Async", "Split", tier=tier))
    lines = {name: total for name, (total, _) in go_pprof(path, "-lines").items()}

    def at(method, mark):
        return lines[f"{method} {TOUR}:{line_of(mark)}"]

    def in_all(method):
        return sum(total for name, total in lines.items() if name.startswith(f"{method} "))

    for mark in ("first", "second", "third"):
        share = at(HEAVY, mark) / in_all(HEAVY)
        assert share == pytest.approx(1 / 3, abs=margin(1 / 3, in_all(HEAVY))), lines
    assert at(VISIT[1], "visit") > 0.9 * in_all(VISIT[1])
    assert at("Tour.Serve.MoveNext()", "resumed") > 0.9 * in_all("Tour.Serve.MoveNext()")
    assert any(name.endswith(") System.Private.CoreLib.dll") for name in lines), lines


@each_dotnet
def test_freed_code_never_gives_its_name_to_the_next(tour):
    folded = record("--", *tour(1, "Split", "Dynamic", "Unloaded")).folded
    heavy, light = {"Even", "Tour.Left(Action)"}, {"Odd", "Tour.Right(Action)"}
    assert callers_of(folded, HEAVY) - {"Tour.Split()", "[jit]"} == heavy, folded
    assert callers_of(folded, LIGHT) - {"Tour.Split()", "[jit]"} == light, folded


@each_dotnet
def test_compiler_agrees_with_perf_and_the_runtimes_own_map(dotnet, tmp_path):
    """Most of its code is ReadyToRun at first, and tiered later."""
    compiler = dotnet if dotnet.csc else DOTNETS[0]
    source = write_classes(tmp_path / "Many.cs", 300)
    prefix, settings = under_perf(tmp_path)
    arguments = compiler.compilation(source, tmp_path / "Many.dll", "-target:library")
    run = record("--annotate", "--", *prefix, *dotnet.command(*arguments, settings=settings))
    folded = run.folded.of("dotnet")
    managed = folded.where(lambda stack: any(frame.endswith("_[j]") for frame in stack))
    assert managed.without("[truncated]").without("[jit]_[j]").total > 0.98 * managed.total
    methods = mapped_methods(tmp_path)
    seen = callers_in(folded)
    strangers = seen - {name for *_, name in methods}
    assert len(seen) > 1000
    assert not strangers, sorted(strangers)
    ours, theirs = leaves_of(folded), leaves_by_perf(tmp_path, methods)
    assert min(ours.total(), theirs.total()) > 300
    for name, _ in (ours + theirs).most_common(20):
        share = (ours[name] + theirs[name]) / (ours.total() + theirs.total())
        most = math.hypot(margin(share, ours.total()), margin(share, theirs.total()))
        assert abs(ours[name] / ours.total() - theirs[name] / theirs.total()) < most, name


@each_dotnet
def test_running_process_is_left_alone_and_needs_no_advice(tour):
    with running(*tour(600, "Split")) as busy:
        wait_for_cpu(0.5, busy.pid)
        with Recorder("-p", busy.pid) as recorder:
            wait_for_cpu(0.5, busy.pid)
            status = Path(f"/proc/{busy.pid}/status").read_text()
            run = recorder.finish(signal.SIGINT)
        checks = json.loads(stacktally("check", "--json", "-p", busy.pid).stdout)["checks"]
    (check,) = [check for check in checks if check["name"] == "runtime"]
    assert check["status"] == "ok" and "runs .NET" in check["detail"]
    assert run.folded.through(FIB).share(*VISIT) > 0.98 and "TracerPid:\t0" in status


@each_dotnet
def test_another_users_container(tour):
    folded = record("--", *contained(*AS_NOBODY, *tour(1, "Split"))).folded
    assert folded.through(*VISIT, "Tour.Split()").total > 500, folded


@each_dotnet
def test_thread_that_is_asleep_already(tour):
    with running(*tour(0, "Wait"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as waiting:
        waiting.stdout.readline()
        waits = record("--off-cpu", "-d", 2, "-p", waiting.pid, rate=()).folded
    assert waits.through(VISIT[0], "Tour.Wait()", "System.Console.ReadLine()").total > 500_000, (
        waits
    )


@each_dotnet
def test_unknown_version(dotnet, tour, folder):
    run = record("--", *dotnet.disguised(folder), *tour(0.5, "Split"))
    (warning,) = run.warnings
    assert re.search(r"\.NET 30?\.0", warning) and "only its native frames" in warning
    assert run.folded.through("[jit]") and not any("Tour" in frame for frame in run.folded.frames)
