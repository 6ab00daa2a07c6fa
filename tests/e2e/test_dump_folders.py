"""report and diff on dump folders with known contents."""

import calendar
import gzip
import json
import os
import subprocess
import time

import pytest

from harness import STACKTALLY, labelled, pprof
from harness.folded import Folded
from harness.run import refusal, report, stacktally
from harness.terminal import shown_on

NIGHT = calendar.timegm((2024, 3, 5, 2, 0, 0))
PARIS = {**os.environ, "TZ": "CET-1"}
UTC = {**os.environ, "TZ": "UTC"}


def write_dump(folder, start, stacks, host="web1"):
    stem = folder / time.strftime(f"{host}-%Y%m%dT%H%M%SZ", time.gmtime(start))
    stem.with_suffix(".folded").write_text("".join(f"{s} {n}\n" for s, n in stacks.items()))
    return pprof.write(stem.with_suffix(".pb.gz"), stacks, start=start, seconds=60)


@pytest.fixture
def night(tmp_path):
    """A dump a minute from 02:00 to 02:20 UTC, but for 02:05 and 02:06. At 02:10 cron is busy."""
    for minute in set(range(20)) - {5, 6}:
        stacks = {f"app;main;minute{minute}": 600, "cron;backup;crc": 12000 * (minute == 10)}
        write_dump(tmp_path, NIGHT + 60 * minute, {s: n for s, n in stacks.items() if n})
    (tmp_path / "notes.txt").write_text("no dump")
    return tmp_path


def minutes(text):
    folded = Folded.parse(text).of("app")
    assert set(folded.stacks.values()) == {600}
    return sorted(int(stack[-1].removeprefix("minute")) for stack in folded.stacks)


@pytest.mark.parametrize(
    ("since", "until"),
    [
        ("2024-03-05T03:09", "2024-03-05 03:12:00"),
        ("2024-03-05T02:09:00.250Z", "20240305T021200Z"),
        ("2024-03-04T21:09-05:00", "2024-03-05T07:42+0530"),
        ("2024-03-05T03:08:01", "03:11:59"),
        (f"@{NIGHT + 540}", "02:12Z"),
    ],
)
def test_range(night, since, until):
    done = stacktally("report", night, "--since", since, "--until", until, env=PARIS)
    assert minutes(done.stdout) == [9, 10, 11]
    assert done.stderr == (
        "stacktally: 3 intervals from 2024-03-05 03:09:00 CET to 2024-03-05 03:12:00 CET (3m)\n"
    )


def test_adjacent_ranges_share_no_interval(night):
    cut = "2024-03-05T02:03:30Z"
    both = minutes(report(night, "--until", cut)) + minutes(report(night, "--since", cut))
    assert both == minutes(report(night, night, *night.glob("*Z.*"))) and len(both) == 18


def test_times_before_now(tmp_path):
    now = int(time.time()) // 60 * 60
    for hours in (1, 3, 23, 25):
        write_dump(tmp_path, now - 3600 * hours, {f"app;minute{hours}": 600})

    def clock(hours_ago):
        return time.strftime("%H:%M", time.gmtime(now - 3600 * hours_ago))

    assert minutes(report(tmp_path, "--since", "2h")) == [1]
    assert minutes(report(tmp_path, "--since", "1d", "--until", "2h")) == [3, 23]
    assert minutes(report(tmp_path, "--since", clock(23), "--until", clock(2), env=UTC)) == [3, 23]
    assert minutes(report(tmp_path, "--since", clock(2), "--until", clock(-1), env=UTC)) == [1]


@pytest.mark.parametrize("spare", ["*.pb.gz", "*.folded"])
def test_gaps_are_told_in_either_format(night, spare):
    for path in night.glob(spare):
        path.unlink()
    (_, gap) = stacktally("report", night, env=UTC).stderr.splitlines()
    assert gap == "  gap: 2m from 2024-03-05 02:05:00 UTC to 2024-03-05 02:07:00 UTC on web1"


def test_gaps_at_the_ends_of_a_range(night):
    said = stacktally(
        "report", night, "--since", "2024-03-05T01:00Z", "--until", "03:00", env=UTC
    ).stderr
    assert "gap: 1h from the range's start" in said and "gap: 40m up to the range's end" in said


