"""The package's unit, and the image as the DaemonSet runs it, profile redis on Debian's kernels."""

import json
import re

import pytest

from harness.agent import sum_of

SYS_ADMIN, SYS_RESOURCE = 1 << 21, 1 << 24
RUNS = [(kernel, name) for kernel in ("6.1", "5.10") for name in ("service", "pod")]
RUNS += [("6.1", "service_4"), ("6.1", "pod_4")]
HOTPLUG = [("2-cpus", "service"), ("2-cpus", "pod")]


def of_runs(runs):
    return pytest.mark.parametrize("node, name", runs, indirect=["node"])


def dumps_of(node, name):
    return sum_of(node.folder.glob(f"{name}/*.folded"))


def checks_that_fail(node, name):
    checks = json.loads(node.read(f"{name}.out"))["checks"]
    return [check for check in checks if check["status"] not in ("ok", "warn")]


@of_runs(RUNS)
def test_redis_has_whole_named_stacks(node, name):
    assert node.read(f"{name}.paranoid") == ("4\n" if name.endswith("_4") else "3\n")
    node.output(name)
    assert "warning" not in node.read(f"{name}.err")
    redis = dumps_of(node, name).of("redis-server")
    assert redis.total >= 200 and redis.whole > 0.97, redis.truncated
    serving = redis.through("main", "aeMain")
    assert serving.total > 0.9 * redis.total and not serving.without("_start"), redis
    assert serving.through("processCommand", "call") and serving.through("do_syscall_64")


@of_runs(HOTPLUG)
def test_cpu_that_comes_online_is_sampled(node, name):
    node.output(name)
    assert node.read(f"{name}.paranoid") == "3\n" and "1 offline CPU" in node.read(f"{name}.err")
    assert dumps_of(node, name).of("latecomer").total >= 20


@of_runs(RUNS + HOTPLUG)
def test_capabilities_for_the_start_are_given_up(node, name):
    threads = [
        dict(re.findall(r"^(\w+):\s*(.*)", f"Name:{text}", re.M))
        for text in node.read(f"{name}.threads").split("Name:")[1:]
    ]
    (opener,) = [thread for thread in threads if thread["Name"] == "stacktally-cpus"]
    assert int(opener["CapPrm"], 16) == SYS_ADMIN and opener["Seccomp"] == "2"
    others = [thread for thread in threads if thread is not opener]
    assert len(others) > len({thread["Tgid"] for thread in others}) > 1
    for thread in others:
        for kind in ("CapPrm", "CapEff", "CapInh", "CapAmb"):
            assert not int(thread[kind], 16) & (SYS_ADMIN | SYS_RESOURCE), thread
        assert thread["NoNewPrivs"] == "1"  # or an exec would bring them back


@of_runs([run for run in RUNS + HOTPLUG if "service" in run[1]])
def test_service_ran_once_and_stopped_well(node, name):
    said = set(node.read(f"{name}.unit").split())
    assert said == {"Result=success", "ExecMainStatus=0", "NRestarts=0"}


@of_runs([("6.1", "pod"), ("5.10", "pod")])
def test_check_passes_in_the_pod(node, name):
    assert node.output(f"{name}_check") and not checks_that_fail(node, f"{name}_check")


@pytest.mark.parametrize(
    "node, missing",
    [("5.10", "SYS_ADMIN"), ("6.1", "SYS_ADMIN"), ("5.10", "SYS_RESOURCE")],
    indirect=["node"],
)
def test_check_and_record_name_the_missing_capability(node, missing):
    (check,) = checks_that_fail(node, f"check_without_{missing}")
    assert node.read(f"check_without_{missing}.status") == "1\n"
    assert check["name"] == "privileges" and f"add CAP_{missing}" in check["remedy"]
    assert check["remedy"] in node.refusal(f"record_without_{missing}")


@pytest.mark.parametrize("node", ["6.1"], indirect=True)
def test_later_kernels_need_no_locked_memory(node):
    node.output("record_without_SYS_RESOURCE")
    assert not checks_that_fail(node, "check_without_SYS_RESOURCE")
