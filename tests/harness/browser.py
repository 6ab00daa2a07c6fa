"""Debian's Chromium, or the browser that PAGE_BROWSER names, headless. Anything that a page logs,
throws or fetches fails the test."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD
from harness.run import TIMEOUT, running

MODULES = os.environ.get("NODE_PATH", str(BUILD / "tools/node/node_modules"))
BROWSER = os.environ.get("PAGE_BROWSER", "chromium")
ROW = 19


class Page:
    def __init__(self, driver):
        self.driver = driver

    def __call__(self, method, *args):
        """Calls a method of playwright's page, such as "click" or "mouse.move"."""
        print(json.dumps([method, *args]), file=self.driver.stdin, flush=True)
        line = self.driver.stdout.readline()
        assert line, f"{BROWSER} did not start; run make setup-dev"
        result, troubles = json.loads(line)
        assert not troubles, troubles
        return result

    def open(self, path, fragment=""):
        self("goto", "about:blank")
        self("goto", Path(path).as_uri() + fragment)
        if Path(path).suffix == ".html":
            self("waitForSelector", "body[data-ready]")

    def back(self):
        """Returns once the page has dealt with it."""
        self(
            "evaluate",
            "new Promise(done => { addEventListener('popstate', () => done()); history.back(); })",
        )

    def each(self, selector, what):
        """`what` is an expression of `e`, for each element that the selector finds."""
        return self(
            "evaluate", f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {what})"
        )

    def text(self, selector):
        return self("textContent", selector)

    def rows(self, selector):
        return self.each(selector, "[...e.children].map(cell => cell.textContent)")

    def press(self, *keys):
        for key in keys:
            self("keyboard.press", key)

    def point(self, selector, across, down):
        """`across` is a share of the element's width, and `down` is in pixels."""
        (box,) = self.each(selector, "e.getBoundingClientRect().toJSON()")
        return box["x"] + across * box["width"], box["y"] + down

    def frame_at(self, across, depth):
        (scrolled,) = self.each("#flame-scroll", "e.scrollTop")
        return self.point("#flame-canvas", across, (depth + 0.5) * ROW - scrolled)

    def hover_frame(self, across, depth):
        """The lines of the tooltip there."""
        x, y = self.frame_at(across, depth)
        self("mouse.move", x, y + 1)  # Firefox ignores a move to where the pointer is
        self("mouse.move", x, y)
        return self.each("#tooltip:not([hidden]) > div", "e.textContent")

    def frame_colour(self, across, depth):
        """Red, green and blue. It is read from a copy, as Chromium warns of reading a canvas often."""
        spot = f"-Math.round(e.width * {across}), -{depth * ROW + 2}"
        (colour,) = self.each(
            "#flame-canvas",
            f"""{{ const pen = new OffscreenCanvas(1, 1).getContext("2d"); pen.drawImage(e, {spot});
                return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)]; }}""",
        )
        return colour

    def click_frame(self, across, depth):
        self("mouse.click", *self.frame_at(across, depth))


@contextlib.contextmanager
def browser(scale=1, zone="UTC"):
    command = ["node", Path(__file__).with_suffix(".js"), shutil.which(BROWSER), scale]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(*command, env={**os.environ, "NODE_PATH": MODULES, "TZ": zone}, **pipes) as driver:
        try:
            yield Page(driver)
        finally:
            # The browser is in a process group of its own, which only the driver ends.
            driver.stdin.close()
            driver.wait(TIMEOUT)
