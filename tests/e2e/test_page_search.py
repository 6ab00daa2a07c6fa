"""Search in the HTML report and the SVG: names find themselves, and expressions always end."""

import itertools
import json
import random
from pathlib import Path

import pytest

from harness import labelled
from harness.browser import browser
from harness.run import report

COLUMNS = ", ".join(f"db::Column<{i}, {1000 + i}>" for i in range(99))
NAMES = [
    f"db::Table<{COLUMNS}>::scan",
    f"db::Table<{COLUMNS}>::sort(char const*)",
    *(f"Ring::operator{sign}" for sign in ["()", "[]", "*", "+=", "|=", "<< <int>", "^", "->"]),
    "Ring::~Ring",
    "run()::{lambda(auto:1)#2}",
    "(anonymous namespace)::tidy",
    "<Vec<T> as Drop>::drop",
    "main.(*Tree).walk",
    "Outer$1.call",
    "Array#empty?",
    "outer.<locals>.<lambda>",
    "RegExp:^(x|y)+\\d",
    "parse_header.isra.0",
    "Größe::İ",
    "[unknown]",
    "[libz.so.1+0x10]",
]

pytestmark = [pytest.mark.xdist_group("page_search"), pytest.mark.early]


@pytest.fixture(scope="module")
def page():
    with browser() as opened:
        yield opened


def write(folder, stacks):
    Path(folder, "in").write_text("".join(f"app;{stack} {n}\n" for stack, n in stacks.items()))
    report(
        "--first-frame", "process", folder / "in", "-o", folder / "p.html", "-o", folder / "p.svg"
    )
    return folder / "p.html", folder / "p.svg"


def search_each(page, texts):
    """What the page says of each, in one round trip."""
    return page.each(
        "#search",
        f"""{json.dumps(texts)}.map(text => {{ e.value = text; e.dispatchEvent(new Event("input"));
            return document.getElementById("matched").textContent; }})""",
    )[0]


def test_every_name_shown_finds_itself(page, tmp_path):
    counts = {name: 100 + i for i, name in enumerate(NAMES)}
    shares = [f"{100 * count / sum(counts.values()):.2f}%" for count in counts.values()]
    html, svg = write(tmp_path, counts)
    page.open(html, "#tab=functions&sort=-self")
    shown = page.each("#table td.name .link", "e.textContent")
    assert shown[0] == "db::Table<…>::scan"
    said = [
        f"1 function: {n} samples, {share}"
        for n, share in zip(counts.values(), shares, strict=True)
    ]
    assert search_each(page, NAMES) == search_each(page, shown) == said
    assert search_each(page, ["operator()\t", "[truncated]"]) == [said[2], "no match"]
    cut = "n => [3, 9, 20, 40].every(size => findNames([n], fitName(n, size))[0])"
    assert page("evaluate", f"{json.dumps(NAMES)}.every({cut})")

    page.open(svg)
    for text, share in [*zip(NAMES, shares, strict=True), ("1098>>::scan$", shares[0])]:
        page("answerWith", text)
        page.press("/")
        assert page.text("#matched") == f"matched: {share}"


def test_one_of_two_functions_of_a_name_is_found_by_its_origin(page, tmp_path):
    for name, count in ("a", 1), ("b", 3):
        labelled.write(tmp_path / name, [(["run"], count, {})], source=(f"/srv/{name} (1).py", 1))
    outputs = "-o", tmp_path / "p.html", "-o", tmp_path / "p.svg"
    report(tmp_path / "a", tmp_path / "b", *outputs)
    page.open(tmp_path / "p.html", "#tab=functions")
    page("click", "#table td.name .link >> text=run")
    page("click", "text=Find in graph")
    assert page.text("#matched").startswith("1 function: 3 samples")
    page.open(tmp_path / "p.svg")
    for text, share in ("run [b (1).py]", 75), ("^run$", 100):
        page("answerWith", text)
        page.press("/")
        assert page.text("#matched") == f"matched: {share}.00%"


@pytest.mark.parametrize("rest", [1, 40])
def test_the_svg_s_script_shortens_names_as_its_writer_does(page, tmp_path, rest):
    stacks = {f"w{width};{';'.join(NAMES)}": width for width in (3, 4, 6, 9, 13, 18, 25)}
    page.open(write(tmp_path, {**stacks, "rest": rest})[1])
    written = page.each("#boxes text", "e.textContent")
    page.press("Escape")
    assert page.each("#boxes text", "e.textContent") == written and "db::Table<…>::scan" in written


def test_expressions_agree_with_the_browser_s(page, tmp_path):
    chance = random.Random(1)
    parts = [
        *"aaabbB.^$|**+?",
        "[ab]",
        "[^a]",
        "\\b",
        "\\w",
        "\\x61",
        "{2}",
        "{1,}",
        "{0,2}",
        "*?",
        "{",
    ]

    def expression(depth):
        return "".join(
            f"{chance.choice(['(', '(?:', '(?=', '(?!', '(?<=', '(?<!'])}{expression(depth - 1)})"
            if depth and chance.random() < 0.3
            else chance.choice(parts)
            for _ in range(chance.randrange(5))
        )

    sources = [expression(2) for _ in range(2000)]
    names = ["".join(name) for n in range(5) for name in itertools.product("ab:", repeat=n)]
    page.open(write(tmp_path, {"f": 1})[0])
    verdicts = page(
        "evaluate",
        f"""(names => {json.dumps(sources)}.map(source => {{
            try {{ var theirs = new RegExp(source, "i"); }} catch {{ return null; }}
            const ours = compileRegex(source, "i");
            return names.every(name => ours(name) === theirs.test(name)) || source;
        }}))({json.dumps(names)})""",
    )
    assert set(verdicts) == {True, None} and verdicts.count(True) > 500


def test_no_expression_hangs(page, tmp_path):
    html, svg = write(tmp_path, {"a::" * 200 + "get": 3, "b::put": 1})
    page.open(html)
    said = search_each(
        page, ["(.*::)*put", ".*.*.*.*.*.*.*put", "(a|a|:|:)*b::", "((a{999}){999}){999}"]
    )
    assert said == ["1 function: 1 sample, 25.00%"] * 3 + ["no match"]
    nested = "(?<!(?<!(?<!.*z).*y).*x)put", "(?!.*(?=.*(?=.*z)))put"
    assert search_each(page, nested) == said[:2]
    page.open(svg)
    page("answerWith", "(.*::)*put")
    page.press("/")
    assert page.text("#matched") == "matched: 25.00%"


def test_every_match_is_reached_in_a_deep_profile(page, tmp_path):
    html, _ = write(tmp_path, {f"c{i};{'deep;' * 200}goal": 1 + i for i in range(150)})
    page.open(html, "#search=goal")
    assert page.text("#place") == "150 frames"
    for button, place, count in [
        ("next", 1, 150),
        ("next", 2, 149),
        ("previous", 1, 150),
        ("previous", 150, 1),
    ]:
        page("click", f"#{button}")
        assert page.text("#place") == f"{place} of 150"
        assert page.text("#status").startswith(f"goal: {count} sample")


def test_svg_steps_through_its_matches(page, tmp_path):
    page.open(write(tmp_path, {"a;goal;goal": 1, "b;goal": 2, "c": 1})[1])
    page("answerWith", "goal")
    page.press("/", "n")
    page("click", "#next")
    assert page.text("#place") == "2 of 2"
    assert sorted(page.each("#boxes [display=inline] text", "e.textContent")) == [
        "a",
        "all",
        "app",
        "goal",
        "goal",
    ]
