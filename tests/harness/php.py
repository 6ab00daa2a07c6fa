"""Builds of PHP, the tour that they run, and Debian's two servers of it, on loopback."""

import collections
import contextlib
import json
import os
import re
import shutil
import socket
import struct
import urllib.request
from pathlib import Path

from harness.folded import Folded
from harness.programs import WORKLOADS, sh
from harness.run import running
from harness.servers import QUIET, free_port, wait_for_port

SOURCES = WORKLOADS / "php"
TOUR = SOURCES / "tour.php"
FIRST_KNOWN, FIRST_JIT, FIRST_FIBERS, OPCACHE_BUILT_IN = (7, 4), (8, 0), (8, 1), (8, 5)
APACHE_MODULES = Path("/usr/lib/apache2/modules")
BEGIN_REQUEST, END_REQUEST, PARAMETERS, INPUT, OUTPUT = 1, 3, 4, 5, 6  # of FastCGI


def settings(tier):
    """A tier is "plain", "opcache", or a mode of the JIT."""
    jit = "disable" if tier in ("plain", "opcache") else tier
    return [
        *[f"opcache.{switch}={int(tier != 'plain')}" for switch in ("enable", "enable_cli")],
        *[f"opcache.jit={jit}", "opcache.jit_buffer_size=64M", "opcache.file_update_protection=0"],
    ]


def defined(*assignments):
    return [word for assignment in assignments for word in ("-d", assignment)]


class Php:
    def __init__(self, command="php"):
        self.path = Path(shutil.which(command))
        version, xml = sh(
            command, "-n", "-r", "echo PHP_VERSION, ' ', (int) extension_loaded('xml');"
        ).split()
        self.version = tuple(map(int, version.split(".")[:2]))
        extensions = Path(sh(command, "-n", "-r", "echo ini_get('extension_dir');"))
        self.modules = ["extension=xml"] * (extensions / "xml.so").exists()
        self.has_xml = xml == "1" or bool(self.modules)
        self.modules += ["zend_extension=opcache"] * (self.version < OPCACHE_BUILT_IN)

    def __str__(self):
        return "{}.{}".format(*self.version)

    def command(self, *arguments, tier="plain"):
        return [self.path, "-n", *defined(*self.modules, *settings(tier)), *arguments]


def phps():
    return [Php(command) for command in os.environ.get("PHPS", "php").split()]


def line_of(pattern):
    lines = TOUR.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(pattern, line))


VISIT = "tour.php", "visit"
PROBE = "probe", "spin"
CLOSURE = f"{{closure:tour.php:{line_of('// closure')}}}"
# The calls that lead to where the tour's cases spend their time.
CALLS = [
    ("split", "heavy", "spin"),
    ("deep", *["descend"] * 501, *PROBE),
    ("names", "Shop\\Till::sell", CLOSURE, "Shop\\Till::größe", "class@anonymous::__get", *PROBE),
    ("names", "Shop\\Till::__destruct", *PROBE),
    ("callbacks", "array_map", "mapped", *PROBE),
    ("generators", "outermost", "middle", "innermost", *PROBE),
    ("exceptions", *["raise"] * 13),
    ("regex",),
    ("kernel", "file_get_contents"),
]
FIBERS = [
    ("fibers", "Fiber::start", "task", *PROBE),
    ("fibers", "Fiber::resume", "task", "array_map", "mapped", *PROBE),
]


def only(folded, wanted):
    """With only the frames that are wanted."""
    stacks = {}
    for stack, count in folded.stacks.items():
        kept = (stack[0], *filter(wanted, stack[1:]))
        stacks[kept] = stacks.get(kept, 0) + count
    return Folded(stacks)


def without_opcache(folded):
    """The JIT's helpers may stand between two functions, with what they call."""
    helpers = "[opcache.so", "zend_jit_", "zend_std_", "zend_object"
    return only(folded, lambda frame: not frame.startswith(helpers))