def test_damaged_dump_is_a_gap(night):
    damaged = night / "web1-20240305T021500Z.pb.gz"
    damaged.write_bytes(damaged.read_bytes()[:40])
    assert 15 in minutes(report(night))
    (night / "web1-20240305T021500Z.folded").unlink()
    done = stacktally("report", night, env=UTC)
    assert 15 not in minutes(done.stdout) and len(minutes(done.stdout)) == 17
    assert damaged.name in done.stderr and "gap: 1m from 2024-03-05 02:15:00" in done.stderr
    assert len(report(night, "--timeline").splitlines()) == 1 + 17


def test_timeline(night):
    line = str.split
    head, *rows = report(night, "--timeline", "--since", "2024-03-05T02:09Z", env=UTC).splitlines()
    assert "Cores" in head and len(rows) == 11
    assert rows[0][11:].split() == line("02:09:00 UTC 60.0 600 0.10 100.0% app 100.0% minute9")
    assert rows[1][11:].split() == line("02:10:00 UTC 60.0 12600 2.10 95.2% cron 95.2% crc")
    write_dump(night, NIGHT, {"db;\x1b[2J": 6}, host="db-1")
    assert "db-1" in report(night, "--timeline") and "\x1b" not in report(night, "--timeline")


def test_diff_of_two_ranges(night):
    ranges = ["--before", "..2024-03-05T02:05Z", "--after", "2024-03-05T02:10Z..02:11Z"]
    done = stacktally("diff", night, *ranges, "--fail-above", "50%", "-f", "json")
    assert done.returncode == 3 and "before: 5 intervals" in done.stderr
    assert "after: 1 interval " in done.stderr and "crc" in json.dumps(json.loads(done.stdout))


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--since", "2024-03-06"], 1, "from 2024-03-05 02:00:00 UTC to 2024-03-05 02:19:00 UTC"),
        (["--since", "2024-03-05T02:05", "--until", "02:07"], 1, "no interval"),
        (["--since", "2024-02-30"], 2, "bad time"),
        (["--since", "25:00"], 2, "bad time"),
        (["--since", "2"], 2, "bad time"),
        (["--since", "1h", "--until", "2h"], 2, "is empty"),
        (["--timeline", "-f", "json"], 2, "table of text"),
    ],
)
def test_refusals(night, options, status, cause):
    assert cause in refusal("report", night, *options, status=status, env=UTC)


def test_folder_without_dumps(tmp_path):
    assert "has no dumps" in refusal("report", tmp_path)


def write_labelled(folder, minute, samples):
    name = time.strftime("web1-%Y%m%dT%H%M%SZ.pb.gz", time.gmtime(NIGHT + 60 * minute))
    return labelled.write(folder / name, samples)


def test_timeline_honours_group_by(tmp_path):
    for minute, counts in enumerate([(300, 100), (100, 300)]):
        tasks = [{"process": "python3", "container": 64 * digit, "pid": digit} for digit in "12"]
        write_labelled(tmp_path, minute, zip([["run"]] * 2, counts, tasks, strict=True))

    def table(keys):
        head, *rows = report(tmp_path, "--timeline", "--group-by", keys).splitlines()
        assert {row.index("run") for row in rows} == {head.index("Top function")}
        return [" ".join(head.split()[4:-3]), *(" ".join(row.split()[6:-2]) for row in rows)]

    assert table("container") == ["Share Top container", "75.0% " + 12 * "1", "75.0% " + 12 * "2"]
    assert table("process,pid") == ["Share Top process pid", "75.0% python3 1", "75.0% python3 2"]
    assert table("none") == ["", "", ""]


