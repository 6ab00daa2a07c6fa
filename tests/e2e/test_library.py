"""libstacktally as its users get it: installed, and found by pkg-config."""

import os
import re
import time

import pytest

from harness import BUILD, ROOT, pprof
from harness.clocks import cpu_seconds
from harness.consumers import quietly
from harness.folded import Folded
from harness.programs import WORKLOADS, sh
from harness.run import report, running

# One worker takes them all: two runs of make must not meet in the build's folder.
pytestmark = pytest.mark.xdist_group("make")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    sh("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", f"PREFIX={folder}", "install")
    return folder


@pytest.fixture(params=["shared", "static"])
def link(request, prefix, tmp_path):
    def build(source):
        static = request.param == "static"
        env = {**os.environ, "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
        flags = sh(
            "pkg-config", "--cflags", "--libs", *["--static"] * static, "stacktally", env=env
        )
        first = prefix / "lib/libstacktally.a" if static else f"-Wl,-rpath,{prefix}/lib"
        strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wl,--as-needed"]
        sh("gcc", *strict, source, first, *flags.split(), "-o", tmp_path / "user")
        assert ("libstacktally" in sh("ldd", tmp_path / "user")) != static
        return tmp_path / "user"

    return build


def test_the_manuals_example(link, program, tmp_path):
    (code,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S)
    (tmp_path / "example.c").write_text(code)
    example = link(tmp_path / "example.c")
    with running(program("split.c"), 600) as load:
        start, before = time.monotonic(), cpu_seconds(load.pid)
        said = quietly(example, load.pid, tmp_path / "p.pb.gz")
        cores = (cpu_seconds(load.pid) - before) / (time.monotonic() - start)
    leaves = [line.split() for line in said.splitlines()]
    saved = Folded.parse(report(tmp_path / "p.pb.gz"))
    assert sum(int(leaf[0]) for leaf in leaves) == saved.total > 200 * cores > 0
    assert saved.share("main", "heavy") > 0.9 and ["heavy"] in [leaf[1:] for leaf in leaves]


def test_read_walk_and_symbolize(link, program, tmp_path):
    client, binary = link(WORKLOADS / "client.c"), program("split.c", "-g")
    source = pprof.write(tmp_path / "p", {"app;main;f": 3})
    assert quietly(client, "read", source) == "app 3 30000000 nanoseconds f@::0 main@::0\n"
    (tmp_path / "odd").write_text("a 1.5\n")
    assert "warning: " in quietly(client, "read", tmp_path / "odd")
    assert quietly(client, "read", "missing\x1b").startswith(r"error: cannot read missing\x1b: ")
    starts = {name: at for at, name in re.findall(r"^(\w+) [tT] (\w+)$", sh("nm", binary), re.M)}
    wanted = ["main", "heavy", "main"]
    lines = quietly(client, "name", binary, *(f"0x{starts[name]}" for name in wanted)).splitlines()
    for name, line in zip(wanted, lines, strict=True):
        assert re.search(rf" {name}@{binary}:\S+/split.c:[1-9]\d*$", line)
    assert "no readable ELF" in quietly(client, "name", source, 0)


def test_only_the_header_is_exported(prefix):
    declared = set(re.findall(r"(stacktally_\w+)\(", (ROOT / "include/stacktally.h").read_text()))
    shared = sh("nm", "-D", "--defined-only", prefix / "lib/libstacktally.so")
    assert set(re.findall(r" [A-Z] (\S+)", shared)) == {
        "STACKTALLY_0.1",
        *(f"{name}@@STACKTALLY_0.1" for name in declared),
    }
    static = sh("nm", "-g", "--defined-only", prefix / "lib/libstacktally.a")
    assert set(re.findall(r" [A-Z] (\S+)", static)) == declared
