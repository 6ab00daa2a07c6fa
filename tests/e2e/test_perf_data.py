"""Fresh recordings by perf itself, held against what perf script makes of them."""

import collections
import gzip
import os
import random
import re
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness.folded import Folded
from harness.programs import PERF, sh
from harness.run import refusal, report, stacktally

FRAMED = "-fno-omit-frame-pointer"
DWARF = ["--call-graph", "dwarf"]
OURS = {"main", "heavy", "light", "deep", "recurse", "leaf"}
KINDS = {
    "flat": [],
    "chains": ["-g"],
    "dwarf": DWARF,
    "compressed": ["-z", *DWARF],
    "pipe": ["-o", "-", "-g"],
    "pipe_compressed": ["-o", "-", "-z", *DWARF],
    "ids_in_mappings": ["-g", "--buildid-mmap", "--all-cgroups", "--sample-cpu", "-d"],
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """perf keeps its cache there."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def perf(*args, events=("-e", "cpu-clock", "-F", 1999)):
    """Its buffers hold half a second of stack copies, so a busy host makes it lose nothing."""
    command = list(map(str, [*PERF, "record", "-q", "-m", "8M", "-o", "perf.data", *events, *args]))
    done = subprocess.run(command, capture_output=True, check=True)
    if "-" in command:
        with open("perf.data", "wb") as file:
            file.write(done.stdout)


def by_perf(*options):
    """The samples in perf script's text, read here and not by the program under test."""
    text = sh(
        "perf", "script", "-i", "perf.data", "--no-inline", "-F", "comm,event,ip,sym", *options
    )
    stacks = collections.defaultdict(collections.Counter)
    for comm, event, frames in re.findall(r"^ *(\S+) +(\S+): (.*(?:\n\t.*)*)", text, re.M):
        stacks[event][(comm, *reversed(re.findall(r"[0-9a-f]+ (\S+)", frames)))] += 1
    return {event: Folded(counts) for event, counts in stacks.items()}


def in_our_functions(folded):
    counts = collections.Counter()
    for stack, count in folded.stacks.items():
        counts[(stack[0], *(frame for frame in stack if frame in OURS))] += count
    return counts


@pytest.mark.parametrize("kind", KINDS)
def test_counts_and_stacks_are_perf_scripts(program, kind):
    flags = [] if "dwarf" in KINDS[kind] else [FRAMED]
    script = f"{program('split.c', *flags)} 0.2 & {program('shapes.c', *flags)} deep 0.2 9; wait"
    # perf's own unwinder loses its way in a shell's children.
    alone = [program("shapes.c"), "deep", 0.4, 9]
    perf(*KINDS[kind], "--", *(["sh", "-c", script] if flags else alone))
    ours, theirs = Folded.parse(report("perf.data", "--no-inline")), by_perf()["cpu-clock"]
    assert ours.total == theirs.total > 400
    mine = in_our_functions(ours)
    burning = theirs.where(
        lambda stack: stack[-1] in OURS and ("dwarf" not in KINDS[kind] or stack[1] == "_start")
    )
    assert burning.total > 400
    assert in_our_functions(ours.where(lambda stack: stack[-1] in OURS)) >= in_our_functions(
        burning
    )
    if "dwarf" in KINDS[kind]:
        assert ours.whole > 0.98 and mine["shapes", "main", "deep", *["recurse"] * 9, "leaf"] > 200
    with open("perf.data", "rb") as file:
        packed = gzip.compress(file.read(), 1)
    with open("packed", "wb") as file:
        file.write(packed)
    with open("packed") as file:
        assert Folded.parse(report("--no-inline", stdin=file)).stacks == ours.stacks
    text = sh("perf", "script", "-i", "perf.data")
    assert Folded.parse(report(input=text, stdin=None)).total == ours.total


def test_folded_stacks_are_the_same_beside_a_format_with_lines(program):
    """Alone, they are made without reading lines or telling addresses apart."""
    perf("-g", "--", program("inlined.c", "-g", "-fno-omit-frame-pointer"), 0.3)
    report("perf.data", "-o", "beside.folded", "-o", "beside.pb.gz", "--annotate")
    alone = report("perf.data", "--annotate")
    assert "_[i]" in alone and alone == Path("beside.folded").read_text()


def test_kernel_frames():
    perf("-g", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=100000")
    ours, theirs = Folded.parse(report("perf.data")), by_perf()["cpu-clock"]
    assert (
        ours.through("vfs_read", "read_zero").total
        == theirs.through("vfs_read", "read_zero").total
        > 50
    )


@pytest.mark.parametrize("mode", [[], ["-o", "-"]])
@pytest.mark.parametrize(
    "events", ["cpu-clock/period=500000/,page-faults/period=1/", "{cpu-clock,page-faults}:S"]
)
def test_several_events(program, mode, events):
    perf(*mode, "--", "sh", "-c", f"exec {program('split.c')} 0.2", events=["-e", events])
    theirs = by_perf()
    assert len(theirs) == 2
    for event, folded in theirs.items():
        assert Folded.parse(report("perf.data", "-e", event.split("/")[0])).total == folded.total
    assert "-e chooses" in stacktally("report", "perf.data").stderr
    assert "page-faults" in refusal("report", "perf.data", "-e", "cycles")


def test_group_samples_of_inherited_events(program):
    """Not every perf knows that each thread counts from 0, so the raw records are the judge."""
    script = f"{program('split.c')} 0.4 & {program('shapes.c')} deep 0.2 9; wait"
    group = ["-e", "{cpu-clock/inherit,period=1000000/,task-clock/inherit/}:S"]
    try:
        perf("--", "taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script, events=group)
    except subprocess.CalledProcessError:
        pytest.skip("NOT TESTED: before Linux 6.12 an inherited event cannot sample its group")
    raw = sh("perf", "report", "-D", "-i", "perf.data")
    samples = re.findall(r"RECORD_SAMPLE\(.*?/(\d+):.*? id (\w+), value (\w+)", raw, re.S)
    last = {(tid, id): int(value, 16) for tid, id, value in samples}
    counted = collections.Counter()
    for (tid, _), value in last.items():
        counted[tid] += value
    folded = Folded.parse(report("perf.data", "-e", "cpu-clock", "--group-by", "tid", "--weights"))
    assert len(counted) >= 2 and {tid: folded.of(tid).total for tid in folded.roots} == counted
    assert Folded.parse(report("perf.data")).total == len(samples)


def perf_deferring(program, monkeypatch, *flags):
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(program("deferring.c", "-shared", "-fPIC", *flags)))
        script = f"{program('split.c', FRAMED)} 0.2; dd if=/dev/zero of=/dev/null bs=8M count=200"
        try:
            perf("-o", "-", "-g", "--", "sh", "-c", script)
        except subprocess.CalledProcessError:
            pytest.skip("NOT TESTED: deferred call chains need Linux 6.19")
    if struct.pack("<q", -640) not in Path("perf.data").read_bytes():
        pytest.skip("NOT TESTED: this kernel defers no call chains")
    done = stacktally("report", "perf.data")
    return Folded.parse(done.stdout), done.stderr


def test_deferred_call_chains_are_joined(program, monkeypatch):
    folded, _ = perf_deferring(program, monkeypatch)
    assert folded.through("main", "heavy").total == folded.through("heavy").total > 100
    reading = folded.through("vfs_read", "read_zero")
    in_libc = reading.where(lambda stack: "read" in stack[stack.index("do_syscall_64") - 2])
    assert in_libc.total == reading.total > 10 and not reading.through("[truncated]")


def test_deferred_call_chains_that_never_come_are_marked(program, monkeypatch):
    folded, said = perf_deferring(program, monkeypatch, "-DDEFER=DEFER_CALLCHAIN")
    assert folded.through("[truncated]", "heavy").total == folded.through("heavy").total > 100
    assert folded.through("heavy").roots == {"split"} and "user frames never came" in said


@pytest.mark.parametrize("options", [["-g"], ["-g", "-z"], DWARF])
def test_folder_of_threads(program, options):
    """The child moves from CPU to CPU, so its samples are in other parts than its mappings."""
    cpus = sorted(os.sched_getaffinity(0))
    move = f"for cpu in {cpus[0]} {cpus[-1]} {cpus[0]}; do taskset -pc $cpu $!; sleep 0.1; done"
    perf(
        "--threads", *options, "--", "sh", "-c", f"{program('split.c', FRAMED)} 0.5 & {move}; wait"
    )
    ours, theirs = Folded.parse(report("perf.data")), by_perf()["cpu-clock"]
    assert ours.total == theirs.total and report("perf.data/data") == report("perf.data")
    burning = [each.where(lambda stack: stack[-1] == "heavy") for each in (ours, theirs)]
    assert burning[0].through("main", "heavy").total == burning[1].total > 300
    assert "leave out the range" in refusal("report", "perf.data", "--since", "1h", status=2)
    shutil.copy("perf.data/data", "head")
    assert "--threads; give the whole folder" in refusal("report", "head")
    os.rename("perf.data/data.0", "perf.data/data.99999")
    assert "perf.data/data.0" in refusal("report", "perf.data")


def test_folder_of_kcore_names_the_kernel():
    """Laid out here, because many kernels have no /proc/kcore for perf to copy."""
    perf("-g", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=20000")
    os.makedirs("kept/kcore_dir")
    os.rename("perf.data", "kept/data")
    plain = report("kept")
    symbols = Path("/proc/kallsyms").read_text().replace(" vfs_read\n", " as_it_was\n")
    Path("kept/kcore_dir/kallsyms").write_text(symbols)
    renamed = Folded.parse(report("kept"))
    assert renamed.through("as_it_was").total == Folded.parse(plain).through("vfs_read").total > 0


def test_records_of_unknown_types_are_told_of(program):
    perf("-o", "-", "--", program("split.c"), 0.05)
    whole = report("perf.data")
    with open("perf.data", "ab") as file:
        file.write(struct.pack("<IHHQ", 60, 0, 16, 0) * 3)
    done = stacktally("report", "perf.data")
    assert done.stdout == whole and "3 records of unknown types, such as 60" in done.stderr


def test_exec_at_the_same_addresses_and_threads(program):
    first, second = (
        program("relay.c", "-no-pie", f"-Drelay_work={n}", name=n) for n in ("one", "two")
    )
    perf(
        *DWARF, "--", "sh", "-c", f"{first} 0.2 {second} 0.2; {program('family.c')} 0.1 < /dev/null"
    )
    folded = Folded.parse(report("perf.data"))
    assert folded.through("one").roots == {"one"} and folded.through("two").roots == {"two"}
    assert folded.through("second_thread", "late_child").total > 50


def test_stack_deeper_than_perfs_copy_is_marked(program):
    perf(*DWARF, "--", program("shapes.c"), "big_frame", 0.2)
    done = stacktally("report", "perf.data")
    assert Folded.parse(done.stdout).share("[truncated]", "big_frame", "leaf") > 0.9
    assert "where perf's copy of them ends" in done.stderr


@pytest.mark.parametrize("options", [[], ["-N"], ["-z"], ["-z", "--buildid-mmap"]])
def test_replaced_binary_is_named_from_the_cache_or_not_at_all(program, tmp_path, options):
    shutil.copy(program("relay.c", "-Drelay_work=old"), "app")
    perf(*options, "--", "./app", 0.2)
    (tmp_path / "app").unlink()
    shutil.copy(program("relay.c", "-Drelay_work=new", "-O1"), "app")
    done = stacktally("report", "perf.data")
    frames = Folded.parse(done.stdout).frames
    assert "new" not in frames and ("old" in frames) == (not options)
    assert not options or "its frames have no names" in done.stderr


def test_binary_overwritten_in_place_after_a_recording_without_ids(program):
    shutil.copy(program("relay.c", "-Drelay_work=old"), "app")
    perf("-o", "-", "--", "./app", 0.2)
    assert "trusted by inode and age" in stacktally("report", "perf.data").stderr
    time.sleep(1.5 + time.monotonic() / 10000)  # the slack that is left for the clocks
    shutil.copy(program("relay.c", "-Drelay_work=new", "-O1"), "app")
    folded = Folded.parse(report("perf.data"))
    assert folded.total > 200 and "new" not in folded.frames


def test_duration_includes_idle_time(program):
    perf("--", "sh", "-c", f"{program('split.c')} 0.1; exec sleep 1")
    assert float(re.search(r" in ([\d.]+) s", report("perf.data", "-f", "text"))[1]) >= 1.1


def test_one_event_twice_is_not_summed(program):
    perf("-e", "cpu-clock", "--", program("split.c"), 0.3)
    assert Folded.parse(report("perf.data")).total == pytest.approx(
        by_perf()["cpu-clock"].total / 2, rel=0.1
    )


@pytest.mark.parametrize(
    "fields",
    [
        "ip,sym",
        "comm,ip,sym,dso",
        "comm,event,ip,sym",
        "comm,period,ip,sym",
        "+misc",
        "+tod",
        "comm,tid,tod,ip,sym",
        "+pid,+srcline",
    ],
)
def test_perf_script_with_other_fields(program, fields):
    perf("-g", "-k", "CLOCK_MONOTONIC", "--", program("split.c", FRAMED), 0.05)
    text = sh("perf", "script", "-i", "perf.data", "-F", fields)
    ours, theirs = Folded.parse(report(input=text, stdin=None)), by_perf()["cpu-clock"]
    assert ours.total == theirs.total
    assert ours.through("main", "heavy").roots == {"[unknown]" if fields == "ip,sym" else "split"}


@pytest.mark.parametrize(
    "options", [["-F", "-event"], ["-F", "comm,time,period,ip,sym"], ["--show-round-events"]]
)
def test_perf_script_without_call_graphs_in_other_layouts(program, options):
    perf("--", program("split.c"), 0.05)
    plain, other = (sh("perf", "script", "-i", "perf.data", *more) for more in ([], options))
    plain, other = (Folded.parse(report(input=text, stdin=None)) for text in (plain, other))
    assert other.total == plain.total
    assert other.stacks["split", "heavy"] == plain.stacks["split", "heavy"] > 10


def test_perf_script_with_a_number_under_its_frames(program):
    perf("-g", "--phys-data", "--", program("split.c", FRAMED), 0.05)
    text = sh("perf", "script", "-i", "perf.data", "-F", "+phys_addr")
    assert "is no sample, frame or source line" in refusal("report", input=text, stdin=None)


@pytest.mark.parametrize("event", ["cpu-clock", "page-faults"])
def test_perf_script_with_fields_beside_the_only_frame(program, event):
    perf("-d", "-g", "--", program("split.c", FRAMED), 0.05, events=["-e", event])
    for fields in "+addr", "+insn", "+data_src":
        text = sh("perf", "script", "-i", "perf.data", "-G", "-F", fields)
        assert "leave them out of perf script's -F" in refusal("report", input=text, stdin=None)
    chained = [sh("perf", "script", "-i", "perf.data", "-F", f) for f in ("+addr", "-addr")]
    assert report(input=chained[0], stdin=None) == report(input=chained[1], stdin=None)


@pytest.mark.parametrize("kind", ["dwarf", "compressed", "pipe"])
def test_cut_file_gives_what_is_whole(program, tmp_path, kind):
    # A link from perf's cache changes the binary's ctime, by which a cut file tells a rebuilt one.
    perf("--no-buildid-cache", "-m", 32, *KINDS[kind], "--", program("split.c"), 1)
    whole, data = Folded.parse(report("perf.data")), (tmp_path / "perf.data").read_bytes()
    (tmp_path / "cut").write_bytes(data[: len(data) * 2 // 3 | 1])
    done = stacktally("report", "cut")
    part = Folded.parse(done.stdout)
    assert done.returncode == 0 and "cut short" in done.stderr
    assert whole.total / 3 < part.through("heavy").total < whole.total


def test_damage_is_survived(program, tmp_path):
    perf("--all-user", "--call-graph", "dwarf,512", "--", program("split.c"), 0.02)
    data, chance = (tmp_path / "perf.data").read_bytes(), random.Random(5)
    statuses = set()
    for _ in range(60):
        damaged = bytearray(data)
        for _ in range(chance.randint(1, 12)):
            damaged[chance.randrange(8, min(len(data), 6000))] = chance.choice([0, 1, 0x40, 0xFF])
        (tmp_path / "bad").write_bytes(damaged)
        statuses.add(stacktally("report", "bad", "--no-inline").returncode)
    assert statuses == {0, 1}
