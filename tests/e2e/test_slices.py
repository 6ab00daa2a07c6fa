"""Time within a profile: --slice, ranges from the start, and --spikes."""

import collections
import json
import os
import random
import re
import signal
import subprocess

import pytest

from harness import labelled, sliced
from harness.consumers import go_pprof
from harness.folded import Folded
from harness.programs import PERF, sh
from harness.run import Recorder, record, refusal, report, running, stacktally
from harness.sshd import ssh_server

EVERY_3_S = range(55, 1500, 150)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def steps(tmp_path):
    """Ten slices of 100 ms, of which the nth has n + 1 samples in the function fn."""
    return sliced.write(tmp_path / "steps", [{f"app;f{n}": n + 1} for n in range(10)], 100)


def functions(*args):
    return {stack[-1]: count for stack, count in Folded.parse(report(*args)).stacks.items()}


def offsets_in(path, function):
    found = sliced.by_offset(path)
    return sorted(at for at in found if any(function in stack for stack in found[at]))


def assert_heavy_then_light(path):
    """However busy the host, split runs heavy() for 300 ms or more, and then light()."""
    heavy, light = offsets_in(path, "heavy"), offsets_in(path, "light")
    assert heavy[-1] <= light[0] and heavy[-1] - heavy[0] >= 200
    assert all(at % 20 == 0 for at in heavy + light)
    early = report(path, "--until", f"+{heavy[-1]}ms")
    late = report(path, "--since", f"+{heavy[-1]}ms")
    assert ";heavy" in early and ";light" not in early and ";light" in late
    early, late, whole = (
        collections.Counter(Folded.parse(t).stacks) for t in (early, late, report(path))
    )
    assert early + late == whole
    return heavy


def test_a_recording_keeps_time_and_pprof_selects_by_it(program):
    recording = record("--slice", "20ms", "-o", "p.pb.gz", "--", program("split.c"), 0.4)
    assert Folded.parse(report("p.pb.gz")).stacks == recording.folded.stacks
    assert not recording.warnings
    first, *_, last = assert_heavy_then_light("p.pb.gz")
    chosen = f"-tagfocus=offset={first}ms:{last - 20}ms"
    ours = Folded.parse(report("p.pb.gz", "--since", f"+{first}ms", "--until", f"+{last}ms"))
    assert sum(own for _, own in go_pprof("p.pb.gz", chosen).values()) == ours.total


def test_without_the_option_there_is_no_time(program):
    record("-o", "p.pb.gz", "--", program("split.c"), 0.05)
    assert "bad key" in refusal("report", "p.pb.gz", "--group-by", "offset", status=2)
    for options in (["--spikes"], ["--since", "+1s"], ["--slice", "1s"]):
        assert "record with --slice" in refusal("report", "p.pb.gz", *options)


def test_deferred_walks_keep_their_slice(program):
    """Behind a shell, the program's first samples come before its table."""
    script = f"sleep 0.3; exec {program('split.c', name='late')} 0.4"
    recording = record("--slice", "20ms", "-o", "p.pb.gz", "--", "sh", "-c", script)
    assert recording.stats["finished_in_userspace"]
    assert assert_heavy_then_light("p.pb.gz")[0] >= 300


def test_samples_beyond_a_full_map_keep_their_slice():
    """While the profiler is stopped nothing drains. Each process faults in dozens of places."""
    script = "read go; sleep 0.3; for i in $(seq 300); do /bin/true; done"
    options = ["--slice", "20ms", "-o", "p.pb.gz", "-e", "page-faults", "-c", 1]
    with (
        running("sh", "-c", script, stdin=subprocess.PIPE) as load,
        Recorder("-p", load.pid, *options, rate=()) as recorder,
    ):
        recorder.process.send_signal(signal.SIGSTOP)
        load.communicate(b"\n")
        stats = recorder.finish(signal.SIGCONT).stats
    total = sum(stacks.total() for stacks in sliced.by_offset("p.pb.gz").values())
    assert stats["samples"] == total > 8192 * 1.2
    assert min(sliced.by_offset("p.pb.gz", "--where", "process=true")) >= 300


def test_repeated_hits_of_a_probe_keep_time(program):
    """A hit that repeats a walk of the last 10 ms does not take that walk's slice."""
    paced = program("paced.c")
    record("--slice", "1ms", "-e", f"uprobe:{paced}:beat", "-o", "p.pb.gz", "--", paced, rate=())
    counts = [stacks.total() for stacks in sliced.by_offset("p.pb.gz").values()]
    assert counts == [1] * 100


