"""What cannot work is refused in one line, with cause and remedy, before anything runs."""

import os
from pathlib import Path

import pytest

from harness.run import Recorder, record, stacktally

NO_PRIVILEGES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NO_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs x /sys/kernel/btf && exec "$@"', "sh"]

REFUSED = [
    (["-d", "banana"], 2, "'banana' for --duration"),
    (["-d", "-5"], 2, "'-5' for --duration"),
    (["-d", "0"], 2, "'0' for --duration"),
    (["-F", "0"], 2, "'0' for --frequency"),
    (["-F", "99", "-c", "1000000"], 2, "-F and -c"),
    (["-U", "-K"], 2, "-U and -K"),
    (["-e", "bogus"], 2, "unknown event 'bogus'"),
    (["-p", "12x"], 2, "'12x' for --pid"),
    (["-p", ""], 2, "for --pid"),
    (["-C", "3-1"], 2, "'3-1' for --cpu"),
    (["-f", "xml"], 2, "'xml' for --format"),
    (["-o", "p.fodled"], 2, "p.fodled gives no format"),
    (["-o", "p.folded", "--stats", "./p.folded"], 2, "two outputs"),
    (["--group-by", "colour"], 2, "'colour' for --group-by"),
    (["--where", "process"], 2, "KEY=GLOB"),
    (["--focus", "("], 2, "bad pattern"),
    (["--focus", "a" + "+" * 64], 2, "its repeats add more than 2000"),
    (["--ignore", "((a{99}){99,}){,99}"], 2, "its repeats add more than 2000"),
    (["--focus", "(" * 50000], 2, "nest more than 100 deep"),
    (["--dur", "1"], 2, "unknown option --dur"),
    (["--spikes"], 2, "--spikes is an option of stacktally report, and not of record"),
    (["--\x1b[2J"], 2, r"unknown option --\x1b[2J"),
    (["-F", "100000000"], 1, "above the kernel's limit"),
    (["-c", "10"], 1, "above the kernel's limit"),
    (["-p", "4194305"], 1, "no process with id 4194305"),
    (["-t", "4194305"], 1, "no thread with id 4194305"),
    (["-C", "8000"], 1, "no CPU 8000"),
    (["--cgroup", "no/such"], 1, "no cgroup 'no/such'"),
    (["--cgroup", "/etc"], 1, "no cgroup '/etc'"),
    (["--container", "0123456789ab"], 1, "no running container"),
    (["-o", "missing/p.folded"], 1, "cannot write missing/p.folded"),
    (["-o", "/proc/p.folded"], 1, "cannot write /proc/p.folded"),
    (["-o", "/tmp"], 1, "Is a directory"),
    (["--stats", "missing/s.json"], 1, "cannot write missing/s.json"),
    (["--debug-dir", "missing"], 1, "--debug-dir missing"),
    (["--debuginfod"], 1, "DEBUGINFOD_URLS"),
    (["--", "no-such-program"], 1, "cannot run no-such-program"),
    (["--", "/etc/passwd"], 1, "Permission denied"),
]


def assert_refused(folder, args, status, cause, prefix=()):
    env = {"PATH": os.environ["PATH"]}
    done = stacktally("record", *args, "--", "touch", "ran", cwd=folder, prefix=prefix, env=env)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, "")
    assert line.startswith("stacktally: ") and cause in line and "; " in line
    assert not os.listdir(folder)


@pytest.mark.parametrize(("args", "status", "cause"), REFUSED, ids=lambda value: str(value))
def test_refused(tmp_path, args, status, cause):
    assert_refused(tmp_path, args, status, cause)


@pytest.mark.parametrize(
    ("prefix", "cause"),
    [
        (NO_PRIVILEGES, "no privileges"),
        (["unshare", "--user", "--map-root-user"], "user namespace"),
        (NO_BTF, "no BTF"),
        (["prlimit", "--nofile=20:20"], "only 20 files may be open"),
        (["unshare", "--pid", "--fork"], "/proc does not show this PID namespace"),
    ],
)
def test_unfit_host(tmp_path, prefix, cause):
    assert_refused(tmp_path, [], 1, cause, prefix)
    done = stacktally("check", prefix=prefix)
    assert done.returncode == 1 and cause in done.stdout and "remedy: " in done.stdout


def test_kernel_that_can_freeze(program, tmp_path):
    fake = [
        "env",
        f"LD_PRELOAD={program('old_uname.c', '-shared', '-fPIC')}",
        "ASAN_OPTIONS=verify_asan_link_order=0",
    ]
    assert_refused(
        tmp_path, [], 1, "on Linux 6.1.27, reading user memory from BPF can freeze", fake
    )
    assert record("--allow-unsafe-kernel", "--", program("split.c"), 0.1, prefix=fake).folded


def test_strangers_link_in_a_shared_folder_is_not_followed(tmp_path):
    tmp_path.chmod(0o1777)
    (tmp_path / "p.folded").symlink_to("victim")
    os.lchown(tmp_path / "p.folded", 65534, 65534)
    done = stacktally("record", "-o", tmp_path / "p.folded", "--", "true")
    assert done.returncode == 1 and not (tmp_path / "victim").exists()


def test_cycles_with_or_without_a_pmu(program):
    run = record("-e", "cycles", "--", program("split.c"), 0.4)
    assert run.folded.through("main", "heavy")
    assert ["no PMU" in line for line in run.warnings] == [True] * (
        run.stats["event"] == "cpu-clock"
    )


@pytest.mark.parametrize("limit", ["16:", "64:64"])
def test_low_descriptor_limit(program, limit):
    run = record("--", program("inlined.c", "-g"), 0.3, prefix=["prlimit", f"--nofile={limit}"])
    assert run.folded.share("main", "outer", "middle", "inner") > 0.95


def test_highest_rate_and_perfs_modifiers():
    limit = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    run = record("-e", "cycles:upp", "--", "true", rate=("-F", "max"))
    assert run.stats["frequency"] == min(limit, 100_000)


def test_fewest_capabilities(program):
    run = record(
        "--", program("split.c"), 1, prefix=["setpriv", "--bounding-set=-all,+bpf,+perfmon"]
    )
    assert run.folded.share("main", "heavy") > 0.7


def test_no_sysctl_is_changed(program):
    def sysctls():
        names = ["perf_event_*", "kptr_restrict", "bpf_stats_enabled", "unprivileged_bpf_disabled"]
        return {path: path.read_text() for n in names for path in Path("/proc/sys/kernel").glob(n)}

    before = sysctls()
    with Recorder("--", program("split.c"), 0.3) as recorder:
        assert sysctls() == before
        recorder.finish()
