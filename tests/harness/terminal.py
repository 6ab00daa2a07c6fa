"""A command in a tmux of its own."""

import os
import shlex

from harness.clocks import until
from harness.programs import sh


def shown_on(master, slave):
    """All that was written to a pty. The kernel passes it on in its own time, so this marks the end."""
    os.write(slave, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(master, 65536)
    return shown[:-1].decode()


class Terminal:
    """The shell tells the terminal's modes before and after the command, and its exit status."""

    def __init__(self, home, *command, size=(100, 24), env=None):
        self.home, self.size = home, size
        self.env = {**os.environ, "LC_ALL": "C.UTF-8", **(env or {})}
        own_pid = shlex.join(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *map(str, command)])
        self.script = f"trap : INT QUIT; stty -g > before; echo BEGIN; {own_pid}; status=$?"
        self.script += "; stty -g > after; echo EXIT $status; read line"

    def tmux(self, *args):
        return sh("tmux", "-u", "-f", "/dev/null", "-S", self.home / "tmux", *args, env=self.env)

    def __enter__(self):
        columns, lines = self.size
        self.tmux("new", "-d", "-x", columns, "-y", lines, "-c", self.home, "sh", "-c", self.script)
        return self

    def __exit__(self, *error):
        self.tmux("kill-server")

    @property
    def pid(self):
        return int((self.home / "pid").read_text())

    @property
    def text(self):
        return self.tmux("capture-pane", "-p")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def see(self, *wanted, without=()):
        """Waits for a screen with all those texts, and gives its lines."""

        def look():
            text = self.text
            found = all(w in text for w in wanted) and not any(w in text for w in without)
            return found and text.splitlines()

        try:
            return until(look)
        except AssertionError:
            raise AssertionError(f"{wanted} without {without}:\n{self.text}") from None

    def assert_restored(self, status=0):
        self.see("BEGIN", f"EXIT {status}\n")
        assert (self.home / "before").read_text() == (self.home / "after").read_text()
        assert self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}") == "01\n"
