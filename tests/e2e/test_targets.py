"""Only what was asked for is sampled, and all of it."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import STACKTALLY
from harness.folded import Folded
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE, Recorder, Recording, record, record_for, running


@pytest.fixture
def outsider(program):
    with running(program("trickle.c", name="outsider")) as process:
        yield process


@pytest.fixture
def family(program):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(program("family.c"), 0.4, **pipes) as process:
        process.second = int(process.stdout.readline())
        yield process


def record_family(family, *args):
    with Recorder(*args) as recorder:
        family.stdin.close()
        return recorder.finish()


def assert_each_burnt(folded, functions, seconds):
    """On a shared CPU, whether a tick finds a task running is a matter of chance."""
    expected = 999 * seconds
    for function in functions:
        assert folded.through(function).total == pytest.approx(expected, abs=5 * expected**0.5)


def test_pid_with_threads_and_later_children(family, outsider):
    run = record_family(family, "-p", family.pid)
    assert run.folded.roots <= {"family", "second"}
    assert_each_burnt(run.folded, ["first_thread", "late_thread", "late_child"], 0.4)
    assert run.stats["other_tasks"] > 0


def test_thread_with_what_it_starts(family, outsider):
    run = record_family(family, "-t", family.second, "--group-by", "thread")
    assert run.folded.roots == {"second", "late"}
    assert not run.folded.through("first_thread")
    assert_each_burnt(run.folded, ["late_thread", "late_child"], 0.4)


def test_several_pids(program, outsider):
    split = program("split.c")
    with running(split, 600) as one, running(split, 600) as two:
        run = record("-d", "500ms", "-p", f"{one.pid},{two.pid}", "--group-by", "pid")
    assert run.folded.roots == {str(one.pid), str(two.pid)}
    assert run.stats["duration_ns"] >= 500_000_000


@pytest.mark.parametrize("spelling", ["folder", "relative", "as_in_proc"])
def test_cgroup_with_descendants(program, cgroup, outsider, spelling):
    name = {
        "folder": cgroup.path,
        "relative": cgroup.path.name,
        "as_in_proc": f"/{cgroup.path.name}",
    }
    with Recorder("--cgroup", name[spelling], "--group-by", "process,cgroup") as recorder:
        sh(*cgroup.enter("made/later"), program("split.c"), 0.5)
        run = recorder.finish(signal.SIGINT)
    assert run.folded.roots <= {"split", "sh"}
    assert {stack[1] for stack in run.folded.stacks} == {f"/{cgroup.path.name}/made/later"}
    assert_each_burnt(run.folded, ["main"], 0.5)


def test_run_ends_with_its_cgroup(program, cgroup):
    with Recorder("--cgroup", cgroup.path) as recorder:
        sh(*cgroup.enter(), program("split.c"), 0.2)
        cgroup.path.rmdir()
        assert recorder.finish().folded.through("main", "heavy")


def test_timed_run_survives_the_restart_of_its_cgroup(program, cgroup):
    with Recorder("-d", "1h", "--cgroup", cgroup.path) as recorder:
        cgroup.path.rmdir()
        time.sleep(0.3)
        sh(*cgroup.enter(), program("split.c"), 1)
        assert recorder.finish(signal.SIGINT).folded.through("main").total > 500


def test_run_lasts_while_a_followed_child_does(program):
    script = f"read go; {program('split.c')} 1 &"
    with running("sh", "-c", script, stdin=subprocess.PIPE) as parent:
        run = record_family(parent, "-p", parent.pid)
    assert_each_burnt(run.folded, ["main"], 1)
    assert "every target has ended" in run.stderr


def test_cpu_list(program):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    script = f'taskset -c {first} "$0" 0.5 & taskset -c {second} "$1" 0.5; wait'
    programs = [program("split.c", name="outsider"), program("split.c")]
    run = record("-C", second, "--", "sh", "-c", script, *programs)
    assert "outsider" not in run.folded.roots
    assert_each_burnt(run.folded.of("split"), ["main"], 0.5)


def test_command_from_its_first_instruction(program, outsider):
    """The first instruction always faults its page in, so that event cannot miss it."""
    static = program("split.c", "-static")
    run = record("-U", "--", static, 0, rate=("-e", "page-faults", "-c", 1))
    assert run.folded.roots == {"split"}
    assert ("split", "_start") in run.folded.stacks


def test_reused_pid_is_no_target(program, tmp_path):
    """In a namespace of our own, the next PID can be chosen."""
    script = """
        mkfifo said; sleep 600 & old=$!
        "$2" & "$0" record -v -F 999 -p $old,$! -o p.folded 2> said & recorder=$!
        exec 3< said; while read -r line <&3; do case $line in *sampling*) break; esac; done
        kill $old; wait $old
        until echo $((old - 1)) > /proc/sys/kernel/ns_last_pid; "$1" 0.5 & test $! = $old; do
            wait $!  # a parser was started just then, and has taken the PID
        done
        wait $old; kill $recorder; cat <&3; wait $recorder
    """
    programs = [program("split.c"), program("trickle.c")]
    sh(*OWN_PID_NAMESPACE, "sh", "-c", script, STACKTALLY, *programs, cwd=tmp_path)
    assert Folded.parse((tmp_path / "p.folded").read_text()).roots - {"sleep"} == {"trickle"}


def whole_host(folder, script, *args):
    """Records all of a new PID namespace while `script` runs in it."""
    wrapper = f"""
        mkfifo said; "$0" record -v -F 999 -o p.folded --stats stats "$@" 2> said & recorder=$!
        exec 3< said; while read -r line <&3; do case $line in *sampling*) break; esac; done
        {script}
        kill $recorder; cat <&3; wait $recorder
    """
    said = sh(*OWN_PID_NAMESPACE, "sh", "-c", wrapper, STACKTALLY, *args, cwd=folder)
    return Recording.checked(*(Path(folder, n).read_text() for n in ("p.folded", "stats")), said)


def test_whole_host_is_what_the_namespace_sees(program, tmp_path):
    direct, nested = program("split.c"), program("split.c", name="nested")
    script = f"{direct} 0.5; unshare --pid --fork {nested} 0.5"
    with running(program("split.c", name="outsider"), 600):
        run = whole_host(tmp_path, script, "--group-by", "process,pid")
    assert not run.folded.roots & {"outsider", "swapper"}
    assert_each_burnt(run.folded.of("split"), ["main"], 0.5)
    assert_each_burnt(run.folded.of("nested"), ["main"], 0.5)
    (pid,) = {stack[1] for stack in run.folded.of("nested").stacks}
    assert 1 < int(pid) < 200  # as our namespace numbers it, not its own or the host's
    assert run.stats["outside_namespace"] > 500
    assert "outside this PID namespace" in run.stderr


@pytest.mark.alone
def test_idle(tmp_path):
    script = """
        idle() { awk '{ print $5; exit }' /proc/stat; }
        goal=$(($(idle) + 50)); while [ $(idle) -lt $goal ]; do sleep 0.1; done
    """
    run = whole_host(tmp_path, script, "--idle")
    assert run.folded.of("swapper").through("do_idle")
    assert run.stats["idle"] == 0


def test_pids_as_pgrep_gives_them(program):
    split = program("split.c")
    with running(split, 600) as one, running(split, 600) as two:
        pids = [one.pid, two.pid]
        run = record_for(0.1, pids, "-g", "-p", *pids, "--group-by", "pid")
    assert run.folded.roots == set(map(str, pids))


def test_command_only_times_a_run_of_the_whole_host(program, tmp_path):
    script = '"$1" 600 & "$0" record -ag --call-graph dwarf,8192 -o - -- "$2" 0.2'
    programs = [program("split.c", name="outsider"), program("split.c")]
    text = sh(*OWN_PID_NAMESPACE, "sh", "-c", script, STACKTALLY, *programs)
    assert Folded.parse(text).roots >= {"outsider", "split"}


def test_sleep_as_a_command_points_to_the_duration():
    assert "give -d 0.01 in its place" in record("--", "sleep", "0.01").stderr
    assert "-d 0.01" not in record("--off-cpu", "--", "sleep", "0.01").stderr
