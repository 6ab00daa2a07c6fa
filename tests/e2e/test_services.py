"""Samples have the names that people use: of the service, the unit, the pod and the container."""

import json
import os
import secrets
import shutil
import subprocess

import pytest

from harness.agent import Agent, as_the_service
from harness.clocks import until
from harness.folded import Folded
from harness.host import finish, interrupt, own_host
from harness.ingest import Ingest
from harness.otlp import Receiver
from harness.programs import sh
from harness.run import record, report, running, stacktally

PYTHON = "/usr/bin/python3"
KEYS = "service,unit,namespace,pod_name,container_name"
NONE = "[unknown]"
MARKS = ["-e", "syscalls:sys_enter_getsid"]
SCRIPT = """
import os, sys
for _ in range({}): os.getsid(0)
if sys.argv[1:]: os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


@pytest.fixture(autouse=True)
def no_name_of_our_own(monkeypatch):
    monkeypatch.delenv("OTEL_SERVICE_NAME", raising=False)


@pytest.fixture
def host(cgroup):
    with own_host(cgroup) as made:
        yield made


@pytest.fixture
def split(program):
    return program("split.c")


def new_id():
    return secrets.token_hex(32)


def labels_of(folded, count=5):
    """Before and after main(), a process may be amid an execve or have lost its memory."""
    return {stack[:count] for stack in folded.through("main", "heavy").stacks}


def in_containerd(host, namespace, pod, name):
    group, id = host.pod(namespace, pod), new_id()
    host.write(f"/var/log/containers/{pod}_{namespace}_{name}-{id}.log")
    return f"{group}/cri-containerd-{id}.scope"


def engines_of(host):
    """Gives for each container its cgroup, and its service, namespace, pod and name."""
    found = {}
    pod = "checkout-7d9f8b6c5d-x2x9k"
    found[in_containerd(host, "shop", pod, "app")] = ("shop/checkout", "shop", pod, "app")

    group, id = host.pod("shop", "db-0"), new_id()  # so young that it has no log yet
    marks = {"annotations": {"io.kubernetes.cri.container-name": "postgres"}}
    host.write(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/config.json", marks)
    found[f"{group}/cri-containerd-{id}.scope"] = ("shop/db", "shop", "db-0", "postgres")

    group, id = host.pod("logs", "ship-b2x7q"), new_id()
    marks = {"annotations": {"io.kubernetes.container.name": "tail"}}
    host.write(f"/run/containers/storage/overlay-containers/{id}/userdata/config.json", marks)
    found[f"{group}/crio-{id}.scope/container"] = ("logs/ship", "logs", "ship-b2x7q", "tail")

    found[host.docker("web")] = ("web", NONE, NONE, "web")
    group = host.docker("ecs-mail-3-smtp-c6d1f0a2", {"com.amazonaws.ecs.container-name": "smtp"})
    found[f"ecs/{new_id()[:32]}/{group[-70:-6]}"] = ("smtp", NONE, NONE, "smtp")

    id = new_id()
    stored = [{"id": new_id(), "names": ["other"]}, {"id": id, "names": ["once"]}]
    host.write("/var/lib/containers/storage/overlay-containers/volatile-containers.json", stored)
    found[f"machine.slice/libpod-{id}.scope/container"] = ("once", NONE, NONE, "once")

    found[f"system.slice/docker-{new_id()}.scope"] = ("split", NONE, NONE, NONE)
    return found


@pytest.mark.parametrize("agent", ["root", "service", "pod"])
def test_containers_of_each_engine(host, split, folder, agent):
    """In a pod the agent has none of the host's folders, and finds them through PID 1."""
    hide = 'for each in /var/log /var/lib /run; do mount -t tmpfs none $each; done; exec "$@"'
    home, as_user = as_the_service(folder)
    prefix = {
        "root": [],
        "service": as_user,
        "pod": ["unshare", "-m", "sh", "-c", hide, "sh", *as_user],
    }
    containers = engines_of(host)
    for private in ("var/lib/docker", "var/lib/containers", "run/containerd", "var/log/pods"):
        (host.root / private).chmod(0o700)
    options = ["-f", "pprof", "--cgroup", host.cgroup.path]
    files = {"prefix": [*host.prefix, *prefix[agent]], "dumps": home / "dumps"}
    with Agent(home, *options, interval="1h", **files) as running_agent:
        for group in containers:
            host.run(group, split, 0.1)
        interrupt(running_agent.process)
        running_agent.finish(None)
    keys = "cgroup,service,namespace,pod_name,container_name"
    folded = Folded.parse(report(home / "dumps", "--group-by", keys))
    assert labels_of(folded) == {
        (f"/{host.cgroup.path.name}/{group}", *names) for group, names in containers.items()
    }


