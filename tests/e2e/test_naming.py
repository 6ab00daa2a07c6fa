"""A frame has its right name or none."""

import calendar
import os
import random
import re
import shutil
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness.agent import DUMP, Agent, sum_of
from harness.callgrind import callgrind_annotate
from harness.clocks import TIMEOUT, until, wait_for_cpu
from harness.programs import WORKLOADS, build_id, compile_to, sh
from harness.run import Recorder, descendants, record, record_for, running
from harness.servers import QUIET, free_port, wait_for_port


def test_cxx(program):
    folded = record("--", program("mangled.cpp", "-g", compiler="g++"), 0.4).folded
    assert folded.share("main", "shop::Basket<int>::total", "shop::Basket<int>::add_up") > 0.95


def test_rust(tmp_path):
    sh("rustc", "-O", "-o", tmp_path / "crab", WORKLOADS / "crab.rs")
    folded = record("--", tmp_path / "crab", 4000).folded
    names = {"crab::kitchen::Oven::bake", "<crab::kitchen::Oven>::bake"}  # the two manglings
    baking = folded.where(lambda stack: stack[1] == "clone3" and names & set(stack))
    assert baking.total > 0.9 * folded.total, folded


def test_aliases(program):
    frames = record("--", program("shapes.c"), "clock_loop", 0.3).folded.frames
    assert "clock_gettime" in frames
    assert not [frame for frame in frames if "__GI_" in frame or "@GLIBC" in frame]


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-fuse-ld=lld",)])
def test_function_without_a_symbol_goes_by_its_start(program, tmp_path, flags):
    binary = program("split.c", "-rdynamic", *flags)
    address = {
        line[19:]: int(line[:16], 16) for line in sh("nm", "--defined-only", binary).splitlines()
    }
    sh("strip", "-o", tmp_path / "bare", binary)
    run = record("--", tmp_path / "bare", 1)
    assert run.folded.share("main", f"[bare+{address['heavy']:#x}]") == pytest.approx(
        0.75, abs=0.03
    )
    assert run.stats["unnamed"] > 0.9 * run.stats["samples"]
    assert f"in {tmp_path}/bare, build id {build_id(binary)}" in run.stderr


INLINED = ("main", "outer", "middle", "inner")
DWARF = {
    "gcc": ("gcc", "-g"),
    "version_4": ("gcc", "-gdwarf-4"),
    "clang": ("clang", "-g"),
    "lto": ("gcc", "-g", "-flto"),
    "zlib": ("gcc", "-g", "-gz=zlib"),
    "zdebug": ("gcc", "-g", "-gz=zlib-gnu"),
    "zstd": ("gcc", "-g", "-Wl,--compress-debug-sections=zstd"),
}


@pytest.mark.parametrize("kind", DWARF)
def test_inline_frames(program, kind):
    binary = program("inlined.c", *DWARF[kind][1:], compiler=DWARF[kind][0])
    folded = record("--annotate", "--", binary, 0.3).folded
    assert folded.share("main", "outer", "middle_[i]", "inner_[i]") > 0.95


def test_no_inline(program):
    folded = record("--no-inline", "--", program("inlined.c", "-g"), 0.3).folded
    assert folded.share("main", "outer") > 0.95
    assert not folded.frames & {"middle", "inner"}


def test_callgrind_has_lines(program, tmp_path):
    run = record("-o", tmp_path / "p.callgrind", "--", program("inlined.c", "-g"), 0.5)
    source = callgrind_annotate(tmp_path / "p.callgrind", "--auto=yes")
    hot = int(re.search(r"^ *(\d+) .*the hot line", source, re.M)[1])
    assert hot == run.folded.where(lambda stack: stack[-1] == "inner").total
    assert re.search(r"the calling line \*/\n *\d+ +=> .*inlined.c:middle", source)


