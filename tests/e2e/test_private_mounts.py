"""FUSE mounts that keep even root out: those of rootless containers, and of AppImages.

One that is root's own keeps the parsers out instead.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.clocks import until, wait_for_cpu
from harness.programs import sh
from harness.run import child_named, descendants, record, record_for, running

USER = 1  # daemon: fusermount wants a user that has a name
AS_USER = f"setpriv --reuid={USER} --regid={USER} --clear-groups"
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# A user may not be allowed to open the host's.
OWN_DEVICE = (
    "mount -t tmpfs dev dev && mknod -m 666 dev/fuse c 10 229 && mount -B dev/fuse /dev/fuse"
)
AWAIT_MOUNT = "until [ -e mnt/app ]; do kill -0 $! && sleep 0.05 || exit; done"
OVERLAY = "fuse-overlayfs -f -o lowerdir=image,upperdir=upper,workdir=work"
# The mount is root's, but fuse-overlayfs does not add allow_other as it would for root.
MOUNTING = "+sys_admin,+dac_override,+chown,+fowner"
NEARLY_ROOT = f"setpriv --euid={USER} --inh-caps={MOUNTING} --ambient-caps={MOUNTING}"
# Without CAP_SYS_MODULE, stacktally gives up CAP_SYS_ADMIN.
NO_ADMIN = ["setpriv", "--bounding-set=-sys_module"]
NO_SETUID = ["setpriv", "--bounding-set=-setuid,-setgid"]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        for folder in ("image/tmp", "upper", "work", "mnt", "dev"):
            Path(name, folder).mkdir(parents=True)
        yield Path(name)


def mounted(home, kind, command):
    """Runs `command` as the user, from a mount of the folder "image" that ends with it."""
    if kind.endswith("appimage"):
        sh("mksquashfs", home / "image", home / "image.squashfs", "-all-root", "-quiet")
        script = f"squashfuse -f image.squashfs mnt & {AWAIT_MOUNT}; mnt/{command}; exit"
        enter = AS_USER * (kind == "appimage")
    elif kind == "roots_overlay":
        script = f"{NEARLY_ROOT} {OVERLAY} mnt & {AWAIT_MOUNT}; chroot mnt /{command}; exit"
        enter = ""
    else:
        options = ",allow_other" * (kind == "container")
        script = f"{OVERLAY}{options} mnt & {AWAIT_MOUNT}; chroot mnt /{command}; exit"
        enter = f"{AS_USER} unshare --user --map-root-user --mount"
    sh("chown", "-R", f"{USER}:{USER}", home)
    outer = f'cd {home} && {OWN_DEVICE} && {enter} sh -c "$0"; exit'
    return [*ISOLATED, "sh", "-c", outer, script]


def install(home, binary):
    return shutil.copy(binary, home / "image/app")


KINDS = ["container", "user_namespace", "appimage", "roots_appimage"]
INLINED = ("main", "outer", "middle", "inner")


@pytest.mark.parametrize("kind", KINDS)
def test_program_is_named_after_its_mount_has_gone(program, home, kind):
    """Inlined functions are read last of all."""
    install(home, program("inlined.c", "-g", "-static"))
    run = record("-U", "--", *mounted(home, kind, "app 1"))
    found = run.folded.of("app")
    assert found.total > 800 and found.whole > 0.95 and not run.warnings
    assert found.through("_start").share(*INLINED) > 0.95, found


@pytest.mark.parametrize("kind", KINDS)
def test_running_program_with_a_debug_file(program, home, kind):
    app = install(home, program("inlined.c", "-g", "-static"))
    sh("objcopy", "--only-keep-debug", app, f"{app}.debug")
    sh("objcopy", "--strip-all", f"--add-gnu-debuglink={app}.debug", app)
    with running(*mounted(home, kind, "app 600")) as load:
        pid = until(lambda: child_named(load.pid, "app"))
        assert os.access(f"/proc/{pid}/exe", os.R_OK) == kind.startswith("roots")
        run = record_for(0.5, [pid], "-U", "-p", pid)
    assert run.folded.whole > 0.98 and run.folded.share(*INLINED) > 0.95, run.folded


@pytest.mark.parametrize("kind", ["container", "roots_overlay"])
@pytest.mark.parametrize("how", ["map", "dump"])
def test_generated_code_in_a_container(program, home, how, kind):
    """It compiles the same function again and again, so that its dump is flushed."""
    install(home, program("jitter.c", "-static"))
    command = f"app 0.005 {how} $(yes compiled | head -n 20000)"
    with running(*mounted(home, kind, command)) as load:
        pid = until(lambda: child_named(load.pid, "app"))
        wait_for_cpu(0.5, pid)
        found = record_for(0.5, [pid], "-U", "-p", pid).folded.through("callback")
    assert found.total > 300 and found.share("compiled", "callback") > 0.95, found


def test_container_whose_process_is_not_its_makers(program, home):
    """As with /etc/subuid, its namespace has further users."""
    install(home, program("inlined.c", "-g", "-static"))
    sh("chown", "-R", f"{USER}:{USER}", home)
    home.chmod(0o755)
    inner = f"{OVERLAY},allow_other mnt & {AWAIT_MOUNT}; chroot --userspec=7:7 mnt /app 600"
    enter = f"{AS_USER} unshare --user --mount --keep-caps"
    script = f'cd {home} && {OWN_DEVICE} && {enter} sh -c "echo; read go; $0"; exit'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(*ISOLATED, "sh", "-c", script, inner, bufsize=0, **pipes) as load:
        load.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{descendants(load.pid)[-1]}/{name}").write_text(f"0 {USER} 1\n1 900000 9")
        load.stdin.write(b"\n")
        pid = until(lambda: child_named(load.pid, "app"))
        assert Path(f"/proc/{pid}").stat().st_uid == 900006
        run = record_for(0.5, [pid], "-U", "-p", pid, prefix=NO_ADMIN)
    assert run.folded.whole > 0.98 and run.folded.share(*INLINED) > 0.95, run.folded


@pytest.mark.parametrize("owner", [0, USER])
def test_mount_cannot_pass_a_debug_file_off_as_roots(program, home, owner):
    """The squashfs says that all its files are root's. Only the user's own binary may use them."""
    binary = program("inlined.c", "-g", "-static")
    sh("objcopy", "--only-keep-debug", binary, home / "image/app")
    command = mounted(home, "appimage", "../outside 600")
    sh("objcopy", "--strip-all", f"--add-gnu-debuglink={home}/image/app", binary, home / "outside")
    os.chown(home / "outside", owner, owner)
    (home / ".debug").symlink_to("mnt")
    with running(*command) as load:
        pid = until(lambda: child_named(load.pid, "outside"))
        folded = record_for(0.3, [pid], "-U", "-p", pid).folded
    assert folded.total > 200 and bool(folded.through(*INLINED)) == (owner == USER), folded


def test_missing_capabilities_are_named(program, home):
    install(home, program("inlined.c", "-g", "-static"))
    with running(*mounted(home, "container", "app 600")) as load:
        pid = until(lambda: child_named(load.pid, "app"))
        run = record_for(0.3, [pid], "-p", pid, prefix=NO_SETUID)
    assert run.folded.of("app") and len(run.warnings) == 1 and "CAP_SETUID" in run.warnings[0]
