"""--name, --uid, --unit, --pod and --container NAME, which also choose what is yet to come."""

import os
import re
import secrets
import signal
from pathlib import Path

import pytest

from harness.agent import Agent, sum_of
from harness.clocks import until, wait_for_cpu
from harness.folded import Folded
from harness.host import finish, interrupt, own_host
from harness.programs import sh
from harness.run import child_named, descendants, record, refusal, running, stacktally
from harness.sshd import ssh_server

WRITES = ["-e", "syscalls:sys_enter_write"]
KINDS = ["name", "uid", "unit", "pod", "container"]


@pytest.fixture
def host(cgroup):
    with own_host(cgroup) as made:
        yield made


@pytest.fixture
def choice(request, host):
    """The option, and what makes the command for a new match, or for something that nearly is."""
    kind = request.param

    def pod(namespace, name):
        return f"{host.pod(namespace, name)}/cri-containerd-{secrets.token_hex(32)}.scope"

    def command(matches, *words):
        unit = "web.service/inner" if matches else "web2.service"
        group = {
            "unit": lambda: f"{secrets.token_hex(4)}.slice/{unit}",
            "pod": lambda: pod("shop" if matches else "test", "web-0"),
            "container": lambda: host.docker("web" if matches else "web2"),
        }.get(kind, lambda: "plain")()
        user = ["setpriv", f"--reuid={1 if matches else 65533}"] * (kind == "uid")
        return host.command(group, *user, *words)

    # Not nobody, as whom the profiler's own parsers run.
    value = {"name": "w[a-c]nt*d", "uid": "daemon", "pod": "shop/web-*"}.get(kind, "web")
    # A container's name must be a running one's.
    with running(*command(kind == "container", "sleep", 600)) as first:
        until(lambda: child_named(first.pid, "sleep"))
        yield [f"--{kind}", value], command


def of_kinds(*kinds):
    return pytest.mark.parametrize("choice", kinds or KINDS, indirect=True)


def both(program, source):
    return program(source, name="wanted"), program(source, name="unwanted")


@of_kinds()
def test_later_match_has_every_hit_and_others_none(host, choice, program):
    """The profiler is stopped meanwhile, so userspace has no say until all is over."""
    (option, command), (wanted, unwanted) = choice, both(program, "caller.c")
    alone = record(*WRITES, "--", wanted, "split", 100, rate=()).folded.total
    with host.recorder(*option, *WRITES, rate=()) as recorder:
        profiler = descendants(recorder.process.pid)
        for pid in profiler:
            os.kill(pid, signal.SIGSTOP)
        for matches in (False, True, False, True):
            sh(*command(matches, wanted if matches else unwanted, "split", 100))
        for pid in [*profiler, recorder.process.pid]:
            os.kill(pid, signal.SIGCONT)
        folded = finish(recorder).folded
    assert folded.roots - {"sh"} == {"wanted"} and folded.of("wanted").total == 2 * alone > 0


@of_kinds()
def test_running_and_later_matches_are_sampled(host, choice, program):
    (option, command), (wanted, unwanted) = choice, both(program, "split.c")
    with (
        running(*command(True, wanted, 600)) as old,
        running(*command(False, unwanted, 600)) as other,
    ):
        pids = [until(lambda: child_named(old.pid, "wanted"))]
        pids += [until(lambda: child_named(other.pid, "unwanted"))]
        with host.recorder(*option, "--group-by", "process,pid") as recorder:
            wait_for_cpu(0.1, *pids)
            sh(*command(False, unwanted, 0.1))
            sh(*command(True, wanted, 0.1))
            run = finish(recorder)
    assert len({stack[1] for stack in run.folded.of("wanted").stacks}) == 2
    assert "unwanted" not in run.folded.roots and run.stats["other_tasks"] > 0


@of_kinds("name", "pod")
@pytest.mark.parametrize("mode", ["--off-cpu", "--wall"])
def test_waits(host, choice, program, mode):
    (option, command), (wanted, unwanted) = choice, both(program, "sleeper.c")
    with host.recorder(*option, mode) as recorder:
        sh(*command(False, unwanted, "naps", 5))
        sh(*command(True, wanted, "naps", 5))
        folded = finish(recorder).folded
    assert folded.roots - {"sh"} == {"wanted"} and folded.through("main")


