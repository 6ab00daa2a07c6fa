"""
A loopback server that takes profiles as Pyroscope does, or misbehaves on request. The comments name
the places in grafana/pyroscope, at 3fe6a457a, that each behaviour was read from.
"""

import functools
import gzip
import http.server
import json
import re
import socket
import ssl
import struct
import threading
import time
import urllib.parse
from dataclasses import dataclass

# pkg/validation/limits.go, RegisterFlags
RATE, BURST, MAX_BYTES, MAX_SAMPLES, MAX_LABELS, MAX_VALUE = (
    4 << 20,
    2 << 20,
    4 << 20,
    16000,
    30,
    2048,
)
PUSHER = "/push.v1.PusherService/Push"  # pkg/api/api.go, RegisterDistributor
# ServeHTTP in pkg/ingester/pyroscope/ingest_handler.go answers 422 to every failure of a push but
# resource_exhausted, and did to that too before 0771f8172. The words are those of parseToPprof in
# ingest_adapter.go, and of PushBatch in pkg/distributor/distributor.go.
FAILED = "pushing IngestInput-pprof failed push series with index 0 and id  failed: "
# checkUsageGroupsIngestLimit in distributor.go, which refuses single services.
QUOTA = "resource_exhausted: limit of 1.0 GiB/hour reached for usage group shop, next reset at 0"
TROUBLES = {
    "quota": (429, FAILED + QUOTA),
    "invalid": (422, FAILED + "invalid_argument: function id is 0"),
    "outage": (422, FAILED + "unavailable: service is unavailable"),
    "limited": (429, FAILED + "resource_exhausted: push rate limit (4.0 MiB) exceeded"),
    "limited as of old": (422, FAILED + "resource_exhausted: push rate limit (4.0 MiB) exceeded"),
}


