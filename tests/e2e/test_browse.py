"""Stored profiles in a terminal: top FILE, and the call tree."""

import pytest

from harness import STACKTALLY, pprof
from harness.run import record, refusal, report, stacktally
from harness.terminal import Terminal

LONG = "outer::" * 10 + "ns::Table<" + "Element, " * 30 + "ns::Table<…>::lookup"
STACKS = {
    "app;main;parse;read": 500,
    "app;main;parse": 100,
    f"app;main;draw;{LONG}": 299,
    "app;main;draw;read": 100,
    "app;main;\x1b[2J": 1,
}


@pytest.fixture
def stored(tmp_path):
    return pprof.write(tmp_path / "stored", STACKS)


def test_tree(stored):
    assert report(stored, "-f", "tree").splitlines() == [
        "  total    self  calls",
        " 100.0%          app",
        " 100.0%          main",
        "  60.0%   10.0%  |- parse",
        "  50.0%   50.0%  |  read",
        "  39.9%          `- draw",
        f"  29.9%   29.9%     |- {LONG}",
        "  10.0%   10.0%     `- read",
        "1 lighter call is left out; see --node-threshold",
    ]
    assert "`- \\x1b[2J\n" in report(stored, "-f", "tree", "--node-threshold", 0)


def test_top_limits_rows_and_not_their_shares(stored, tmp_path):
    report(stored, "--top", 3, "-o", tmp_path / "p.tree", "-o", tmp_path / "p.folded")
    *rows, rest = (tmp_path / "p.tree").read_text().splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["100.0%", "100.0%", "60.0%"] and "--top" in rest
    assert (tmp_path / "p.folded").read_text() == report(stored, "--top", 3)
    assert ": 1.00 cores busy" in report(stored, "--top", 1, "-f", "text")


@pytest.mark.parametrize(
    "command", [["report", "-f", "tree"], ["diff", "stored"]], ids=lambda words: words[0]
)
def test_text_fits_the_terminal(stored, tmp_path, command):
    with Terminal(tmp_path, STACKTALLY, *command, stored, size=(72, 60)) as terminal:
        lines = [line for line in terminal.see("EXIT 0") if "ns::Table" in line]
    assert lines and all(
        len(line) == 72 and line.endswith("ns::Table<…>::lookup") for line in lines
    )


def test_top_of_a_file_in_a_pipe(stored, tmp_path):
    done = stacktally("top", stored, "--top", 1)
    assert "1000 samples in 10.0 s, 1.00 cores" in done.stdout
    assert done.stdout.splitlines()[2].split() == ["60.0%", "60.0%", "600", "read"]
    for minute in range(3):
        (tmp_path / f"web1-20240305T020{minute}00Z.folded").write_text(f"app;f{minute} 5\n")
    table = stacktally("top", tmp_path, "--since", "2024-03-05T02:01Z").stdout
    assert (
        table.startswith("undated  10 samples in an unknown time, 0 lost")
        and "f1" in table
        and "f0" not in table
    )
    assert "is for sampling" in refusal("top", stored, "-d", 1, status=2)
    assert "name their folder" in refusal("top", "--since", "1h", "--", "true", status=2)
    assert "missing.pb.gz" in refusal("top", "missing.pb.gz")


def test_a_command_still_needs_no_dashes(tmp_path):
    (tmp_path / "touch").mkdir()
    done = stacktally("top", "touch", "-m", "made", cwd=tmp_path)
    assert done.returncode == 0 and (tmp_path / "made").exists(), done.stderr


def test_callers_and_callees(stored, tmp_path):
    def table(lines):
        return [line.split() for line in lines[3:-1] if line]

    with Terminal(tmp_path, STACKTALLY, "top", stored) as top:
        top.see("Functions;", "1000 samples")
        top.press("Enter")
        assert table(top.see("Callers of read", "parse", "draw", without=["main"])) == [
            ["50.0%", "50.0%", "500", "parse"],
            ["10.0%", "10.0%", "100", "draw"],
        ]
        top.press("e")
        assert table(top.see("Callees of parse", "[itself]", without=["draw"])) == [
            ["50.0%", "50.0%", "500", "read"],
            ["10.0%", "10.0%", "100", "[itself]"],
        ]
        top.press("q")
        top.assert_restored()


def test_long_names_keep_their_methods(tmp_path):
    table = f"db::Table<{'Column<int>, ' * 20}Key>"
    (tmp_path / "p.folded").write_text(f"main;{table}::scan 3\nmain;{table}::put 1\n")
    with Terminal(tmp_path, STACKTALLY, "top", "p.folded") as top:
        top.see(">::scan", ">::put")
        top.press("Enter")
        top.see("Callers of db::Table<", ">::scan, 75.0% of all")


def test_source_and_instructions(program, tmp_path):
    record("-o", tmp_path / "p.pb.gz", "--", program("split.c", "-g"), 0.2)
    with Terminal(tmp_path, STACKTALLY, "top", "p.pb.gz", size=(120, 40)) as top:
        top.see("heavy")
        top.press("/", "heavy", "Enter", "l")
        top.see("heavy in ", "split.c", "10      BURN(seconds);", without=["no source"])
        top.press("Left", "d")
        top.see("heavy in ", "; split.c:", without=["no disassembly"])
        top.press("End", "Left")
        top.see("Functions, matching 'heavy'")


def test_text_has_the_rows_and_the_width_asked_for(tmp_path):
    many = pprof.write(tmp_path / "many", {f"app;main;{LONG}{i}": 100 - i for i in range(40)})
    for rows in 3, 30:
        by_self = report(many, "-f", "text", "--top", rows).split("\n\n")[2]
        assert len(by_self.splitlines()) == 1 + rows
    with Terminal(tmp_path, STACKTALLY, "report", many, size=(72, 60)) as terminal:
        lines = [line for line in terminal.see("EXIT 0") if "%  …" in line and ": " not in line]
    assert len(lines) == 19 and len(lines[0]) == 72 and lines[0].endswith("ns::Table<…>::lookup0")
