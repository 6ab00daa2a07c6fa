"""All the CPU time and memory of continuous mode on a host that runs a bit of everything.

OTEL_COLLECTOR is the path of an OpenTelemetry Collector, to which the profilers then push.
OTEL_PROFILER is the path of OpenTelemetry's profiler, which then runs at the same time. It must have
a flag -pid-namespace-translation for its setting of that name, without which it would profile the
whole machine. BASELINE is the path of another build of stacktally, which runs at the same time too.

Two floors run beside them. One is a program that only counts what bpf_get_stackid gives, and is
never read. The other is stacktally with -K, which does all its work but for the user frames.
"""

import argparse
import collections
import contextlib
import ctypes
import json
import os
import re
import shlex
import signal
import statistics
import struct
import sys
import tempfile
import time
from pathlib import Path

from costs import ON_DISK, heap_mib
from node import express
from sample_cost import BPF_ENABLE_STATS, baseline

from harness import ROOT, STACKTALLY
from harness.agent import Agent
from harness.bpf import LOOKUP, NEXT_KEY, SYS_BPF, borrowed, descriptors_with, map_call, syscall
from harness.clocks import until
from harness.java import Jdk
from harness.node import Node
from harness.php import defined, settings
from harness.programs import WORKLOADS, sh
from harness.run import OWN_PID_NAMESPACE, Cgroup, Recorder, report, running
from harness.servers import QUIET, free_port, redis, wait_for_port

COLLECTOR, PEER = os.environ.get("OTEL_COLLECTOR"), os.environ.get("OTEL_PROFILER")
BASELINE = os.environ.get("BASELINE")
MAP_BY_ID, MAPS_OF_MAPS = 14, (12, 13)
LOOK_EVERY, FIRST_DUMP_SECONDS = 0.02, 15
SOURCES = (".c", ".java", ".js", ".php", ".py", ".rb")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=1200, help="after the first interval")
    parser.add_argument("--hertz", type=int, default=99)
    parser.add_argument("--interval", type=int, default=60, help="seconds between dumps")
    parser.add_argument("--profile", type=Path, help="a file for a profile of stacktally itself")
    return parser.parse_args()


def start_loads(stack, cgroup, folder):
    def start(*command):
        stack.enter_context(running(*cgroup.enter(), *command, cwd=folder, **QUIET))

    def repeat(*command):
        start("sh", "-c", f"while :; do {shlex.join(map(str, command))}; done")

    def browse(port):
        wait_for_port(port)
        start("wrk", "-t1", "-c4", "-d24h", f"http://127.0.0.1:{port}/search?q=red+tea+cup")

    repeat(*stack.enter_context(redis(cgroup, folder, free_port())))
    stack.enter_context(express(Node(), cgroup))
    address = f"127.0.0.1:{(port := free_port())}"
    start("php", *defined(*settings("opcache")), "-S", address, WORKLOADS / "php/shop.php")
    browse(port)
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    start("puma", "-e", "production", "-b", address, WORKLOADS / "ruby/shop.ru")
    browse(port)
    source = ROOT / "src/unwind/cfi.c"
    repeat("gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", "-S", source, "-o", "cfi.s")
    repeat(*Jdk().compilation(folder, 20))
    start(sys.executable, WORKLOADS / "chain.py", "split", 86400)


def start_collector(stack, cgroup, folder):
    """Gives its addresses for gRPC and for HTTP."""
    ports = {protocol: free_port() for protocol in ("grpc", "http")}
    protocols = {name: {"endpoint": f"127.0.0.1:{port}"} for name, port in ports.items()}
    config = {
        "receivers": {"otlp": {"protocols": protocols}},
        "exporters": {"file": {"path": os.devnull}},
        "service": {
            "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}},
            "telemetry": {"metrics": {"level": "none"}},
        },
    }
    (folder / "collector.yaml").write_text(json.dumps(config))
    options = ["--config", folder / "collector.yaml", "--feature-gates=service.profilesSupport"]
    stack.enter_context(running(*cgroup.enter(), COLLECTOR, *options, env={}, **QUIET))
    for port in ports.values():
        wait_for_port(port)
    return [each["endpoint"] for each in protocols.values()]


def number_in(path, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(path).read_text())[1])


