"""record --otlp, against a loopback server. tests/collector has the real one."""

import os
import re
import subprocess

import pytest

from harness import STACKTALLY
from harness.agent import Agent, sum_of, until
from harness.fleet import CHECKOUT, FLEET, PERIOD, certify, complaints, deliver, queue_samples
from harness.ingest import Ingest
from harness.otlp import PATH, Frame, Receiver, stacks_of, stored_by_pyroscope, unmarked
from harness.pprof import message
from harness.programs import sh
from harness.run import running

SENT, FAILED, DROPPED = (
    name + '_total{server="otlp"}' for name in ("pushes", "push_failures", "pushes_dropped")
)
OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(program):
    with running(program("trickle.c")) as process:
        yield process.pid


def made_up(server):
    return [sample for sample in server.samples if sample.resource["host.name"] == "me"]


def test_each_server_has_its_queue_its_metrics_and_its_secrets(load, tmp_path):
    (tmp_path / "secret").write_text("t0ken")
    options = ["-p", load, "--push-credentials", tmp_path / "secret", "--push-tenant", "a"]
    env = {OTLP + "HEADERS": "key=other"}
    with (
        Receiver() as server,
        Ingest(then=503) as down,
        Agent(tmp_path, *options, "--otlp", server.url, "--push", down.url, env=env) as agent,
    ):
        until(lambda: len(server.taken) >= 2 and agent.metrics["push_failures_total"])
        agent.finish()
    assert stacks_of(server.samples) == unmarked(sum_of(agent.files()))
    assert {sample.kind for sample in server.samples} == {"samples:count:cpu:nanoseconds"}
    assert (agent.metrics[SENT], agent.metrics[FAILED]) == (len(agent.files()), 0)
    assert agent.metrics["pushes_total"] < agent.metrics[SENT] and agent.metrics["pushes_waiting"]
    for request in server.taken:
        assert request.path == PATH and request.headers["Content-Encoding"] == "gzip"
        assert not {"Authorization", "X-Scope-OrgID"} & request.headers.keys()
    with agent.metrics_file.open() as metrics:
        sh("promtool", "check", "metrics", stdin=metrics)


def test_each_service_is_a_resource(load, tmp_path):
    place = {"binary": ("/bin/app", "ab12"), "source": ("a.c", 12), "address": 0x40}
    start = queue_samples(tmp_path, ".otlp", FLEET, **place)
    options = ["--label", "env=prod", "--label", "pod_name=none", "--group-by", "pid,tid,thread"]
    env = {"OTEL_RESOURCE_ATTRIBUTES": "env=test, team = a%2Cb,service.name=agent"}
    with Receiver() as server:
        deliver(tmp_path, load, "--otlp", server.url, *options, env=env)
    common = {"host.name": "me", "env": "prod", "team": "a,b", "k8s.pod.name": "none"}

    def resource(service, process, more):
        return common | {"service.name": service, "process.executable.name": process} | more

    checkout = {
        "k8s.namespace.name": "shop",
        "k8s.pod.uid": CHECKOUT["pod"],
        "k8s.pod.name": "checkout-7d9",
        "k8s.container.name": "app",
        "container.id": CHECKOUT["container"],
        "process.pid": 7,
    }
    checkout = resource("shop/checkout", "python3", checkout)
    for sample in made_up(server):
        assert {key: sample.attributes.pop(key) for key in sample.resource} == sample.resource
    assert {s.value: (s.resource, s.attributes) for s in made_up(server)} == {
        4: (checkout, {"thread.id": 7, "thread.name": "a"}),
        3: (checkout, {"thread.id": 8, "thread.name": "b"}),
        5: (resource("nginx.service", "nginx", {"systemd.unit": "nginx.service"}), {}),
        2: (resource("db", "postgres", {"container.name": "db"}), {}),
        1: (resource("cron", "cron", {}), {}),
    }
    said = {"profile.frame.type": "native", "process.executable.build_id.gnu": "ab12"}
    for sample in made_up(server):
        assert (sample.period, sample.time, sample.duration) == (PERIOD, start * 10**9, 600 * 10**9)
        assert sample.frames[-1] == Frame([("main", "a.c", 12)], 0x40, "/bin/app", said)


