"""A loopback server for OTLP/HTTP, and a reader of the profiles of opentelemetry-proto 1.11.0."""

import gzip
from collections import Counter
from dataclasses import dataclass

from harness.ingest import QUOTA, Ingest, fields, numbers, repeated
from harness.pprof import message

PATH = "/v1development/profiles"
# grafana/pyroscope at 3fe6a457a: handleHTTPRequest in pkg/ingester/otlp/ingest_handler.go (line 213)
# answers 500 to all but bad labels and limits, in the words of export() there and of PushBatch and
# checkUsageGroupsIngestLimit in pkg/distributor/distributor.go.
FAILED = f"failed to make a GRPC request: push series with index 0 and id {'0' * 36} failed: "
PYROSCOPE = {
    "outage": (500, FAILED + "unavailable: service is unavailable"),
    "invalid": (500, FAILED + "invalid_argument: function id is 0"),
    "unreadable": (500, "rpc error: code = InvalidArgument desc = failed to convert otel profile"),
    "limited": (429, FAILED + "resource_exhausted: push rate limit (4.0 MiB) exceeded"),
    "quota": (429, FAILED + QUOTA),
}


@dataclass
class Frame:
    lines: list  # of (function, file, line), the innermost first
    address: int
    binary: str
    attributes: dict  # its own and its mapping's


@dataclass
class Sample:
    resource: dict
    attributes: dict
    frames: list  # the leaf first
    value: int
    kind: str  # TYPE:UNIT:PERIOD_TYPE:PERIOD_UNIT
    period: int
    time: int
    duration: int


def stacks_of(samples):
    """As folded stacks have them, but for the suffixes."""
    sums = Counter()
    for sample in samples:
        names = [line[0] for frame in sample.frames for line in frame.lines]
        sums[sample.resource["process.executable.name"], *reversed(names)] += sample.value
    return sums


def unmarked(folded):
    sums = Counter()
    for stack, count in folded.stacks.items():
        sums[tuple(name.removesuffix("_[k]").removesuffix("_[i]") for name in stack)] += count
    return sums


def stored_by_pyroscope(samples):
    """
    The samples that it keeps behind a Collector, which relays a resource's attributes as indices
    that appendAttributesUnique in ingest_handler.go cannot read. Of the profiles of one series and
    time it keeps one: DedupeProfileRowIterator in pkg/block/section_profiles.go (line 352), and
    skipDuplicates in pkg/querier/select_merge.go.
    """
    first = {}
    return [
        sample
        for sample in samples
        if first.setdefault(
            (frozenset(sample.attributes.items()), sample.kind, sample.time), sample.resource
        )
        is sample.resource  # each profile has its own
    ]


def unique(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def decode(body, ours):
    (dictionary,) = repeated(body, 2)
    tables = [repeated(dictionary, number) for number in range(1, 8)]
    mappings, locations, functions, links, strings, pairs, stacks = tables
    if ours:
        assert all(len(set(t)) == len(t) and (t is links or t[0] == b"") for t in tables)
        assert links == [message((1, bytes(16)), (2, bytes(8)))]

    def any_value(data):
        ((kind, value),) = fields(data)
        assert kind in (1, 3) or (kind == 8 and not ours)
        return value if kind == 3 else (value if kind == 1 else strings[value]).decode()

    def text(parent, number):
        return strings[parent.get(number, 0)].decode()

    def attributes(packed):
        found = [dict(fields(pairs[index])) for index in numbers(packed)]
        return unique([(text(pair, 1), any_value(pair[2])) for pair in found])

    def frame(data):
        place, lines = dict(fields(data)), []
        mapping = dict(fields(mappings[place.get(1, 0)]))
        for line in map(dict, map(fields, repeated(data, 3))):
            function = dict(fields(functions[line[1]]))
            lines.append((text(function, 1), text(function, 3), line.get(2, 0)))
        both = attributes(place.get(4, b"")) | attributes(mapping.get(5, b""))
        return Frame(lines, place.get(2, 0), text(mapping, 4), both)

    frames = [frame(data) for data in locations]
    for group in repeated(body, 1):
        (resource,), (scope,) = repeated(group, 1), repeated(group, 2)
        given = [dict(fields(pair)) for pair in repeated(resource, 1)]
        resource = unique(
            [(pair.get(1, b"").decode() or text(pair, 3), any_value(pair[2])) for pair in given]
        )
        (profile,) = repeated(scope, 2)
        head = dict(fields(profile))
        kind = ":".join(text(dict(fields(head.get(n, b""))), i) for n in (1, 5) for i in (1, 2))
        for sample in map(dict, map(fields, repeated(profile, 2))):
            stack = numbers(dict(fields(stacks[sample.get(1, 0)])).get(1, b""))
            (value,) = numbers(sample[4])
            own, times = attributes(sample.get(2, b"")), [head.get(n, 0) for n in (6, 3, 4)]
            yield Sample(resource, own, [frames[i] for i in stack], value, kind, *times)


@dataclass
class Request:
    path: str
    headers: dict
    size: int
    samples: list


class Receiver(Ingest):
    """Its script may also have a status with a body, or one of PYROSCOPE."""

    @property
    def samples(self):
        return [sample for request in self.taken for sample in request.samples]

    def answer(self, play, path, headers, body):
        assert headers["Content-Type"] == "application/x-protobuf"
        body = gzip.decompress(body) if headers["Content-Encoding"] == "gzip" else body
        ours = headers["User-Agent"].startswith("stacktally/")
        request = Request(path, dict(headers), len(body), list(decode(body, ours)))
        assert request.samples
        if play in PYROSCOPE:
            return PYROSCOPE[play][0], PYROSCOPE[play][1].encode() + b"\n"
        status, said = play if isinstance(play, tuple) else (play, b"")
        self.taken += [request] * (status == 200)
        return status, said