def test_store_that_buildah_has_written(host, split):
    """Podman keeps its containers with the same library."""
    store = ["--root", "/var/lib/containers/storage", "--storage-driver", "vfs"]
    sh(*host.prefix, "buildah", *store, "from", "--name", "real", "scratch")
    (made,) = json.loads(sh(*host.prefix, "buildah", *store, "containers", "--json"))
    with host.recorder("--group-by", "service") as recorder:
        host.run(f"machine.slice/libpod-{made['id']}.scope", split, 0.1)
        assert labels_of(finish(recorder).folded, 1) == {("real",)}


def test_moved_and_rootless_stores(host, split, tmp_path):
    moved, mine, forged = new_id(), new_id(), new_id()
    (tmp_path / "passwd").write_text("a:x:61001:1::/run/a:/bin/sh\nb:x:61002:1::/run/b:/bin/sh\n")
    (tmp_path / "storage.conf").write_text(
        '[storage]\n# graphroot = "/no"\ngraphroot = "/run/big"\n'
    )
    sh(*host.prefix, "mount", "--bind", tmp_path / "passwd", "/etc/passwd")
    sh(*host.prefix, "mount", "--bind", tmp_path, "/etc/containers")
    listed = "overlay-containers/containers.json"
    host.write(f"/run/big/{listed}", [{"id": moved, "names": ["moved"]}])
    own = f".local/share/containers/storage/{listed}"
    host.write(f"/run/a/{own}", [{"id": mine, "names": ["mine"]}], owner=61001)
    host.write(f"/run/b/{own}", [{"id": forged, "names": ["secret"]}], owner=61001)
    with host.recorder("--group-by", "service") as recorder:
        host.run(f"libpod-{moved}.scope", split, 0.1)
        for user, id in [(61001, mine), (61002, forged)]:
            host.run(f"user-{user}.slice/user@{user}.service/libpod-{id}.scope", split, 0.1)
        assert labels_of(finish(recorder).folded, 1) == {("moved",), ("mine",), ("split",)}


def test_name_outlives_its_container(host, split):
    group = host.docker("brief")
    (config,) = host.root.glob("var/lib/docker/containers/*/config.v2.json")
    os.utime(config, (1, 2))
    with host.recorder("--group-by", "container_name") as recorder:
        host.run(group, split, 0.1)
        until(lambda: config.stat().st_atime > 1, "a look at the container's file")
        shutil.rmtree(config.parent)
        (host.cgroup.path / group).rmdir()
        assert labels_of(finish(recorder).folded, 1) == {("brief",)}


def test_order_of_sources(host, tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT.format(1))
    job, named = [PYTHON, "-IS", tmp_path / "job.py"], ["env", "OTEL_SERVICE_NAME=a b=c"]
    nearly = ["env", "NO_OTEL_SERVICE_NAME=x", "OTEL_SERVICE_NAMES=x"]
    pod, web = in_containerd(host, "shop", "cart-0", "app"), host.docker("web").split("/")[1]
    with host.recorder(*MARKS, "--group-by", KEYS, rate=()) as recorder:
        host.run(pod, *named, *job)
        host.run(pod, "env", "OTEL_SERVICE_NAME=", *job)
        host.run(f"system.slice/up.service/{web[7:-6]}", *job)
        host.run("system.slice/cron.service/job", *job)
        host.run("user.slice/session-3.scope", *job)
        host.run("plain", *nearly, PYTHON, "-ISc", SCRIPT.format(1))
        folded = finish(recorder).folded
    assert {stack[:5] for stack in folded.stacks} == {
        ("a b=c", pod.split("/")[-1], "shop", "cart-0", "app"),
        ("shop/cart", pod.split("/")[-1], "shop", "cart-0", "app"),
        ("web", "up.service", NONE, NONE, "web"),
        ("cron.service", "cron.service", NONE, NONE, NONE),
        ("job.py", "session-3.scope", NONE, NONE, NONE),
        ("python3", NONE, NONE, NONE, NONE),
    }


def test_script_changes_with_an_execve(cgroup, tmp_path):
    """The PID and the process's name stay the same."""
    for name, calls in [("one", 3), ("two", 5)]:
        (tmp_path / f"{name}.py").write_text(SCRIPT.format(calls))
    command = [*cgroup.enter("own.scope"), PYTHON, "-X", "a" * 5000, *sorted(tmp_path.iterdir())]
    folded = record(*MARKS, "--group-by", "service", "--", *command, rate=()).folded
    assert {root: folded.of(root).total for root in folded.roots} == {"one.py": 3, "two.py": 5}


