"""Whole stacks in Debian's Chromium, which has 225 MiB of code and next to no CFI, with the defaults."""

import contextlib
import signal
import tempfile
import time
from pathlib import Path

from costs import cpu_seconds, heap_mib, row

from harness.agent import Agent
from harness.clocks import wait_for_cpu
from harness.run import Cgroup, Recorder, running
from harness.servers import QUIET

ROUNDS, CONTINUOUS_SECONDS = 5, 20
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-sandbox"]
FLAGS += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAGE = """<!doctype html><table id=list></table><canvas id=sheet></canvas><script>
(function turn(n) {
  const rows = Array.from({length: 200}, (_, i) => ({id: i * 7919 % 200, text: `row ${i} of ${n}`}));
  list.innerHTML = JSON.parse(JSON.stringify(rows)).sort((a, b) => a.id - b.id)
    .map(row => `<tr><td style="padding: ${n % 5}px">${row.text.replace(/[0-9]+/g, d => 3 * d)}`).join("");
  const pen = sheet.getContext("2d");
  for (let i = 0; i < 100; i++) pen.strokeRect(3 * i, (n + list.offsetHeight) % 150, 30, 30);
  setTimeout(turn, 0, n + 1);
})(0)
</script>"""


def chromium(home):
    (home / "page.html").write_text(PAGE)
    own = [f"--user-data-dir={home / 'user'}", (home / "page.html").as_uri()]
    return ["unshare", "--net", "chromium", *FLAGS, *own]


def watch(process, own, seconds=None):
    """The most heap that was seen until the process had ended, or the time had passed."""
    deadline, peak = time.monotonic() + (seconds or 100), 0
    while process.poll() is None and time.monotonic() < deadline:
        peak = max(peak, heap_mib(own))
        time.sleep(0.05)
    return peak


def short_run(_, target, own):
    with Recorder("-d", "2s", "--cgroup", target.path, prefix=own.enter(), rate=()) as recorder:
        began, peak = time.monotonic(), watch(recorder.process, own)
        return recorder.finish().stats, peak, time.monotonic() - began - 2


def continuous(home, target, own):
    with Agent(
        home, "--cgroup", target.path, interval="60s", hertz=99, prefix=own.enter()
    ) as agent:
        peak = watch(agent.process, own, CONTINUOUS_SECONDS)
        began = time.monotonic()
        return agent.finish(signal.SIGTERM), peak, time.monotonic() - began


def measure(profiler, busy_before):
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        target, own = stack.enter_context(Cgroup()), stack.enter_context(Cgroup())
        stack.enter_context(running(*target.enter(), *chromium(home), **QUIET))
        wait_for_cpu(busy_before, target)
        stats, peak, end = profiler(home, target, own)
        whole = 100 * stats["complete"] / stats["samples"]
        return stats["samples"], whole, cpu_seconds(own), peak, end


def main():
    for title, profiler, busy_before in [
        ("2 s of its start", short_run, 0),
        ("2 s of a busy page", short_run, 4),
        (f"{CONTINUOUS_SECONDS} s of continuous mode", continuous, 4),
    ]:
        print(f"\nChromium at 99 Hz, {title}: median (range) of {ROUNDS} rounds")
        rounds = [measure(profiler, busy_before) for _ in range(ROUNDS)]
        samples, whole, cpu, peak, end = zip(*rounds, strict=True)
        row("samples", samples, 0)
        row("% whole", whole, 1, "95")
        row("CPU seconds in userspace", cpu, 1)
        row("MiB of heap at the peak, with the workers", peak, 0)
        row("seconds from the end of sampling to the exit", end, 1)


if __name__ == "__main__":
    main()
