"""Each way to install gives a stacktally that profiles. They need root, and Debian's mirror."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.folded import Folded
from harness.programs import compile_to, sh

# A make that runs the tests must not pass its jobs and variables on.
CLEAN = {
    k: v
    for k, v in os.environ.items()
    if k not in ("MAKEFLAGS", "MAKELEVEL", "BUILD", "PYTHONPATH", "NODE_PATH", "GPROF2DOT")
}


def make(*args, folder=ROOT):
    return sh("make", "-s", "-C", folder, *args, env=CLEAN)


def inside(root, script):
    """Runs a script with `root` as the root of a mount namespace, and of a PID namespace."""
    enter = """mount --bind "$0" "$0" && cd "$0" && mkdir -p proc sys dev old &&
        mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev &&
        pivot_root . old && exec "$@" """
    return sh(
        "unshare",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "sh",
        "-c",
        enter,
        root,
        *script,
        env={**CLEAN, "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
    )


def assert_profiles(text):
    folded = Folded.parse(text)
    assert folded.through("_start").through("main", "heavy").total > 0.5 * folded.total > 50


def record(program):
    return [program, "record", "-F", "999", "--", "/split", "0.5"]


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("split") / "split", "split.c", "-static")


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """A fresh minimal root, which finds packages as this machine does."""
    root = tmp_path_factory.mktemp("debian") / "root"
    mirror = sh("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm").split()[
        0
    ]
    proxy = re.search("='(.*)'", sh("apt-config", "shell", "P", "Acquire::http::Proxy"))
    sh(
        "debootstrap",
        "--variant=minbase",
        "bookworm",
        root,
        mirror,
        env={**CLEAN, **({"http_proxy": proxy[1]} if proxy else {})},
    )
    (root / "etc/apt/sources.list").unlink()
    shutil.copytree("/etc/apt", root / "etc/apt", dirs_exist_ok=True)
    shutil.copy("/etc/hosts", root / "etc")
    if (own := Path("/usr/local/share/ca-certificates")).exists():
        shutil.copytree(own, root / own.relative_to("/"), dirs_exist_ok=True)
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    yield root
    shutil.rmtree(root)


@pytest.fixture
def fresh(debian, tmp_path):
    sh("cp", "-a", debian, tmp_path / "root")
    yield tmp_path / "root"
    shutil.rmtree(tmp_path / "root")


def test_install_and_uninstall(tmp_path, split):
    where = [f"BUILD={BUILD}", f"DESTDIR={tmp_path}/a root", "PREFIX=/opt/st"]
    make("install", *where)
    prefix = tmp_path / "a root/opt/st"
    for name in [
        "include/stacktally.h",
        "lib/libstacktally.so",
        "lib/pkgconfig/stacktally.pc",
        "share/man/man1/stacktally-top.1",
        "share/zsh/site-functions/_stacktally",
    ]:
        assert (prefix / name).stat().st_size
    assert (
        "ExecStart=/opt/st/bin/stacktally "
        in (prefix / "lib/systemd/system/stacktally.service").read_text()
    )
    assert_profiles(sh(prefix / "bin/stacktally", "record", "-F", 999, "--", split, 0.5))
    config = tmp_path / "a root/etc/stacktally.conf"
    config.write_text("mine")
    make("install", *where)
    make("uninstall", *where)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [config]
    assert config.read_text() == "mine"


def test_static_program_in_an_empty_root(tmp_path, split):
    make("static", f"BUILD={BUILD}")
    shutil.copy(BUILD / "stacktally-static", tmp_path / "stacktally")
    shutil.copy(split, tmp_path)
    assert_profiles(inside(tmp_path, record("/stacktally")))
    notices = (BUILD / "stacktally-static.NOTICES").read_text()
    assert (
        all(name in notices for name in ("from elfutils", "from glibc", "from capstone"))
        and "missing here" not in notices
    )


def test_deb_in_a_fresh_root(fresh, split):
    make("deb", f"BUILD={BUILD}")
    assert (
        sh("lintian", "--allow-root", "--fail-on", "error,warning", *BUILD.glob("deb/*.changes"))
        == ""
    )
    for path in [
        *BUILD.glob("deb/stacktally_*.deb"),
        *BUILD.glob("deb/libstacktally[0-]*_*.deb"),
        split,
    ]:
        shutil.copy(path, fresh)
    inside(
        fresh, ["sh", "-c", "apt-get update && apt-get install -y --no-install-recommends /*.deb"]
    )
    assert_profiles(inside(fresh, record("stacktally")))
    assert "stacktally:" in (fresh / "etc/passwd").read_text()


def test_build_from_a_clone_without_network(tmp_path, split):
    """With the newest clang, for both sides. Every other build uses the distribution's default."""
    newest = max(Path("/usr/bin").glob("clang-[0-9]*"), key=lambda path: int(path.name[6:]))
    assert int(newest.name[6:]) > 14
    sh("git", "clone", "-q", ROOT, tmp_path / "elsewhere")
    sh(
        "unshare",
        "--net",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none /sys/kernel/btf && make -s -C "$0" CC=$1 CLANG=$1 CFLAGS=-O0 WERROR=-Werror',
        tmp_path / "elsewhere",
        newest,
        env=CLEAN,
    )
    assert_profiles(
        sh(tmp_path / "elsewhere/build/stacktally", "record", "-F", 999, "--", split, 0.5)
    )


def unpack_source(root):
    make("dist", f"BUILD={BUILD}")
    (archive,) = BUILD.glob("stacktally-*.tar.gz")
    with tarfile.open(archive) as source:
        source.extractall(root)
    (root / archive.name.removesuffix(".tar.gz")).rename(root / "source")
    inside(
        root, ["sh", "-c", "apt-get update && apt-get install -y --no-install-recommends make sudo"]
    )
    return re.findall(r"^sudo make [^#]*", (ROOT / "README.md").read_text(), re.M)


def test_first_command_of_the_readme(fresh):
    first, _ = unpack_source(fresh)
    inside(fresh, ["sh", "-c", f"cd /source && {first}"])
    assert Folded.parse((fresh / "source/build/demo.folded").read_text()).of("cc1").whole > 0.95
    assert (fresh / "source/build/demo.html").stat().st_size


@pytest.mark.slow
def test_second_command_of_the_readme(fresh):
    """It runs the whole suite again. Without PyPI, its Python programs need this host's micromamba."""
    _, second = unpack_source(fresh)
    if micromamba := shutil.which("micromamba"):
        shutil.copy(micromamba, fresh / "usr/local/bin")
    said = inside(fresh, ["sh", "-c", f"cd /source && {second} >log 2>&1; cat log"])
    assert re.search(r"^\d{3,} passed in", said, re.M), said[-20000:]
