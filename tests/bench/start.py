"""The time until `record` samples. BASELINE names other builds of stacktally, to take turns with."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from costs import row

from harness import STACKTALLY
from harness.clocks import read_line, wait_for_cpu
from harness.programs import WORKLOADS, compile_to, sh
from harness.run import Recorder, running

ROUNDS = 21
PROGRAMS = [STACKTALLY, *os.environ.get("BASELINE", "").split()]


def shuffled(items):
    return random.sample(items, len(items))


def time_to_sample(program, arguments, folder):
    command = [program, "record", "-v", "-o", folder / "p.folded", *arguments]
    time.sleep(0.2)  # the kernel delays attaching to a tracepoint that has only just been left
    began = time.monotonic()
    with running(*command, stderr=subprocess.PIPE, bufsize=0) as recorder:
        while Recorder.READY not in (line := read_line(recorder.stderr)):
            assert line
        taken = time.monotonic() - began
        recorder.send_signal(signal.SIGINT)
        recorder.communicate()
    return taken


def compare(name, target, folder, *options):
    """The target is stopped once it has its libraries, so that it takes no CPU from the start."""
    with running(*target, stdout=subprocess.DEVNULL) as process:
        wait_for_cpu(0.5, process.pid)
        process.send_signal(signal.SIGSTOP)
        arguments = [*options, "-p", process.pid]
        rounds = [
            {each: time_to_sample(each, arguments, folder) for each in shuffled(PROGRAMS)}
            for _ in range(ROUNDS)
        ]
    row(f"{name}: s", [times[STACKTALLY] for times in rounds], 3)
    for baseline in PROGRAMS[1:]:
        row(f"  against {baseline}", [times[STACKTALLY] / times[baseline] for times in rounds])


def main():
    print(f"\nFrom the start to sampling: median (range) of {ROUNDS} rounds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        native = [compile_to(folder / "split", "split.c"), 600]
        sh("javac", "-d", folder, WORKLOADS / "Busy.java")
        compare("C", native, folder)
        compare("C, with --off-cpu", native, folder, "--off-cpu")
        compare("Python", [sys.executable, "-c", "while True: pass"], folder)
        compare("Java", ["java", "-cp", folder, "Busy", 600], folder)


if __name__ == "__main__":
    main()