def test_each_frame_has_its_type(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, time\nwhile time.process_time() < 0.5: os.urandom(1 << 16)"
    )
    command = ["/usr/bin/python3", tmp_path / "job.py"]
    with Receiver() as server, Agent(tmp_path, "--otlp", server.url, "--", *command) as agent:
        agent.finish(None)
    frames = [frame for sample in server.samples for frame in sample.frames]

    def types(chosen):
        return {frame.attributes.get("profile.frame.type") for frame in frames if chosen(frame)}

    assert types(lambda frame: frame.lines[0][1].endswith("/job.py")) == {"cpython"}
    assert types(lambda frame: frame.lines[-1][0] == "Py_BytesMain") == {"native"}
    assert types(lambda frame: "sys_getrandom" in frame.lines[-1][0]) == {"kernel"}


def test_pyroscope_behind_a_collector_takes_nothing_for_a_replica(load, tmp_path):
    others = [{key: "other"} for key in ("process", "container", "pod", "pod_name", "unit", "pid")]
    queue_samples(tmp_path, ".otlp", [(["main"], 5, CHECKOUT | other) for other in [{}, *others]])
    (marker,) = (tmp_path / "dumps/.otlp").iterdir()
    options = ["--group-by", "pid,thread", "--label", "thread=given"]
    with Receiver() as server:
        for label in ["env=a", "env=b", "host=twin"]:
            marker.touch()
            deliver(tmp_path, load, "--otlp", server.url, "--label", label, *options)
    kept = stored_by_pyroscope(server.samples)
    assert sum(s.value for s in kept if s.attributes["service.name"] == "shop/checkout") == 105


def test_waits_arrive_in_nanoseconds(load, tmp_path):
    with (
        Receiver() as server,
        Agent(tmp_path, "-p", load, "--off-cpu", "--otlp", server.url) as agent,
    ):
        until(lambda: server.taken)
        agent.finish()
    assert {sample.kind for sample in server.samples} == {"off_cpu:nanoseconds::"}
    waited = sum(sum_of(agent.files()).stacks.values())
    assert sum(sample.value for sample in server.samples) == 1000 * waited


def test_large_dump_is_split_and_no_part_is_repeated(load, tmp_path):
    samples = [([f"{'f' * 3000}{n}"], 1, {"process": f"p{n % 3}"}) for n in range(1000)]
    queue_samples(tmp_path, ".otlp", samples)
    with Receiver(200, 503) as server:
        agent = deliver(tmp_path, load, "--otlp", server.url)
    assert stacks_of(made_up(server)) == {(of["process"], *stack): 1 for stack, _, of in samples}
    assert max(request.size for request in server.taken) <= 1 << 20 and not complaints(agent)


@pytest.mark.parametrize(
    ("play", "failed", "dropped", "said"),
    [
        ((503, message((1, 14), (2, b"full \x1b[31m"))), 1, 0, "HTTP 503 full \\x1b"),
        ((502, b"Bad Gateway\n<html>"), 1, 0, "HTTP 502 Bad Gateway;"),
        ((400, message((2, b"x" * 999))), 0, 1, "HTTP 400 xxx"),
        ((500, b"\x12" + b"\xff" * 20), 0, 1, "HTTP 500"),
        (404, 0, 1, "service.profilesSupport"),
        ((200, message((1, message((1, 2), (2, b"too old"))))), 0, 1, "too old"),
        ((200, message((1, b""))), 0, 0, ""),
        ("outage", 1, 0, "HTTP 500 failed to make"),
        ("limited", 1, 0, "rate limit"),
        ("invalid", 0, 1, "invalid_argument"),
        ("unreadable", 0, 1, "InvalidArgument"),
        ("quota", 0, 1, "usage group"),
    ],
    ids=["full", "proxy", "long", "corrupt", "no route", "partly taken", "all taken"]
    + ["outage", "limited", "invalid", "unreadable", "quota"],
)
def test_answers(load, tmp_path, play, failed, dropped, said):
    queue_samples(tmp_path, ".otlp", FLEET)
    with Receiver(play) as server:
        agent = deliver(tmp_path, load, "--otlp", server.url)
    assert (agent.metrics[FAILED], agent.metrics[DROPPED]) == (failed, dropped)
    assert len(complaints(agent)) == bool(said) and said in agent.said
    assert not failed or sum(sample.value for sample in made_up(server)) == 15


