"""Made-up dumps of several services, and an agent that finds them in its queues."""

import gzip
import time

from harness import labelled
from harness.agent import Agent
from harness.clocks import until
from harness.pprof import message
from harness.programs import sh

PERIOD = 10**7
CHECKOUT = {
    "process": "python3",
    "service": "shop/checkout",
    "namespace": "shop",
    "pod": "0b6c1f2e-1111-2222-3333-444455556666",
    "pod_name": "checkout-7d9",
    "container": "3f2a" * 16,
    "container_name": "app",
    "pid": 7,
}
FLEET = [
    (["main", "pay"], 4, CHECKOUT | {"thread": "a", "tid": 7}),
    (
        ["main", "serve"],
        5,
        {"process": "nginx", "service": "nginx.service", "unit": "nginx.service"},
    ),
    (["main", "pay"], 3, CHECKOUT | {"thread": "b", "tid": 8}),
    (["main", "scan"], 2, {"process": "postgres", "service": "db", "container_name": "db"}),
    (["main"], 1, {"process": "cron"}),
]


def enqueue(dumps, queue, age=60):
    """Marks a dump of the host "me" as waiting, and gives its path and its start."""
    start = int(time.time()) - age
    name = time.strftime("me-%Y%m%dT%H%M%SZ.pb.gz", time.gmtime(start))
    (dumps / queue).mkdir(parents=True, exist_ok=True)
    (dumps / queue / name).touch()
    return dumps / name, start


def queue_samples(home, queue, samples, age=60, **options):
    """Gives the dump's start."""
    path, start = enqueue(home / "dumps", queue, age)
    plain = gzip.decompress(labelled.write(path, samples, **options).read_bytes())
    path.write_bytes(gzip.compress(plain + message((9, start * 10**9))))  # the last one counts
    return start


def deliver(home, load, *options, env=None):
    """Runs an agent until the made-up dumps have left its queues."""
    with Agent(home, "-p", load, *options, interval="30m", env=env) as agent:
        until(lambda: not list(agent.dumps.glob(".*/me-*")))
        agent.finish()
    return agent


def complaints(agent):
    """Its warnings, but for the one that it has found dumps of the host "me"."""
    return [line for line in agent.warnings if "also has dumps of the host me" not in line]


def certify(pem, name="IP:127.0.0.1"):
    """Writes a key and its self-signed certificate."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    pem.write_text(sh(*request.split(), "-keyout", "-", "-addext", f"subjectAltName={name}"))
    return pem