def fields(data):
    """The (number, value) pairs of a protobuf message."""
    at = 0

    def varint():
        nonlocal at
        value = shift = 0
        while True:
            value |= (data[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if data[at - 1] < 128:
                return value

    while at < len(data):
        tag = varint()
        if tag % 8 == 1:
            value, at = int.from_bytes(data[at : at + 8], "little"), at + 8
        else:
            value = varint()
        if tag % 8 == 2:
            value, at = data[at : at + value], at + value
        yield tag // 8, value


def repeated(message, wanted):
    return [value for number, value in fields(message) if number == wanted]


def numbers(packed):
    """Those of a packed field."""
    return [
        sum((byte & 127) << 7 * place for place, byte in enumerate(number))
        for number in re.findall(rb"[\x80-\xff]*[\x00-\x7f]", packed)
    ]


@dataclass
class Push:
    query: dict
    headers: dict
    body: bytes  # the pprof file
    time: int
    label_keys: set
    kind: str  # NAME:TYPE:UNIT, of its last column
    series: list  # for each sample, the labels that a query would find, and its last value
    size: int  # as the limit on the rate counts it


def name_of(types):
    """metricName in pkg/og/convert/pprof/profile.go, for the types that we send."""
    if "wall" in types:
        return "wall"
    for kind in types:
        if "cpu" in kind or "alloc_" in kind:
            return "process_cpu" if "cpu" in kind else "memory"
    return types[-1]


def labels_of_query(name):
    """Parse in api/model/labelset/labelset.go, and createLabels beside metricName."""
    match = re.fullmatch(r"([\w./-]+)\{([\w.]+=[^,={}]+(,[\w.]+=[^,={}]+)*)\}", name, re.ASCII)
    assert match, name
    given = dict(pair.split("=") for pair in match[2].split(","))
    return {"service_name": match[1], "__delta__": "false", "pyroscope_spy": "stacktally", **given}


def judge(path, headers, body):
    url = urllib.parse.urlsplit(path)
    query = dict(urllib.parse.parse_qsl(url.query, strict_parsing=bool(url.query)))
    if url.path == PUSHER:  # api/push/v1/push.proto, and Push in distributor.go
        assert headers["Content-Type"] == "application/proto"
        (request,) = repeated(body, 1)
        pairs = [[text.decode() for _, text in fields(pair)] for pair in repeated(request, 1)]
        labels, (sample,) = dict(pairs), repeated(request, 2)
        assert len(labels) == len(pairs) and labels["__name__"] and labels["service_name"]
        body = dict(fields(sample))[1]
    else:
        assert url.path == "/ingest" and query["format"] == "pprof"
        labels = labels_of_query(query["name"])
    data = gzip.decompress(body)
    top = list(fields(data))
    strings = [value.decode() for number, value in top if number == 6]
    samples = [value for number, value in top if number == 2]
    types = [[strings[i] for _, i in fields(value)] for number, value in top if number == 1]
    labels.setdefault("__name__", name_of([kind for kind, _ in types]))
    start = dict(top)[9]
    # ValidateProfile in pkg/validation/validate.go
    assert len(data) <= MAX_BYTES and 0 < len(samples) <= MAX_SAMPLES
    assert all("-" not in kind for kind, _ in types) and -600 < time.time() - start / 1e9 < 3600
    assert not query or int(query["from"]) <= start // 10**9 <= int(query["until"])
    keys, series = set(), []

    @functools.cache
    def labels_of(*pairs):
        own = dict([strings[i] for _, i in fields(pair)] for pair in pairs)
        keys.update(own)
        # addSampleLabelsToLabelsBuilder in pkg/model/pprofsplit/pprof_split.go: the series' win.
        found = own | labels
        # ValidateLabels in validate.go
        assert len(found) <= MAX_LABELS and all(
            len(v.encode()) <= MAX_VALUE for v in found.values()
        )
        return found

    for sample in samples:
        parts = list(fields(sample))
        pairs = [value for number, value in parts if number == 3]
        series.append((labels_of(*pairs), numbers(dict(parts)[2])[-1]))
    # pushSeries and rateLimit in distributor.go: no wait makes room for more than the burst.
    size = len(data) + sum(len(key) + len(value) for key, value in labels.items())
    assert size <= BURST
    kind = ":".join([labels["__name__"], *types[-1]])
    return Push(query, dict(headers), body, start, keys, kind, series, size)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if len(body) < int(self.headers["Content-Length"]):
            return  # the client was killed
        server.requests += 1
        play = server.script.pop(0) if server.script else server.then
        if play == "hang":
            server.closing.wait()
            return
        if play == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
            return
        try:
            status, answer = server.answer(play, self.path, self.headers, body)
        except (AssertionError, LookupError, ValueError) as error:
            server.faults.append(error)
            status, answer = 400, b""
        self.send_response(status)
        if play == 429:
            self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *args):
        pass


class Ingest(http.server.ThreadingHTTPServer):
    """Answers as `script` says, with a status, "hang", "reset" or one of TROUBLES for each request;
    then as `then`. With `clients`, it wants a certificate from that file. `failing` has the
    answers for single services."""

    def __init__(self, *script, then=200, certificate=None, clients=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.then, self.closing = list(script), then, threading.Event()
        self.taken, self.faults, self.requests = [], [], 0
        self.failing = {}
        self.room, self.filled = BURST, time.monotonic()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            if clients:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(clients)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def admits(self, size):
        """rateLimit in distributor.go, which is a bucket of tokens."""
        now = time.monotonic()
        self.room, self.filled = min(BURST, self.room + RATE * (now - self.filled)), now
        if size > self.room:
            return False
        self.room -= size
        return True

    def answer(self, play, path, headers, body):
        push = judge(path, headers, body)
        play = self.failing.get(push.series[0][0]["service_name"], play)
        if play == 200 and not self.admits(push.size):
            play = "limited"
        if play in TROUBLES:  # ErrorWithStatus in pkg/util/http/error.go
            status, message = TROUBLES[play]
            code = "resource_exhausted" if status == 429 else "unknown"
            return status, json.dumps({"code": code, "message": message}).encode() + b"\n"
        self.taken += [push] * (play == 200)
        return play, b"" if play == 200 else b"no \x1b[31mthanks\n"

    def handle_error(self, request, address):
        pass  # the clients that are cut off

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()
        assert not self.faults
