"""record --dir: dumps, retention, limits and faults."""

import contextlib
import gzip
import os
import random
import resource
import shutil
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.agent import DUMP, Agent, is_alive, sum_of, until
from harness.clocks import Ticks, wait_for_cpu
from harness.folded import Folded
from harness.ingest import Ingest
from harness.loaded import bpf_objects, is_loaded
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE, refusal, report, running, stacktally
from harness.stamped import stamp

NO_CUT = "24h"  # intervals follow the clock, so a shorter one would often end within a test


@pytest.fixture
def load(program):
    with running(program("trickle.c")) as process:
        yield process.pid


@contextlib.contextmanager
def small_disk(path, size):
    path.mkdir()
    sh("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path)
    try:
        yield path
    finally:
        sh("umount", "--lazy", path)


def test_dumps_add_up_to_the_load(program, tmp_path):
    split, ticks = program("split.c"), Ticks()
    with Agent(tmp_path, "--hostname", "web-1", "--", split, 5, hertz=999) as agent:
        stats = agent.finish(None)
    folded, whole = agent.files(), sum_of(agent.files())
    assert len(folded) >= 5 and {DUMP.fullmatch(path.name)[1] for path in folded} == {"web-1"}
    assert [p.name.removesuffix(".pb.gz") for p in agent.files("pb.gz")] == [p.stem for p in folded]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o027 for path in agent.dumps.iterdir()} == {0}
    assert whole.total == stats["written"] == stats["samples"]
    ticks.assert_samples(whole.through("main").total, 5, rel=0.04)
    assert whole.whole > 0.99
    assert Folded.parse(report(agent.dumps)).stacks == whole.stacks
    assert Folded.parse(report(*agent.dumps.iterdir())).stacks == whole.stacks
    assert Folded.parse(report(agent.dumps, "--group-by", "host")).roots == {"web-1"}
    assert "gap" not in stacktally("report", agent.dumps).stderr and not agent.warnings
    with agent.metrics_file.open() as metrics:
        sh("promtool", "check", "metrics", stdin=metrics)
    assert agent.metrics["samples_total"] == stats["samples"]


def test_intervals_follow_the_clock(load, tmp_path):
    with Agent(tmp_path, "-p", load, "-f", "folded", interval="3s") as agent:
        agent.wait_for("dumps_total", 3)
        agent.finish()
    seconds = [int(DUMP.match(path.name)[2][-3:-1]) for path in agent.files()]
    assert {second % 3 for second in seconds[1:]} == {0} and not agent.files("pb.gz")


def test_no_sample_is_lost_or_repeated_at_many_cuts(program, cgroup, tmp_path):
    with (
        running(*cgroup.enter("a"), program("maze.c"), 600, 12),
        Agent(
            tmp_path,
            "--cgroup",
            cgroup.path,
            "--group-by",
            "cgroup",
            "--no-inline",
            "-U",
            interval=NO_CUT,
            hertz=4999,
        ) as agent,
    ):
        for _ in range(30):
            dumps = len(agent.files())
            agent.process.send_signal(signal.SIGUSR1)
            until(lambda dumps=dumps: len(agent.files()) > dumps)
        stats = agent.finish()
    whole = sum_of(agent.files())
    assert whole.total == stats["samples"] > 0 and whole.roots == {f"/{cgroup.path.name}/a"}
    assert len(agent.files()) >= 31 and any(DUMP.match(path.name)[3] for path in agent.files())


