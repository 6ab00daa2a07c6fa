"""A loopback server that takes Pyroscope's /ingest, within its limits, or misbehaves on request."""

import gzip
import http.server
import re
import socket
import ssl
import struct
import threading
import urllib.parse
from dataclasses import dataclass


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
        tag, value = varint(), varint()
        if tag % 8 == 2:
            value, at = data[at : at + value], at + value
        yield tag // 8, value


@dataclass
class Push:
    query: dict
    headers: dict
    body: bytes
    time: int
    label_keys: set


def judge(path, headers, body):
    url = urllib.parse.urlsplit(path)
    query = dict(urllib.parse.parse_qsl(url.query, strict_parsing=True))
    assert url.path == "/ingest" and query["format"] == "pprof"
    assert re.fullmatch(r"[\w./-]+\{[\w.]+=[^,={}]+(,[\w.]+=[^,={}]+)*\}", query["name"], re.ASCII)
    data = gzip.decompress(body)
    top = list(fields(data))
    strings = [value.decode() for number, value in top if number == 6]
    samples = [value for number, value in top if number == 2]
    assert len(data) <= 4 << 20 and 0 < len(samples) <= 16000
    assert all("-" not in strings[dict(fields(value))[1]] for number, value in top if number == 1)
    assert int(query["from"]) <= dict(top)[9] // 10**9 <= int(query["until"])
    keys = {dict(fields(v))[1] for sample in samples for n, v in fields(sample) if n == 3}
    return Push(query, dict(headers), body, dict(top)[9], {strings[key] for key in keys})


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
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
            push = judge(self.path, self.headers, body)
            server.taken += [push] * (play == 200)
        except AssertionError as error:
            server.faults.append(error)
            play = 422
        self.send_response(play)
        if play == 429:
            self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(b"" if play == 200 else b"no \x1b[31mthanks\n")

    def log_message(self, *args):
        pass


class Ingest(http.server.ThreadingHTTPServer):
    """Answers as `script` says, with a status, "hang" or "reset" for each request; then as `then`."""

    def __init__(self, *script, then=200, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.then, self.closing = list(script), then, threading.Event()
        self.taken, self.faults, self.requests = [], [], 0
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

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
