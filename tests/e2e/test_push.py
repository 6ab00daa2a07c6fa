"""record --push, against a loopback server."""

import base64
import os
import signal
from collections import Counter

import pytest

from harness import pprof
from harness.agent import Agent, sum_of, until
from harness.fleet import FLEET, PERIOD, certify, complaints, deliver, enqueue, queue_samples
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
    path, start = enqueue(dumps, ".push", age)
    return pprof.write(path, stacks, start=start, **options)


def found(server, *keys):
    """The sums of the values that a query by those labels would give."""
    sums = Counter()
    for push in server.taken:
        for labels, value in push.series:
            if labels["host"] == "me":
                sums[tuple(labels.get(key) for key in keys)] += value
    return sums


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


@pytest.mark.parametrize(
    "script", [[500, 503], [429], [401], ["reset"], ["outage"], ["limited as of old"]], ids=str
)
def test_failures_are_retried(load, tmp_path, script):
    with Ingest(*script) as server, Agent(tmp_path, "-p", load, "--push", server.url) as agent:
        agent.wait_for("pushes_total", 4)
        agent.finish()
    assert received(server, tmp_path).stacks == sum_of(agent.files()).stacks
    assert agent.metrics["push_failures_total"] == len(script)
    assert len(agent.warnings) == 1 and "\x1b" not in agent.said


def test_refused_dump_is_not_sent_again(load, tmp_path):
    with (
        Ingest(400, "invalid") as server,
        Agent(tmp_path, "-p", load, "--push", server.url) as agent,
    ):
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


