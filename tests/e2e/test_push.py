"""record --push, against a loopback server."""

import base64
import os
import signal
import time

import pytest

from harness import pprof
from harness.agent import Agent, sum_of, until
from harness.folded import Folded
from harness.ingest import Ingest
from harness.programs import sh
from harness.run import report, running


@pytest.fixture
def load(program):
    with running(program("trickle.c")) as process:
        yield process.pid


def received(server, folder):
    paths = [folder / f"pushed{number}.pb.gz" for number in range(len(server.taken))]
    for path, push in zip(paths, server.taken, strict=True):
        path.write_bytes(push.body)
    return Folded.parse(report(*paths))


def queue_dump(dumps, stacks, age=60, **options):
    start = int(time.time()) - age
    name = time.strftime("me-%Y%m%dT%H%M%SZ.pb.gz", time.gmtime(start))
    (dumps / ".push").mkdir(parents=True, exist_ok=True)
    (dumps / ".push" / name).touch()
    return pprof.write(dumps / name, stacks, start=start, **options)


@pytest.mark.parametrize(
    ("secret", "header"),
    [("me:p w", "Basic " + base64.b64encode(b"me:p w").decode()), ("t0ken", "Bearer t0ken")],
)
def test_every_interval_arrives(load, tmp_path, secret, header):
    (tmp_path / "secret").write_text(secret + "\n")
    options = ["--push-credentials", tmp_path / "secret", "--push-tenant", "team-a", "-d", 2.5]
    options += ["--label", "env=prod & é", "--label", "service_name=shop", "--hostname", "web1"]
    with (
        Ingest() as server,
        Agent(tmp_path, "-p", load, "--push", server.url + "/", *options) as agent,
    ):
        agent.finish(None)
    assert received(server, tmp_path).stacks == sum_of(agent.files()).stacks and not agent.warnings
    for push in server.taken:
        assert push.query["name"] == "shop{host=web1,env=prod & é}"
        assert (push.headers["Authorization"], push.headers["X-Scope-OrgID"]) == (header, "team-a")
        assert "process" in push.label_keys and not push.label_keys & {"pid", "tid"}
    assert agent.metrics["pushes_total"] == len(agent.files()) and secret not in agent.said
    with agent.metrics_file.open() as metrics:
        sh("promtool", "check", "metrics", stdin=metrics)


@pytest.mark.parametrize("script", [[500, 503], [429], [401], ["reset"]], ids=str)
def test_failures_are_retried(load, tmp_path, script):
    with Ingest(*script) as server, Agent(tmp_path, "-p", load, "--push", server.url) as agent:
        agent.wait_for("pushes_total", 4)
        agent.finish()
    assert received(server, tmp_path).stacks == sum_of(agent.files()).stacks
    assert agent.metrics["push_failures_total"] == len(script)
    assert len(agent.warnings) == 1 and "\x1b" not in agent.said


def test_refused_dump_is_not_sent_again(load, tmp_path):
    with Ingest(400, 422) as server, Agent(tmp_path, "-p", load, "--push", server.url) as agent:
        until(lambda: len(server.taken) >= 2)
        agent.finish()
    assert agent.metrics["pushes_dropped_total"] == 2 and "HTTP 400 no" in agent.said
    assert received(server, tmp_path).stacks == sum_of(agent.files_with_samples()[2:]).stacks


@pytest.mark.parametrize("trouble", ["hang", 503])
def test_outage_delays_no_dump_and_a_restart_catches_up(load, tmp_path, trouble):
    with Ingest(then=trouble) as server:
        with Agent(tmp_path, "-p", load, "--push", server.url) as agent:
            agent.wait_for("dumps_total", 8)
            agent.finish()
        assert 1 <= server.requests < len(agent.files())
        server.then = 200
        with Agent(tmp_path, "-p", load, "--push", server.url) as agent:
            agent.wait_for("dumps_total", 2)
            until(lambda: not agent.metrics["pushes_waiting"])
            agent.finish()
    assert received(server, tmp_path).stacks == sum_of(agent.files()).stacks


def test_dead_pusher_is_replaced(load, tmp_path):
    with Ingest() as server, Agent(tmp_path, "-p", load, "--push", server.url) as agent:
        os.kill(*agent.children("stacktally-push"), signal.SIGKILL)
        agent.wait_for("pushes_total", 2)
        agent.finish()


def test_large_dump_is_split_and_no_part_is_repeated(load, tmp_path):
    stacks = {f"big;main;{'f' * 300}{number}": 1 for number in range(40000)}
    queue_dump(tmp_path / "dumps", stacks, kind=("page-faults", "count"))
    queue_dump(tmp_path / "dumps", {"old;main": 1}, age=3700)
    with (
        Ingest(200, 500) as server,
        Agent(tmp_path, "-p", load, "--push", server.url, interval="30m") as agent,
    ):
        until(lambda: not list((agent.dumps / ".push").iterdir()))
        taken = list(server.taken)
        agent.finish()
    server.taken = [push for push in taken if "host=me" in push.query["name"]]
    assert len({push.time for push in server.taken}) == len(server.taken) >= 3
    assert received(server, tmp_path).stacks == {tuple(stack.split(";")): 1 for stack in stacks}
    assert agent.metrics["pushes_dropped_total"] == 1 and "over an hour old" in agent.said


@pytest.mark.parametrize(
    ("name", "trusted"),
    [("IP:127.0.0.1", True), ("IP:127.0.0.1", False), ("DNS:other.invalid", True)],
)
def test_tls_is_verified(load, tmp_path, name, trusted):
    pem = tmp_path / "server.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    pem.write_text(sh(*request.split(), "-keyout", "-", "-addext", f"subjectAltName={name}"))
    options = ["-d", 1.5, *(["--push-ca", pem] if trusted else [])]
    with (
        Ingest(certificate=pem) as server,
        Agent(tmp_path, "-p", load, "--push", server.url, *options) as agent,
    ):
        agent.finish(None)
    assert bool(server.taken) == (trusted and name.startswith("IP")) == ("SSL" not in agent.said)
