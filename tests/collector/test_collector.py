"""record --otlp against the OpenTelemetry Collector that OTEL_COLLECTOR names, on loopback."""

import contextlib
import json
import os
import re
import subprocess

import pytest
import yaml

from harness import ROOT, pprof
from harness.agent import Agent, sum_of, until
from harness.fleet import FLEET, complaints, deliver, enqueue, queue_samples
from harness.otlp import Frame, Receiver, Sample, stacks_of, unmarked
from harness.run import running
from harness.servers import free_port, wait_for_port


@pytest.fixture
def load(program):
    with running(program("trickle.c")) as process:
        yield process.pid


@contextlib.contextmanager
def collector(home, onward=None, signal="profiles"):
    """It has the manual's configuration. What it takes goes `onward`, or else to home/taken."""
    manual = (ROOT / "docs/recipes.md").read_text()
    config, port = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.S)[1]), free_port()
    config["receivers"]["otlp"]["protocols"]["http"]["endpoint"] = f"127.0.0.1:{port}"
    pipeline = config["service"]["pipelines"]["profiles"]
    if onward:
        config["exporters"]["otlp_http"]["endpoint"] = onward
    else:
        config["exporters"] = {"file": {"path": str(home / "taken")}}
        pipeline["exporters"] = ["file"]
    # By default it serves its own metrics on port 8888.
    config["service"] = {
        "pipelines": {signal: pipeline},
        "telemetry": {"metrics": {"level": "none"}},
    }
    (home / "collector.yaml").write_text(yaml.dump(config))
    options = ["--config", home / "collector.yaml", "--feature-gates=service.profilesSupport"]
    with running(
        os.environ["OTEL_COLLECTOR"], *options, env={}, stdout=subprocess.DEVNULL
    ) as process:
        wait_for_port(port)
        yield f"http://127.0.0.1:{port}"
        process.terminate()
        assert process.wait() == 0


def samples_of(request):
    """From the JSON that the Collector has made of a request."""
    tables = request["dictionary"]

    def text(parent, name):
        return tables["stringTable"][parent.get(name + "Strindex", 0)]

    def attributes(pairs):
        found = {}
        for pair in pairs:
            value = pair["value"]
            found[pair.get("key") or text(pair, "key")] = (
                int(value["intValue"])
                if "intValue" in value
                else value.get("stringValue") or text(value, "stringValue")
            )
        return found

    def attributes_of(owner):
        return attributes(tables["attributeTable"][i] for i in owner.get("attributeIndices", []))

    def frame(place):
        mapping, lines = tables["mappingTable"][place.get("mappingIndex", 0)], []
        for line in place["lines"]:
            function = tables["functionTable"][line["functionIndex"]]
            lines.append(
                (text(function, "name"), text(function, "filename"), int(line.get("line", 0)))
            )
        both = attributes_of(place) | attributes_of(mapping)
        return Frame(lines, int(place.get("address", 0)), text(mapping, "filename"), both)

    for group in request["resourceProfiles"]:
        (scope,) = group["scopeProfiles"]
        (profile,) = scope["profiles"]
        assert scope["scope"]["name"] == "stacktally" and scope["schemaUrl"] == group["schemaUrl"]
        types = [profile.get(name, {}) for name in ("sampleType", "periodType")]
        kind = ":".join(text(one, name) for one in types for name in ("type", "unit"))
        times = [int(profile.get(name, 0)) for name in ("period", "timeUnixNano", "durationNano")]
        for sample in profile["samples"]:
            stack = tables["stackTable"][sample.get("stackIndex", 0)].get("locationIndices", [])
            frames = [frame(tables["locationTable"][index]) for index in stack]
            resource, (value,) = attributes(group["resource"]["attributes"]), sample["values"]
            yield Sample(resource, attributes_of(sample), frames, int(value), kind, *times)


def taken(home):
    lines = (home / "taken").read_text().splitlines()
    return [sample for line in lines for sample in samples_of(json.loads(line))]


def test_every_sample_of_a_recording_arrives(program, tmp_path):
    (tmp_path / "job.py").write_text("sum(n for n in range(10**7))")
    command = ["sh", "-c", '"$0" 1.5 && /usr/bin/python3 "$1"', program("split.c", "-g")]
    with (
        collector(tmp_path) as url,
        Agent(tmp_path, "--otlp", url, "--", *command, tmp_path / "job.py") as agent,
    ):
        agent.finish(None)
    samples = taken(tmp_path)
    assert stacks_of(samples) == unmarked(sum_of(agent.files())) and not agent.warnings
    kinds = {frame.attributes.get("profile.frame.type") for s in samples for frame in s.frames}
    assert {"native", "cpython"} <= kinds
    assert {"split", "job.py"} <= {s.resource["service.name"] for s in samples}


@pytest.mark.parametrize(
    ("option", "kind"),
    [("--off-cpu", "off_cpu:nanoseconds::"), ("--wall", "wall:nanoseconds:wall:nanoseconds")],
)
def test_waits(load, tmp_path, option, kind):
    with collector(tmp_path) as url, Agent(tmp_path, "-p", load, option, "--otlp", url) as agent:
        until(agent.files_with_samples)
        agent.finish()
    samples = taken(tmp_path)
    assert {sample.kind for sample in samples} == {kind}
    assert sum(s.value for s in samples) == 1000 * sum(sum_of(agent.files()).stacks.values())


def test_allocations(load, tmp_path):
    path, start = enqueue(tmp_path / "dumps", ".otlp")
    types = ["alloc_objects/count", "alloc_space/bytes"]
    pprof.write_weighed(path, types, {"main;grow": (2, 0, 40, 5000)}, start=start)
    with collector(tmp_path) as url:
        deliver(tmp_path, load, "--otlp", url)
    found = [(s.kind, s.value) for s in taken(tmp_path) if s.resource["host.name"] == "me"]
    assert found == [("alloc_space:bytes:space:bytes", 5000)]


@pytest.mark.parametrize("relayed", [False, True])
def test_it_reads_what_our_mock_reads(load, tmp_path, relayed):
    """So the assertions of test_otlp.py hold for the Collector, and for the server behind it."""
    many = [([f"{'f' * 3000}{n}"], 1, {"process": "big"}) for n in range(1000)]
    place = {"binary": ("/bin/app", "ab12"), "source": ("a.c", 12), "address": 0x40}
    options = ["--label", "env=é", "--group-by", "pid,tid,thread"]
    queue_samples(tmp_path, ".otlp", [*FLEET, *many], **place)
    (marker,) = (tmp_path / "dumps/.otlp").iterdir()
    with Receiver() as mock, Receiver() as behind:
        deliver(tmp_path, load, "--otlp", mock.url, *options)
        marker.touch()
        with collector(tmp_path, behind.url if relayed else None) as url:
            assert not complaints(deliver(tmp_path, load, "--otlp", url, *options))
            until(lambda: not relayed or len(behind.samples) >= len(FLEET) + len(many))
    expected, found = (
        sorted(repr(sample) for sample in samples if sample.resource["host.name"] == "me")
        for samples in (mock.samples, behind.samples if relayed else taken(tmp_path))
    )
    assert len(expected) == len(FLEET) + len(many) and found == expected


def test_collector_without_profiles_is_explained(load, tmp_path):
    queue_samples(tmp_path, ".otlp", FLEET)
    with collector(tmp_path, signal="logs") as url:
        assert "needs a pipeline for profiles" in deliver(tmp_path, load, "--otlp", url).said
