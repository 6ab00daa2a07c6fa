"""The systemd unit and the DaemonSet: their capabilities are enough, and each is needed."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from harness import ROOT, STACKTALLY
from harness.agent import sum_of
from harness.ingest import Ingest
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE

PACKAGING = ROOT / "src/packaging"
UNIT = (PACKAGING / "stacktally.service").read_text()
GRANTED = re.search("^AmbientCapabilities=(.*)", UNIT, re.M)[1].replace("CAP_", "").split()
# That one is needed only where perf_event_paranoid is above 2. The packages' tests have such guests.
CAPABILITIES = [name for name in GRANTED if name != "SYS_ADMIN"]
NEEDS_SYS_ADMIN = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2
PARTS_OF_SYS_ADMIN = ["BPF", "PERFMON", "CHECKPOINT_RESTORE"]
AGENT_USER, OTHER_USER = 65534, 61000


@pytest.fixture
def home(program):
    """A folder that other users can enter, with stacktally and two private programs in it."""
    with tempfile.TemporaryDirectory() as top:
        top = Path(top)
        top.chmod(0o755)
        shutil.copy(STACKTALLY, top)
        for folder, owner in [("dumps", AGENT_USER), ("private", OTHER_USER)]:
            (top / folder).mkdir(mode=0o700)
            shutil.chown(top / folder, owner, owner)
        for name in ("kept", "deleted"):
            shutil.chown(shutil.copy(program("split.c"), top / "private" / name), OTHER_USER)
            (top / "private" / name).chmod(0o700)
        yield top


def become(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def sees_everything(folded):
    named = all(
        folded.of(name).through("__libc_start_call_main", "main", "heavy")
        for name in ("kept", "deleted")
    )
    return named and bool(folded.of("dd").through("vfs_read"))


def start_loads(home):
    """As lines for sh."""
    other = " ".join(become(OTHER_USER))
    return f"""
        {other} {home}/private/kept 600 &
        {other} {home}/private/deleted 600 &
        until grep -q deleted /proc/$!/comm; do sleep 0.01; done
        rm {home}/private/deleted
        dd if=/dev/zero of=/dev/null bs=64k &
    """


@pytest.mark.parametrize("missing", [None, *CAPABILITIES])
def test_capabilities(home, missing):
    granted = GRANTED if NEEDS_SYS_ADMIN or not missing else CAPABILITIES
    held = ",".join(["-all", *(f"+{name.lower()}" for name in granted if name != missing)])
    limits = [f"--{kind}={held}" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
    agent = [*become(AGENT_USER), *limits, "--no-new-privs", home / "stacktally", "record"]
    options = [
        "--dir",
        home / "dumps",
        "-d",
        "1.5",
        "-F",
        "499",
        "--exec",
        "grep CapEff /proc/self/status",
    ]
    script = start_loads(home) + '"$@"'
    done = subprocess.run(
        [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh", *agent, *options],
        capture_output=True,
        text=True,
    )
    works = not done.returncode and sees_everything(sum_of((home / "dumps").glob("*.folded")))
    if missing in PARTS_OF_SYS_ADMIN and NEEDS_SYS_ADMIN:
        assert works, done.stderr
    elif missing:
        # Where the kernel shows its addresses to everybody, SYSLOG is not needed.
        shown = int(
            sh(*become(AGENT_USER), "grep", "-m1", " _stext", "/proc/kallsyms").split()[0], 16
        )
        assert not works or (missing == "SYSLOG" and shown)
        assert works or f"CAP_{missing}" in done.stderr
    else:
        assert works and "warning" not in done.stderr, done.stderr
        assert set(re.findall(r"CapEff:\s+(\w+)", done.stdout)) == {"0" * 16}


def test_root_does_not_get_sys_admin_back_by_an_exec(tmp_path):
    """The command is the user's own, and keeps what they have."""
    held = ",".join(["-all", *(f"+{name.lower()}" for name in GRANTED)])
    hook, command = "grep -h CapEff /proc/self/status", ["grep", "CapPrm", "/proc/self/status"]
    record = [STACKTALLY, "record", "--dir", tmp_path, "--exec", hook, "--", *command]
    said = sh("setpriv", f"--bounding-set={held}", *record)
    has_it = {
        kind: int(bits, 16) >> 21 & 1 for kind, bits in re.findall(r"Cap(\w+):\s+(\w+)", said)
    }
    assert has_it == {"Prm": 1, "Eff": 0}