def inner_maps(fd):
    key, value = ctypes.create_string_buffer(256), ctypes.create_string_buffer(8)
    last = None
    with contextlib.suppress(FileNotFoundError):
        while True:
            map_call(NEXT_KEY, fd, last, key)
            last = key
            with contextlib.suppress(FileNotFoundError):
                map_call(LOOKUP, fd, key, value)
                yield syscall(SYS_BPF, MAP_BY_ID, value.raw, 4)


class Profiler:
    """Each is measured from outside, in the same way."""

    def __init__(self, cgroup, process):
        self.cgroup, self.pid = cgroup, process.pid

    def objects(self, kind):
        """A descriptor of each of its maps or programs."""
        seen = set()
        for theirs in descriptors_with(self.pid, f"\n{kind}_type:"):
            with contextlib.suppress(OSError), borrowed(self.pid, theirs) as fd:
                if (number := number_in(f"/proc/self/fdinfo/{fd}", f"{kind}_id")) not in seen:
                    seen.add(number)
                    yield fd

    def maps_mib(self):
        total = 0
        for fd in self.objects("map"):
            total += number_in(f"/proc/self/fdinfo/{fd}", "memlock")
            if number_in(f"/proc/self/fdinfo/{fd}", "map_type") in MAPS_OF_MAPS:
                for inner in inner_maps(fd):
                    total += number_in(f"/proc/self/fdinfo/{inner}", "memlock")
                    os.close(inner)
        return total / 2**20

    def seconds(self):
        """In BPF, and in userspace."""
        times = [number_in(f"/proc/self/fdinfo/{n}", "run_time_ns") for n in self.objects("prog")]
        return sum(times) / 1e9, self.cgroup.cpu_seconds()


def start_agent(stack, program, arguments, options):
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ON_DISK)))
    own = stack.enter_context(Cgroup())
    interval = f"{arguments.interval}s"
    agent = Agent(home, *options, interval=interval, hertz=arguments.hertz, prefix=own.enter())
    agent.command[agent.command.index(STACKTALLY)] = program
    return agent, Profiler(own, stack.enter_context(agent).process)


def start_peer(stack, folder, address, hertz):
    if not os.path.ismount("/sys/kernel/tracing"):
        sh("mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing")
    own, log = stack.enter_context(Cgroup()), folder / "peer.log"
    options = ["-pid-namespace-translation", "-disable-tls", f"-collection-agent={address}"]
    command = [*own.enter(), PEER, *options, f"-samples-per-second={hertz}"]
    with log.open("w") as file:
        process = stack.enter_context(running(*command, env={}, stdout=file, stderr=file))
    until(lambda: "Attached sched monitor" in log.read_text() or process.poll() is not None)
    assert process.poll() is None, log.read_text()
    return Profiler(own, process)


def start_floor(stack, host, hertz):
    own = stack.enter_context(Cgroup())
    process, _ = stack.enter_context(baseline(host, hertz))
    (own.path / "cgroup.procs").write_text(str(process.pid))
    return Profiler(own, process)


def watch(profilers, host, seconds):
    """Gives each one's shares of the busy cores, in BPF and in userspace, and its memory."""
    before, busy = {name: each.seconds() for name, each in profilers.items()}, host.cpu_seconds()
    memory, maps = {name: [] for name in profilers}, {}
    end, next_maps = time.monotonic() + seconds, 0
    while (now := time.monotonic()) < end:
        if now >= next_maps:
            maps, next_maps = {name: each.maps_mib() for name, each in profilers.items()}, now + 5
        for name, each in profilers.items():
            memory[name].append(heap_mib(each.cgroup) + maps[name])
        time.sleep(LOOK_EVERY)
    busy = host.cpu_seconds() - busy
    print(f"  {busy / seconds:.2f} cores are busy")
    print(f"  {'':12}{'BPF':>9}{'userspace':>11}{'in all':>9}{'MiB':>7}{'of maps':>9}{'peak':>7}")
    figures = {}
    for name, each in profilers.items():
        bpf, user = ((b - a) / busy for a, b in zip(before[name], each.seconds(), strict=True))
        figures[name] = total, usual, peak = (
            bpf + user,
            statistics.median(memory[name]),
            max(memory[name]),
        )
        shares = f"{bpf:9.3%}{user:11.3%}{total:9.3%}"
        print(f"  {name:12}{shares}{usual:7.1f}{maps[name]:9.1f}{peak:7.1f}", flush=True)
    return figures


