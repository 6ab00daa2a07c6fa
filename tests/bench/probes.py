"""What a probe's hit costs its target, beside bpftrace and bcc, which take turns with stacktally."""

import contextlib
import os
import random
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from costs import heap_mib, row

from harness.clocks import read_line
from harness.probes import gated, to_next_gate
from harness.programs import compile_to, sh
from harness.run import Cgroup, Recorder, descendants, running
from harness.servers import QUIET, free_port, wait_for_port

ROUNDS = 5
HITS = 150_000  # few enough that stacktally takes the stack of each
FLOOD = 3_000_000
# The peers need tracefs, and bcc any kernel's headers, of which these tools use only the registers.
TRACEFS = ["unshare", "--mount", "sh", "-c"]
TRACEFS += ['mount -t debugfs none /sys/kernel/debug && exec "$@"', "sh"]


def bcc_environment(folder):
    (common,), (own,) = (
        list(Path("/usr/src").glob(f"linux-headers-*-{end}"))[-1:] for end in ("common", "a??64")
    )
    (folder / "headers").mkdir()
    sh("cp", "-rsn", f"{own}/.", f"{common}/.", folder / "headers")
    return {**os.environ, "BCC_KERNEL_SOURCE": str(folder / "headers"), "PYTHONUNBUFFERED": "1"}


@contextlib.contextmanager
def peer(command, ready, env=None):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    with running(*TRACEFS, *command, env=env, **pipes) as process:
        said = ""
        while ready not in said:
            line = read_line(process.stdout)
            assert line, said
            said += line
        time.sleep(1.5)  # some say so before they have attached
        yield
        assert process.poll() is None, said + process.stdout.read().decode()


@contextlib.contextmanager
def ours(pid, *options, whole=True):
    with Recorder(*options, "-p", pid, rate=()) as recorder:
        yield
        run = recorder.finish(signal.SIGINT)
    assert run.stats["hits"] and run.folded.whole > 0.99
    assert not whole or run.stats["hits_walked"] == run.stats["hits"]


def seconds_under(tool, *command):
    with gated(*command) as process, tool(process.pid):
        began = time.monotonic()
        to_next_gate(process)
        return time.monotonic() - began


def take_turns(tools, measure):
    tools = {"bare": lambda pid: contextlib.nullcontext(), **tools}
    return [
        {name: measure(tools[name]) for name in random.sample(list(tools), len(tools))}
        for _ in range(ROUNDS)
    ]


def compare_hits(title, command, hits, tools):
    rounds = take_turns(tools, lambda tool: seconds_under(tool, *command))
    costs = {name: [(each[name] - each["bare"]) / hits * 1e6 for each in rounds] for name in tools}
    row(f"{title}: us a hit", costs["stacktally"])
    for name in list(tools)[1:]:
        row(f"  {name}", costs[name])
        ratios = [a / b for a, b in zip(costs["stacktally"], costs[name], strict=True)]
        row(f"  against {name}", ratios, target="1.5")


def compare_event(title, caller, event, probe, pattern, env):
    def tools(whole):
        return {
            "stacktally": lambda pid: ours(pid, "-e", event, whole=whole),
            "bpftrace": lambda pid: peer(
                ["bpftrace", "-e", f"{probe} /pid == {pid}/ {{ @[ustack] = count(); }}"],
                "Attaching",
            ),
            "stackcount": lambda pid: peer(
                ["stackcount-bpfcc", "-U", "-p", pid, pattern], "Tracing", env
            ),
        }

    compare_hits(title, [caller, "flood", HITS], HITS, tools(True))
    if event.startswith("syscalls"):
        compare_hits(f"{title}, in a flood", [caller, "flood", FLOOD], FLOOD, tools(False))


def memleak(pid, env):
    return peer(["memleak-bpfcc", "-p", pid, 600], "Attaching", env)


def compare_redis(title, folder, tools, preload=""):
    def measure(tool):
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
        with running("env", f"LD_PRELOAD={preload}", "redis-server", *options, **QUIET) as server:
            wait_for_port(port)
            with tool(server.pid):
                began = time.monotonic()
                load = ["-t", "set,get,lpush,lpop", "-r", 100000, "-n", 20000]
                sh("redis-benchmark", "-h", "127.0.0.1", "-p", port, *load)
                return time.monotonic() - began

    rounds = take_turns(tools, measure)
    row(f"{title}: times as long", [each["stacktally"] / each["bare"] for each in rounds])
    if "memleak" in tools:
        row("  memleak", [each["memleak"] / each["bare"] for each in rounds])
        row("  against memleak", [r["stacktally"] / r["memleak"] for r in rounds], target="below 1")


def maps_mib(pid):
    infos = (
        info for each in [pid, *descendants(pid)] for info in Path(f"/proc/{each}/fdinfo").iterdir()
    )
    found = (re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", info.read_text()) for info in infos)
    return sum({match[2]: int(match[1]) for match in found if match}.values()) / (1 << 20)


def live_blocks(hoarder, blocks):
    with (
        Cgroup() as own,
        gated(hoarder, "sizes", blocks) as process,
        Recorder("--leaks", "-p", process.pid, prefix=own.enter(), rate=()) as recorder,
    ):
        process.stdin.write(b"\n")
        process.stdout.readline()
        held = heap_mib(own) + maps_mib(recorder.process.pid)
        run = recorder.finish(signal.SIGINT)
    assert not any(run.stats["lost"].values())
    row(f"{blocks:,} live blocks: MiB of heap and maps", [held], 1)
    row("  bytes found, of those held", [run.folded.total / (32 * blocks)], 3)


def main():
    print(f"\nProbes: median (range) of {ROUNDS} rounds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = bcc_environment(folder)
        caller = compile_to(folder / "caller", "caller.c")
        hoarder = compile_to(folder / "hoarder", "hoarder.c", "-fno-builtin")
        for title, name in (
            ("a function that begins with a push", "cheap_write"),
            ("one with no push or jump", "cheap"),
        ):
            function = f"uprobe:{caller}:{name}"
            compare_event(title, caller, function, function, f"{caller}:{name}", env)
        call = "syscalls:sys_enter_write"
        compare_event("a system call", caller, call, f"tracepoint:{call}", f"t:{call}", env)
        tools = {
            "stacktally": lambda pid: ours(pid, "--leaks", whole=False),
            "memleak": lambda pid: memleak(pid, env),
        }
        compare_hits("--leaks", [hoarder, "mix", HITS // 2], HITS, tools)
        compare_redis("redis with glibc's malloc", folder, tools, "libc.so.6")
        # memleak does not start on a library that lacks mmap().
        compare_redis("redis with its jemalloc", folder, {"stacktally": tools["stacktally"]})
        for blocks in (100_000, 10_000_000):
            live_blocks(hoarder, blocks)


if __name__ == "__main__":
    main()