def test_whole_host(program, tmp_path):
    script = f'{program("split.c")} 600 & exec "$@"'
    inside = [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"]
    with Agent(tmp_path, "-d", "2.5s", prefix=inside) as agent:
        agent.finish(None)
    assert sum_of(agent.files()).of("split").share("main", "heavy") > 0.95


def test_cgroup_survives_its_restart(program, cgroup, tmp_path):
    service = cgroup.path / "service"
    service.mkdir()
    with Agent(tmp_path, "--cgroup", service) as agent:
        sh(*cgroup.enter("service"), program("split.c", name="first"), 0.3)
        service.rmdir()
        agent.wait_for("dumps_total", 2)
        sh(*cgroup.enter("service"), program("split.c", name="second"), 1)
        agent.finish()
    whole = sum_of(agent.files())
    assert whole.of("first").through("heavy") and whole.of("second").through("light")


def test_retention_deletes_only_its_own(load, tmp_path):
    dumps = tmp_path / "dumps"
    dumps.mkdir()
    ours = [dumps / f"me-20200101T000000Z{end}" for end in (".folded", ".pb.gz", ".2.folded")]
    names = ["other-20200101T000000Z.folded", "me-notes.folded", "me-20200101T000000Z.folded.bak"]
    others = [dumps / name for name in [*names, "x-me-20200101T000000Z.folded", ".hidden.tmp"]]
    for path in [*ours, *others, dumps / ".stacktally-0123456789abcdef.tmp", tmp_path / "target"]:
        path.write_text("a;b 1\n")
    others.append(dumps / "me-20200102T000000Z.folded")
    others[-1].symlink_to(tmp_path / "target")
    with Agent(tmp_path, "-p", load, "--hostname", "me", "--keep", "3s") as agent:
        agent.wait_for("dumps_total", 6)
        agent.finish()
    new = set(dumps.iterdir()) - set(others)
    assert all(path.exists() for path in others) and not new & set(ours)
    assert 2 <= len(new) <= 10 and all(DUMP.fullmatch(path.name) for path in new)


@pytest.mark.parametrize("limit", [1, 6000])
def test_size_limit_spares_the_newest(load, tmp_path, limit):
    with Agent(tmp_path, "-p", load, "--max-size", f"{limit}B") as agent:
        agent.wait_for("files_deleted_total", 4)
        agent.finish()
    size = sum(path.stat().st_size for path in agent.dumps.iterdir())
    assert len(agent.files()) == len(agent.files("pb.gz")) >= 1
    assert size <= limit or len(agent.files()) == 1


def test_second_agent_is_refused(load, tmp_path):
    with Agent(tmp_path, "-p", load) as agent:
        assert "another stacktally" in refusal("record", "--dir", agent.dumps, "-p", load)


def test_no_dump_or_link_is_written_over(load, tmp_path):
    dumps, victim = tmp_path / "dumps", tmp_path / "victim"
    dumps.mkdir()
    victim.write_text("mine\n")
    for second in range(int(time.time()), int(time.time()) + 100):
        name = time.strftime("me-%Y%m%dT%H%M%SZ.folded", time.gmtime(second))
        (dumps / name).symlink_to(victim)
    with Agent(tmp_path, "-p", load, "--hostname", "me", "-d", 2) as agent:
        stats = agent.finish(None)
    assert victim.read_text() == "mine\n"
    assert sum_of(dumps.glob("*Z.1.folded")).total == stats["samples"] > 0


def test_kill_leaves_nothing_torn_or_running(load, tmp_path):
    for _ in range(6):
        with (
            Ingest() as server,
            Agent(tmp_path, "-p", load, "--no-inline", "-U", "--push", server.url) as agent,
        ):
            objects, children = bpf_objects(agent.process.pid), agent.children()
            assert len(children) == 2 and len(objects) > 8 and is_loaded(*min(objects))
            for _ in range(random.randrange(20, 60)):
                agent.process.send_signal(signal.SIGUSR1)
                time.sleep(0.01)
            agent.process.kill()
        until(lambda children=children: not any(map(is_alive, children)))
        until(lambda objects=objects: not any(is_loaded(*each) for each in objects))
    assert agent.files() and all(
        DUMP.fullmatch(p.name) or p.name == ".push" for p in agent.dumps.iterdir()
    )
    for path in agent.files():
        twin = path.with_suffix(".pb.gz")
        assert gzip.decompress(twin.read_bytes()) and report(twin) == path.read_text()


def test_full_disk_delays_dumps(load, tmp_path):
    with (
        small_disk(tmp_path / "disk", "256k") as disk,
        Agent(tmp_path, "-p", load, dumps=disk) as agent,
    ):
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler"], capture_output=True)
        agent.wait_for("dumps_waiting", 3)
        (disk / "filler").unlink()
        until(lambda: not agent.metrics["dumps_waiting"])
        stats = agent.finish()
        assert Folded.parse(report(disk)).total == sum_of(agent.files()).total == stats["samples"]
    assert len(agent.warnings) == 1 and "No space left" in agent.warnings[0]


@pytest.mark.early
def test_full_disk_drops_and_counts_what_does_not_fit_in_memory(program, tmp_path):
    with (
        small_disk(tmp_path / "disk", "4k") as disk,
        running(program("maze.c"), 600, 60) as busy,
        Agent(tmp_path, "-p", busy.pid, "--max-memory", "32M", dumps=disk, hertz=9999) as agent,
    ):
        (disk / "filler").write_bytes(bytes(4096))
        agent.wait_for("dumps_dropped_total", 2)
        metrics = agent.metrics
        stats = agent.finish(status=1)
        saved = Folded.parse(report(*tmp_path.glob("stacktally-*"))).total
        kept = sum_of(agent.files()).total + saved
        assert stats["lost"]["dump_dropped"] == stats["samples"] - kept > 0
    assert metrics["heap_bytes"] + metrics["bpf_map_bytes"] < 32 << 20 and len(agent.warnings) == 1


def test_disk_that_stays_full_keeps_the_newest_and_warns_once(load, tmp_path):
    options = ["-p", load, "--keep", "3s", "-U", "-f", "pprof"]
    with (
        small_disk(tmp_path / "disk", "16k") as disk,
        Agent(tmp_path, *options, dumps=disk) as agent,
    ):
        agent.wait_for("dumps_total")
        (disk / "filler").write_bytes(bytes(4096))
        until(lambda: agent.metrics["files_deleted_total"] > 2)
        fill = ["dd", "if=/dev/zero", f"of={disk}/filler", "oflag=append", "conv=notrunc"]
        until(
            lambda: (
                subprocess.run(fill, capture_output=True) and agent.metrics["dumps_waiting"] >= 5
            )
        )
        assert agent.files("pb.gz") and len(agent.warnings) == 1


def test_large_dump_is_not_held_in_memory(program, tmp_path):
    long_names = [f"-D{name}={name * 100}" for name in ("left", "right", "turn")]
    options = ["--max-memory", "32M", "--no-inline", "-U"]
    with (
        running(program("maze.c", *long_names), 600, 50) as busy,
        Agent(tmp_path, *options, "-p", busy.pid, interval=NO_CUT, hertz=1999) as agent,
    ):
        wait_for_cpu(3, busy.pid)
        os.kill(busy.pid, signal.SIGSTOP)
        agent.process.send_signal(signal.SIGUSR1)
        until(lambda: agent.metrics["dumps_total"])
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
        agent.finish()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    assert peak < 32 << 20 < agent.files()[0].stat().st_size


def test_removed_folder_comes_back(load, tmp_path):
    with Agent(tmp_path, "-p", load) as agent:
        agent.wait_for("dumps_total")
        shutil.rmtree(agent.dumps.rename(tmp_path / "old"))
        agent.wait_for("dumps_total", 2)
        assert "another stacktally" in refusal("record", "--dir", agent.dumps, "-p", load)
        agent.finish()
    assert len(agent.files()) >= 2 and len(agent.warnings) == 1 and "removed" in agent.warnings[0]


def test_stopped_agent_counts_each_sample_once(program, tmp_path):
    split, ticks = program("split.c"), Ticks()
    with Agent(tmp_path, "--", split, 4, hertz=999) as agent:
        agent.wait_for("dumps_total")
        agent.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        agent.process.send_signal(signal.SIGCONT)
        stats = agent.finish(None)
    assert sum_of(agent.files()).total == stats["samples"]
    ticks.assert_samples(stats["samples"], 4, rel=0.04)


def test_overflow_is_counted_and_memory_stays_bounded(program, tmp_path):
    with (
        running(program("maze.c"), 600, 24) as busy,
        Agent(
            tmp_path, "-p", busy.pid, "--max-memory", "32M", interval=NO_CUT, hertz=9999
        ) as agent,
    ):
        agent.process.send_signal(signal.SIGSTOP)
        wait_for_cpu(6, busy.pid)
        agent.process.send_signal(signal.SIGCONT)
        agent.wait_for("dumps_early_total", 3)
        metrics, stats = agent.metrics, agent.finish()
    assert stats["lost"]["ring_full"] > 0 and sum_of(agent.files()).total == stats["written"]
    assert sum("ends early" in warning for warning in agent.warnings) == 1
    assert metrics["heap_bytes"] + metrics["bpf_map_bytes"] < 32 << 20


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_worker_is_replaced(program, cgroup, tmp_path, fault):
    with Agent(tmp_path, "--cgroup", cgroup.path) as agent:
        (worker,) = agent.children("stacktally-work")
        os.kill(worker, fault)
        with running(*cgroup.enter(), program("trickle.c", "-Dheavy=afterwards")):
            until(lambda: sum_of(agent.files()).through("_start").through("main", "afterwards"))
        (successor,) = agent.children("stacktally-work")
        assert "bpf-map" not in Path(f"/proc/{successor}/maps").read_text()
        agent.finish()
    assert agent.metrics["worker_restarts_total"] == 1 and not is_alive(worker)


def test_binary_whose_parser_failed_is_tried_again(program, cgroup, tmp_path):
    with Agent(tmp_path, "--cgroup", cgroup.path) as agent:
        (worker,) = agent.children("stacktally-work")
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (0, 0))
        with running(*cgroup.enter(), program("trickle.c")):
            until(lambda: any("trickle: " in warning for warning in agent.warnings))
            os.kill(worker, signal.SIGKILL)
            assert not sum_of(agent.files()).through("heavy")
            until(lambda: sum_of(agent.files()).through("_start").through("main", "heavy"))
        agent.finish()