def split_debug(binary, folder, link=True):
    """A stripped copy, and its debug file, which is not yet where it will be found."""
    stripped, debug = folder / "bin" / "app", folder / "app.debug"
    stripped.parent.mkdir(parents=True)
    sh("objcopy", "--only-keep-debug", "--compress-debug-sections", binary, debug)
    sh("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, binary, stripped)
    return stripped, debug


def move(path, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    path.rename(to)


def by_build_id(binary):
    return f".build-id/{build_id(binary)[:2]}/{build_id(binary)[2:]}.debug"


@pytest.mark.parametrize("place", ["bin/app.debug", "bin/.debug/app.debug"])
@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_debuglink(program, tmp_path, place, flags):
    stripped, debug = split_debug(program("inlined.c", "-g", *flags), tmp_path)
    move(debug, tmp_path / place)
    assert record("--", stripped, 0.3).folded.share(*INLINED) > 0.95


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_debug_file_of_another_build_is_refused(program, tmp_path, flags):
    stripped, _ = split_debug(program("inlined.c", "-g", *flags), tmp_path)
    sh("objcopy", "--only-keep-debug", program("split.c", "-g", *flags), tmp_path / "bin/app.debug")
    folded = record("--", stripped, 0.3).folded
    assert folded.share("__libc_start_main") > 0.9 and not folded.frames & {
        "main",
        "heavy",
        "light",
    }


def test_debug_file_of_a_stranger_is_refused(program, tmp_path):
    stripped, debug = split_debug(program("inlined.c", "-g"), tmp_path)
    move(debug, tmp_path / "bin/app.debug")
    os.chown(tmp_path / "bin/app.debug", 65534, 65534)
    folded = record("--", stripped, 0.3).folded
    assert folded.share("__libc_start_main") > 0.9 and "outer" not in folded.frames


@pytest.mark.parametrize("layout", ["by_build_id", "loose"])
def test_debug_dir(program, tmp_path, layout):
    stripped, debug = split_debug(program("inlined.c", "-g"), tmp_path, link=False)
    move(debug, tmp_path / "symbols" / (debug.name if layout == "loose" else by_build_id(stripped)))
    run = record("--debug-dir", tmp_path / "symbols", "--", stripped, 0.3)
    assert run.folded.share(*INLINED) > 0.95


def test_debug_file_in_the_targets_root(program, tmp_path):
    stripped, debug = split_debug(program("inlined.c", "-g", "-static"), tmp_path, link=False)
    move(debug, tmp_path / "usr/lib/debug" / by_build_id(stripped))
    assert record("--", "chroot", tmp_path, "/bin/app", 0.5).folded.share(*INLINED) > 0.95


@pytest.mark.parametrize("relative", [False, True])
def test_dwz(program, tmp_path, relative):
    for name in ("one", "two"):
        shutil.copy(program("inlined.c", "-g"), tmp_path / name)
    sh("dwz", "-m", tmp_path / "shared", *["-r"] * relative, tmp_path / "one", tmp_path / "two")
    assert "middle" not in sh("strings", tmp_path / "one")
    assert record("--", tmp_path / "one", 0.3).folded.share(*INLINED) > 0.95


def test_gnu_debugdata(program, tmp_path):
    sh("objcopy", "--only-keep-debug", program("split.c"), tmp_path / "mini")
    sh("xz", tmp_path / "mini")
    section = f"--add-section=.gnu_debugdata={tmp_path}/mini.xz"
    sh("objcopy", "--strip-all", section, program("split.c"), tmp_path / "app")
    assert record("--", tmp_path / "app", 1).folded.share("main", "heavy") > 0.7


def test_debuginfod_only_when_asked(program, tmp_path):
    stripped, debug = split_debug(program("inlined.c", "-g"), tmp_path, link=False)
    move(debug, tmp_path / "served/buildid" / build_id(stripped) / "debuginfo")
    port, log = free_port(), tmp_path / "log"
    env = {
        "PATH": os.environ["PATH"],
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
    }
    serve = [
        "/usr/bin/python3",
        "-um",
        "http.server",
        "-b",
        "127.0.0.1",
        "-d",
        tmp_path / "served",
        port,
    ]
    with log.open("w") as requests, running(*serve, stdout=subprocess.DEVNULL, stderr=requests):
        wait_for_port(port)
        assert "outer" not in record("--", stripped, 0.3, env=env).folded.frames
        assert "GET" not in log.read_text()
        assert record("--debuginfod", "--", stripped, 0.3, env=env).folded.share(*INLINED) > 0.95


def test_slow_debuginfod_holds_up_no_cut(program, tmp_path):
    stripped, _ = split_debug(program("inlined.c", "-g"), tmp_path, link=False)
    with socket.create_server(("127.0.0.1", 0)) as server, running(stripped, 600) as load:
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
            "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
        }
        with Agent(tmp_path, "--debuginfod", "-p", load.pid, env=env, interval="2s") as agent:
            server.settimeout(TIMEOUT)
            request, _ = server.accept()
            asked = time.time()
            until(lambda: time.time() > asked + 9)
            early = agent.files()
            server.close()
            request.close()
            agent.wait_for("dumps_total", 5)
            stats = agent.finish()
    stamps = [DUMP.match(path.name)[2] for path in agent.files()[len(early) :]]
    starts = [calendar.timegm(time.strptime(stamp, "%Y%m%dT%H%M%SZ")) for stamp in stamps]
    assert len([start for start in starts if asked < start < asked + 9]) >= 3, stamps
    assert sum_of(agent.files()).total == stats["samples"] > 0


def relay(program, name, *flags):
    """The same code at the same offsets under another name, and so of the same size."""
    return program("relay.c", f"-DNAME={name}", *flags)


def assert_split_evenly(folded, *names):
    for name in names:
        assert folded.share("main", name) == pytest.approx(1 / len(names), abs=0.05), folded


def test_exec_at_the_same_addresses(program):
    first, second = (relay(program, name, "-no-pie") for name in ("before", "behind"))
    assert_split_evenly(record("--", first, 0.4, second, 0.4).folded, "before", "behind")


@pytest.mark.parametrize("flags", [(), ("-g",), ("-g", "-Wl,--build-id=none")])
@pytest.mark.parametrize("replace", ["cp", "cp -p", "rm app; cp", "install"])
def test_binary_replaced_after_it_ran(program, tmp_path, replace, flags):
    for name in ("before", "behind"):
        shutil.copy(relay(program, name, *flags), tmp_path / name)
        os.utime(tmp_path / name, (1e9, 1e9))
    script = f"cp -p before app; ./app 0.3; {replace} behind app; ./app 0.3; rm app"
    folded = record("--", "sh", "-c", script, cwd=tmp_path).folded
    assert_split_evenly(folded.of("app"), "before", "behind")


def test_binary_deleted_before_the_run(program, tmp_path):
    shutil.copy(program("inlined.c", "-g"), tmp_path / "app")
    with running(tmp_path / "app", 600) as process:
        (tmp_path / "app").unlink()
        assert record_for(0.3, [process.pid], "-p", process.pid).folded.share(*INLINED) > 0.95


def test_libraries_that_take_turns_at_one_address(program):
    plugins = [
        relay(program, name, "-shared", "-fPIC", "-Dmain=plugin_main") for name in ("even", "oddd")
    ]
    folded = record("--", program("plugin_host.c"), 0.002, 200, *plugins).folded
    for caller, name in [("even_plugin", "even"), ("odd_plugin", "oddd")]:
        assert folded.share(name) > 0.4
        assert not folded.through(name).without("main", caller, "plugin_main", name)


def test_code_is_replaced_while_new_binaries_come(program, cgroup, tmp_path):
    """The changes to the address space and to the known files are both counted, here in step."""
    rounds, callers = 24, {"left": "even", "rite": "odd"}
    libraries = [program("remapper.c", "-shared", "-fPIC", f"-DLEAF={name}") for name in callers]
    offset = int(re.search(r"(\w+) T left", sh("nm", libraries[0]))[1], 16)
    command = [*cgroup.enter(), program("remapper.c"), rounds, offset, *libraries]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with Recorder("--cgroup", cgroup.path) as recorder, running(*command, **pipes) as load:
        for number in range(rounds):
            assert load.stdout.readline()
            for letter in "ab":
                fresh = shutil.copy(program("split.c"), tmp_path / f"{letter}{number}")
                sh(*cgroup.enter(), fresh, 0.005)
            time.sleep(0.04)
            load.stdin.write(b"\n")
        folded = recorder.finish(signal.SIGINT).folded.without("[truncated]")
    for name, caller in callers.items():
        assert folded.through(name) and not folded.through(name).without("main", caller, name)


def test_odd_names_stay_one_frame_and_plain_text(program, tmp_path):
    path = os.fsencode(tmp_path) + b"/a;b\n\x1b[1m\xff 7"
    sh("strip", "-o", os.fsdecode(path), program("split.c"))
    run = record("--", os.fsdecode(path), 0.2)
    assert run.folded.roots == {r"a:b\x0a\x1b[1m\xff 7"}
    assert "\x1b" not in run.stderr


def section_at(path, name):
    line = re.search(rf"{re.escape(name)} +\w+ +\w+ (\w+) (\w+)", sh("readelf", "-SW", path))
    return int(line[1], 16), int(line[2], 16)


def record_beside_a_sound_one(program, path):
    run = record("--", "sh", "-c", '"$0" 0.2; "$0" 0.2; "$1" 0.2', path, program("relay.c"))
    assert run.folded.through("main", "relay_work").total > 180
    assert run.folded.of(path.name).total > 360
    assert len(run.warnings) <= 1
    return run


@pytest.mark.parametrize(
    "section",
    [".symtab", ".strtab", ".shstrtab", ".eh_frame", ".debug_info", ".debug_abbrev", ".debug_line"],
)
def test_corrupt_section_costs_only_its_file(program, tmp_path, section):
    data = bytearray(program("split.c", "-g").read_bytes())
    start, size = section_at(program("split.c", "-g"), section)
    data[start + 8 : start + size] = random.Random(section).randbytes(size - 8)
    (tmp_path / "app").write_bytes(data)
    (tmp_path / "app").chmod(0o755)
    run = record_beside_a_sound_one(program, tmp_path / "app")
    if section not in (".symtab", ".strtab"):
        assert run.folded.of("app").share("heavy") > 0.7


def test_truncated_file_is_reported_once(program, tmp_path):
    shutil.copy(program("split.c"), tmp_path / "app")
    os.truncate(tmp_path / "app", section_at(program("split.c"), ".symtab")[0] + 100)
    run = record_beside_a_sound_one(program, tmp_path / "app")
    assert f"{tmp_path}/app: it is cut short or corrupt" in run.warnings[0]
    assert run.folded.of("app").whole > 0.99


def test_enormous_symbol_table(program, tmp_path):
    data = bytearray(program("split.c").read_bytes())
    start, size = section_at(program("split.c"), ".symtab")
    at = data.rindex(struct.pack("<QQ", start, size))
    data[at + 8 : at + 16] = struct.pack("<Q", 24 << 35)
    (tmp_path / "app").write_bytes(data)
    (tmp_path / "app").chmod(0o755)
    os.truncate(tmp_path / "app", 1 << 40)
    assert len(record_beside_a_sound_one(program, tmp_path / "app").warnings) == 1


def test_file_that_never_answers(program, tmp_path):
    server = compile_to(tmp_path / "stuck_fs", "stuck_fs.c", "-lfuse3")
    (tmp_path / "mnt").mkdir()
    serve = ["unshare", "--mount", server, tmp_path / "mnt", program("split.c")]
    with running(*serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as files:
        files.stdout.readline()
        with (
            running(f"/proc/{files.pid}/root{tmp_path}/mnt/program", 600, **QUIET) as stuck,
            running(program("relay.c"), 600) as sound,
        ):
            files.stdin.write(b"\n")
            run = record_for(0.5, [stuck.pid, sound.pid], "-p", f"{stuck.pid},{sound.pid}")
            files.kill()
    assert run.folded.of("relay").share("main", "relay_work") > 0.99
    assert run.folded.of("program").total > 300
    assert len(run.warnings) == 1 and "program: no answer within" in run.warnings[0]
    assert "no names, and stacks through it may be truncated" in run.warnings[0]


@pytest.mark.alone
def test_files_are_parsed_without_privileges(program, tmp_path):
    """libc's DWARF keeps a parser busy for long enough to be seen."""
    seen = []

    def parser_seen():
        for pid in descendants(recorder.process.pid):
            try:
                status = Path(f"/proc/{pid}/status").read_text()
            except OSError:
                continue
            if re.search(r"Uid:\t65534", status) and re.search(r"Seccomp:\t2", status):
                seen.append(status)
        return seen

    with running(program("split.c"), 600) as load, Recorder("-p", load.pid) as recorder:
        wait_for_cpu(0.4, load.pid)
        os.kill(load.pid, signal.SIGSTOP)
        recorder.process.send_signal(signal.SIGINT)
        while recorder.process.poll() is None and not parser_seen():
            pass
        recorder.finish()
    assert "CapEff:\t0000000000000000" in seen[0] and "NoNewPrivs:\t1" in seen[0]


def test_file_written_over_while_it_is_mapped(program, tmp_path):
    """Nothing changes in the process's mappings."""
    source = tmp_path / "spin.c"
    source.write_text("void NAME(void) { for (volatile int i = 0; i < 200000; i++); }")
    old, new = (
        compile_to(tmp_path / name, source, "-shared", f"-DNAME={name}_code")
        for name in ("old", "new")
    )
    offset = sh("nm", old).split(" T old_code")[0].split()[-1]
    folded = record("-U", "--", program("rewriter.c"), old, new, offset).folded
    assert folded.through("before", "old_code").total > 300
    assert folded.through("after", "new_code").total > 300
    assert not folded.through("after", "old_code")