def test_each_short_process_has_its_own_name(cgroup, program):
    """Its one system call is all that is seen of it, and its variable is the last of many."""
    crowd = {f"FILLER_{number}": "x" * (number * 3) for number in range(200)}
    loop = 'for n in $(seq 40); do env OTEL_SERVICE_NAME=job$n "$0" 0; done'
    command = [*cgroup.enter("own.scope"), "sh", "-c", loop, program("split.c", "-static")]
    options = ["-e", "syscalls:sys_enter_exit_group", "--where", "process=split"]
    run = record(*options, "--group-by", "service", "--", *command, rate=(), env=os.environ | crowd)
    assert run.folded.roots == {f"job{number}" for number in range(1, 41)}


def test_process_that_only_sleeps(cgroup):
    code = "import time; print(flush=True); time.sleep(600)"
    env = {"BEFORE": "x" * 9000, "OTEL_SERVICE_NAME": "dormant"}
    command = [*cgroup.enter("own.scope"), PYTHON, "-c", code]
    with running(*command, env=env, stdout=subprocess.PIPE) as sleeper:
        sleeper.stdout.readline()
        until(lambda: "S" in sh("ps", "-o", "state=", sleeper.pid))
        run = record("--off-cpu", "-d", "0.3", "-p", sleeper.pid, "--group-by", "service")
    assert run.folded.roots == {"dormant"}


def test_names_reach_servers_reports_and_diffs(host, split, tmp_path):
    pod = in_containerd(host, "shop", "checkout-0", "app")
    with (
        Receiver() as collector,
        Ingest() as pyroscope,
        running(*host.command(pod, split, 600)),
        running(*host.command("system.slice/nginx.service", split, 600)),
    ):
        servers = ["--otlp", collector.url, "--push", pyroscope.url]
        servers += ["--label", "service_name={service}", "--cgroup", host.cgroup.path]
        with Agent(tmp_path, *servers, prefix=host.prefix) as agent:
            wanted = {"shop/checkout", "nginx.service"}

            def pushed():
                return {each["service_name"] for push in pyroscope.taken for each, _ in push.series}

            until(lambda: wanted <= {each.resource["service.name"] for each in collector.samples})
            until(lambda: wanted <= pushed() and len(agent.files_with_samples()) >= 2)
            interrupt(agent.process)
            agent.finish(None)
    sent = {each.resource["service.name"]: each.resource for each in collector.samples}
    assert sent["nginx.service"]["systemd.unit"] == "nginx.service"
    keys = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name"]
    assert [sent["shop/checkout"][key] for key in keys] == ["shop", "checkout-0", "app"]
    chosen = report(agent.dumps, "--where", "namespace=shop", "--group-by", "service")
    assert Folded.parse(chosen).roots == {"shop/checkout"}
    timeline = report(agent.dumps, "--timeline", "--group-by", "service", "--where", "unit=nginx*")
    assert "nginx.service" in timeline
    diff = stacktally("diff", agent.dumps, agent.dumps, "--by", "service")
    assert all(name in diff.stdout for name in wanted) and "warning" not in diff.stderr


@pytest.mark.parametrize("id", ["3f2a" * 16, "3f2a" * 8 + "-1234567890"])
def test_ids_are_short_on_screen_and_whole_in_files(host, split, tmp_path, id):
    with host.recorder("-o", tmp_path / "p.pb.gz") as recorder:
        host.run(f"ecs/task/{id}", split, 0.1)
        finish(recorder)
    grouped = [tmp_path / "p.pb.gz", "--group-by", "container"]
    assert id in Folded.parse(report(*grouped)).roots
    for form in ("text", "tree"):
        shown = report(*grouped, "-f", form)
        assert id[:12] in shown and id[:13] not in shown


def test_id_in_a_unit_is_short_on_screen_too(host, split, tmp_path):
    id = new_id()
    with host.recorder("-o", tmp_path / "p.pb.gz") as recorder:
        host.run(f"docker-{id}.scope", split, 0.1)
        finish(recorder)
    grouped = [tmp_path / "p.pb.gz", "--group-by", "unit"]
    assert f"docker-{id}.scope" in Folded.parse(report(*grouped)).roots
    for form in ("text", "tree"):
        shown = report(*grouped, "-f", form)
        assert f"docker-{id[:12]}.scope" in shown and id[:13] not in shown