@pytest.mark.parametrize(
    ("name", "path"), [("ENDPOINT", "/base" + PATH), ("PROFILES_ENDPOINT", "/base/")]
)
def test_standard_variables(load, tmp_path, name, path):
    queue_samples(tmp_path, ".otlp", FLEET)
    own, servers = certify(tmp_path / "own.pem"), certify(tmp_path / "server.pem")
    with Receiver(certificate=servers, clients=own) as server:
        env = {
            "ENDPOINT": server.url + "/other",
            name: server.url + "/base/",
            "PROTOCOL": "http/protobuf",
            "HEADERS": "Other=1",
            "PROFILES_HEADERS": "Authorization=Basic%20YQ==, X-Team = a",
            "COMPRESSION": "none",
            "CERTIFICATE": servers,
            "CLIENT_CERTIFICATE": own,
            "CLIENT_KEY": own,
        }
        deliver(tmp_path, load, "--otlp", "env", env={OTLP + k: v for k, v in env.items()})
    request = server.taken[0]
    assert (request.headers["Authorization"], request.headers["X-Team"]) == ("Basic YQ==", "a")
    assert request.path == path and not {"Other", "Content-Encoding"} & request.headers.keys()


def test_warning_names_the_endpoint(load, tmp_path):
    queue_samples(tmp_path, ".otlp", FLEET)
    with Receiver(400) as server:
        agent = deliver(tmp_path, load, "--otlp", "env", env={OTLP + "ENDPOINT": server.url})
    assert f" to {server.url}{PATH}: HTTP 400" in agent.said


def test_timeout(load, tmp_path):
    with (
        Receiver(then="hang") as server,
        Agent(tmp_path, "-p", load, "--otlp", server.url, env={OTLP + "TIMEOUT": "50"}) as agent,
    ):
        until(lambda: agent.warnings)
    assert int(re.search(r"after (\d+) m", agent.warnings[0])[1]) < 10000  # the default


def test_credentials_are_for_the_only_server(load, tmp_path):
    queue_samples(tmp_path, ".otlp", FLEET)
    (tmp_path / "secret").write_text("t0ken")
    options = ["--push-credentials", tmp_path / "secret", "--push-tenant", "a"]
    with Receiver() as server:
        deliver(tmp_path, load, "--otlp", server.url, *options)
    headers = server.taken[0].headers
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == ("Bearer t0ken", "a")


def test_variables_alone_send_nothing(load, tmp_path):
    with Receiver() as server:
        env = {OTLP + "ENDPOINT": server.url, OTLP + "TIMEOUT": "bad"}
        with Agent(tmp_path, "-p", load, env=env) as agent:
            assert not agent.children("stacktally-push")
            agent.finish()
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (OTLP + "HEADERS", "key=secret%0D%0AOther: 1"),
        (OTLP + "HEADERS", "key=secret%00"),
        (OTLP + "HEADERS", "a: secret=1"),
        (OTLP + "PROFILES_HEADERS", "secret"),
        (OTLP + "ENDPOINT", "http://me:secret@127.0.0.1:0"),
        (OTLP + "PROTOCOL", "grpc"),
        (OTLP + "COMPRESSION", "zstd"),
        (OTLP + "TIMEOUT", "5s"),
        (OTLP + "CLIENT_KEY", "missing.pem"),
        (OTLP + "CERTIFICATE", __file__),
        (OTLP + "CERTIFICATE", "/"),
        (OTLP + "CLIENT_CERTIFICATE", "/dev/null"),
        (OTLP + "CLIENT_KEY", __file__),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=100%"),
    ],
)
def test_bad_variable(tmp_path, name, value):
    done = subprocess.run(
        [STACKTALLY, "record", "--dir", "d", "--otlp", "env", "--", "true"],
        env={**os.environ, OTLP + "ENDPOINT": "http://127.0.0.1:0", name: value},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode and name in done.stderr and "secret" not in done.stderr
    assert not (tmp_path / "d").exists()
