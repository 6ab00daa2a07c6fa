"""Boots one of Debian's kernels under QEMU, with stacktally and the workloads in its initramfs."""

import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from harness import BUILD, STACKTALLY
from harness.programs import compile_to, sh

KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
MODULES = ["brd", "overlay", "loop", "squashfs"]


def fetch(version):
    """The unpacked kernel package. It is downloaded once, and never installed."""
    package = re.search(
        r"Depends: (linux-image-\S+)", sh("apt-cache", "depends", KERNELS[version])
    )[1]
    folder = BUILD / "kernels" / package
    if not folder.exists():
        partial = BUILD / "kernels" / f"partial-{package}"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        sh("apt-get", "-o", "APT::Sandbox::User=root", "download", package, cwd=partial)
        (archive,) = partial.glob("*.deb")
        sh("dpkg-deb", "-x", archive, partial)
        archive.unlink()
        partial.rename(folder)
    return folder


def add_program(root, path, place):
    shutil.copy(path, root / place)
    libraries = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
    for library in re.findall(r"(/\S+) \(0x", libraries):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def add_images(root, scratch):
    """Two images whose files differ in nothing but their contents."""
    for name in ("one", "two"):
        app = compile_to(scratch / name / "app", "relay.c", f"-DNAME={name}")
        shutil.copy(app, root / "work" / name)
        sh("mksquashfs", app.parent, root / "work" / f"{name}.squashfs", "-all-time", 0, "-quiet")


def add_python(root):
    """This interpreter, with just enough of its library to start."""
    add_program(root, sys.executable, "work/python3")
    library = Path(os.__file__).parent
    inside = root / library.relative_to("/")
    shutil.copytree(library / "encodings", inside / "encodings")
    shutil.copy(library / "os.py", inside)
    (inside / "lib-dynload").mkdir()


def make_initramfs(kernel, scratch):
    root = scratch / "root"
    for folder in ("bin", "work", "modules", "proc", "sys", "dev", "tmp"):
        (root / folder).mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    add_program(root, shutil.which("busybox"), "bin/busybox")
    (root / "bin/sh").symlink_to("busybox")
    add_program(root, STACKTALLY, "work/stacktally")
    for name, source in [("burner", "split.c"), ("outsider", "split.c"), ("shapes", "shapes.c")]:
        add_program(root, compile_to(scratch / name, source), f"work/{name}")
    for name in ("jitter", "sleeper"):
        add_program(root, compile_to(scratch / name, f"{name}.c"), f"work/{name}")
    add_python(root)
    add_images(root, scratch)
    for name in MODULES:
        (module,) = kernel.rglob(f"{name}.ko*")
        data = module.read_bytes()
        (root / f"modules/{name}.ko").write_bytes(
            lzma.decompress(data) if module.suffix == ".xz" else data
        )
    sh("sh", "-c", "find . | cpio --quiet -o -H newc > ../initramfs", cwd=root)
    return scratch / "initramfs"


def boot(version, scratch):
    """Runs init.sh, and gives the folder of its results."""
    kernel = fetch(version)
    (image,) = kernel.rglob("vmlinuz*")
    machine = "-M pc -cpu qemu64 -accel tcg,thread=multi -smp 2 -m 1024 -nic none -nodefaults -display none -no-reboot"
    sh(
        *["qemu-system-x86_64", *machine.split(), "-kernel", image],
        *["-initrd", make_initramfs(kernel, scratch), "-append", "console=ttyS0 panic=-1 quiet"],
        *["-serial", f"file:{scratch}/console", "-serial", f"file:{scratch}/results"],
        timeout=600,
    )
    assert (scratch / "results").stat().st_size, (scratch / "console").read_text()
    with tarfile.open(scratch / "results") as results:
        results.extractall(scratch / "out")
    return scratch / "out"
