"""Debian's kernels under QEMU, and what a guest reports. The packages' tests use this too."""

import base64
import fcntl
import io
import subprocess
import tarfile

from harness import BUILD, ROOT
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
# The test of the timer at boot counts ticks, and panics if a busy host has held the guest up.
HASTE = "cryptomgr.notests no_timer_check"
DEADLINE = 1800


def unpacked(name, suite, arch, *packages):
    """Debian's packages, which are downloaded once and never installed."""
    folder = BUILD / "kernels" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unpack = ["env", f"INDICES={BUILD}/indices", ROOT / "src/packaging/unpack.sh"]
            sh(*unpack, suite, arch, folder, *packages, timeout=DEADLINE)
    return folder


def fetch(kernel):
    return unpacked(kernel, *KERNELS[kernel])


class Results:
    def __init__(self, kernel, folder):
        self.kernel, self.folder = kernel, folder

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


def emulate(kernel, options, parameters, scratch):
    """Runs a guest that ends by printing an archive of its results between two rows of signs."""
    qemu, port = QEMU[KERNELS[kernel][1]]
    (image,) = fetch(kernel).rglob("vmlinuz*")
    console = scratch / "console"
    try:
        sh(
            *[*qemu.split(), "-accel", "tcg,thread=single", *options],
            *["-nic", "none", "-nodefaults", "-display", "none", "-no-reboot", "-kernel", image],
            *["-append", f"console={port} panic=-1 quiet {HASTE} {parameters}"],
            *["-serial", f"file:{console}"],
            timeout=DEADLINE,
        )
    except subprocess.TimeoutExpired as error:
        raise AssertionError(console.read_text(errors="replace")) from error
    said = console.read_text(errors="replace").split("=====")
    assert len(said) == 3, said[0]
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(said[1]))) as results:
        results.extractall(scratch / "out")
    return Results(kernel, scratch / "out")