@contextlib.contextmanager
def joined(cgroup):
    """The profilers sample this program too, so it must count among the busy cores."""
    own = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
    (cgroup.path / "cgroup.procs").write_text("0")
    try:
        yield
    finally:
        (cgroup.root / own / "cgroup.procs").write_text("0")


def judge(agent):
    """A low cost is worth nothing if a load has died, or its frames are missing."""
    stats, last = agent.finish(), agent.files("pb.gz")[-3:]
    samples, pushes = stats["samples"], agent.metrics.get('pushes_total{server="otlp"}', 0)
    print(
        f"  Of {samples} samples {stats['complete'] / samples:.2%} are whole,",
        f"{stats['unnamed'] / samples:.2%} unnamed and {sum(stats['lost'].values())} lost.",
        f"{pushes:.0f} of {len(agent.files())} dumps were pushed.",
        *agent.warnings,
    )
    folded, callgrind = (report(*last, "-f", name) for name in ("folded", "callgrind"))
    unnamed = collections.Counter()
    for binary, count in re.findall(r"\[([^;\s]+)\+0x\w+\] (\d+)$", folded, re.M):
        unnamed[binary] += int(count)
    print("  The last dumps' unnamed samples are in", unnamed.most_common(6))
    missing = [each for each in SOURCES if not re.search(rf"^c?f[il]=.*\{each}$", callgrind, re.M)]
    missing += [each for each in ("cc1", "redis-server") if f"\n{each};" not in f"\n{folded}"]
    assert not missing, f"the last dumps have no frames of {missing}"


def measure(arguments):
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    sh("ip", "link", "set", "lo", "up")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = stack.enter_context(Cgroup())
        grpc, http = start_collector(stack, host, folder) if COLLECTOR else (None, None)
        start_loads(stack, host, folder)
        push = ["--otlp", f"http://{http}"] if COLLECTOR else []
        profilers = {"OTel": start_peer(stack, folder, grpc, arguments.hertz)} if PEER else {}
        profilers["floor"] = start_floor(stack, host, arguments.hertz)
        profilers["with -K"] = start_agent(stack, STACKTALLY, arguments, [*push, "-K"])[1]
        if BASELINE:
            profilers["baseline"] = start_agent(stack, BASELINE, arguments, push)[1]
        agent, profilers["stacktally"] = start_agent(stack, STACKTALLY, arguments, push)
        print(f"\nA mixed host at {arguments.hertz} Hz, from the start")
        # Dumps fall on multiples of the interval. The first, and its indexes, belong to this part.
        first_done = -time.time() % arguments.interval + FIRST_DUMP_SECONDS
        with joined(host):
            watch(profilers, host, max(arguments.interval, first_done))
        print(f"The next {arguments.seconds} s, with a dump every {arguments.interval} s")
        with contextlib.ExitStack() as meanwhile:
            if arguments.profile:
                options = ["--cgroup", profilers["stacktally"].cgroup.path, "-o", arguments.profile]
                recorder = meanwhile.enter_context(Recorder(*options, rate=("-F", 1999)))
                meanwhile.callback(recorder.finish, signal.SIGINT)
            meanwhile.enter_context(joined(host))
            figures = watch(profilers, host, arguments.seconds)
        judge(agent)
        if PEER:
            errors = re.findall(r".*level=ERROR.*", (folder / "peer.log").read_text())
            print(f"  OTel has logged {len(errors)} errors.", *errors[:3], sep="\n    ")
    if PEER:
        ratios = [a / b for a, b in zip(figures["stacktally"], figures["OTel"], strict=True)]
        print(
            "  Against OTel: CPU {:.2f}, target 0.2; memory {:.2f} and {:.2f}, 0.5".format(*ratios)
        )


def main():
    arguments = parse_arguments()
    if PEER and not COLLECTOR:
        sys.exit("OTEL_PROFILER needs somewhere to push; set OTEL_COLLECTOR too")
    if os.getpid() != 1:
        command = [*OWN_PID_NAMESPACE, "--net", sys.executable, *sys.argv]
        os.execvp(command[0], command)
    measure(arguments)


if __name__ == "__main__":
    main()
