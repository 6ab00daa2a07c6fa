"""The heat map of a profile with slices, in a browser."""

import pytest

from harness import sliced
from harness.browser import browser
from harness.folded import Folded
from harness.programs import PERF, sh
from harness.run import report

GUTTER, HEAD, HEIGHT = 52, 16, 150

pytestmark = [pytest.mark.xdist_group("heat_map"), pytest.mark.early]


@pytest.fixture(scope="module")
def page():
    with browser() as opened:
        yield opened


def show(page, tmp_path, seconds=10, fragment="", spike=range(155, 165)):
    """One core of db throughout, and one of app during the spike's slices."""
    slices = [{"db;scan": 2, "app;flush": 2 * (i in spike)} for i in range(seconds * 50)]
    report(sliced.write(tmp_path / "in", slices), "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", fragment)


def place(page, column, row, columns=10):
    """Within the canvas."""
    (width,) = page.each("#timeline-canvas", "e.clientWidth")
    return GUTTER + (column + 0.5) * (width - GUTTER) / columns, HEAD + (row + 0.5) * HEIGHT / 50


def cell(page, *where):
    (left, top), (x, y) = page.point("#timeline-canvas", 0, 0), place(page, *where)
    return left + x, top + y


def drag(page, start, end):
    page("mouse.move", *cell(page, *start))
    page("mouse.down")
    page("mouse.move", *cell(page, *end), {"steps": 3})
    page("mouse.up")


def blue_at(page, *where):
    """The stronger the heat, the less there is of it."""
    x, y = place(page, *where)
    (blue,) = page.each(
        "#timeline-canvas",
        f"""{{ const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(e, -{int(x)}, -{int(y)}); return pen.getImageData(0, 0, 1, 1).data[2]; }}""",
    )
    return blue


def chips(page):
    return page.each("#chips button", "e.textContent.slice(0, -2)")


def test_a_dragged_range_drives_every_view(page, tmp_path):
    show(page, tmp_path)
    assert blue_at(page, 3, 5) == blue_at(page, 3, 14) < blue_at(page, 3, 15) == blue_at(page, 3, 4)
    drag(page, (3, 14), (3, 5))
    assert chips(page) == ["+3.1s to +3.3s"] and "range=155-164" in page("url")
    assert "40 samples in 0.20 s" in page.text("#summary") and "2.00 cores" in page.text("#summary")
    assert page.hover_frame(0.25, 3)[:2] == ["flush", "20 samples, 50.00%, 1.00 cores"]
    page.press("2")
    assert "50.00%" in page.text("#table tbody tr:has-text('flush')")
    page.press("3")
    assert "50.00%" in page.text("#overview")
    page.back(), page.back(), page.back()
    assert chips(page) == [] and "1,020 samples in 10.0 s" in page.text("#summary")


def test_a_range_across_seconds_is_compared_with_another(page, tmp_path):
    show(page, tmp_path, fragment="#tab=functions&range=155-164")
    page("keyboard.down", "Shift")
    drag(page, (0, 40), (2, 9))
    page("keyboard.up", "Shift")
    assert chips(page) == ["after +3.1s to +3.3s", "before +0.8s to +2.2s"]
    rows = {row[7]: row[:3] for row in page.rows("#table tbody tr")}
    assert rows["flush"] == ["0.000", "1.000", "+1.000"] and rows["scan"][:2] == ["1.000"] * 2
    # The map has no colours of services, so their list needs no key.
    assert page.each("#services > span", "e.firstChild.textContent") == ["app", "db"]


def test_keyboard(page, tmp_path):
    show(page, tmp_path)
    page.press("r", "ArrowDown", *["ArrowRight"] * 3, *["ArrowDown"] * 6, "ArrowUp")
    assert chips(page) == ["+3.1s to +3.12s"]
    page.press("Shift+ArrowDown", "Shift+ArrowRight")
    assert chips(page) == ["+3.1s to +4.14s"]
    page.press(*["ArrowRight"] * 7)
    assert chips(page) == ["+9.98s to +10s"]
    page.press("Escape")
    assert chips(page) == []


@pytest.mark.parametrize("fragment", ["#search=flush", "#process=app"])
def test_the_map_follows_a_search_and_a_filter(page, tmp_path, fragment):
    show(page, tmp_path, fragment=fragment)
    assert blue_at(page, 3, 8) < 210 and blue_at(page, 5, 8) > 240


def test_a_long_profile_has_several_seconds_in_a_column(page, tmp_path):
    show(page, tmp_path, seconds=500, spike=range(10010, 10020))
    drag(page, (100, 5, 250), (100, 9, 250))
    assert chips(page) == ["+200.2s to +200.4s"] and "2.00 cores" in page.text("#summary")


def test_perf_data(page, program, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data = tmp_path / "perf.data"
    sh(*PERF, "record", "-q", "-o", data, "-e", "cpu-clock", "-F", 999, program("split.c"), 0.3)
    report(data, "-o", tmp_path / "p.html")
    page.open(tmp_path / "p.html", "#range=2-9")
    total = Folded.parse(report(data, "--since", "+40ms", "--until", "+200ms")).total
    assert chips(page) == ["+0.04s to +0.2s"]
    assert page.text("#summary").startswith(f"{total} sample")
