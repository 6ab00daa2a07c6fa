"""Node with no flags. NODES names other builds than the one on the PATH."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness.agent import Agent, as_the_service, sum_of
from harness.clocks import wait_for_cpu
from harness.consumers import go_pprof
from harness.folded import ENTRIES, margin
from harness.node import (
    CASES,
    VISIT,
    build_tour,
    impossible,
    line_of,
    named_share,
    nodes,
    passing,
)
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE, contained, record, record_for, running, stacktally
from harness.servers import AS_NOBODY

NODES = nodes()
TIERS = {
    "all": [],
    "Ignition": ["--no-sparkplug", "--max-lazy", "--no-opt"],
    "Sparkplug": ["--always-sparkplug", "--no-opt"],
    "Maglev": ["--maglev", "--no-turbofan"],
}
MAGLEV_SINCE = 23

each_node = pytest.mark.parametrize("node", NODES, ids=str)


def with_tiers(*tiers):
    chosen = [(n, t) for n in NODES for t in tiers if t != "Maglev" or n.major >= MAGLEV_SINCE]
    return pytest.mark.parametrize(("node", "tier"), chosen, ids=str)


@pytest.fixture(scope="module")
def script(folder):
    return build_tour(folder)


@pytest.fixture
def tour(node, script):
    def command(*arguments, tier="all", flags=()):
        lower = tier in ("Ignition", "Sparkplug") and node.major >= MAGLEV_SINCE
        return [node.path, *TIERS[tier], *["--no-maglev"] * lower, *flags, script, *arguments]

    return command


def assert_share(folded, expected, *calls):
    assert folded.share(*calls) == pytest.approx(expected, abs=margin(expected, folded.total))


@with_tiers(*TIERS)
def test_stacks_from_its_start_to_its_end(tier, tour):
    run = record("--", *tour(0.2, *CASES, tier=tier))
    folded = run.folded
    assert folded.whole > 0.99 and named_share(folded) > 0.98 and not run.warnings, folded.truncated
    for calls in CASES.values():
        assert passing(folded, *VISIT, *calls).total > 20, folded.through(calls[0])
    whole = folded.through("visit").without("[truncated]").without("[jit]")
    assert whole.share("Module._compile", *VISIT) == whole.share("node::Start") == 1
    assert {stack[1] for stack in whole.stacks} <= ENTRIES
    assert not whole.through("deep").through("fib").without(*CASES["deep"])
    assert impossible(whole).total <= 0.002 * whole.total, impossible(whole)
    assert_share(whole.through("split").through("fib"), 0.75, "heavy")
    assert passing(whole, "run_in_wasm", "imported", "fib")
    assert whole.through("garbage").where(lambda stack: "Scavenge" in ";".join(stack))
    assert whole.through("Builtins_ArrayPrototypeSort").total > 20
    assert folded.through("Builtins_ArrayPrototypeJoin").whole > 0.95
    assert f"(anonymous tour.js:{line_of('// arrow')})" in whole.frames
    assert "start it with" not in run.stderr


@each_node
def test_inlined_functions_and_their_lines(tour, script, tmp_path):
    command, path = tour(1, "inlined"), tmp_path / "p.pb.gz"
    found = record("--annotate", "-o", path, "--", *command).folded.through("wrapper_[i]")
    assert found.total > 300
    # The two loops are not compiled alike, so their turns do not give their shares.
    grind, polish = (found.share(f"{name}_[i]") for name in ("grind", "polish"))
    assert grind > polish > 0.03 and grind + polish > 0.9
    lines, totals = go_pprof(path, "-lines"), go_pprof(path)
    for name in ("grind", "polish", "wrapper", "inlined"):
        assert lines[f"{name} {script}:{line_of(f'// {name}')}"][0] > 0.8 * totals[name][0], lines
    plain = record("--no-inline", "--annotate", "--", *tour(0.5, "inlined")).folded
    assert plain.through("visit_[j]") and not [f for f in plain.frames if "_[i]" in f]


@with_tiers("Ignition", "Sparkplug", "Maglev")
def test_lines_of_calls_in_the_lower_tiers(tier, tour, script, tmp_path):
    """A stack trace makes V8 keep the lines of these functions."""
    record("-o", tmp_path / "p.pb.gz", "--", *tour(0.7, "exceptions", tier=tier))
    lines, totals = go_pprof(tmp_path / "p.pb.gz", "-lines"), go_pprof(tmp_path / "p.pb.gz")
    for name, call in (("exceptions", r"raise\(12"), ("raise", r"raise\(depth - 1")):
        assert lines[f"{name} {script}:{line_of(call)}"][0] > 0.9 * totals[name][0], lines
    assert any("node:internal/modules/cjs/loader:" in place for place in lines)


@each_node
def test_second_mapping_of_its_code_is_not_taken_for_the_loaders(program, tour, script, tmp_path):
    """The lines of Sparkplug's code need a table in the binary's data."""
    library = program("node/second_mapping.c", "-shared", "-fPIC", name="second_mapping.so")
    command = "env", f"LD_PRELOAD={library}", *tour(600, "exceptions", tier="Sparkplug")
    with running(*command) as node:
        wait_for_cpu(0.5, node.pid)
        record_for(0.5, [node.pid], "-p", node.pid, "-o", tmp_path / "p.pb.gz")
    lines, totals = go_pprof(tmp_path / "p.pb.gz", "-lines"), go_pprof(tmp_path / "p.pb.gz")
    line = line_of(r"raise\(12")
    assert lines[f"exceptions {script}:{line}"][0] > 0.9 * totals["exceptions"][0], lines


@each_node
@pytest.mark.parametrize("flag", ["--no-compilation-cache", "--stress-compaction"])
def test_what_is_collected_never_gives_its_name_to_the_next(tour, flag, tmp_path):
    """A plugin's name, and that of its pattern, begin as that of the function that runs it."""
    command = tour(2.5, "churn", flags=["--expose-gc", flag])
    folded = record("-o", tmp_path / "p.pb.gz", "--", *command).folded
    seen = set()
    for stack in folded.stacks:
        names = set(re.findall(r"(?:;plugin|\|)([EO]\d+)", ";".join(stack)))
        for turn in {"even", "odd"} & set(stack) if names else ():
            assert [name[0] for name in names] == [turn[0].upper()], stack
            seen |= names
    assert len(seen) >= 10, folded
    assert any(" plugins.js:" in place for place in go_pprof(tmp_path / "p.pb.gz", "-lines"))