def test_binary_without_room_gets_that_of_one_that_has_ended(program, cgroup, tmp_path):
    big = program("stamped.c", "-DFILLERS=60000")  # the symbols of two fit, and not those of three
    names = [stamp(big, tmp_path / f"big{number}", number) for number in range(3)]
    with Agent(tmp_path, "--cgroup", cgroup.path, "--max-memory", "32M", interval=NO_CUT) as agent:

        def next_interval():
            time.sleep(0.5)
            dumps = len(agent.files())
            agent.process.send_signal(signal.SIGUSR1)
            until(lambda: len(agent.files()) > dumps)
            return sum_of(agent.files()[-1:])

        with (
            running(*cgroup.enter(), tmp_path / "big0", 600),
            running(*cgroup.enter(), tmp_path / "big1", 600),
        ):
            until(lambda: set(names[:2]) <= next_interval().frames)
        with running(*cgroup.enter(), tmp_path / "big2", 600):
            until(lambda: next_interval().through("main", names[2]))
        agent.finish()
    assert any("--max-memory" in warning for warning in agent.warnings)


def test_deleted_binary_keeps_its_names_and_is_let_go(program, cgroup, tmp_path):
    with (
        small_disk(tmp_path / "disk", "4m") as disk,
        Agent(tmp_path, "--cgroup", cgroup.path) as agent,
    ):
        app = shutil.copy(program("trickle.c", "-g"), disk / "app")
        with running(*cgroup.enter(), app):
            agent.wait_for("dumps_total", 2)
            os.unlink(app)
            agent.wait_for("dumps_total", 4)
            late = agent.files("pb.gz")[-1]
        assert "trickle.c" in report(late, "-f", "callgrind") and "main;heavy" in report(late)
        agent.wait_for("dumps_total", 3)
        assert not [link for link in agent.descriptors() if link.startswith(str(disk))]
        sh("mount", "-o", "remount,ro", disk)  # refused while a deleted file is held
        agent.finish()
    assert not agent.warnings


