"""What the page, the SVG and the summary of a folder say of waits with known causes."""

import gzip
import re
from xml.etree import ElementTree

import pytest

from harness import STACKTALLY
from harness.browser import browser
from harness.pprof import message
from harness.run import report, stacktally
from harness.terminal import Terminal

pytestmark = [pytest.mark.xdist_group("page"), pytest.mark.early]

HOSTILE = "<img src=x onerror=alert(1)>"
# For a run of 10 s: the stack, the thread's id and name, the state, and the seconds.
WAITS = [
    ("main;take;--;unlock;hold;other", 1, "app", "network", 6),
    ("main;load", 1, "app", "disk", 1),
    (f"work;{HOSTILE};--;[timer]", 2, HOSTILE, "sleep", 3),
    *[("work;idler", tid, "pool", "poll", 10) for tid in (3, 4, 5)],
]


@pytest.fixture(scope="module")
def page():
    with browser() as opened:
        yield opened


def write(path, waits=WAITS, start=10**9):
    strings, names, fields = {"": 0}, {}, []

    def string(text):
        return strings.setdefault(str(text), len(strings))

    def pair(first, second):
        return message((1, string(first)), (2, string(second)))

    for stack, tid, thread, state, seconds in waits:
        ids = [(1, names.setdefault(frame, len(names) + 1)) for frame in stack.split(";")[::-1]]
        labels = {"process": "app", "pid": 1, "tid": tid, "thread": thread, "state": state}
        pairs = [(3, pair(*label)) for label in labels.items()]
        fields.append((2, message(*ids, (2, seconds * 10**6), *pairs)))
    for frame, number in names.items():
        inlined = [string(name) for name in frame.split("+")[::-1]]  # "caller+inlined"
        fields.append((4, message((1, number), *[(4, message((1, name))) for name in inlined])))
    functions = {string(name) for frame in names for name in frame.split("+")}
    fields += [(5, message((1, name), (2, name))) for name in functions]
    header = [(1, pair("off_cpu", "microseconds")), (9, start * 10**9), (10, 10**10), (12, 1)]
    texts = [(6, text.encode()) for text in strings]
    path.write_bytes(gzip.compress(message(*header, *fields, *texts)))
    return path


@pytest.fixture
def known(page, tmp_path):
    report(write(tmp_path / "p.pb.gz"), "-o", tmp_path / "p.html", "-o", tmp_path / "p.svg")
    page.open(tmp_path / "p.html")
    return tmp_path / "p.html"


def card(page, title, tab="waits"):
    return page.rows(f"#{tab} [data-card='{title}'] tbody tr")


def test_the_page_leads_with_answers(page, known):
    assert page("isVisible", "#waits") and not page("isVisible", "#detail")
    assert page.text(".lead").startswith("40.0 s off the CPU, summed over 5 threads. Of that, 30.0")
    assert [(row[1], row[2].split()[0]) for row in card(page, "States")] == [
        ("6.00 s", "network"),
        ("3.00 s", "sleep"),
        ("1.00 s", "disk"),
    ]
    assert card(page, "Own functions") == [
        ["60.00%", "6.00 s", "network", "take"],
        ["30.00%", "3.00 s", "sleep", HOSTILE],
        ["10.00%", "1.00 s", "disk", "load"],
    ]
    assert [row[3:] for row in card(page, "Wakers")] == [
        ["take", "unlock in other"],
        [HOSTILE, "[timer]"],
    ]
    assert card(page, "Threads") == [
        ["70.00%", "7.00 s", "app (1)", "network", "take"],
        ["30.00%", "3.00 s", f"{HOSTILE} (2)", "sleep", HOSTILE],
    ]
    assert card(page, "Idle threads") == [["100.00%", "30.0 s", "3", "app", "poll", "idler"]]


def test_an_answer_leads_to_its_stacks(page, known):
    page("click", "[data-card='Own functions'] >> text=take")
    assert page.text("#status") == "all: 6.00 s, 100.00%"
    assert page.text("#detail-heading h2") == "take"
    address = page("url")
    page.open(known, address[address.index("#") :])
    assert page("isVisible", "#flame")
    page.open(known)
    page("click", "#waits >> text=app (1)")
    assert page.text("#status") == "all: 7.00 s, 100.00%"


def test_the_answers_follow_the_filters(page, known):
    page.open(known, "#state=network")
    assert page.text(".lead") == "6.00 s off the CPU."
    assert card(page, "Threads") == [["100.00%", "6.00 s", "app (1)", "network", "take"]]
    assert not card(page, "Idle threads")
    page.open(known, "#thread=app+(1)")
    assert [row[1:] for row in card(page, "Own functions")] == [
        ["6.00 s", "network", "take"],
        ["1.00 s", "disk", "load"],
    ]
    assert card(page, "Wakers") == [["85.71%", "6.00 s", "network", "take", "unlock in other"]]
    page("click", "[data-card='Own functions'] >> text=load")
    assert "thread=app" in page("url") and page.text("#status") == "all: 1.00 s, 100.00%"
    page.open(known, "#thread=pool+(4)")
    assert card(page, "Idle threads") == [["100.00%", "10.0 s", "1", "app", "poll", "idler"]]