@pytest.mark.early
def test_large_dump_is_split_and_no_part_is_repeated(load, tmp_path):
    stacks = {f"big;main;{'f' * 300}{number}": 1 for number in range(40000)}
    queue_dump(tmp_path / "dumps", stacks, kind=("page-faults", "count"))
    queue_dump(tmp_path / "dumps", {"old;main": 1}, age=3700)
    with (
        Ingest(200, 500, 500) as server,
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
    pem = certify(tmp_path / "server.pem", name)
    options = ["-d", 1.5, *(["--push-ca", pem] if trusted else [])]
    with (
        Ingest(certificate=pem) as server,
        Agent(tmp_path, "-p", load, "--push", server.url, *options) as agent,
    ):
        agent.finish(None)
    assert bool(server.taken) == (trusted and name.startswith("IP")) == ("SSL" not in agent.said)


def test_services_are_a_label_of_the_one_application(load, tmp_path):
    queue_samples(tmp_path, ".push", FLEET)
    with Ingest() as server:
        deliver(tmp_path, load, "--push", server.url)
    keys = ["service_name", "service", "namespace", "pod_name", "container_name", "unit", "pid"]
    assert found(server, *keys) == {
        ("stacktally", "shop/checkout", "shop", "checkout-7d9", "app", None, None): 7 * PERIOD,
        ("stacktally", "nginx.service", None, None, None, "nginx.service", None): 5 * PERIOD,
        ("stacktally", "db", None, None, "db", None, None): 2 * PERIOD,
        ("stacktally", "cron", None, None, None, None, None): PERIOD,
    }


def test_each_service_is_an_application_and_its_name_stays_text(load, tmp_path):
    odd = "a{host=b}\r\nX: é&"
    more = [(["main"], 9, {"service": odd}), (["main"], 8, {"service": "x" + "é" * 2000})]
    queue_samples(tmp_path, ".push", [*FLEET, *more])
    with Ingest() as server:
        agent = deliver(tmp_path, load, "--push", server.url, "--label", "service_name={service}")
    assert not complaints(agent) and found(server, "service_name", "service") == {
        ("shop/checkout", "shop/checkout"): 7 * PERIOD,
        ("nginx.service", "nginx.service"): 5 * PERIOD,
        ("db", "db"): 2 * PERIOD,
        ("cron", "cron"): PERIOD,
        ("a_host_b__x0d_x0aX_____", "a{host=b}\\x0d\\x0aX: é&"): 9 * PERIOD,
        ("x" + "_" * 2046, "x" + "é" * 1023): 8 * PERIOD,
    }


def test_refused_service_costs_no_other_its_samples(load, tmp_path):
    queue_samples(tmp_path, ".push", FLEET)
    with Ingest("invalid", "outage", "outage") as server:
        agent = deliver(tmp_path, load, "--push", server.url, "--label", "service_name={service}")
    assert sorted(found(server, "service_name").values()) == [PERIOD, 2 * PERIOD, 5 * PERIOD]
    assert agent.metrics["pushes_dropped_total"] == 1 and "invalid_argument" in agent.said


BY_SERVICE = ["--label", "service_name={service}"]


def queue_services(home, count, ages):
    for age in ages:
        samples = [(["main"], 1, {"service": f"s{number}"}) for number in range(count)]
        queue_samples(home, ".push", samples, age=age)


@pytest.mark.parametrize(("failing", "play"), [([1], 500), ([0, 1, 2, 3], "quota")])
def test_failing_service_holds_up_no_other(load, tmp_path, failing, play):
    queue_services(tmp_path, 16, [120, 60])
    whole = {(f"s{number}",): 2 * PERIOD for number in range(16)}
    with Ingest() as server:
        server.failing = {f"s{number}": play for number in failing}
        others = {key: value for key, value in whole.items() if key[0] not in server.failing}
        with Agent(tmp_path, "-p", load, "--push", server.url, *BY_SERVICE) as agent:
            until(lambda: found(server, "service_name") == others)
            agent.wait_for("pushes_total")  # new dumps pass those that wait
            # Ended before it has noted an answer, it would repeat that request.
            markers = list(agent.dumps.glob(".push/me-*"))
            until(lambda: all(path.read_bytes().count(0) == len(others) for path in markers))
            agent.finish()
        assert "tried again" in agent.said and [path.exists() for path in markers] == [True] * 2
        server.failing = {}
        agent = deliver(tmp_path, load, "--push", server.url, *BY_SERVICE)
    assert found(server, "service_name") == whole and not agent.metrics["pushes_dropped_total"]


@pytest.mark.parametrize(("play", "tries"), [(503, 3), ("reset", 1), (429, 1)])
def test_server_that_is_down_is_not_sent_every_service(load, tmp_path, play, tries):
    queue_services(tmp_path, 50, [120, 60])
    with (
        Ingest(then=play) as server,
        Agent(tmp_path, "-p", load, "--push", server.url, *BY_SERVICE, interval="30m") as agent,
    ):
        until(lambda: server.requests > tries)
        agent.finish()
    assert server.requests <= tries * (agent.metrics["push_failures_total"] + 1)


def test_marker_that_only_counts_parts_is_understood(load, tmp_path):
    queue_services(tmp_path, 4, [60])
    os.truncate(*tmp_path.glob("dumps/.push/me-*"), 3)
    with Ingest() as server:
        deliver(tmp_path, load, "--push", server.url, *BY_SERVICE)
    assert found(server, "service_name") == {("s3",): PERIOD}


def test_empty_dump_is_counted_as_dropped(load, tmp_path):
    enqueue(tmp_path / "dumps", ".push")[0].touch()
    with Ingest() as server:
        agent = deliver(tmp_path, load, "--push", server.url)
    assert agent.metrics["pushes_dropped_total"] == 1 and "it is not sent" in agent.said


def test_stack_beyond_the_burst_is_counted_and_holds_up_nothing(load, tmp_path):
    huge = [f"{number}{'f' * 3000}" for number in range(1000)]
    queue_samples(tmp_path, ".push", [(huge, 1, {"process": "huge"}), *FLEET])
    with Ingest() as server:
        agent = deliver(tmp_path, load, "--push", server.url)
    assert found(server) == {(): 15 * PERIOD}
    assert agent.metrics["pushes_dropped_total"] == 1 and "too large" in agent.said


def test_label_does_not_hide_the_samples_own(load, tmp_path):
    queue_samples(tmp_path, ".push", FLEET)
    with Ingest() as server:
        agent = deliver(tmp_path, load, "--push", server.url, "--label", "pod=agent")
    assert found(server, "pod", "exported_pod") == {
        ("agent", FLEET[0][2]["pod"]): 7 * PERIOD,
        ("agent", None): 8 * PERIOD,
    }
    assert len(complaints(agent)) == 1 and "exported_pod" in agent.said


def test_twenty_labels_leave_room_for_the_most_needed(load, tmp_path):
    queue_samples(tmp_path, ".push", FLEET)
    with Ingest() as server:
        deliver(tmp_path, load, "--push", server.url, *(f"--label=k{n}=v" for n in range(20)))
    assert found(server, "k19", "process", "service")["v", "python3", "shop/checkout"] == 7 * PERIOD


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        (["--off-cpu"], ["off_cpu:off_cpu:nanoseconds", "off_core:off_core:microseconds"]),
        (["--wall"], ["wall:wall:nanoseconds", "wall:wall:microseconds"]),
        (["--off-cpu", "--label", "service_name={service}"], ["off_cpu:off_cpu:nanoseconds"]),
    ],
)
def test_waits_arrive_in_nanoseconds(load, tmp_path, options, kinds):
    options = ["-p", load, "--label", "env=prod", *options]
    with Ingest() as server, Agent(tmp_path, "--push", server.url, *options) as agent:
        until(lambda: server.taken)
        agent.finish()
    sums, waited = Counter(), sum(sum_of(agent.files()).stacks.values())
    for push in server.taken:
        assert all(labels["env"] == "prod" and labels["host"] for labels, _ in push.series)
        sums[push.kind] += sum(value for _, value in push.series)
    assert waited and sums == dict(zip(kinds, [1000 * waited, waited], strict=False))