@each_node
def test_worker_threads_and_cluster_workers(tour):
    """The threads share the CPU time that ends them."""
    threads = record("--", *tour(1.2, "workers", "split", "inlined")).folded
    for case in ("split", "inlined"):
        found = passing(threads, *VISIT, *CASES[case])
        assert found.total > 50 and found.share("start_thread") > 0.99, threads
    forks = record("--group-by", "pid", "--", *tour(0.4, "cluster", "split")).folded
    assert len(passing(forks, *VISIT, *CASES["split"]).roots) == 2, forks


@each_node
def test_short_scripts_keep_their_names(tour):
    """Once its binary has been read, which the first run gives time for."""
    script = '"$@" 1 garbage && for i in 1 2 3 4 5 6; do "$@" 0.05 split; done'
    folded = record("--", "sh", "-c", script, "sh", *tour()).folded
    assert passing(folded, *VISIT, *CASES["split"]).total > 0.5 * 6 * 50, folded


@each_node
@pytest.mark.alone
def test_short_command_is_read_before_it_runs(node, script, folder):
    """A busy host would not read it in the time that this may take."""
    launcher = folder / f"{node}-launcher"
    launcher.write_text(f"#!/usr/bin/env -S node --no-warnings\nrequire({str(script)!r});")
    launcher.chmod(0o755)
    env = {**os.environ, "PATH": f"{node.path.parent}:{os.environ['PATH']}"}
    folded = record("--", launcher, 0.1, "split", env=env).folded
    assert passing(folded, *VISIT, *CASES["split"]).total > 40, folded