def test_folded_waits_are_shown_as_time(page, tmp_path):
    folded = tmp_path / "p.folded"
    folded.write_text("app;_start;main;take;pthread_cond_wait;[libc.so.6+0x85d5a] 3000000\n")
    report(folded, "-o", tmp_path / "p.html", "-o", tmp_path / "p.svg")
    assert "3.00 s off the CPU" in (tmp_path / "p.svg").read_text()
    page.open(tmp_path / "p.html")
    assert page.text("#summary").startswith("3.00 s off the CPU")
    assert card(page, "Own functions") == [["100.00%", "3.00 s", "", "take"]]


def test_a_waker_has_no_time_of_its_own(page, known):
    page.press("2")
    selves = {row[4]: row[1] for row in page.rows("#table tbody tr")}
    assert set(selves) == {"main", "take", "load", "work", HOSTILE, "idler"}
    assert selves["take"] == "6.00 s"
    page.open(known, "#tab=flame&state=network")
    assert "self: 6.00 s, 100.00%" in page.hover_frame(0.5, 3)
    name, _, meaning, kind = page.hover_frame(0.5, 7)
    assert (name, kind) == ("other", "waker") and meaning.startswith("of waits that it ended")
    page.press("i")
    assert page.hover_frame(0.5, 1)[0] == "take"
    titles = ElementTree.parse(known.with_suffix(".svg")).findall(".//{*}title")
    wakers = {title.text.split()[0] for title in titles if "that it ended" in title.text}
    assert wakers == {"--", "unlock", "hold", "other", "[timer]"}


def test_a_diff_says_that_it_is_of_waits(page, tmp_path):
    sides = write(tmp_path / "a.pb.gz", WAITS[1:]), write(tmp_path / "b.pb.gz")
    outputs = [f"-o{tmp_path}/d.{ending}" for ending in ("html", "svg", "txt")]
    assert stacktally("diff", *sides, *outputs).returncode == 0
    assert "of time off the CPU" in (tmp_path / "d.svg").read_text()
    assert not re.search(r"\b(other|unlock)$", (tmp_path / "d.txt").read_text(), re.M)
    page.open(tmp_path / "d.html")
    assert re.match(r"before: 34.0 s off the CPU.*after: 40.0 s off", page.text("#summary"))
    assert page("isVisible", "#flame") and not page("isVisible", "#waits-tab")


def test_many_files_keep_their_states_and_threads(page, tmp_path):
    files = [write(tmp_path / f"{i}.pb.gz", start=10**9 + 10 * i) for i in range(40)]
    text = report(*files, "-f", "text")
    assert "summed over 5 threads" in text
    assert re.search(r"280.000 +70.0%  1 +app +network +take\n", text), text
    assert re.search(r"1200.000 +100.0%  3 +app +poll +idler\n", text), text
    report(*files, "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    assert card(page, "Threads")[0] == ["70.00%", "280 s", "app (1)", "network", "take"]
    assert card(page, "Idle threads")[0][:3] == ["100.00%", "1200 s", "3"]


def test_the_answers_follow_the_range(page, tmp_path):
    (dumps := tmp_path / "dumps").mkdir()
    for i in range(6):
        write(dumps / f"web-20010909T0147{i}0Z.pb.gz", start=10**9 + 20 + 10 * i)
    report(dumps, "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", "#range=2-4")
    assert card(page, "Threads")[0] == ["70.00%", "21.0 s", "app (1)", "network", "take"]


@pytest.mark.parametrize("columns", [48, 80, 160])
def test_the_summary_fits_the_terminal_and_keeps_methods(tmp_path, columns):
    scope = "outer::" * 30
    waits = [(f"main;{scope}take;--;{scope}hold;other", 1, "app", "network", 6), *WAITS[3:]]
    command = STACKTALLY, "report", write(tmp_path / "p.pb.gz", waits)
    with Terminal(tmp_path, *command, size=(columns, 60)) as terminal:
        terminal.see("EXIT 0")
        lines = terminal.tmux("capture-pane", "-pJ").splitlines()
    assert max(len(line.rstrip()) for line in lines) == columns
    assert sum(":take" in line for line in lines) == 3 and any(":hold" in line for line in lines)
    assert "summed over 4 threads, in 10.0 s from 2001-09-09 01:46:40 UTC" in " ".join(lines)


def test_inlined_functions_of_a_waker_run_outwards_too(tmp_path):
    path = write(
        tmp_path / "p.pb.gz", [("main+take;--;wake;hold+unlock;other", 1, "app", "lock", 1)]
    )
    assert report(path) == "app;main;take;--;wake;unlock;hold;other 1000000\n"


def test_the_tab_shows_the_later_of_two_ranges(page, tmp_path):
    for i in range(4):
        write(tmp_path / f"web-20010909T0147{i}0Z.pb.gz", start=10**9 + 20 + 10 * i)
    report(tmp_path, "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", "#range=2-3&pinned=0-0")
    assert page.text(".lead").startswith("80.0 s off the CPU") and "later" in page.text(".lead")
    assert card(page, "States")[0][:2] == ["60.00%", "12.0 s"]


def test_a_pool_is_counted_however_many_sets_of_labels_it_has(page, tmp_path):
    states = "poll", "queued", "sleep", "lock", "disk", "other"
    waits = [
        ("work;idler", tid, "pool", state, 1 + 9 * (state == "poll"))
        for tid in range(1, 9001)
        for state in states
    ]
    report(write(tmp_path / "p.pb.gz", waits), "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    assert "summed over 9,000 threads" in page.text(".lead")