@pytest.fixture
def shop(tmp_path):
    """Twelve dumps, with their folded twins, of a service that doubles after the sixth."""
    for minute in range(12):
        count, task = (
            600 * (1 + minute // 6),
            {"process": "python3", "service": "shop", "team": "a"},
        )
        path = write_labelled(tmp_path, minute, [(["run"], count, task)])
        times = pprof.message((9, (NIGHT + 60 * minute) * 10**9), (10, 60 * 10**9))
        path.write_bytes(path.read_bytes() + gzip.compress(times))
        path.with_suffix("").with_suffix(".folded").write_text(f"python3;run {count}\n")
    return tmp_path


@pytest.mark.parametrize("damage", [b"\x1f\x8b\x08", b"", None], ids=["cut", "empty", "gone"])
@pytest.mark.parametrize(("key", "name"), [("service", "shop"), ("process", "python3")])
def test_damaged_dumps_do_not_change_a_diff(shop, damage, key, name):
    ranges = ["--before", f"..@{NIGHT + 360}", "--after", f"@{NIGHT + 360}..", "--by", key]

    def figures():
        done = stacktally("diff", shop, *ranges)
        return [row.split() for row in done.stdout.splitlines() if name in row], done

    whole, _ = figures()
    for path in shop.glob("*T020[14]00Z.pb.gz"):
        path.unlink() if damage is None else path.write_bytes(damage)
    found, done = figures()
    assert found[0][:3] == whole[0][:3] and "0.100" in found[0] and "vanished" not in done.stdout
    assert done.stderr.count("is left out") == 2 * (key == "service") and "warning" in done.stderr


def test_twin_without_a_unit_is_a_gap(tmp_path):
    for minute in range(3):
        path = write_dump(tmp_path, NIGHT + 60 * minute, {"app;main": 5})
        pprof.write(path, {"app;main": 5}, start=NIGHT + 60 * minute, kind=("page-faults", "count"))
    path.write_bytes(b"")
    done = stacktally("report", tmp_path)
    assert done.stdout == "app;main 10\n" and "left out" in done.stderr


def test_empty_dump_is_a_gap(shop):
    empty = shop / "web1-20240305T020100Z.pb.gz"
    empty.write_bytes(b"")
    (shop / "web1-20240305T020100Z.folded").unlink()
    done = stacktally("report", shop, "--timeline")
    assert len(done.stdout.splitlines()) == 1 + 11 and "gap: 1m" in done.stderr
    assert f"{empty} is empty" in done.stderr
    assert f"{empty} is empty" in stacktally("report", *shop.glob("*.gz")).stderr


def test_timeline_has_the_services_and_the_labels_of_the_dumps(shop):
    def tops(*options):
        head, *rows = report(shop, "--timeline", *options).splitlines()
        return head.split()[6], {row.split()[7] for row in rows}

    assert tops() == tops("--where", "team=a") == ("service", {"shop"})
    assert tops("--group-by", "process") == ("process", {"python3"})
    assert tops("--group-by", "team") == ("team", {"a"})
    done = stacktally("report", shop, "--timeline", "--group-by", "taem")
    assert done.returncode == 2 and "bad key 'taem'" in done.stderr


def test_timeline_of_dumps_without_labels_refuses_a_bad_key(tmp_path):
    (tmp_path / "web-20240101T000000Z.folded").write_text("main 1\n")
    done = stacktally("report", tmp_path, "--timeline", "--group-by", "taem")
    assert done.returncode == 2 and "bad key 'taem'" in done.stderr


@pytest.fixture
def churn(tmp_path):
    """Enough dumps to be read on several threads, each with a process of its own."""
    (tmp_path / "dumps").mkdir()
    for minute in range(120):
        task = {"process": "job", "pid": minute + 1, "thread": f"t{minute % 2}"}
        write_labelled(tmp_path / "dumps", minute, [(["main", "work"], minute + 1, task)])
    return tmp_path / "dumps"


def test_a_merge_keeps_the_labels_that_are_used(churn, tmp_path):
    assert report(churn) == "job;main;work 7260\n"
    assert report(churn, "--where", "pid=7") == "job;main;work 7\n"
    assert report(churn, "--group-by", "thread") == "t0;main;work 3600\nt1;main;work 3660\n"
    report(churn, "-o", tmp_path / "all.pb.gz")
    assert len(report(tmp_path / "all.pb.gz", "--group-by", "pid").splitlines()) == 120


def test_progress_is_shown_only_on_a_terminal(churn):
    assert "reading" not in stacktally("report", churn).stderr
    master, slave = os.openpty()
    with open(master, "rb"), open(slave, "wb"):
        subprocess.run([STACKTALLY, "report", churn], stdout=subprocess.DEVNULL, stderr=slave)
        shown = shown_on(master, slave)
    assert "\rreading file 1 of 120" in shown and "\r\x1b[Kstacktally: 120 intervals" in shown
