"""Perf maps and jitdumps: Node's, a JVM's, and those of a JIT of our own whose maps can be anything."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.agent import Agent, sum_of, until
from harness.clocks import wait_for_cpu
from harness.folded import Folded, margin
from harness.java import Jdk
from harness.node import Node
from harness.programs import PERF, WORKLOADS, sh
from harness.run import (
    Recorder,
    contained,
    record,
    record_for,
    refusal,
    report,
    running,
    stacktally,
)

NODE_FLAGS = ["--perf-basic-prof-only-functions", "--interpreted-frames-native-stack"]
FRAME_POINTER = "-XX:+PreserveFramePointer"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
FIB = "long Busy.fib(int, java.lang.String[])"
DEPTH = 300


@pytest.fixture(scope="module")
def jitter(program, folder):
    return shutil.copy(program("jitter.c"), folder)


@pytest.fixture(scope="module")
def script(folder):
    return shutil.copy(WORKLOADS / "busy.js", folder)


@pytest.fixture(scope="module")
def java(folder):
    """A JVM of a version that is not known, so that only its map can name its code."""
    jdk = Jdk()
    sh(jdk.bin / "javac", "-d", folder, WORKLOADS / "Busy.java")
    return lambda seconds, *flags, user=(): [
        *[*jdk.disguised(folder), *user, jdk.bin / "java", *flags],
        *["-cp", folder, "Busy", seconds],
    ]


def other_warnings(run):
    (known,) = [line for line in run.warnings if "Java 99" in line]
    return [line for line in run.warnings if line != known]


def names_under(folded, turn):
    """What the generated frames were called, and how often."""
    found = {}
    for stack, count in folded.through(turn).through("callback").stacks.items():
        start = stack.index(turn) + 1
        (name,) = set(stack[start : start + DEPTH])
        assert stack[1] == "_start" and stack[start + DEPTH] == "callback"
        found[name] = found.get(name, 0) + count
    return found


def advice(pid):
    checks = json.loads(stacktally("check", "--json", "-p", pid).stdout)["checks"]
    return " ".join(check["remedy"] for check in checks if check["name"] == "runtime")


@pytest.mark.parametrize("flags", [NODE_FLAGS, ["--perf-prof", NODE_FLAGS[1]]], ids=["map", "dump"])
@pytest.mark.parametrize("known", [True, False], ids=["known", "unknown"])
def test_node(script, folder, flags, known):
    prefix = [] if known else Node().disguised(folder)
    run = record("--", *prefix, *contained("node", *flags, script, 2))
    # Newer versions name the main thread, and so the process.
    folded = run.folded.where(lambda stack: stack[0] in ("node", "MainThread", "node-MainThread"))
    found = folded.through("fib")
    assert folded.whole >= 0.97 and found.total > 0.7 * folded.total, folded
    assert found.share("Module._compile", "(anonymous busy.js:1)", "main") >= 0.97
    assert found.share("heavy") == pytest.approx(0.75, abs=margin(0.75, found.total))
    assert {frame for frame in folded.frames if "fib" in frame} == {"fib"}  # of every tier
    assert len(run.warnings) == (not known) and "start it with" not in run.stderr


@pytest.mark.parametrize("name", ["node", "app"])
def test_unknown_node_without_its_flags(script, folder, tmp_path, name):
    real = Node()
    (tmp_path / name).touch()
    rename = ["sh", "-c", 'mount --bind "$0" "$1" && exec "$@"', real.path, tmp_path / name]
    env = {**os.environ, "LD_LIBRARY_PATH": real.engine.parent}
    with running(*real.disguised(folder), *rename, script, 600, env=env) as node:
        wait_for_cpu(0.1, node.pid)
        run = record_for(1, [node.pid], "-p", node.pid)
        assert all(flag in said for flag in NODE_FLAGS for said in (run.stderr, advice(node.pid)))
    assert run.folded.through("[jit]") and "fib" not in run.folded.frames


@pytest.mark.parametrize("user", [[], AS_NOBODY], ids=["root", "nobody"])
def test_java(java, user):
    command = contained(*java(600, FRAME_POINTER, user=user))
    with running(*command, stdout=subprocess.PIPE) as outer:
        outer.stdout.readline()
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        run = record_for(3, [pid], "--jvm-attach", "-p", pid)
        assert not list(Path(f"/proc/{pid}/root/tmp").glob(".attach_pid*"))
        os.set_blocking(outer.stdout.fileno(), False)
        assert outer.poll() is None and not outer.stdout.read()  # no dump of its threads
        time.sleep(1.1)  # past the doubt in a file's time
        later = record_for(0.3, [pid], "-p", pid)
    assert later.folded.through(FIB) and "--jvm-attach" in later.stderr  # that map is old now
    running_java = run.folded.through("JavaMain")
    assert run.folded.whole >= 0.97 and running_java.total > 300, run.folded
    assert running_java.share(FIB, FIB) >= 0.95 and not other_warnings(run), running_java


def test_java_from_its_start_to_its_end(java):
    """A JVM that is signalled too early dies, which the status would show."""
    run = record("--jvm-attach", "--", *contained(*java(3, FRAME_POINTER)))
    assert run.folded.through(FIB).total > 300 and not other_warnings(run)


def test_java_without_its_flags(java):
    with running(*java(600), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        run = record_for(1, [process.pid], "-p", process.pid)
        for said in (run.stderr, advice(process.pid)):
            assert FRAME_POINTER in said and "--jvm-attach" in said
        assert not Path(f"/tmp/.java_pid{process.pid}").exists()
    assert not other_warnings(run) and not run.folded.through("[jit]").without("[truncated]")


def test_paused_java_is_asked_when_it_wakes(java):
    with running(*contained(*java(600, FRAME_POINTER)), stdout=subprocess.PIPE) as outer:
        outer.stdout.readline()
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        os.kill(pid, signal.SIGSTOP)
        with Recorder("--wall", "--jvm-attach", "-p", pid) as recorder:
            time.sleep(5)
            os.kill(pid, signal.SIGCONT)
            wait_for_cpu(2, pid)
            run = recorder.finish(signal.SIGINT)
        os.set_blocking(outer.stdout.fileno(), False)
        assert not outer.stdout.read()  # no dump of its threads
    assert run.folded.through(FIB) and not other_warnings(run)


def test_java_that_refuses_to_be_asked(java):
    run = record("--jvm-attach", "--", *contained(*java(1, "-XX:+DisableAttachMechanism")))
    (warning,) = other_warnings(run)
    assert "DisableAttachMechanism" in warning


def test_only_a_jvm_is_asked(jitter):
    run = record("--jvm-attach", "--", *contained(jitter, 0.5, "map", "a"))
    assert set(names_under(run.folded, "first_turn")) == {"a"} and not run.warnings


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_replaced_code_never_has_the_wrong_name(jitter, kind):
    folded = record("--", *contained(jitter, 4, kind, "old", "new")).folded
    for turn, name in [("first_turn", "old"), ("later_turn", "new")]:
        found = names_under(folded, turn)
        assert set(found) <= {name, "[jit]"} and found[name] > 300, found


def test_name_with_a_semicolon_is_one_frame(jitter):
    name = "Ljava/lang/String;::hashCode([Ljava/lang/Object;)I"
    run = record("--annotate", "--", *contained(jitter, 0.5, "map", name))
    (found,) = names_under(run.folded, "first_turn")
    assert "::hashCode" in found and found.endswith(")I_[j]")


def test_two_processes_with_one_pid(jitter):
    both = " & ".join(shlex.join(contained(jitter, "0.5", "map", n)) for n in ("left", "right"))
    found = names_under(record("--", "sh", "-c", both + "; wait").folded, "first_turn")
    assert set(found) == {"left", "right"} and min(found.values()) > 200


BAD_MAPS = {
    "malformed": ("printf 'x y z\\n12\\n\\0\\0\\n' > perf-1.map", "map", "3 malformed", "good"),
    "huge": ("truncate -s 50G perf-1.map", "map", "too large", "[jit]"),
    "foreign": ("touch perf-1.map; chown 4321 perf-1.map", "map", "another user", "[jit]"),
    "fifo": ("mkfifo perf-1.map", "silent", "not a regular file", "[jit]"),
    "link": ("touch other; ln -s other perf-1.map", "map", "not a regular file", "[jit]"),
}


@pytest.mark.parametrize("case", BAD_MAPS)
def test_bad_map_costs_only_its_names(jitter, case):
    before, kind, warning, name = BAD_MAPS[case]
    if case == "foreign":
        before += "; chmod 755 /tmp"  # or the kernel may refuse to open another's file there
    run = record("--", *contained(jitter, 0.5, kind, "good", before=f"{{ {before}; }}"))
    assert len(run.warnings) == 1 and warning in run.warnings[0], run.warnings
    assert set(names_under(run.folded, "first_turn")) == {name}


def test_map_of_an_earlier_process_is_not_taken(jitter):
    """Without address randomisation, the second run has its code where the first had."""
    fixed = ["setarch", "-R", jitter]
    first = f"setarch -R {jitter} 0 map stale && mv perf-*.map perf-1.map"
    for age, name in [("1 hour", "[jit]"), ("-1 hour", "stale")]:
        before = f"{first} && touch -d '{age} ago' perf-1.map"
        run = record("--", *contained(*fixed, 0.3, "silent", "a", before=before))
        assert set(names_under(run.folded, "first_turn")) == {name}


def test_intervals_keep_names_and_let_go_of_ended_processes(jitter, tmp_path, cgroup):
    with Agent(tmp_path, "--cgroup", cgroup.path) as agent:
        for name in ("one", "two"):
            sh(*cgroup.enter(), *contained(jitter, 1.5, "map", name))
        until(lambda: not [d for d in agent.descriptors() if d == "/" or "perf-" in d])
        agent.finish()
    assert set(names_under(sum_of(agent.files()), "first_turn")) == {"one", "two"}


def test_perf_data(jitter, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data = tmp_path / "perf.data"
    # Below these frames, the loader's lazy binding does not fit in perf's default of 8 KiB.
    perf = [*PERF, "record", "-q", "-e", "cpu-clock", "--call-graph", "dwarf,16384", "-o", data]
    pid = sh(*perf, "sh", "-c", f"echo $$; exec {jitter} 0.3 map compiled").strip()
    try:
        assert set(names_under(Folded.parse(report(data)), "first_turn")) == {"compiled"}
    finally:
        os.unlink(f"/tmp/perf-{pid}.map")


def test_options_that_need_user_frames():
    assert "-K" in refusal("record", "-K", "--jvm-attach", "--", "true", status=2)