def test_forgotten_binary_is_loaded_again(program, cgroup, tmp_path):
    name = stamp(program("stamped.c"), tmp_path / "app", 7)
    with Agent(tmp_path, "--cgroup", cgroup.path) as agent:
        sh(*cgroup.enter(), tmp_path / "app", 0.3)
        agent.wait_for("dumps_total", 2)
        until(lambda: agent.metrics["binaries"] == 1)  # the vDSO
        sh(*cgroup.enter(), tmp_path / "app", 0.3)
        agent.finish()
    burning = sum_of(agent.files()).through("__libc_start_call_main", "main", name)
    assert burning.total > 0.8 * 0.6 * 499


def test_cpu_limit_lowers_the_rate_and_dumps_record_it(program, tmp_path):
    options = ["--max-cpu", "0.1%", "-f", "folded", "--", program("split.c"), 4]
    with Agent(tmp_path, *options, hertz=4999) as agent:
        stats = agent.finish(None)
    assert agent.metrics["frequency_hertz"] < 4999 and stats["samples"] < 4 * 4999 / 2
    assert b"--max-cpu lowered the rate to" in gzip.decompress(
        agent.files("pb.gz")[-1].read_bytes()
    )
    assert len(agent.warnings) == 1 and "--max-cpu" in agent.warnings[0]


@pytest.mark.alone
def test_cpu_time_survives_a_change_of_rate(program, tmp_path):
    """The limit is a share of the wall clock, which only a load with a whole CPU passes."""
    options = ["--max-cpu", "3%", "--no-inline", "-U", "--", program("shapes.c"), "deep", 6, 900]
    with Agent(tmp_path, *options, hertz=1999) as agent:
        agent.finish(None)
    rows = [line.split() for line in report(agent.dumps, "--timeline").splitlines()[1:]]
    assert 30 < agent.metrics["frequency_hertz"] < 1999
    assert sum(float(row[3]) * float(row[5]) for row in rows) == pytest.approx(6, rel=0.1)


