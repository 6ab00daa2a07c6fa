"""
Files that a local user crafts do not stall a root profiler, make it read or write for them, or
change another process's names. A linked or FIFO perf map is in test_jit.py, a link in the dump
folder in test_continuous.py, and a file system that never answers in test_naming.py.
"""

import contextlib
import ctypes
import lzma
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import pytest

from harness.programs import build_id, sh
from harness.run import Recorder, descendants, record, running
from harness.servers import AS_NOBODY

NOBODY = 65534
MIB = 1 << 20
IN_OPEN = 0x20
SHF_COMPRESSED = 0x800
PEAK_MEMORY = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print("peak KiB", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


@pytest.fixture
def home():
    """The user's folder. Its parent belongs to root."""
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        folder = Path(top, "home")
        folder.mkdir()
        os.chown(folder, NOBODY, NOBODY)
        yield folder


def beside_a_victim(crafted, victim, victim_first=False, **options):
    """Records the user's program and one of root's, whose stacks must be whole and its own."""
    os.chown(crafted, NOBODY, NOBODY)
    commands = [f"{' '.join(AS_NOBODY)} {crafted} 0.2", f"{victim} 0.2"]
    run = record("--", "sh", "-c", ";".join(sorted(commands, reverse=not victim_first)), **options)
    assert run.folded.of(victim.name).share("main", "heavy") > 0.5
    assert run.folded.of(victim.name).through("main", "light")
    assert run.folded.of(crafted.name).total > 100
    return run


@contextlib.contextmanager
def watching(path):
    """Gives a function that says whether anyone has opened `path` for reading or writing."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), os.fsencode(path), IN_OPEN) >= 0
        yield lambda: bool(events.read(4096))


def link_to_debug_file(binary, linked, name, debug):
    text = name.encode() + bytes(4 - len(name) % 4)
    section = linked.with_name("section")
    section.write_bytes(text + struct.pack("<I", zlib.crc32(debug.read_bytes())))
    sh("objcopy", "--strip-all", f"--add-section=.gnu_debuglink={section}", binary, linked)


@pytest.mark.parametrize("name", ["../private", "sub/../../private", "near"])
def test_debuglink_stays_in_its_folder(program, home, name):
    """The last case shows that the file would have been taken, and the opening seen."""
    binary, debug = program("inlined.c", "-g"), Path(os.path.normpath(home / name))
    (home / "sub").mkdir()
    sh("objcopy", "--only-keep-debug", binary, debug)
    debug.chmod(0o644)
    link_to_debug_file(binary, home / "app", name, debug)
    with watching(debug) as was_opened:
        run = beside_a_victim(home / "app", program("split.c"))
        assert ("outer" in run.folded.frames) == was_opened() == (name == "near")


@pytest.mark.parametrize("kind", ["fifo", "device", "secret"])
def test_debug_file_that_is_something_else(program, home, kind):
    binary, secret = program("inlined.c", "-g"), home.parent / "secret"
    link_to_debug_file(binary, home / "app", "app.debug", binary)
    secret.write_text("root's password\n")
    secret.chmod(0o600)
    if kind == "fifo":
        os.mkfifo(home / "app.debug")
    else:
        (home / "app.debug").symlink_to("/dev/zero" if kind == "device" else secret)
    with watching(secret) as was_opened:
        run = beside_a_victim(home / "app", program("split.c"))
        assert not run.warnings and "outer" not in run.folded.frames and not was_opened()


def link_to_shared_file(binary, linked, path):
    section = linked.with_name("section")
    section.write_bytes(os.fsencode(path) + b"\0" + b"\1" * 20)
    sh("objcopy", f"--add-section=.gnu_debugaltlink={section}", binary, linked)


@pytest.mark.parametrize(
    ("path", "owner", "mode", "opened"),
    [
        ("../secret", 0, 0o600, False),
        ("{top}/secret", 0, 0o640, False),
        ("{top}/secret", 1234, 0o644, False),
        ("/usr/lib/debug/../secret", 1234, 0o600, False),
        ("/usr/lib/debug/sub/./../../secret", 0, 0o600, False),
        ("../secret", 0, 0o644, True),
    ],
)
def test_link_to_shared_dwarf_opens_nothing_private(program, home, path, owner, mode, opened):
    secret, folder = home.parent / "secret", home.parent / "debug"
    (folder / "sub").mkdir(parents=True)
    secret.write_text("a password\n")
    secret.chmod(mode)
    os.chown(secret, owner, 0)
    link_to_shared_file(program("inlined.c", "-g"), home / "app", path.format(top=home.parent))
    os.chown(home / "app", NOBODY, NOBODY)
    with watching(secret) as was_opened:
        run = record("--debug-dir", folder, "--", *AS_NOBODY, home / "app", 0.2)
        assert "outer" in run.folded.frames and was_opened() == opened


def test_file_of_the_kernel_is_not_opened(program, home):
    """It stands for those that change when they are read, such as /proc/kmsg."""
    with running("sleep", 600) as sleeper:
        status = f"/proc/{sleeper.pid}/status"
        link_to_shared_file(program("inlined.c", "-g"), home / "app", status)
        with watching(status) as was_opened:
            assert "outer" in record("--", home / "app", 0.2).folded.frames and not was_opened()
            assert Path(status).read_text() and was_opened()


@pytest.mark.parametrize("victim_first", [False, True])
def test_forged_build_id_renames_nothing(program, home, victim_first):
    """The forgery has the victim's id, file name and layout, and one other name."""
    victim = program("split.c", "-g")
    forgery = program("split.c", "-g", "-DHEAVY=fraud", f"-Wl,--build-id=0x{build_id(victim)}")
    assert build_id(forgery) == build_id(victim)
    shutil.copy(forgery, home / "split")
    (home / "app").symlink_to("split")
    folded = beside_a_victim(home / "app", victim, victim_first).folded
    assert "fraud" not in folded.of("split").frames
    assert "heavy" not in folded.of("app").frames and folded.of("app").share("fraud") > 0.5


def zstd_zeroes(size):
    """A frame of run-length blocks: four bytes for each 128 KiB."""
    head = (128 << 10) << 3 | 2
    run, last = (struct.pack("<I", head | end) for end in (0, 1))
    return b"\x28\xb5\x2f\xfd\x00\x38" + run * ((size >> 17) - 1) + last


def xz_zeroes(size):
    """One block over and over. The index that would contradict this comes only at the end."""
    stream = lzma.compress(bytes(4 * MIB), preset=0)
    index = len(stream) - 12 - 4 * (struct.unpack("<I", stream[-8:-4])[0] + 1)
    return stream[:12] + stream[12:index] * (size // (4 * MIB)) + stream[index:]


def with_packed_section(binary, path, name, kind, claimed, packed):
    contents = struct.pack("<IIQQ", kind, 0, claimed, 1) + packed
    data = bytearray(binary.read_bytes())
    (headers,), (count, names) = (
        struct.unpack_from("<Q", data, 40),
        struct.unpack("<HH", data[60:64]),
    )
    (strings,) = struct.unpack_from("<Q", data, headers + 64 * names + 24)
    (header,) = [
        at
        for at in range(headers, headers + 64 * count, 64)
        if data.startswith(name + b"\0", strings + struct.unpack_from("<I", data, at)[0])
    ]
    data += bytes(-len(data) % 8)
    struct.pack_into("<4Q", data, header + 8, SHF_COMPRESSED, 0, len(data), len(contents))
    path.write_bytes(data + contents)
    path.chmod(0o755)


@pytest.mark.parametrize("bomb", ["zstd", "zstd_that_lies", "zlib", "xz"])
def test_decompression_bomb(program, home, bomb):
    binary, app = program("inlined.c", "-g"), home / "app"
    if bomb == "xz":
        (home / "xz").write_bytes(xz_zeroes(512 * MIB))
        sh("objcopy", f"--add-section=.gnu_debugdata={home / 'xz'}", binary, app)
    elif bomb == "zlib":
        packed = zlib.compress(bytes(512 * MIB), 1)
        with_packed_section(binary, app, b".debug_info", 1, 512 * MIB, packed)
    else:
        claimed = 2048 * MIB if bomb == "zstd" else MIB
        with_packed_section(binary, app, b".debug_info", 2, claimed, zstd_zeroes(2048 * MIB))
    run = beside_a_victim(app, program("split.c"), prefix=[sys.executable, "-c", PEAK_MEMORY])
    assert run.folded.of("app").share("main") > 0.9
    assert int(run.stderr.split("peak KiB")[1]) * 1024 < 400 * MIB
    assert bomb == "zstd_that_lies" or "app: it is cut short or corrupt" in run.warnings[0]


@pytest.mark.alone
def test_binary_truncated_while_it_is_read(program, home):
    """The parser is caught with the file mapped, and held until the file is empty."""
    library = home / "plugin.so"
    flags = ["-shared", "-fPIC", "-Dmain=plugin_main", "-DFILLERS=60000"]
    shutil.copy(program("stamped.c", *flags), library)
    os.chown(library, NOBODY, NOBODY)
    script = f"read go; {' '.join(AS_NOBODY)} {program('plugin_host.c')} 600 1 {library}; "

    deadline = time.monotonic() + 30

    def stop_parser():
        for pid in descendants(recorder.process.pid):
            with contextlib.suppress(OSError):
                maps, status = (Path(f"/proc/{pid}/{n}").read_text() for n in ("maps", "status"))
                if str(library) in maps and f"Uid:\t{NOBODY}" in status:
                    os.kill(pid, signal.SIGSTOP)
                    return pid
        return None

    with (
        running("sh", "-c", script + f"{program('split.c')} 0.2", stdin=subprocess.PIPE) as load,
        Recorder("-p", load.pid) as recorder,
    ):
        load.stdin.write(b"\n")
        load.stdin.flush()
        while not (parser := stop_parser()):
            assert time.monotonic() < deadline, "the parser was never seen"
        os.truncate(library, 0)
        os.kill(parser, signal.SIGCONT)
        run = recorder.finish()
    assert run.folded.of("split").share("main", "heavy") > 0.5
    assert "stamp_00000" not in run.folded.frames
    assert len(run.warnings) == 1 and "plugin.so: it " in run.warnings[0]
