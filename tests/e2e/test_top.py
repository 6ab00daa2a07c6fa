"""top, in a pipe and in tmux."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import STACKTALLY
from harness.agent import is_alive, until
from harness.clocks import Ticks, wait_for_cpu
from harness.folded import Folded, margin
from harness.run import OWN_PID_NAMESPACE, refusal, report, running, stacktally
from harness.terminal import Terminal

ROW = re.compile(r" *([\d.]+)% +([\d.]+)% +(\d+)  (?:([0-9a-f]{16})  )?(.+?)(?:  +(\S+))?")


def rows(lines):
    """Each name's self share, total share, samples, address and binary, in the table's order."""
    found = filter(None, map(ROW.fullmatch, lines))
    return {m[5]: (float(m[1]), float(m[2]), int(m[3]), m[4], m[6]) for m in found}


def tables(*args, **options):
    done = stacktally("top", "-F", 999, *args, **options)
    assert done.returncode == 0 and "\x1b" not in done.stdout, done.stderr
    return [table.splitlines() for table in done.stdout.split("\n\n") if table]


@pytest.fixture
def load(program):
    with running(program("split.c"), 6000) as process:
        yield process.pid


def test_tables_in_a_pipe_hold_every_sample(program):
    split, ticks = program("split.c"), Ticks()
    found = tables("--interval", "500ms", "--top", 1000, "-U", "--", split, 2)
    counts = {"heavy": 0, "light": 0}
    for table in found:
        total = int(
            re.fullmatch(r"\d{4}-\d\d-\d\d [\d:]{8} \S+  (\d+) samples?.*, 0 lost", table[0])[1]
        )
        assert table[-1].split()[-2:] == [str(total), "[total]"]
        assert sum(int(row[3]) for row in map(ROW.fullmatch, table) if row) == total
        for name in counts:
            counts[name] += rows(table).get(name, [0] * 3)[2]
    both = sum(counts.values())
    assert len(found) >= 4
    ticks.assert_samples(both, 2, rel=0.06)
    assert counts["heavy"] / both == pytest.approx(0.75, abs=margin(0.75, both))


def test_orders_and_limits(load):
    def table(*options):
        return rows(tables("-p", load, "-d", "500ms", "-U", *options)[0])

    assert list(table("--top", 1).items())[0][0] == "heavy" and list(table("--min-count", 50)) == [
        "heavy"
    ]
    by_total = table("--sort", "total")
    assert by_total["main"][:2] == (0, 100) and by_total["main"][4] == "split"
    assert [row[1] for row in by_total.values()] == sorted(
        (r[1] for r in by_total.values()), reverse=True
    )
    by_address = [row[3] for row in table("--sort", "address").values() if row[4] == "split"]
    assert len(by_address) == 3 and by_address == sorted(by_address)
    assert "main" in table("--sort", "none")


def test_recursion_counts_once(program):
    with running(program("shapes.c"), "deep", 600, 50) as deep:
        found = rows(tables("-p", deep.pid, "-d", "500ms", "--sort", "total")[0])
    assert 95 <= found["recurse"][1] <= 100


def test_kernel_functions_of_the_whole_host():
    inside = [*OWN_PID_NAMESPACE, "sh", "-c", 'dd if=/dev/zero of=/dev/null bs=4k & "$@"', "sh"]
    found = rows(tables("-K", "-d", 1, "--sort", "total", prefix=inside)[0])
    assert found["vfs_read"][1] > 10 and {row[4] for row in found.values()} == {"[kernel]"}


def test_interrupt_brings_the_open_interval(load):
    with running(
        STACKTALLY,
        "top",
        "-v",
        "-p",
        load,
        "--interval",
        "1h",
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as top:
        while "sampling" not in top.stderr.readline():
            assert top.poll() is None
        wait_for_cpu(0.3, load)
        os.killpg(top.pid, signal.SIGINT)
        assert "heavy" in rows(top.communicate()[0].splitlines()) and top.returncode == 0


def test_closed_pipe_ends_it(load):
    done = stacktally(
        "top",
        "-p",
        load,
        "--interval",
        "100ms",
        prefix=["bash", "-o", "pipefail", "-c", '"$@" | head -1', "bash"],
    )
    assert (done.returncode, done.stderr) == (0, "") and re.search(r"\d samples? in ", done.stdout)


@pytest.mark.parametrize(
    ("options", "status"),
    [(["-p", 4194303], 1), (["--sort", "size"], 2), (["--interval", "1ms"], 2), (["--sudo"], 2)],
)
def test_refusals(options, status):
    refusal("top", *options, status=status)


def test_keys(program, cgroup, load, tmp_path):
    name = "b\x1b[2Jö字"
    hostile = shutil.copy(program("split.c", "-DHEAVY=other"), tmp_path / name)
    with (
        running(*cgroup.enter(f"docker-{'ab' * 32}.scope"), hostile, 6000) as second,
        Terminal(
            tmp_path,
            STACKTALLY,
            "top",
            "-F",
            499,
            "-U",
            "-p",
            f"{load},{second.pid}",
            env={"HOME": str(tmp_path)},
        ) as top,
    ):
        found = rows(top.see("heavy", "other", "last interval; sort: self"))
        assert found["heavy"][4] == "split" and found["other"][4] == "b\\x1b[2Jö字"
        top.press("s")
        assert rows(top.see("sort: total"))["__libc_start_main"][1] == 100
        top.press("/", "HEAV", "Enter")
        assert list(rows(top.see("matching 'HEAV'"))) == ["heavy"]
        top.press("Enter")
        assert list(rows(top.see("Callers of heavy"))) == ["main"]
        top.press("Enter")
        assert list(rows(top.see("Callers of main"))) == ["__libc_start_call_main"]
        top.press("Left", "Left", "Escape")
        top.see("Functions;", "other")
        top.press("p")
        assert rows(top.see("Processes"))["split"][4] == str(load)
        top.press("c", "/", "abab", "Enter", "Enter")
        assert list(rows(top.see("Processes in abababababab"))) == ["b\\x1b[2Jö字"]
        top.press("Enter")
        top.see("Functions in b", "other", without=["heavy"])
        top.press("?")
        top.see("Any key goes back")
        top.press("x", "f", "a")
        until(lambda: re.search(r" in ([3-9]|\d\d+)\.\d s", top.text))
        top.press("Space")
        paused = top.see("PAUSED", "cumulative")
        time.sleep(1.5)
        assert top.text.splitlines() == paused
        top.press("w", "C-u", "saved.pb.gz", "Enter")
        top.see("Saved")
        top.press("w", "C-u", "saved.pb.gz", "Enter")
        top.see("there already")
        top.press("w", "C-u", "~/saved.html", "Enter")
        top.see("Saved", "saved.html")
        top.press("q")
        top.assert_restored()
    assert (tmp_path / "saved.html").exists()
    saved = Folded.parse(report(tmp_path / "saved.pb.gz"))
    assert saved.through("heavy").total == rows(paused)["heavy"][2]


def test_resize(load, tmp_path):
    with Terminal(tmp_path, STACKTALLY, "top", "-p", load, "--sort", "total") as top:
        narrow = top.see("heavy", "Binary")[2].index("Binary")
        for columns, lines in [(10, 2), (1, 1), (160, 6)]:
            top.tmux("resize-window", "-x", columns, "-y", lines)
            time.sleep(0.3)
        until(lambda: top.see("Binary", "q quit")[2].find("Binary") > narrow)
        screen = top.see("q quit")
        assert len(screen) == 6 and len(rows(screen)) == 2 and "q quit" in screen[-1]
        top.press("End", "q")
        top.assert_restored()


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [found for child in children for found in [int(child), *family(child)]]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("C-c", 0),
        ("C-\\", 0),
        (signal.SIGTERM, 0),
        (signal.SIGHUP, 0),
        (signal.SIGSEGV, 139),
        ("sampler", 1),
        ("target", 0),
    ],
)
def test_terminal_is_restored(load, tmp_path, ending, status):
    with Terminal(
        tmp_path, "env", "--default-signal", STACKTALLY, "top", "-p", load, size=(100, 40)
    ) as top:
        top.see("heavy")
        helpers = family(top.pid)
        if ending in ("sampler", "target"):
            os.kill(helpers[1] if ending == "sampler" else load, signal.SIGKILL)
        elif isinstance(ending, str):
            top.press(ending)
        else:
            os.kill(top.pid, ending)
        top.assert_restored(status)
        assert ("[total]" in top.text) == (ending in ("sampler", "target"))
    until(lambda: not any(map(is_alive, helpers)))


@pytest.mark.parametrize(
    "how", [["env", "TERM=dumb", STACKTALLY, "top"], [STACKTALLY, "top", "--batch"]]
)
def test_plain_tables_on_a_terminal(load, tmp_path, how):
    with Terminal(tmp_path, *how, "-p", load, "-d", 1, "--top", 3) as top:
        top.assert_restored()
        assert "heavy" in top.text and "q quit" not in top.text