def backtraces(output):
    """What the tour has printed, as (name, line of its call) from the outermost."""

    def name(owner, function):
        if "{closure" in function:
            return CLOSURE
        return f"{owner}::{function}" if owner else function

    traces = [json.loads(line) for line in output.splitlines()]
    return [[(name(*call[:2]), call[2]) for call in reversed(trace)] for trace in traces]


def excimer_stacks(path):
    """The folded stacks that excimer.php has added to `path`, with stacktally's names."""
    stacks = collections.Counter()
    for line in path.read_text().splitlines():
        text, count = line.lstrip(";").rsplit(" ", 1)
        text = re.sub(r"\{closure:[^;]*/([^;/]*)\((\d+)\)\}", r"{closure:\1:\2}", text)
        text = text.replace("_:_eval()'d_code", " : eval()'d code")
        frames = [frame.rsplit("/", 1)[-1].split("\0")[0] for frame in text.split(";")]
        stacks["php", *frames] += int(count)
    return Folded(stacks)


def fastcgi(port, script, query):
    def message(kind, body=b""):
        return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body

    variables = {
        "REQUEST_METHOD": "GET",
        "SCRIPT_FILENAME": str(script),
        "SCRIPT_NAME": f"/{script.name}",
        "REQUEST_URI": f"/{script.name}?{query}",
        "QUERY_STRING": query,
        "REMOTE_ADDR": "127.0.0.1",
    }
    pairs = b"".join(
        struct.pack(">II", len(name) | 1 << 31, len(value) | 1 << 31) + (name + value).encode()
        for name, value in variables.items()
    )
    request = [(BEGIN_REQUEST, b"\0\1" + bytes(6)), (PARAMETERS, pairs), (PARAMETERS,), (INPUT,)]
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as answer:
        link.sendall(b"".join(message(*part) for part in request))
        output, kind = b"", None
        while kind != END_REQUEST:
            kind, size, padding = struct.unpack(">xBxxHBx", answer.read(8))
            output += answer.read(size + padding)[: size * (kind == OUTPUT)]
    assert not output.startswith(b"Status: "), output
    return output


@contextlib.contextmanager
def fpm(cgroup, folder, options, requests_per_worker=0):
    """Gives a function that requests a script."""
    port = free_port()
    (folder / "fpm.conf").write_text(
        f"error_log = {folder}/log\n[pool]\nlisten = 127.0.0.1:{port}\nuser = nobody\n"
        f"group = nogroup\npm = static\npm.max_children = 2\npm.max_requests = {requests_per_worker}\n"
    )
    command = [f"/usr/sbin/php-fpm{Php()}", "-F", "-y", folder / "fpm.conf", *defined(*options)]
    with running(*cgroup.enter(), *command, **QUIET):
        wait_for_port(port)
        yield lambda script, query: fastcgi(port, script, query)


@contextlib.contextmanager
def apache(cgroup, folder, options, requests_per_worker=0):
    """As fpm(), for the scripts in `folder`."""
    port = free_port()
    (folder / "php.ini").write_text("\n".join(options))
    (folder / "apache.conf").write_text(
        f"LoadModule mpm_prefork_module {APACHE_MODULES}/mod_mpm_prefork.so\n"
        f"LoadModule authz_core_module {APACHE_MODULES}/mod_authz_core.so\n"
        f"LoadModule php_module {APACHE_MODULES}/libphp{Php()}.so\n"
        f"PHPIniDir {folder}\nServerName localhost\nListen 127.0.0.1:{port}\nPidFile {folder}/pid\n"
        f"ErrorLog {folder}/log\nUser nobody\nGroup nogroup\nDocumentRoot {folder}\nMutex file:{folder}\n"
        f"MaxConnectionsPerChild {requests_per_worker}\nSetHandler application/x-httpd-php\n"
    )
    command = ["/usr/sbin/apache2", "-D", "FOREGROUND", "-f", folder / "apache.conf"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(script, query):
        with direct.open(f"http://127.0.0.1:{port}/{script.name}?{query}") as answer:
            return answer.read()

    with running(*cgroup.enter(), *command, **QUIET):
        wait_for_port(port)
        yield request
