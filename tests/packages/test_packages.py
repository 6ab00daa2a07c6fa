"""Each way to install gives a stacktally that profiles. They need root, and Debian's mirror."""

import re
import shutil
from pathlib import Path

import pytest
from newcomer import SERVERS
from roots import CLEAN, DEADLINE, README_COMMANDS, copy, inside, install, make, run

from harness import BUILD, ROOT
from harness.folded import Folded
from harness.ingest import Ingest
from harness.programs import sh


def assert_profiles(text):
    folded = Folded.parse(text)
    assert folded.through("_start").through("main", "heavy").total > 0.5 * folded.total > 50


def record(program):
    return [program, "record", "-F", "999", "--", "/split", "0.5"]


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
        timeout=DEADLINE,
    )
    assert_profiles(
        sh(tmp_path / "elsewhere/build/stacktally", "record", "-F", 999, "--", split, 0.5)
    )


def test_debs_pass_lintian(debs):
    (changes,) = debs[0].parent.glob("*.changes")
    assert run("lintian", "--allow-root", "--fail-on", "error,warning", changes) == ""


def test_debs_in_a_fresh_root(with_debs):
    assert_profiles(inside(with_debs, record("stacktally")))
    assert "stacktally:" in (with_debs / "etc/passwd").read_text()


def test_setup_leaves_nothing_listening_or_enabled(after_setup):
    said = {path.name: path.read_text() for path in (after_setup / "out").iterdir()}
    assert said["status"] == "0\n", said["log"]
    states = run("dpkg-query", f"--root={after_setup}", "-Wf", "${db:Status-Status} ", *SERVERS)
    assert states.split() == ["installed"] * len(SERVERS)
    for what in ("enabled", "listening", "redis"):
        assert sorted(said[f"after.{what}"].split()) == sorted(said[f"before.{what}"].split())
    # The server that the machine's owner had is the same process as before, and still enabled.
    assert "redis-server.service" in said["after.enabled"] and int(said["after.redis"])
    assert f":{6379:X}" in said["after.listening"]


def test_image_profiles_and_pushes(image, split, tmp_path):
    """With its own command, in its own files."""
    root = tmp_path / "root"
    run("cp", "-al", image.root, root)
    shutil.copy(split, root)
    command = [*image.config["Entrypoint"], *image.config["Cmd"]]
    with Ingest() as server:
        inside(root, [*command, "--push", server.url, *record("")[2:]])
    assert server.taken
    assert_profiles(inside(root, ["stacktally", "report", "/var/lib/stacktally"]))
    assert (root / "etc/ssl/certs/ca-certificates.crt").stat().st_size
    assert not (root / "usr/bin/gcc").exists()
    shutil.rmtree(root)


def test_first_command_of_the_readme(after_readme):
    root = after_readme
    assert Folded.parse((root / "source/build/demo.folded").read_text()).of("cc1").whole > 0.95
    assert (root / "source/build/demo.html").stat().st_size


@pytest.mark.slow
def test_second_command_of_the_readme(debian, source, jobs):
    """It runs the whole suite again. Without PyPI, its Python programs need this host's micromamba."""
    root = copy(debian, jobs.folder / "readme")
    copy(source, root / "source")
    install(root, "make", "sudo", "systemd")
    if micromamba := shutil.which("micromamba"):
        shutil.copy(micromamba, root / "usr/local/bin")
    enabled = ["systemctl", "list-unit-files", "--state=enabled", "--no-legend"]
    before = inside(root, enabled).split()
    script = f"cd /source && {README_COMMANDS[1]} >log 2>&1; cat log"
    said = inside(root, ["sh", "-c", script], timeout=4 * DEADLINE)
    assert re.search(r"^\d{3,} passed in", said, re.M), said[-20000:]
    assert inside(root, enabled).split() == before