def test_credentials_that_only_a_capability_opens_are_refused(home):
    (home / "secret").write_text("token")
    (home / "secret").chmod(0o600)
    limits = [f"--{kind}=+dac_read_search" for kind in ("inh-caps", "ambient-caps")]
    with Ingest() as server:
        options = [
            "--dir",
            home / "dumps",
            "--push",
            server.url,
            "--push-credentials",
            home / "secret",
        ]
        done = subprocess.run(
            [*become(AGENT_USER), *limits, home / "stacktally", "record", *options, "--", "true"],
            capture_output=True,
            text=True,
        )
    assert done.returncode == 1 and "pushing has no capabilities" in done.stderr


def test_unit_under_systemd(home, cgroup):
    """A manager of our own runs the unit as it is installed, in namespaces of its own."""
    units = home / "config/systemd/user"
    (units / "stacktally.service.d").mkdir(parents=True)
    (units / "stacktally.service").write_text(
        UNIT.replace("@BINDIR@", str(home)).replace("@SYSCONFDIR@", str(home))
    )
    (units / "stacktally.service.d/test.conf").write_text(
        f"[Unit]\nDefaultDependencies=no\n[Service]\nUser={AGENT_USER}\nStateDirectory=\n"
        f"ReadWritePaths={home}/dumps\nStandardError=file:{home}/log\nWorkingDirectory=/\n"
        # For a sanitized build: its search for leaks uses ptrace, which the unit forbids.
        "Environment=ASAN_OPTIONS=detect_leaks=0\n"
    )
    config = (
        (PACKAGING / "stacktally.conf").read_text().replace("/var/lib/stacktally", f"{home}/dumps")
    )
    (home / "stacktally.conf").write_text(config + "interval = 1s\nfrequency = 499\n")
    script = f"""
        set -e
        mount -t tmpfs tmpfs /run
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        mkdir -p /run/systemd/system /run/manager
        mkdir -p -m 0 /run/systemd/inaccessible/dir  # to hide /usr/lib/modules, if there is one
        export XDG_RUNTIME_DIR=/run/manager XDG_CONFIG_HOME={home}/config HOME={home}
        {start_loads(home)}
        /lib/systemd/systemd --user --unit=basic.target --log-target=console &
        until systemctl --user show-environment >/dev/null 2>&1; do sleep 0.1; done
        chmod 777 /run/manager/systemd/notify  # as that of the system's manager is
        systemctl --user start stacktally || {{ cat {home}/log >&2; exit 1; }}
        sleep 3
        systemctl --user show -p ActiveState -p WatchdogTimestampMonotonic stacktally
        systemctl --user stop stacktally
        systemctl --user show -p Result -p ExecMainStatus stacktally
    """
    inside = [*cgroup.enter(), *OWN_PID_NAMESPACE, "--cgroup", "sh", "-c", script]
    said = dict(line.split("=") for line in sh(*inside, timeout=120).split())
    assert (said["ActiveState"], said["Result"], said["ExecMainStatus"]) == (
        "active",
        "success",
        "0",
    )
    assert "warning" not in (home / "log").read_text() and int(said["WatchdogTimestampMonotonic"])
    assert sees_everything(sum_of((home / "dumps").glob("*.folded")))


def test_daemonset_has_the_same_capabilities_and_working_arguments(program, tmp_path):
    pod = yaml.safe_load((PACKAGING / "daemonset.yaml").read_text())["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    # A pod cannot set a limit on locked memory as the unit does, so its program raises it.
    added = container["securityContext"]["capabilities"]["add"]
    assert pod["hostPID"] and added == [*GRANTED, "SYS_RESOURCE"]
    assert f"CapabilityBoundingSet={' '.join('CAP_' + name for name in GRANTED)}\n" in UNIT
    (mount,) = container["volumeMounts"]
    args = [
        a.replace(mount["mountPath"], str(tmp_path)).replace("$(NODE_NAME)", "node")
        for a in container["args"]
    ]
    sh(STACKTALLY, *args, "--", program("split.c"), 0.3)
    assert sum_of(tmp_path.glob("node-*.folded")).through("main", "heavy")