@of_kinds()
def test_match_that_is_asleep_already(host, choice, folder):
    option, command = choice
    for name in ("wanted", "unwanted"):
        sh("ln", "-sf", "/bin/sleep", folder / name)
    with (
        running(*command(True, folder / "wanted", 600)) as one,
        running(*command(False, folder / "unwanted", 600)) as other,
    ):
        until(lambda: child_named(one.pid, "wanted") and child_named(other.pid, "unwanted"))
        with host.recorder(*option, "--off-cpu", "-d", "0.3") as recorder:
            assert recorder.finish().folded.roots - {"sleep"} == {"wanted"}


@of_kinds("name", "unit")
def test_uprobes_go_only_into_matches(host, choice, program):
    (option, command), (wanted, unwanted) = choice, both(program, "caller.c")
    options = ["-e", "uprobe:libc:write", "--group-by", "process"]

    def is_probed(pid):
        """A probe gives the process its own copy of a page of code."""
        smaps = Path(f"/proc/{pid}/smaps").read_text()
        return re.search(r"r-xp .*/libc\.so.*\n(?:.*\n)*?Anonymous: +(\d+)", smaps)[1] != "0"

    with (
        host.recorder(*option, *options, rate=()) as recorder,
        running(*command(False, unwanted, "split", 10**12)) as other,
        running(*command(True, wanted, "split", 10**12)) as one,
    ):
        match = until(lambda: child_named(one.pid, "wanted"))
        bystander = until(lambda: child_named(other.pid, "unwanted"))
        wait_for_cpu(0.05, match, bystander)
        until(lambda: is_probed(match), "the probe")
        wait_for_cpu(0.1, match)
        assert not is_probed(bystander)
        assert finish(recorder).folded.roots - {"sh"} == {"wanted"}


def test_rules_add_to_other_targets(host, program):
    names = ["listed", "named", "of_unit", "none"]
    splits = {name: program("split.c", name=name) for name in names}
    host.cgroup.enter("listed")
    options = ["--cgroup", host.cgroup.path / "listed", "--name", "named", "--unit", "w*.service"]
    with host.recorder(*options) as recorder:
        for name, group in zip(names, ["listed/new", "a", "web.service", "b"], strict=True):
            host.run(group, splits[name], 0.1)
        assert finish(recorder).folded.roots - {"sh"} == set(names[:3])


def test_continuous_mode_follows_a_unit_that_comes_later(host, program, tmp_path):
    wanted, unwanted = both(program, "split.c")
    with Agent(tmp_path, "--unit", "web", prefix=host.prefix) as agent:
        assert "no process has such a name, user, unit or pod yet" in agent.said
        for number in range(2):
            host.run(f"other{number}.service", unwanted, 0.1)
            host.run("web.service", wanted, 0.1)
            (host.cgroup.path / "web.service").rmdir()
            count = len(agent.files())
            until(lambda count=count: len(agent.files()) > count)
        interrupt(agent.process)
        stats = agent.finish(None)
    folded = sum_of(agent.files())
    assert folded.roots - {"sh"} == {"wanted"} and folded.total == stats["samples"]


def test_top(host, program):
    wanted = program("split.c", name="wanted")
    unwanted = program("split.c", "-DHEAVY=other", name="unwanted")
    options = ["--batch", "-a", "--name", "wanted", "--", "sh", "-c", '"$0" 0.2; "$1" 0.2']
    done = stacktally("top", *options, unwanted, wanted, prefix=host.prefix)
    assert " heavy " in done.stdout and " other " not in done.stdout, done.stderr


def test_on_another_host(program, tmp_path):
    name = f"far{secrets.token_hex(4)}"
    options = ["--host", "server", "-F", 999, "-ag", "--name", name, "--", "sh", "-c"]
    splits = [program("split.c"), program("split.c", name=name)]
    with ssh_server(tmp_path) as env:
        done = stacktally("record", *options, '"$0" 0.1; "$1" 0.1', *splits, env=env)
    assert Folded.parse(done.stdout).roots == {name}, done.stderr


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        (["--uid", "no such user"], 1, "no user 'no such user'"),
        (["--name", "*longer-than-any-name"], 2, "only 15 bytes"),
        (["--container", "no-such-name"], 1, "no running container has the name"),
        (["--name", "x", "--idle"], 2, "belongs to no target"),
        (["--call-graph", "./app"], 2, "fp, dwarf or lbr"),
    ],
)
def test_refusals(host, options, status, said):
    assert said in refusal("record", "-d", 1, *options, status=status, prefix=host.prefix)
