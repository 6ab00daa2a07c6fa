"""A browser clicks through the HTML report and the SVG, and finds the folded output's figures."""

import json
import random
import re
from xml.etree import ElementTree

import pytest

from harness import labelled, pprof
from harness.browser import browser
from harness.folded import Folded
from harness.programs import WORKLOADS
from harness.run import record, report, stacktally

STACKS = """\
app;main;parse;lex 300
app;main;parse 100
app;main;render;draw;render;draw 200
app;main;render;lex 100
app;main;write;vfs_write_[k] 100
db;[truncated];scan;[libz.so.1+0x10] 200
"""
HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    "]]></script><script>alert(2)</script>",
    '"/><svg onload="alert(3)">',
    "<!--&amp;${alert(4)}",
    "__proto__",
]
SVG = "{http://www.w3.org/2000/svg}"

# One worker takes them all, and starts one browser.
pytestmark = [pytest.mark.xdist_group("page"), pytest.mark.early]


@pytest.fixture(scope="module")
def page():
    with browser() as opened:
        yield opened


@pytest.fixture
def known(page, tmp_path):
    (tmp_path / "in").write_text(STACKS)
    report(tmp_path / "in", "-o", tmp_path / "p.html", "-o", tmp_path / "p.svg")
    page.open(tmp_path / "p.html")
    return tmp_path / "p.html"


def cost(count, total):
    return f"{count:,} sample{'s' * (count != 1)}, {100 * count / total:.2f}%"


def number(text):
    return int(text.replace(",", ""))


def table(page):
    """Each function's self and total."""
    page("click", "[data-tab=functions]")
    while page.each("#table p button", "1"):
        page("click", "#table p button")
    return [(row[4], number(row[1]), number(row[3])) for row in page.rows("#table tbody tr")]


def calls(page, which):
    return {name: share for share, name in page.rows(f"[data-calls={which}] tbody tr")}


def test_zoom_and_the_address(page, known):
    assert page.hover_frame(0.2, 3)[:3] == ["parse", cost(400, 1000), f"self: {cost(100, 1000)}"]
    assert page.hover_frame(0.35, 4) == []
    assert page.hover_frame(0.75, 4)[-1].startswith("kernel")
    page.click_frame(0.5, 3)
    assert page.text("#status") == f"render: {cost(300, 1000)}"
    assert page.hover_frame(0.9, 4)[:2] == ["lex", cost(100, 1000)]
    assert "33.33% of the zoomed frame" in page.hover_frame(0.9, 4)
    address = page("url")
    page.back()
    assert page.hover_frame(0.9, 1)[0] == "db"
    page.open(known, address[address.index("#") :])
    assert page.hover_frame(0.1, 6)[:2] == ["draw", cost(200, 1000)]
    page("click", "#reset")
    assert page.text("#status") == f"all: {cost(1000, 1000)}"


def test_a_mangled_address_does_no_harm(page, known):
    page.open(known, "#zoom=9999.x&fn=-3&tab=nope&range=7-2&sort=-&binary=77&search=(&width=%")
    assert page.text("#status") == f"all: {cost(1000, 1000)}"
    assert page.text("#matched") == "no match"


def test_search_counts_a_stack_once(page, known):
    page.press("/")
    page("keyboard.type", "render|lex")
    assert page.text("#matched") == f"2 functions: {cost(600, 1000)}"
    page("fill", "#search", "lex")
    page.press("Enter")
    assert page.text("#status") == f"lex: {cost(300, 1000)}"
    page.press("n")
    assert page.text("#status") == f"lex: {cost(100, 1000)}"
    page.press("Enter")
    assert page.text("#status") == f"lex: {cost(300, 1000)}"
    page("fill", "#search", "[libz")
    assert page.text("#matched") == f"1 function: {cost(200, 1000)}"


