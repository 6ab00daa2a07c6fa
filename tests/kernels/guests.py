"""The machines that QEMU emulates, and which of init.sh's cases each runs."""

import base64
import io
import tarfile
from dataclasses import dataclass

from initramfs import make_initramfs, unpacked

from harness.programs import sh
from harness.run import Recording

KERNELS = {
    "5.10": ("bullseye", "amd64", "linux-image-cloud-amd64"),
    "6.1": ("bookworm", "amd64", "linux-image-cloud-amd64"),
    "6.12": ("bookworm", "amd64", "linux-image-6.12-cloud-amd64"),
    "newest": ("trixie-backports", "amd64", "linux-image-cloud-amd64"),
    "6.1-arm64": ("bookworm", "arm64", "linux-image-cloud-arm64"),
    "6.12-arm64-16k": ("trixie", "arm64", "linux-image-arm64-16k"),
}
QEMU = {
    "amd64": ("qemu-system-x86_64 -M pc", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -M virt,gic-version=3", "ttyAMA0"),
}
CORE = "check stacks waits targets dumps host files"


@dataclass
class Guest:
    kernel: str
    cases: str
    smp: str = "1"
    cpu: str = "qemu64"

    @property
    def arch(self):
        return KERNELS[self.kernel][1]

    @property
    def clock(self):
        """One that counts instructions skips sleeps, and no busy host can disturb it.

        With it, QEMU 7.2 cannot run a second CPU.
        """
        return ["-icount", "shift=0,sleep=off", "-rtc", "clock=vm"] if self.smp == "1" else []


# The slowest come first, so that the last two end together.
GUESTS = {
    "arm64-16k": Guest(
        "6.12-arm64-16k", f"{CORE} wall signing perf_data", cpu="max,pauth-impdef=on,sve=off"
    ),
    "arm64": Guest("6.1-arm64", f"{CORE} cycles listing", cpu="neoverse-n1"),
    "5.10": Guest("5.10", f"{CORE} wall btf"),
    "6.1": Guest("6.1", f"cgroup_v1 {CORE} lockdown"),
    "6.12": Guest("6.12", f"{CORE} namespace hidden rate"),
    "newest": Guest("newest", f"{CORE} clock"),
    "64-cpus": Guest("6.1", "crowd", smp="64"),
    "160-possible-cpus": Guest("6.1", "offline hotplug", smp="3,maxcpus=160"),
}


class Results:
    def __init__(self, guest, folder):
        self.kernel, self.folder = guest.kernel, folder

    def read(self, name):
        return (self.folder / name).read_text()

    def output(self, name):
        assert self.read(f"{name}.status") == "0\n", self.read(f"{name}.err")[-3000:]
        return self.read(f"{name}.out")

    def recording(self, name):
        text = self.output(name)
        return Recording.checked(text, self.read(f"{name}.json"), self.read(f"{name}.err"))

    def refusal(self, name):
        assert self.read(f"{name}.status") == "1\n"
        (line,) = self.read(f"{name}.err").splitlines()
        return line


def fetch(kernel):
    return unpacked(kernel, *KERNELS[kernel])


def boot(guest, userland, scratch):
    kernel, (qemu, console) = fetch(guest.kernel), QEMU[guest.arch]
    (image,) = kernel.rglob("vmlinuz*")
    cases = ",".join(guest.cases.split())
    sh(
        *[*qemu.split(), "-cpu", guest.cpu, "-smp", guest.smp, "-m", 2048],
        *["-accel", "tcg,thread=single", *guest.clock],
        *["-nic", "none", "-nodefaults", "-display", "none", "-no-reboot"],
        *["-kernel", image, "-initrd", make_initramfs(userland, kernel, scratch)],
        *["-append", f"console={console} panic=-1 quiet cryptomgr.notests cases={cases}"],
        *["-serial", f"file:{scratch}/console"],
        timeout=1800,
    )
    (scratch / "initramfs").unlink()
    said = (scratch / "console").read_text(errors="replace").split("=====")
    assert len(said) == 3, said[0]
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(said[1]))) as results:
        results.extractall(scratch / "out")
    return Results(guest, scratch / "out")