def test_exec_gets_each_file_without_a_shell(load, tmp_path):
    hook = tmp_path / "the hook"
    hook.write_text(f'#!/bin/sh\ntest -f "$1" && printf "%s|%s\\n" "$#" "$1" >> {tmp_path}/calls\n')
    hook.chmod(0o755)
    dumps = tmp_path / "a b; touch pwned $(id)"
    with Agent(tmp_path, "-p", load, "--exec", hook, "-d", 2, dumps=dumps) as agent:
        agent.finish(None)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert sorted(calls) == sorted(f"1|{path}" for path in dumps.iterdir()) and not agent.warnings


@pytest.mark.parametrize("hook", ["false", "tail -f"])
def test_bad_hook_costs_a_warning(load, tmp_path, hook):
    with Agent(tmp_path, "-p", load, "--exec", hook) as agent:
        agent.wait_for("dumps_total", 3)
        children = agent.children()
        stats = agent.finish()
    assert sum_of(agent.files()).total == stats["samples"] and len(agent.warnings) == 1
    assert agent.metrics["exec_failures_total"] == 2 * len(agent.files())
    until(lambda: not any(map(is_alive, children)))


def test_hook_dies_with_the_agent(load, tmp_path):
    with Agent(tmp_path, "-p", load, "--exec", "tail -f") as agent:
        (hook,) = until(lambda: agent.children("tail"))
        agent.process.kill()
        until(lambda: not is_alive(hook))


def test_systemd_hears_of_readiness_and_life(load, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(tmp_path / "notify"))
        listener.settimeout(60)
        with Agent(tmp_path, "-p", load, env={"NOTIFY_SOCKET": listener.getsockname()}) as agent:
            assert [listener.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
            agent.finish()
        while listener.recv(99) != b"STOPPING=1":
            pass


def test_config_file(load, tmp_path):
    config = tmp_path / "conf"
    lines = ["\ufeff# a comment", "", f'dir = "{tmp_path}/my #dumps"', "interval 1s  # short"]
    lines += [
        "format=folded,json",
        "hostname = overruled",
        "user",
        "kernel = false",
        f"  pid = {load}",
    ]
    config.write_text("\r\n".join(lines))
    assert stacktally("record", "--hostname", "me", "--config", config, "-d", 0.5).returncode == 0
    files = list((tmp_path / "my #dumps").iterdir())
    assert {(path.name[:3], path.suffix) for path in files} == {
        ("me-", ".folded"),
        ("me-", ".json"),
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("intervall = 1s", "unknown option 'intervall'"),
        ("keep = soon", "bad value 'soon'"),
        ("keep = 7", "with its unit"),
        ("max-size = 500", "with its unit"),
        ("keep", "needs a value"),
        ("idle = maybe", "true or false"),
        ('dir = "open', "quotes"),
        ("config = other", "for the command line"),
        ("event = nothing", "unknown event"),
        ("group-by = colour", "bad key"),
        ("interval = 10ms", "whole seconds"),
        ("max-memory = 1M", "32M"),
        ("label = a b=c", "bad label"),
        ("push = ftp://x", "bad URL"),
        ("exec = /nowhere", "no program"),
        ("x" * 20000, "16 KiB"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_config_line(load, tmp_path, line, cause):
    (tmp_path / "conf").write_text(f"# first\npid = {load}\n{line}\n")
    said = refusal("record", "--config", tmp_path / "conf", "--dir", tmp_path / "d", status=2)
    assert f"{tmp_path}/conf:3: " in said and cause in said and not (tmp_path / "d").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--interval", "1s"], "add --dir"),
        (["-f", "folded,pprof"], "only with --dir"),
        (["--dir", "d", "-o", "p.folded"], "in place of -o"),
        (["--dir", "d", "--weights"], "read back as samples"),
        (["--dir", "d", "--label", "a=b"], "add --push"),
        (["--otlp", "http://127.0.0.1:0"], "add --dir"),
        (["--dir", "d", "--otlp", "127.0.0.1:0"], "bad URL"),
        (["--dir", "d", "--otlp", "http://me:secret@127.0.0.1:0"], "--push-credentials"),
        (["--dir", "d", "--otlp", "http://127.0.0.1:0", "--interval", "1h"], "30m or less"),
        (
            ["--dir", "d", "--otlp", "http://127.0.0.1:0", "--label", "service_name=a"],
            "is for --push",
        ),
        (["--dir", "d", "--max-cpu", "1%", "-c", "10000000"], "use -F"),
        (["--dir", "d", "--push", "http://me:secret@127.0.0.1:0"], "--push-credentials"),
    ],
)
def test_bad_usage(load, tmp_path, options, cause):
    said = refusal("record", "-p", load, *options, status=2, cwd=tmp_path)
    assert cause in said and "secret" not in said
