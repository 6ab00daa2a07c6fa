"""
Runs the commands on standard input as a reader of the manual would, in a PID and mount namespace
of its own. What the manual makes up (PIDs, hosts, files) is made real, and long runs are cut short.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import STACKTALLY, pprof
from harness.ingest import Ingest
from harness.otlp import Receiver
from harness.programs import sh
from harness.run import running
from harness.sshd import ssh_server

PROFILES = ["p.pb.gz", "old.pb.gz", "new.pb.gz", "web1.pb.gz", "web2.pb.gz"]


def lay_out(program):
    shutil.copy(program, "benchmark")
    for folder in ("symbols", "build", "bin", "ssh", ".local/share/bash-completion/completions"):
        Path(folder).mkdir(parents=True)
    sh("mount", "-t", "tmpfs", "tmpfs", "/usr/local/sbin")  # where sudo looks first
    for link in ("build/stacktally", "bin/stacktally", "/usr/local/sbin/stacktally"):
        Path(link).symlink_to(STACKTALLY)
    Path("bin/flamegraph.pl").write_text(
        '#!/bin/sh\nexec perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl "$@"\n'
    )
    Path("bin/flamegraph.pl").chmod(0o755)
    Path("Makefile").write_text("all:\n\t./benchmark 0.2\n")
    sh(
        STACKTALLY,
        "record",
        "-F",
        999,
        *(f"-o{name}" for name in PROFILES),
        "--",
        "./benchmark",
        0.3,
    )
    sh("perf", "record", "-o", "perf.data", "-N", "-e", "cpu-clock", "-g", "./benchmark", 0.2)
    Path("spy.folded").write_text("main (app.py:9);work (app.py:3) 5\n")
    Path("maps.txt").write_text("@[\n    work+4\n    main+9\n, app]: 5\n")
    sh("mount", "-t", "tmpfs", "tmpfs", "/var/lib")
    Path("/var/lib/stacktally").mkdir()
    for start in range(int(time.time()) // 900 * 900 - 25 * 3600, int(time.time()), 900):
        name = time.strftime("/var/lib/stacktally/web1-%Y%m%dT%H%M%SZ.pb.gz", time.gmtime(start))
        pprof.write(Path(name), {"app;main;work": 9000}, start=start, seconds=900)


def is_sampling(command):
    """Whether it profiles what runs already."""
    return (
        re.search(r"stacktally (record|top) (?!\S+\.pb\.gz)", command + " ")
        and " -- " not in command
    )


def make_real(command, made_up):
    command = re.sub(r"^sudo ", "", command)
    command = re.sub(r" +# .*", "", command)
    for pattern, real in made_up.items():
        command = re.sub(pattern, real, command)
    if is_sampling(command):
        command = re.sub(r"(record|top)\b", r"\1 -d 0.3", re.sub(r" -d \w+", "", command), count=1)
    return command


def main(program, cgroup):
    lay_out(program)
    with (
        ssh_server(Path("ssh").absolute()) as env,
        Ingest() as ingest,
        Receiver() as receiver,
        running("./benchmark", 600) as load,
    ):
        env = {k: v for k, v in env.items() if not k.lower().endswith("_proxy")}
        env |= {"PATH": f"{os.getcwd()}/bin:{env['PATH']}", "HOME": os.getcwd()}
        Path(cgroup, "cgroup.procs").write_text(str(load.pid))
        made_up = {
            r"\b1234\b(,5678)?": str(load.pid),
            r"system\.slice/nginx\.service": cgroup,
            r"\./job\b": "./benchmark",
            r"admin@web1": "server",
            r"https://pyroscope\.example:4040": ingest.url,
            r"http://collector:4318": receiver.url,
            r"parse_[\w.*]+": "heavy",
            r"\+3\.(\d)s": r"+0.\1s",
            r"--slice 20ms": "--slice 5ms",
            r"\+3s\b": "+50ms",
        }
        for command in sys.stdin.read().splitlines():
            real = ["bash", "-o", "pipefail", "-c", make_real(command, made_up)]
            load.send_signal(signal.SIGCONT if is_sampling(command) else signal.SIGSTOP)
            done = subprocess.run(
                real, env=env, capture_output=True, stdin=subprocess.DEVNULL, timeout=120
            )
            if done.returncode not in (0, 3 * ("--fail-above" in command)):
                print(command, "=>", done.stderr.decode())


main(*sys.argv[1:])
