"""Debian's own servers under load, on loopback, each in the cgroup that it is given."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.clocks import until
from harness.programs import sh
from harness.run import running

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
LOAD_SECONDS = 300


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(listening, f"port {port}")


@contextlib.contextmanager
def redis(cgroup, folder, port):
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    with running(*cgroup.enter(), "/usr/bin/redis-server", *options, **QUIET):
        wait_for_port(port)
        mix = ["-t", "set,get,incr,lpush,lpop,sadd,zadd", "-r", 100000, "-n", 20000, "-P", 8, "-l"]
        yield ["timeout", LOAD_SECONDS, "redis-benchmark", "-h", "127.0.0.1", "-p", port, *mix]


@contextlib.contextmanager
def nginx(cgroup, folder, port):
    (folder / "index.html").write_text("".join(f"<p>{i * i}</p>" for i in range(500)))
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/pid; error_log {folder}/log; events {{}}"
        f"http {{ access_log off; gzip on; {''.join(f'{k}_temp_path {folder};' for k in kinds)}"
        f"server {{ listen 127.0.0.1:{port}; root {folder}; }} }}"
    )
    with running(*cgroup.enter(), "/usr/sbin/nginx", "-c", folder / "nginx.conf", **QUIET):
        wait_for_port(port)
        options = ["-t1", "-c16", f"-d{LOAD_SECONDS}s", "-H", "Accept-Encoding: gzip"]
        yield ["wrk", *options, f"http://127.0.0.1:{port}/"]


@contextlib.contextmanager
def postgres(cgroup, folder, port):
    tools = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[-1].parent
    client = ["-h", "127.0.0.1", "-p", str(port), "-U", "tester"]
    shutil.chown(folder, 65534)
    sh(*AS_NOBODY, tools / "initdb", "-N", "-A", "trust", "-U", "tester", "data", cwd=folder)
    options = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
    command = [*cgroup.enter(), *AS_NOBODY, tools / "postgres", *options]
    with running(*command, cwd=folder, **QUIET) as server:
        ready = [tools / "pg_isready", *client]
        until(lambda: subprocess.run(ready, **QUIET).returncode == 0, "postgres")
        sh(tools / "pgbench", *client, "-i", "postgres")
        try:
            yield [tools / "pgbench", *client, "-c", 4, "-T", LOAD_SECONDS, "postgres"]
        finally:
            server.terminate()  # lets it remove its shared memory
            server.wait(60)


SERVERS = {"redis": redis, "nginx": nginx, "postgres": postgres}


@contextlib.contextmanager
def loaded_server(name, cgroup):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with SERVERS[name](cgroup, Path(folder), free_port()) as load, running(*load, **QUIET):
            yield