def test_each_dump_has_its_own_slices(program, tmp_path):
    options = ["--slice", "100ms", "-F", 499, "--interval", "1s", "--dir", "dumps", "-f", "pprof"]
    done = stacktally("record", *options, "--", program("split.c"), 2.2)
    assert done.returncode == 0, done.stderr
    dumps = {path: sliced.by_offset(path) for path in sorted(tmp_path.glob("dumps/*.pb.gz"))}
    total = sum(stacks.total() for dump in dumps.values() for stacks in dump.values())
    later = [dump for dump in list(dumps.values())[1:] if dump]
    assert later and any(len(dump) > 1 for dump in later)
    report("dumps", "-o", "sum.pb.gz")
    assert Folded.parse(report("sum.pb.gz")).total == total
    assert "bad key" in refusal("report", "sum.pb.gz", "--group-by", "offset", status=2)
    assert "name one file" in refusal("report", "dumps", "--spikes", status=2)


def test_dump_without_samples_takes_any_key(tmp_path):
    path = sliced.write(tmp_path / "empty", [{}])
    assert sliced.by_offset(path) == {} and report(path, "--where", "team=a", "-f", "folded") == ""


def test_perf_data(program, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # perf keeps its cache there
    events = ["-e", "cpu-clock", "-F", 999, "-g"]
    split = program("split.c", "-fno-omit-frame-pointer")
    sh(*PERF, "record", "-q", "-o", "perf.data", *events, split, 0.4)
    report("perf.data", "--slice", "20ms", "-o", "p.pb.gz")
    last = assert_heavy_then_light("p.pb.gz")[-1]
    assert report("perf.data", "--since", f"+{last}ms") == report(
        "p.pb.gz", "--since", f"+{last}ms"
    )
    assert sliced.by_offset("perf.data") == sliced.by_offset("p.pb.gz")
    report("perf.data", "--slice", "5ms", "-o", "p.pb.gz")
    verdict = report("perf.data", "--spikes", "--slice", "5ms").splitlines()[0]
    assert verdict == report("p.pb.gz", "--spikes").splitlines()[0]
    # perf's own times give the same counts, for some start at or before its first sample.
    script = sh(*PERF, "script", "-i", "perf.data", "--ns", "-G", "-F", "time")
    times = [int(time.replace(".", "")) for time in re.findall(r"[\d.]+", script)]
    ours = sorted(at for at, of in sliced.by_offset("p.pb.gz").items() for _ in of.elements())
    starts = [time - at * 10**6 for time, at in zip(sorted(times), ours, strict=True)]
    assert max(starts) - min(starts) < 1.25 * 5 * 10**6
    report("perf.data", "-o", "plain.pb.gz")
    assert "keeps no time" in refusal("report", "plain.pb.gz", "--spikes")


@pytest.mark.parametrize(
    ("since", "until", "kept"),
    [
        ("+0.3s", "+500ms", [3, 4]),
        ("+0s", "+0.1s", [0]),
        ("+250ms", "+0.41", [3, 4]),
        ("+0.9s", "+1h", [9]),
    ],
)
def test_range(steps, since, until, kept):
    assert functions(steps, "--since", since, "--until", until) == {f"f{n}": n + 1 for n in kept}


def test_a_range_is_a_profile_of_its_own(steps):
    report(steps, "--since", "+0.3s", "--until", "+0.5s", "-o", "part.pb.gz")
    headline = report("part.pb.gz", "-f", "text").splitlines()[0]
    assert "9 samples" in headline and "in 0.2 s" in headline and "0.45 cores" in headline
    assert functions("part.pb.gz", "--since", "+0.1s") == {"f4": 5}
    table = stacktally("top", "part.pb.gz", "--until", "+0.1s").stdout
    assert "f3" in table and "f4" not in table


def test_wider_slices(steps):
    report(steps, "--slice", "500ms", "-o", "wide.pb.gz")
    assert {at: of.total() for at, of in sliced.by_offset("wide.pb.gz").items()} == {0: 15, 500: 40}


def test_diff_of_two_ranges(steps):
    done = stacktally("diff", steps, "--before", "..+0.2s", "--after", "+0.9s..", "-f", "json")
    diff = json.loads(done.stdout)
    assert [diff[side]["total"] for side in ("before", "after")] == pytest.approx([0.15, 1])


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--since", "+1s"], 1, "ends at +1s"),
        (["--since", "+10ms", "--until", "+90ms"], 1, "one every 100ms"),
        (["--since", "+2s", "--until", "+1s"], 2, "is empty"),
        (["--since", "+1s", "--until", "02:00"], 2, "both ends"),
        (["--since", "+soon"], 2, "bad time"),
        (["--slice", "250ms"], 1, "a multiple"),
        (["--slice", "30ms"], 2, "divide a second"),
        (["--spikes"], 1, "10 slices"),
        (["--spikes", "-o", "p.pb.gz"], 2, "cannot be written as pprof"),
        (["--spikes", "--source", "f"], 2, "no --source"),
        (["--spikes", "--timeline"], 2, "give one of them"),
        (["steps", "--since", "+0.1s"], 2, "name one file"),
    ],
)
def test_refusals_of_report(steps, options, status, words):
    assert words in refusal("report", steps, *options, status=status)


