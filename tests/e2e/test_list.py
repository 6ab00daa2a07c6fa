"""stacktally list, against what bpftrace, nm and readelf say."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import STACKTALLY
from harness.clocks import until
from harness.programs import WORKLOADS, go_build, sh
from harness.run import refusal, running, stacktally

LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
HAS_KPROBES = Path("/sys/bus/event_source/devices/kprobe").exists()


def listed(*args, **options):
    done = stacktally("list", *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def functions(binary, pattern="*", *args):
    prefix = f"uprobe:{binary}:"
    return [line.removeprefix(prefix) for line in listed(prefix + pattern, *args)]


def after(script):
    """A prefix that runs the script first, among mounts of its own."""
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


def wait_for_mapping(process, name):
    until(lambda: name in Path(f"/proc/{process.pid}/maps").read_text())


WITH_TRACEFS = after("umount -q /sys/kernel/tracing; mount -t tracefs t /sys/kernel/tracing")
WITHOUT_TRACEFS = after("{ umount -qla -t tracefs,debugfs; true; }")


@pytest.mark.parametrize("prefix", [WITH_TRACEFS, WITHOUT_TRACEFS], ids=["mounted", "unmounted"])
def test_tracepoints_are_those_of_bpftrace(prefix):
    theirs = sh(*WITH_TRACEFS, "bpftrace", "-l", "tracepoint:*").replace("tracepoint:", "").split()
    ours = listed(prefix=prefix)
    assert len(theirs) > 500
    assert {event for event in ours if ":" in event} == set(theirs)
    assert {"cpu-clock", "page-faults", "syscalls"} <= set(ours)


def test_nothing_stays_mounted():
    script = '"$0" list sched:sched_switch && ! grep -E "tracefs|debugfs" /proc/mounts'
    assert sh(*WITHOUT_TRACEFS, "sh", "-c", script, STACKTALLY) == "sched:sched_switch\n"


def test_each_counter_that_is_listed_records():
    done = stacktally("list")
    counters = [event for event in done.stdout.split() if ":" not in event and event != "syscalls"]
    assert ("instructions" in counters) != ("no PMU" in done.stderr)
    assert stacktally("record", "-e", counters[-1], "--", "true").returncode == 0


def test_kernel_functions_need_a_glob():
    done = stacktally("list")
    assert "kprobe:" not in done.stdout and done.stderr.count("kprobe") >= 1
    if HAS_KPROBES:
        assert "kprobe:vfs_read" in listed("kprobe:vfs_*")
    else:
        assert "CONFIG_KPROBE_EVENTS" in refusal("list", "kprobe:vfs_*")


def test_kernel_functions_are_listed_where_there_are_kprobes():
    devices = "/sys/bus/event_source/devices"
    fake = f"mount -t tmpfs t {devices} && mkdir {devices}/kprobe && echo 6 > {devices}/kprobe/type"
    names = listed("kprobe:vfs_read*", prefix=after(fake))
    known = set(re.findall(r" [tT] (vfs_read\S*)", Path("/proc/kallsyms").read_text()))
    assert "kprobe:vfs_read" in names
    assert {name.removeprefix("kprobe:") for name in names} <= known
    assert "CONFIG_UPROBE_EVENTS" in refusal("list", "uprobe:libc:*", prefix=after(fake))


def test_a_word_matches_any_part():
    assert {"syscalls:sys_enter_fsync", "syscalls:sys_exit_fsync"} <= set(listed("fsync"))
    assert listed("syscalls:*enter_fsync") == ["syscalls:sys_enter_fsync"]


@pytest.mark.parametrize(
    "args, status, message",
    [
        (["sched:sched_swich"], 1, "did you mean sched:sched_switch"),
        (["uprobe:libc:mallco"], 1, "did you mean malloc"),
        (["usdt:libstdc++:libstdcxx:trow"], 1, "did you mean libstdcxx:throw"),
        (["uprobe:libc:time"], 1, "IFUNC"),
        (["uprobe:libnone:*"], 2, "no program or library is called 'libnone'"),
        (["uprobe:/none:*"], 1, "No such file"),
        (["uprobe:/usr:*"], 1, "Is a directory"),
        (["uprobe:/etc/passwd:*"], 2, "not an ELF file"),
        (["uprobe:/usr/aarch64-linux-gnu/lib/libc.so.6:malloc"], 1, "for x86_64"),
        (["uprobe:*"], 2, "names no binary"),
        (["a", "b"], 2, "quote it"),
        (["-p", 2**22 + 1], 1, "no process with id"),
    ],
)
def test_mistakes(args, status, message):
    assert message in refusal("list", *args, status=status)


def test_a_binary_that_is_cut_short(tmp_path):
    (tmp_path / "short").write_bytes(Path(LIBC).read_bytes()[:100_000])
    assert "corrupt" in refusal("list", f"uprobe:{tmp_path}/short:malloc")


def test_without_root(folder):
    copy = shutil.copy(STACKTALLY, folder)
    done = subprocess.run([*WITHOUT_TRACEFS, *NOBODY, copy, "list"], capture_output=True, text=True)
    assert done.returncode == 0 and "cpu-clock" in done.stdout.split()
    assert done.stderr.count("tracefs is not mounted; run as root") == 1
    assert sh(*NOBODY, copy, "list", "uprobe:libc:fsync") == "uprobe:libc:fsync\n"


def test_exported_functions_are_those_of_readelf():
    rows = [line.split() for line in sh("readelf", "-W", "--dyn-syms", LIBC).splitlines()]
    theirs = {row[7].split("@")[0] for row in rows if "FUNC" in row and "UND" not in row}
    ours = functions("libc")
    assert len(theirs) > 2000 and theirs | {"strlen", "memmove"} <= set(ours)
    assert "_int_malloc" in ours and not [name for name in ours if ".cold" in name]


@pytest.mark.parametrize("name", ["libc", "c", "libc.so", "libc.so.6"])
def test_a_library_by_its_bare_name(name):
    assert functions(name, "fsync") == ["fsync"]


def test_each_line_finds_itself():
    lines = listed("uprobe:libstdc++:*")
    assert len(lines) > 2000
    for line in [*lines[::200], *[line for line in lines if "operator" in line][::40]]:
        assert line in listed(line)


def test_usdt_probes_are_those_of_readelf():
    notes = re.findall(r"Provider: (\S+)\s+Name: (\S+)", sh("readelf", "-n", "/usr/bin/python3"))
    assert ("python", "gc__start") in notes
    expected = sorted({f"usdt:python3:{provider}:{name}" for provider, name in notes})
    assert listed("usdt:python3", env={"PATH": "/usr/bin"}) == expected
    assert listed("usdt:/usr/bin/python3:gc__start") == ["usdt:/usr/bin/python3:python:gc__start"]


def test_a_process_has_the_events_of_its_binaries():
    python = os.path.realpath("/usr/bin/python3")
    with running(python, "-c", "import ssl, time; time.sleep(600)") as process:
        wait_for_mapping(process, "libssl")
        events = listed("-p", process.pid)
        assert {f"usdt:{python}:python:line", f"uprobe:{LIBC}:malloc"} <= set(events)
        assert "cpu-clock" not in events
        (event,) = listed("-p", process.pid, "uprobe:*:SSL_read")
        assert listed("-p", process.pid, event) == [event]
        assert {"syscalls:sys_enter_fsync", f"uprobe:{LIBC}:fsync"} <= set(
            listed("-p", process.pid, "*fsync")
        )


@pytest.mark.parametrize("then", ["true", "rm /mnt/libbasket.so.1"], ids=["present", "deleted"])
def test_a_library_in_a_container(program, then):
    library = program("names.cpp", "-shared", "-fPIC", compiler="g++")
    copies = f"cp {library} /mnt/libbasket.so.1 && cp {library} /mnt/unused"
    script = f"import ctypes, os, time; ctypes.CDLL('/mnt/libbasket.so.1'); os.system('{then}')"
    script += "; print(flush=True); time.sleep(600)"
    inside = after(f"mount -t tmpfs t /mnt && {copies}")
    with running(*inside, sys.executable, "-c", script, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        for name in ("libbasket", "/mnt/libbasket.so.1", "/mnt/unused"):
            assert functions(name, "shop::total", "-p", process.pid) == ["shop::total"]
        assert "libbasket" in refusal("list", "uprobe:libbasket:*", status=2)


def test_functions_of_a_debug_file_and_of_minidebuginfo(program, tmp_path):
    whole = program("split.c", "-g")
    for command in (
        f"objcopy --only-keep-debug {whole} symbols && xz -k symbols",
        f"strip -o bare {whole}",
        "objcopy --add-section .gnu_debugdata=symbols.xz bare with:mini",
    ):
        sh("sh", "-c", command, cwd=tmp_path)
    assert "--debug-dir" in refusal("list", f"uprobe:{tmp_path}/bare:heavy")
    assert functions(tmp_path / "bare", "heavy", "--debug-dir", tmp_path / "symbols") == ["heavy"]
    assert functions(tmp_path / "with:mini", "heavy") == ["heavy"]


def test_stripped_go(tmp_path):
    whole = go_build(tmp_path / "whole", cwd=WORKLOADS / "gopher")
    stripped = go_build(tmp_path / "stripped", "-ldflags=-s", cwd=WORKLOADS / "gopher")
    theirs = re.findall(r" T (main\.\S+)", sh("go", "tool", "nm", whole))
    assert "main.main" in theirs and functions(stripped, "main.*") == sorted(theirs)


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust(tmp_path, flags):
    sh("rustc", "-O", *flags, "-o", tmp_path / "crab", WORKLOADS / "crab.rs")
    (name,) = functions(tmp_path / "crab", "*Oven*bake")
    assert re.fullmatch(r"<?crab::kitchen::Oven>?::bake", name)
    assert functions(tmp_path / "crab", name) == [name]


def test_names_stay_text_in_a_terminal_and_a_shell(program, tmp_path):
    binary = tmp_path / "odd"
    sh("objcopy", "--redefine-sym=heavy=heavy\033[2J\n'$(id)", program("split.c"), binary)
    cleaned = f"uprobe:{binary}:heavy\\x1b[2J\\x0a'$(id)"
    assert listed(f"uprobe:{binary}:heavy*") == [cleaned]
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as output:
        assert stacktally("list", f"uprobe:{binary}:heavy*", stdout=output).returncode == 0
        assert shlex.split(shown.readline().decode()) == [cleaned]