def test_keys_inversion_and_theme(page, known):
    page.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
    assert page.text("#status") == f"render: {cost(300, 1000)}"
    page.press("Enter")
    assert page.hover_frame(0.99, 3)[0] == "render"
    page.press("Backspace")
    assert page.text("#status") == f"main: {cost(800, 1000)}"
    page.press("i")
    assert page.hover_frame(0.1, 1)[:2] == ["lex", cost(400, 1000)]
    assert page.hover_frame(0.45, 2)[:2] == ["render", cost(100, 1000)]
    assert page.text("#status") == f"all: {cost(800, 1000)}" and "within main" in page.text(
        "#chips"
    )
    page.press("i")
    assert page.text("#status") == f"main: {cost(800, 1000)}"
    page.press("i", "0")
    assert page.hover_frame(0.35, 2)[:2] == ["render", cost(100, 1000)]
    light = max(page.frame_colour(0.5, 0))
    page.press("t")
    assert max(page.frame_colour(0.5, 0)) < 128 < light and "theme=dark" in page("url")


def test_first_frames_that_may_be_functions_have_rows(page, tmp_path):
    (tmp_path / "in").write_text("main 2\nmain;f 6\nworker;main 1\n")
    report(tmp_path / "in", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    assert table(page) == [("f", 6, 6), ("main", 3, 9), ("worker", 0, 1)]
    page("click", "#table >> text=main")
    assert calls(page, "Callees") == {"f": "66.67%"}


def test_uneven_periods_are_shown_by_weight(page, tmp_path):
    text = "a 1 2.000000: {} page-faults:\n\t 10 {} (/a)\n\n"
    (tmp_path / "in").write_text(text.format(1, "light") + text.format(999, "heavy"))
    report(tmp_path / "in", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    assert page.text("#status") == "all: 1,000 page-faults, 100.00%"
    assert table(page) == [("heavy", 999, 999), ("light", 1, 1)]


def test_table_callers_and_callees(page, known):
    assert table(page)[0] == ("lex", 400, 400)
    page("click", "th[data-key=total] button")
    assert table(page)[0] == ("main", 0, 800)
    page("click", "th[data-key=total] button")
    assert table(page)[-1] == ("main", 0, 800)
    page("click", "#table >> text=render")
    assert calls(page, "Callers") == {"main": "30.00%", "draw": "20.00%"}
    assert calls(page, "Callees") == {"draw": "20.00%", "lex": "10.00%"}
    page("click", "#calls >> text=lex")
    assert calls(page, "Callers") == {"parse": "30.00%", "render": "10.00%"}
    assert "the input has only names" in page.text("#source")


def test_overview_and_its_filters(page, known):
    page("click", "[data-tab=overview]")
    quality = page.text("[data-card=Quality]")
    assert f"Truncated{cost(200, 1000)}Unnamed{cost(200, 1000)}" in quality and ".pb.gz" in quality
    assert page.rows("[data-card=Processes] tbody tr") == [
        ["80.00%", "800", "app"],
        ["20.00%", "200", "db"],
    ]
    page("click", "[data-card=Processes] >> text=db")
    assert page.text("#status") == f"all: {cost(200, 200)}"
    page("click", "#chips button")
    assert page.text("#status") == f"all: {cost(1000, 1000)}"


def test_random_stacks_keep_their_figures(page, tmp_path):
    chance = random.Random(1)
    stacks = {
        (
            f"p{i % 3}",
            *(f"f{chance.randrange(400)}" for _ in range(chance.randrange(12))),
        ): chance.randrange(1, 2**33)
        for i in range(2000)
    }
    (tmp_path / "in").write_text("".join(f"{';'.join(s)} {n}\n" for s, n in stacks.items()))
    report("--first-frame", "process", tmp_path / "in", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    folded = Folded(stacks)
    assert sorted(table(page)) == sorted(
        (name, folded.where(lambda s, name=name: s[-1] == name).total, folded.through(name).total)
        for name in folded.frames
    )


def test_from_binary_to_hot_line_and_instruction(page, program, tmp_path):
    binary = program("hotline.c", "-g")
    folded = record("-o", tmp_path / "p.html", "--", binary, 0.7).folded
    page.open(tmp_path / "p.html", "#tab=overview")
    assert f"{folded.total:,} samples" in page.text("#summary") and "999 Hz" in page.text(
        "#summary"
    )
    page("click", "[data-card=Binaries] >> text=hotline")
    listed = table(page)
    own = folded.where(lambda stack: stack[-1] == "work").total
    assert listed[0] == ("work", own, folded.through("work").total)
    assert "__libc_start_main" in folded.frames - {name for name, _, _ in listed}
    page("click", "#table button >> text=work")

    def hottest(pane):
        rows = page.rows(f"{pane} tr.hot")
        return max(rows, key=lambda row: float(row[0].rstrip("%") or 0))

    _, _, line, text = hottest("#source")
    assert "the hot line" in text
    assert "the hot line" in (WORKLOADS / "hotline.c").read_text().splitlines()[int(line) - 1]
    page("click", "#source >> text=the hot line")
    assert hottest("#code") in page.rows("#code tr.linked")
    shares = [float(row[0].rstrip("%")) for row in page.rows("#source tr.warm") if row[0]]
    assert sum(shares) == pytest.approx(100 * own / folded.total, abs=0.05)


def test_inlined_function_leads_to_its_code(page, program, tmp_path):
    record("-o", tmp_path / "p.html", "--", program("inlined.c", "-g"), 0.3)
    page.open(tmp_path / "p.html", "#tab=functions")
    assert page.text("#detail h2") == "inner" and "the hot line" in page.text("#source tr.hot")
    page("click", "#code >> text=outer")
    assert page.each("#code tr.hot", "1") and "the calling line" in page.text("#source tr.hot")


def test_scripts_functions_of_one_name_and_line_stay_apart(page, tmp_path):
    for package in "ab":
        (tmp_path / package).mkdir()
        (tmp_path / package / "job.py").write_text(
            "def run(end):\n    while time.process_time() < end: pass\n"
            "import time\nrun(time.process_time() + 0.2)\n"
        )
    script = f"import sys; sys.path.append('{tmp_path}'); import a.job, b.job"
    record("-o", tmp_path / "p.pb.gz", "--", "/usr/bin/python3", "-c", script)
    report(tmp_path / "p.pb.gz", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    rows = {f"{name} {package}/job.py:1" for name in ("run", "<module>") for package in "ab"}
    assert rows <= {name for name, _, _ in table(page)}


def test_without_debug_data_it_says_what_to_add(page, program, tmp_path):
    record("-o", tmp_path / "p.html", "--", program("hotline.c", "-s"), 0.3)
    page.open(tmp_path / "p.html", "#tab=functions")
    assert page.text("#detail h2").startswith("[hotline+0x")
    assert "is stripped of" in page.text("#source")
    assert "need -g" in page.text("#source") and page.each("#code tr.hot", "1")


def test_dragging_on_the_timeline(page, tmp_path):
    def minute(i):
        return {
            "process": "app",
            "slice": str(i),
        }

    minutes = [i for i in range(10) if i != 4]
    samples = [(["main", "steady"], 600, minute(i)) for i in minutes]
    samples += [(["main", "spike"], 1200, minute(i)) for i in (3, 5)]
    comments = ["command: app --serve", "kernel: 6.1.0"]
    comments += [
        f"slice: {i} {10**18 + i * 60 * 10**9} {10**18 + (i + 1) * 60 * 10**9} {60 * 10**9}"
        for i in minutes
    ]
    report(labelled.write(tmp_path / "in", samples, comments), "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    assert page.text("#title") == "app --serve"
    page("mouse.move", *page.point("#timeline-canvas", 0.55, 30))
    page("mouse.down")
    page("mouse.move", *page.point("#timeline-canvas", 0.35, 30), {"steps": 4})
    page("mouse.up")
    assert page.hover_frame(0.1, 3)[:2] == ["spike", f"{cost(2400, 3600)}, 0.20 cores"]
    assert "2001-09-09 01:49:40 to 01:52:40" in page.text("#chips")
    page("focus", "#timeline-canvas")
    page.press("Shift+ArrowRight")
    assert ("steady", 1800, 1800) in table(page)
    page("click", "#chips button")
    assert ("steady", 5400, 5400) in table(page)
    page("click", "[data-tab=overview]")
    assert "Kernel6.1.0" in page.text("[data-card=Run]")


def test_two_ranges_of_services_in_local_time(tmp_path):
    """One service doubles as another of the same process name halves."""
    samples = [
        (["main", name], count, {"process": "python3", "service": name, "slice": i})
        for i, counts in enumerate([(1500, 3000), (1500, 3000), (3000, 1500), (3000, 1500)])
        for name, count in zip(("shop", "mail"), counts, strict=True)
    ] + [(["main", "early"], 6, {"process": "cron", "slice": 0})]
    edges = [10**18 + i * 30 * 10**9 + 250 * 10**6 for i in range(5)]
    comments = [f"slice: {i} {edges[i]} {edges[i + 1]} {30 * 10**9}" for i in range(4)]
    path = labelled.write(tmp_path / "in", samples, comments, ("/app", ""), ("a.c", 1))
    report(path, "-o", tmp_path / "p.html")
    with browser(zone="Asia/Kolkata") as page:
        page.open(tmp_path / "p.html", "#tab=functions")
        assert page.each("#services button", "e.textContent") == ["shop", "mail", "cron"]
        page("click", "#table >> text=early")
        page("mouse.click", *page.point("#timeline-canvas", 0.9, 30))
        assert "07:18:10.250 to 07:18:40.250 UTC+05:30" in page.text("#chips")
        assert "no samples in the chosen range" in page.text("#source")
        page("mouse.move", *page.point("#timeline-canvas", 0.1, 30))
        assert "shop: 1,500 samples, 0.50 cores" in page.text("#tooltip")
        page("keyboard.down", "Shift")
        page("mouse.down")
        page("mouse.move", *page.point("#timeline-canvas", 0.4, 30))
        page("mouse.up")
        page("keyboard.up", "Shift")
        rows = {row[7]: row[:3] for row in page.rows("#table tbody tr")}
        assert rows["shop"] == ["0.500", "1.000", "+0.500"]
        assert rows["early"] == ["0.001", "0.000", "−0.001"]
        assert page.each("#table .shrank", "e.textContent") == ["−0.500"] * 2
        page("click", "#compare")
        page("click", "#services >> text=mail")
        assert table(page) == [("mail", 6000, 6000), ("main", 0, 6000)]


def test_two_ranges_rank_services_whose_changes_cancel_out(page, tmp_path):
    counts = {"db": (9000, 9003), "mail": (6000, 3300), "shop": (3000, 6000), "gone": (303, 0)}
    samples = [
        (["main", "handle"], count, {"process": "python3", "service": name, "slice": i})
        for name, sides in counts.items()
        for i, count in enumerate(sides)
        if count
    ]
    edges = [10**18 + i * 30 * 10**9 for i in range(3)]
    comments = [f"slice: {i} {edges[i]} {edges[i + 1]} {30 * 10**9}" for i in range(2)]
    report(labelled.write(tmp_path / "in", samples, comments), "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", "#pinned=0-0&range=1-1&tab=overview")
    ranked = ["shop +1.000", "mail −0.900", "gone −0.101", "db +0.001"]
    assert page.each("#services > span", "e.textContent") == ranked
    assert page.each("#services :is(.grew, .shrank)", "e.parentNode.textContent") == ranked[:3]
    first = page.rows("[data-card='Services, by change'] tbody tr")[0]
    assert first == ["1.000", "2.000", "+1.000", "shop"]
    page("click", "#services >> text=shop")
    rows = {row[7]: row[:3] for row in page.rows("#table tbody tr")}
    assert rows["handle"] == ["1.000", "2.000", "+1.000"]


def test_short_lived_containers_are_one_in_a_long_range(page, tmp_path):
    for minute in range(960):
        tasks = [
            {"container": "db", "service": "db"},
            dict.fromkeys(["container", "service"], minute),
        ]
        samples = [(["main"], 2 + i, task | {"process": "job"}) for i, task in enumerate(tasks)]
        labelled.write(tmp_path / f"a-20010909T{minute // 60:02}{minute % 60:02}00Z.pb.gz", samples)
    assert "short-lived" in stacktally("report", tmp_path, "-o", tmp_path / "p.html").stderr
    page.open(tmp_path / "p.html", "#tab=overview")
    for card, name in {"Containers": "[short-lived]", "Services": "job"}.items():
        rows = page.rows(f"[data-card={card}] tbody tr")
        assert [row[1:] for row in rows] == [["2,880", name], ["1,920", "db"]]
    report(tmp_path, "--where", "container=7", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", "#tab=overview")
    assert page.rows("[data-card=Containers] tbody tr") == [["100.00%", "3", "7"]]


def test_dump_folder_has_a_timeline(page, program, tmp_path):
    done = stacktally(
        "record", "--interval", "1s", "--dir", tmp_path / "dumps", "--", program("split.c"), 2.5
    )
    assert done.returncode == 0, done.stderr
    total = Folded.parse(report(tmp_path / "dumps")).total
    report(tmp_path / "dumps", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    assert page.text("#status") == f"all: {cost(total, total)}"
    page("mouse.click", *page.point("#timeline-canvas", 0.5, 30))
    assert 0 < number(page.text("#status").split()[1]) < total


def test_timeline_has_the_real_times_of_partial_and_empty_dumps(page, tmp_path):
    for name, start, seconds, samples in [
        ("014655", 15, 5, 500),
        ("014700", 20, 60, 0),
        ("014800", 80, 60, 6000),
    ]:
        stacks = {"app;main": samples} if samples else {}
        pprof.write(
            tmp_path / f"a-20010909T{name}Z.pb.gz", stacks, start=10**9 + start, seconds=seconds
        )
    report(tmp_path, "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    page("mouse.click", *page.point("#timeline-canvas", 0.02, 30))
    assert "01:46:55 to 01:47:00" in page.text("#chips")
    assert page.hover_frame(0.5, 2)[1].endswith("1.00 cores")
    page("focus", "#timeline-canvas")
    page.press("Shift+ArrowRight")
    assert "01:46:55 to 01:48:00" in page.text("#chips")
    assert page.hover_frame(0.5, 2)[1].endswith("0.08 cores")


def test_diff_shows_what_has_gone(page, tmp_path):
    pair = [
        pprof.write(
            tmp_path / "before", {"app;main;grows": 200, "app;main;old": 400, "app;main;same": 100}
        ),
        pprof.write(tmp_path / "after", {"app;main;grows": 800, "app;main;same": 100}),
    ]
    done = stacktally(
        "diff",
        *pair,
        "-o",
        tmp_path / "d.html",
        "-o",
        tmp_path / "d.svg",
        "-o",
        tmp_path / "d.json",
    )
    assert done.returncode == 0, done.stderr
    assert "old (0.400 to 0.000 cores)" in (tmp_path / "d.svg").read_text()
    page.open(tmp_path / "d.html")
    assert page.hover_frame(0.75, 3) == ["old", "0.400 → 0.000 cores (−0.400)", "user"]
    for across, redder in [(0.5, True), (0.8, False)]:
        red, _, blue = page.frame_colour(across, 3)
        assert (red - blue if redder else blue - red) > 50
    page("selectOption", "#width", "after")
    assert page.hover_frame(0.75, 3)[0] == "grows"
    page("click", "[data-tab=functions]")
    rows = {row[7]: row for row in page.rows("#table tbody tr")}
    for function in json.loads((tmp_path / "d.json").read_text())["functions"]:
        if function["name"] != "app":
            figures = [
                f"{function[kind][side]:.3f}"
                for kind in ("self", "total")
                for side in ("before", "after")
            ]
            assert [rows[function["name"]][i] for i in (0, 1, 3, 4)] == figures
    assert (
        rows["old"][6] == "gone" and page.each("#table .shrank", "e.textContent") == ["−0.400"] * 2
    )
    page("click", "[data-tab=overview]")
    assert page.rows("[data-card='Grew most'] tbody tr") == [["+0.600", "grows"]]


def test_diff_top_limits_the_table(page, tmp_path):
    (tmp_path / "a").write_text("".join(f"app;f{i} 100\n" for i in range(9)))
    (tmp_path / "b").write_text("".join(f"app;f{i} {100 + i**3}\n" for i in range(9)))
    stacktally("diff", tmp_path / "a", tmp_path / "b", "--top", 3, "-o", tmp_path / "d.html")
    page.open(tmp_path / "d.html", "#tab=functions")
    assert len(page.rows("#table tbody tr")) == 3 and page.rows("#table tbody tr")[0][7] == "f8"


def test_waits_say_what_they_measure(page, tmp_path):
    outputs = ["-o", tmp_path / "p.html", "-o", tmp_path / "p.svg"]
    record("--wall", *outputs, "--", "sh", "-c", "sleep 0.2 & sleep 0.2; wait")
    assert re.search(
        r"s on and off the CPU<.*Each thread's", (tmp_path / "p.svg").read_text(), re.S
    )
    page.open(tmp_path / "p.html", "#tab=functions")
    assert re.match(
        r"[\d.]+ m?s on and off the CPU in .* threads on average", page.text("#summary")
    )
    page("click", "#table >> text=[off-cpu]")
    assert "a mark" in page.text("#source") and "a mark" in page.text("#code")
    page("click", "[data-tab=overview]")
    assert "sleep 2 processes" in [row[2] for row in page.rows("[data-card=Processes] tbody tr")]
    page.open(tmp_path / "p.html", "#tab=waits&process=sleep")
    threads = [row[2] for row in page.rows("#waits [data-card=Threads] tbody tr")]
    assert len([name for name in threads if re.fullmatch(r"sleep \(\d+\)", name)]) == 2


def test_all_callers_can_be_seen(page, tmp_path):
    (tmp_path / "in").write_text("".join(f"app;c{i};{f} 1\n" for i in range(70) for f in "fg"))
    report(tmp_path / "in", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", "#tab=functions")
    page("click", "#calls p button")
    assert len(calls(page, "Callers")) == 70 and page.each("#calls", "e.scrollTop") != [0]
    page("click", "#table tbody tr >> nth=1")
    assert page.each("#calls", "e.scrollTop") == [0]


def test_back_keeps_the_theme_the_search_and_the_scroll(page, tmp_path):
    (tmp_path / "in").write_text(f"app;{'a;' * 90}z 1\napp;{'b;' * 20}z 1\n")
    report(tmp_path / "in", "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html")
    page.each("#flame-scroll", "e.scrollTop = 190")
    page.click_frame(0.9, 15)
    assert page.hover_frame(0.5, 15)[0] == "b"
    page.press("t")
    assert not page("isVisible", "#tooltip")
    page("fill", "#search", "z")
    page.back()
    assert page("url").endswith("#search=z&theme=dark")
    assert page.each("#flame-scroll", "e.scrollTop") == [190]


def test_the_table_keeps_its_focus_its_filter_and_its_names_in_sight(page, known):
    page.open(known, "#tab=functions&process=db&binary=1")
    assert "binary [kernel]" in page.text("#chips") and page("inputValue", "#binary") == "1"
    page("click", "#chips >> text=binary")
    page("focus", "th[data-key=total] button")
    page.press("Enter", "Enter")
    assert "sort=-total" in page("url")
    page("setViewportSize", {"width": 360, "height": 700})
    boxes = page.each(
        "#table td.name .link", "[e.scrollWidth - e.clientWidth, e.getBoundingClientRect().right]"
    )
    page("setViewportSize", {"width": 1280, "height": 800})
    assert boxes and all(hidden == 0 and right <= 360 for hidden, right in boxes)


def test_a_cut_off_file_says_so(page, known):
    whole = known.read_bytes()
    for end in whole.index(b'id="stacks"'), len(whole) - 100:
        known.write_bytes(whole[:end])
        page("goto", "about:blank")
        page("goto", known.as_uri())
        assert "is cut off" in page.text("body") and "Reading" not in page.text("body")


def test_tall_svg_opens_at_its_root_and_keeps_its_controls(page, tmp_path):
    (tmp_path / "in").write_text(f"app;wide 99\napp;{'deep;' * 200}leaf 1\n")
    report(tmp_path / "in", "-o", tmp_path / "p.svg")
    page.open(tmp_path / "p.svg")
    tops = page.each("#search, #bottom, #boxes > :first-child", "e.getBoundingClientRect().top")
    assert len(tops) == 3 and all(0 <= top < 800 for top in tops)


def test_hostile_names_stay_text(page, tmp_path):
    (tmp_path / "<b>.c").write_text(HOSTILE[0] + "\n")
    samples = [
        ([name], 10, {"process": name, "container": name, "host": name, "slice": name})
        for name in HOSTILE
    ]
    source = labelled.write(
        tmp_path / "in", samples, [f"command: {HOSTILE[0]}", *HOSTILE], HOSTILE[:2], ("<b>.c", 1)
    )
    tmp_path.chmod(0o755)
    report(source, "-o", tmp_path / "p.html", "-o", tmp_path / "p.svg", "--source-dir", tmp_path)
    page.open(tmp_path / "p.html")
    assert {page.hover_frame(0.1 + i / 5, 2)[0] for i in range(5)} == set(HOSTILE)
    assert {name for name, _, _ in table(page)} == set(HOSTILE)
    assert page.text("#title") == page.rows("#source tbody tr")[0][3] == HOSTILE[0]
    page("click", "[data-tab=overview]")
    assert {row[2] for row in page.rows("[data-card=Containers] tbody tr")} == set(HOSTILE)
    assert page.each("img, svg", "1") == [] and len(page.each("script", "1")) == 3

    tags = [
        element.tag.removeprefix(SVG) for element in ElementTree.parse(tmp_path / "p.svg").iter()
    ]
    assert set(tags) == {"svg", "style", "rect", "text", "g", "title", "script"}
    assert tags.count("script") == tags.count("svg") == 1
    page.open(tmp_path / "p.svg")
    page("click", "#boxes g >> nth=1")
    assert {title.rsplit(" (", 1)[0] for title in page.each("#boxes title", "e.textContent")} == {
        "all",
        *HOSTILE,
    }


def test_svg_zoom_and_search(page, known):
    def widths():
        boxes = page.each(
            "#boxes g:not([display=none])",
            "[e.firstChild.textContent, e.children[1].getAttribute('width')]",
        )
        return {title: round(float(width)) for title, width in boxes}

    page.open(known.with_suffix(".svg"))
    assert widths()["parse (400 samples, 40.00%)"] == 472
    page("click", "#boxes g:has-text('parse (')")
    assert {title.split()[0]: width for title, width in widths().items()} == {
        "all": 1180,
        "app": 1180,
        "main": 1180,
        "parse": 1180,
        "lex": 885,
    }
    page("click", "#reset")
    assert widths()["db (200 samples, 20.00%)"] == 236
    page("answerWith", "render|lex")
    page("click", "#search")
    assert page.text("#matched") == "matched: 60.00%"


def test_large_svg_leaves_out_the_narrowest(tmp_path):
    (tmp_path / "in").write_text("".join(f"app;f{i} {i + 1}\n" for i in range(30000)))
    text = report(tmp_path / "in", "-f", "svg")
    kept = {int(found) for found in re.findall(r"<title>f(\d+) ", text)}
    assert kept == set(range(10001, 30000)) and "narrowest are left out" in text


def test_empty_and_very_deep_profiles(page, tmp_path):
    (tmp_path / "empty").write_text("")
    (tmp_path / "deep").write_text("app;" + "again;" * 60000 + "leaf 5\n")
    for name, total in [("empty", 0), ("deep", 5)]:
        report(tmp_path / name, "-o", tmp_path / "p.html", "-o", tmp_path / "p.svg")
        ElementTree.parse(tmp_path / "p.svg")
        page.open(tmp_path / "p.html")
        assert page.text("#summary").startswith(f"{total} samples")
        page.press("ArrowDown", "i", "d", "3", "2")
    assert table(page) == [("leaf", 5, 5), ("app", 0, 5), ("again", 0, 5)]
