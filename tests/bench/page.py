"""The HTML report of 100,000 distinct stacks: its size, and how soon Chromium draws and zooms."""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from reports import measure, write_stacks

from harness import STACKTALLY
from harness.browser import browser

STACKS = 100_000
ROUNDS = 5
LIMITS = {"MB": 5, "draw ms": 1000, "zoom ms": 100}

# Both times end when the frame after the work has been drawn.
PAINTED = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)
WATCH_LOAD = f"""window.drawn = new Promise(done => new MutationObserver(() => done({PAINTED}))
    .observe(document, {{subtree: true, attributeFilter: ["data-ready"]}}))"""
WATCH_CLICK = f"""void addEventListener("click", event => window.zoomed = {PAINTED}.then(async graph =>
    [graph - event.timeStamp, await {PAINTED} - event.timeStamp]), true)"""


def write_random(path, count):
    """The worst for size: no frame says anything of the next. 10 to 30 deep, of 5,000 functions."""
    chance = random.Random(1)
    with open(path, "w") as file:
        for number in range(count):
            frames = [f"module::function_{chance.randrange(5000)}" for _ in range(10 + number % 21)]
            file.write(f"app;main;{';'.join(frames)} {1 + number % 9}\n")
    return path


def visit(path):
    """In a new browser: the time to draw; of the slowest zoom; and until its lower half is there too."""
    with browser() as page:
        page("addInitScript", WATCH_LOAD)
        page("waitForTimeout", 3000)  # Chromium is busy with its own start for a while
        page.open(path)
        drawn, zooms = page("evaluate", "drawn"), []
        page("evaluate", WATCH_CLICK)
        for across, depth in [(0.5, 2), (0.3, 3), (0.6, 4), (0.5, 1), (0.8, 3), (0.5, 0)]:
            before = page("url")
            page.click_frame(across, depth)
            zooms.append(page("evaluate", "zoomed"))
            assert page("url") != before
        return drawn, *map(max, zip(*zooms, strict=True))


def main():
    missed = False
    limited = [f"{name} ({limit})" for name, limit in LIMITS.items()]
    print(f"\n{STACKS:,} stacks as HTML; medians of {ROUNDS}, limits in brackets")
    print(" " * 12 + "".join(f"{name:>16}" for name in [*limited, "details ms", "write s"]))
    with tempfile.TemporaryDirectory() as folder:
        for name, write in [("call graph", write_stacks), ("random", write_random)]:
            stacks, path = write(Path(folder, "in"), STACKS), Path(folder, "p.html")
            seconds, _ = measure(STACKTALLY, "report", stacks, "-o", path)
            visits = zip(*(visit(path) for _ in range(ROUNDS)), strict=True)
            size, times = path.stat().st_size / 1e6, list(map(statistics.median, visits))
            missed |= any(a >= b for a, b in zip([size, *times[:2]], LIMITS.values(), strict=True))
            shown = "".join(f"{time:16.0f}" for time in times)
            print(f"{name:12}{size:16.2f}{shown}{seconds:16.2f}", flush=True)
    sys.exit("a limit was missed" if missed else 0)


if __name__ == "__main__":
    main()