def test_refusals_of_record():
    for option in ("--off-cpu", "--wall"):
        assert option in refusal("record", "--slice", "20ms", option, "--", "true", status=2)
    assert "limit" in refusal("record", "--slice", "1ms", "-d", "1h", "--", "true", status=2)
    assert "no output keeps the time" in record("--slice", "20ms", "--", "true").stderr


@pytest.mark.parametrize("labels", [{}, {"offset": "soon"}, {"offset": -20}, {"offset": 2**62}])
def test_a_file_whose_labels_belie_its_slices(tmp_path, labels):
    samples = [(["main"], 2, {"offset": 0}), (["main"], 3, labels)]
    path = labelled.write(tmp_path / "in", samples, ["milliseconds in a slice: 20"])
    assert functions(path) == {"main": 5}
    assert "keeps no time" in refusal("report", path, "--spikes")


@pytest.mark.parametrize("duty", [0, 0.02, 0.45, 1])
def test_a_spike_every_3_s_comes_first(tmp_path, duty):
    slices = sliced.server(random.Random(1), 30, duty, spikes=EVERY_3_S)
    path = sliced.write(tmp_path / "in", slices)
    if duty == 1:
        assert collections.Counter(functions(path)).most_common()[6][0] == "flush"
    text = report(path, "--spikes", "--top", 10)
    assert re.match(r"10 spikes of about 0\.(19|20|21) s, about every 3\.0 s", text)
    ranges = re.findall(r"--since \+(\S+)s +--until \+(\S+)s", text)
    expected = [edge / 50 for first in EVERY_3_S for edge in (first, first + 10)]
    assert [float(edge) for ends in ranges for edge in ends] == pytest.approx(expected, abs=0.07)
    first, *_ = json.loads(report(path, "--spikes", "-f", "json"))["functions"]
    assert first["name"] == "flush" and first["self"]["significant"]
    assert first["self"]["change"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("duty", [0.4, 0.7, 1])
def test_a_thread_that_stops_for_other_work(tmp_path, duty):
    """Ten seconds at 100 Hz are too few for the load alone."""
    slices = sliced.server(random.Random(1), 10, duty)
    for first in 60, 210, 360:
        slices[first : first + 10] = [{"app;flush": 2}] * 10
    text = report(sliced.write(tmp_path / "in", slices), "--spikes")
    assert re.match(r"3 spikes of about 0\.2\d s, about every 3\.0 s", text)
    assert duty < 1 or "1.00 cores against 1.00 cores, when flush runs\n" in text


@pytest.mark.parametrize(("duty", "cores"), [(0, 1), (0.02, 1), (0.45, 1), (1, 1), (0.5, 8)])
def test_a_steady_load_has_no_spikes(tmp_path, duty, cores):
    path = sliced.write(tmp_path / "in", sliced.server(random.Random(1), 30, duty, cores))
    done = stacktally("report", path, "--spikes", "-o", "-", "-o", "p.svg", "-f", "text")
    assert done.returncode == 0 and done.stdout.startswith("no spikes in 30.0 s")
    assert "no svg is written" in done.stderr and os.listdir() == ["in"]


def test_no_spikes_says_what_would_have_been_one(tmp_path):
    def spikes_with(extra):
        slices = [{"app;serve": 20, "app;flush": extra * (200 <= i < 210)} for i in range(500)]
        return report(sliced.write(tmp_path / "in", slices), "--spikes")

    text = spikes_with(0)
    assert "the usual 10.00 cores" in text and "--focus" in text
    assert "A single spike of 0.20 s would have had to exceed 10.50 cores" in text
    assert spikes_with(1).startswith("no spikes") and spikes_with(2).startswith("1 spike of 0.20 s")


def test_spikes_within_filters_and_ranges(tmp_path):
    """Idle CPUs make up for every spike, and one process has none."""
    slices = [{"db;scan": 2, "swapper;idle": 2} for _ in range(500)]
    slices[300:310] = [{"db;scan": 2, "app;flush": 2}] * 10
    path = sliced.write(tmp_path / "in", slices)
    text = report(path, "--spikes", "--since", "+2.01s")
    assert text.startswith("1 spike of 0.20 s: 2.00 cores against 1.00 cores")
    assert re.search(r"--since \+6s +--until \+6\.2s", text) and "idle" not in text
    assert report(path, "--spikes", "--where", "process=db").startswith("no spikes")


def test_on_another_host(program, tmp_path):
    path = sliced.write(tmp_path / "in", sliced.server(random.Random(1), 9, 1, spikes=[55, 205]))
    (tmp_path / "ssh").mkdir()
    with ssh_server(tmp_path / "ssh") as env:
        for options in (["--spikes", "--since", "+2s"], ["--since", "+1.1s", "--until", "+1.3s"]):
            assert report("--host", "server", path, *options, env=env) == report(path, *options)
        options = ["--host", "server", "--slice", "20ms", "-F", 999, "-o", "p.pb.gz"]
        done = stacktally("record", *options, "--", program("split.c"), 0.4, env=env)
    assert done.returncode == 0, done.stderr
    assert_heavy_then_light("p.pb.gz")