@each_node
def test_stripped_copy_under_another_name(node, script, folder):
    """Its builtins keep the names that their symbols had."""
    copy = folder / f"{node}-stripped"
    sh("llvm-strip", "-o", copy, node.engine)
    if node.engine == node.path:
        command = [copy]
    else:
        link = shutil.copy(node.path, folder / f"{node}-app")
        command = [*node.with_engine(copy), "env", f"LD_LIBRARY_PATH={node.engine.parent}", link]
    folded = record("--", *command, "--no-opt", script, 0.6, "callbacks", "split").folded
    builtins = {frame for frame in folded.frames if frame.startswith("Builtins_")}
    symbols = set(re.findall(r"Builtins_\w+", sh("sh", "-c", 'nm "$0" 2>&1', node.engine)))
    assert folded.whole > 0.99 and passing(folded, *VISIT, *CASES["split"]).total > 100
    assert {"Builtins_JSEntry", "Builtins_ArrayTimSort", "Builtins_ArrayForEach"} <= builtins
    assert builtins <= symbols or not symbols  # Debian's is stripped already


@each_node
def test_wall_and_off_cpu(tour):
    with running(*tour(600, "nap"), stdout=subprocess.PIPE) as napping:
        napping.stdout.readline()
        waits = record("--off-cpu", "-d", 1, "-p", napping.pid, rate=()).folded
        with running(*tour(600, "split")) as busy:
            pids = f"{napping.pid},{busy.pid}"
            folded = record_for(1.5, [busy.pid], "--wall", "-p", pids).folded
    assert waits.through(*VISIT, "nap").total > 500_000, waits
    assert folded.through(*VISIT, "nap").through("[off-cpu]").total > 500_000
    assert folded.through(*VISIT, *CASES["split"]).without("[off-cpu]").total > 100_000


@each_node
def test_another_users_container_from_the_service(tour, folder, cgroup):
    """With the unit's capabilities. One process runs already, and one comes and goes."""
    agents, prefix = as_the_service(folder)

    def start(*arguments):
        return [*cgroup.enter(), *contained(*AS_NOBODY, *tour(*arguments))]

    with running(*start(600, "deep")):
        wait_for_cpu(0.3, cgroup)
        with Agent(agents, "--cgroup", cgroup.path, prefix=prefix) as agent:
            sh(*start(1, "split"))
            agent.wait_for("dumps_total", 2)
            agent.finish()
    folded = sum_of(agent.files())
    assert not agent.warnings and folded.whole > 0.98 and named_share(folded) > 0.98, folded
    assert all(folded.through(*VISIT, *CASES[case]).total > 100 for case in ("deep", "split"))


@each_node
def test_running_process_needs_no_advice(tour):
    with running(*tour(600, "split")) as busy:
        wait_for_cpu(0.3, busy.pid)
        run = record_for(0.5, [busy.pid], "-p", busy.pid)
        checks = json.loads(stacktally("check", "--json", "-p", busy.pid).stdout)["checks"]
    (check,) = [check for check in checks if check["name"] == "runtime"]
    assert check["status"] == "ok" and "runs V8" in check["detail"]
    assert run.folded.share(*VISIT) > 0.95


@each_node
def test_whole_host_waits_for_the_binary_that_it_began_to_read(tour):
    """That takes longer than the start waits, and the process is first read meanwhile."""
    script = f'{shlex.join(map(str, tour(600, "split")))} & sleep 1; exec "$@"'
    folded = record("-d", 2, prefix=[*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"]).folded
    assert folded.through(*VISIT) and not folded.through("[jit]", "[jit]", "[jit]"), folded


@each_node
def test_functions_are_spelled_as_from_a_perf_map(node, tour, folder):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    flags += ["--no-maglev-inlining"] * (node.major >= MAGLEV_SINCE)
    command = tour(0.7, "names", flags=[*flags, "--no-logfile-per-isolate", "--logfile=/dev/null"])

    def heaviest(*prefix):
        found = record("--", *prefix, *contained(*command)).folded.through("fib")
        stack = max(found.stacks, key=found.stacks.get)
        return {f for f in stack[stack.index("Module._compile") :] if not f.startswith("Builtin")}

    assert heaviest() == heaviest(*node.disguised(folder)) >= {*VISIT, *CASES["names"]}


@each_node
def test_unknown_version(node, tour, folder):
    run = record("--", *node.disguised(folder), *tour(0.5, "split"))
    (warning,) = run.warnings
    assert "V8 1" in warning and "only its native frames" in warning
    assert run.folded.through("[jit]") and "fib" not in run.folded.frames
