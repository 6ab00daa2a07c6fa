"""Guests that keep Debian's defaults: its kernel, systemd as PID 1, and no sysctl of ours."""

import json
import shutil
from pathlib import Path

import yaml
from roots import install, run

from harness import ROOT
from kernels.emulator import emulate

DAEMONSET = ROOT / "src/packaging/daemonset.yaml"
# A clock that counts instructions, which no busy host can disturb. Sleeps take their real time, as
# the disk does. With it, QEMU 7.2 cannot run a second CPU.
STEADY = "-icount shift=3,sleep=on -rtc clock=vm"
CASES = "stock without_SYS_ADMIN without_SYS_RESOURCE"
# Each has a kernel, the cases of node.sh that it runs, and QEMU's options.
NODES = {
    "6.1": ("6.1", f"{CASES} paranoid_4", STEADY),
    "5.10": ("5.10", CASES, STEADY),
    "2-cpus": ("6.1", "hotplug", "-smp 2"),
}
TRIAL = """
[Service]
Type=oneshot
ExecStart=/trial/node.sh
StandardOutput=tty
TTYPath=/dev/console
[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
"""
# The clock of the guest with two CPUs is the host's, which does not wait for a starved emulator.
PATIENCE = {
    "system.conf.d": "[Manager]\nDefaultTimeoutStartSec=900\nDefaultTimeoutStopSec=900\n",
    "system/stacktally.service.d": "[Service]\nWatchdogSec=900\n",
}


def size(quantity):
    return int(quantity[:-2]) << {"Mi": 20, "Gi": 30}[quantity[-2:]]


def container_of(image, args=None, without=None):
    """The DaemonSet's container, as a kubelet and containerd describe it to the runtime."""
    pod = yaml.safe_load(DAEMONSET.read_text())["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    security = container["securityContext"]
    assert security["capabilities"]["drop"] == ["ALL"]
    assert security["seccompProfile"] == security["appArmorProfile"] == {"type": "Unconfined"}
    held = [f"CAP_{name}" for name in security["capabilities"]["add"] if name != without]
    own = [arg.replace("$(NODE_NAME)", "node") for arg in container["args"]]
    volumes = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"]}
    mounts = [
        ("/proc", "proc", "proc", "nosuid noexec nodev"),
        ("/dev", "tmpfs", "tmpfs", "nosuid mode=755"),
        ("/sys", "sysfs", "sysfs", "nosuid noexec nodev ro"),
        ("/sys/fs/cgroup", "cgroup", "cgroup", "nosuid noexec nodev ro"),
        *((m["mountPath"], "bind", volumes[m["name"]], "rbind") for m in container["volumeMounts"]),
    ]
    namespaces = ["mount", "ipc", "uts", "network", "cgroup", *["pid"] * (not pod["hostPID"])]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "/image", "readonly": security["readOnlyRootFilesystem"]},
        "process": {
            "args": [*image.config["Entrypoint"], *(args or [*own, "--interval=1s"])],
            "env": image.config["Env"],
            "cwd": "/",
            "user": {"uid": security["runAsUser"], "gid": 0},
            "capabilities": dict.fromkeys(["bounding", "permitted", "effective"], held),
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
            # What a runtime inherits from Linux before 5.16.
            "rlimits": [{"type": "RLIMIT_MEMLOCK", "soft": 65536, "hard": 65536}],
        },
        "mounts": [
            {"destination": place, "type": kind, "source": source, "options": options.split()}
            for place, kind, source, options in mounts
        ],
        "linux": {
            "namespaces": [{"type": name} for name in namespaces],
            "resources": {"memory": {"limit": size(container["resources"]["limits"]["memory"])}},
            "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
            "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys"],
        },
    }


def add_server(root):
    """Makes a machine that boots and runs redis."""
    install(root, "systemd-sysv", "redis-server", "crun", "make")
    return root


def make_disk(root, image, split, disk):
    """`root` has the package installed. The trial and the image are added."""
    trial = root / "trial"
    trial.mkdir()
    shutil.copy(Path(__file__).with_name("node.sh"), trial)
    shutil.copy(split, trial / "latecomer")
    containers = {"pod": container_of(image), "check": container_of(image, ["check", "--json"])}
    for name in ("SYS_ADMIN", "SYS_RESOURCE"):
        containers[f"check_without_{name}"] = container_of(image, ["check", "--json"], name)
        containers[f"record_without_{name}"] = container_of(image, ["record", "-d", "0.1"], name)
    for name, container in containers.items():
        (trial / f"{name}.json").write_text(json.dumps(container))
    (root / "etc/systemd/system/trial.service").write_text(TRIAL)
    for folder, text in PATIENCE.items():
        (root / "etc/systemd" / folder).mkdir(exist_ok=True)
        (root / "etc/systemd" / folder / "patience.conf").write_text(text)
    with (root / "etc/stacktally.conf").open("a") as config:
        config.write("interval = 1s\n")
    run("cp", "-al", image.root, root / "image")
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, disk, "2G")
    return disk


def boot(name, disk, scratch):
    """A second CPU stays offline until a case asks for it."""
    kernel, cases, machine = NODES[name]
    scratch.mkdir()
    drive = ["-drive", f"file={disk},format=raw,if=none,id=disk,snapshot=on"]
    options = ["-cpu", "qemu64", "-m", 1024, *machine.split(), *drive]
    options += ["-device", "nvme,drive=disk,serial=root"]
    parameters = "maxcpus=1 root=/dev/nvme0n1 rootwait rw systemd.unit=trial.service"
    parameters += f" systemd.setenv=CASES={','.join(cases.split())}"
    return emulate(kernel, options, parameters, scratch)
