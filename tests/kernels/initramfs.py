"""What a guest boots into: stacktally, the workloads and their libraries."""

import lzma
import os
import re
import shutil
from pathlib import Path

from harness import BUILD, ROOT, STACKTALLY
from harness.java import SOURCES, Jdk
from harness.node import build_tour
from harness.programs import WORKLOADS, compile_to, sh
from kernels.emulator import unpacked
from kernels.languages import add_languages

MODULES = ["brd", "overlay", "loop", "squashfs"]
SDT_HEADERS = "/usr/include/x86_64-linux-gnu"  # the same for every architecture
SYSROOT = ROOT / "build/sysroot-arm64"


class Amd64:
    """This machine's own programs."""

    arch, triplet, compiler, stacktally = "amd64", "x86_64-linux-gnu", "gcc", STACKTALLY
    usual = ()

    def __init__(self):
        self.roots, self.flags = [Path("/")], []

    def build_with_musl(self, path):
        return compile_to(path, "shapes.c", "-static", compiler="musl-gcc")

    def jmods(self, jdk):
        return jdk.bin.parent / "jmods"


class Arm64:
    """The workloads sign their return addresses, where the CPU can."""

    arch, triplet, compiler = "arm64", "aarch64-linux-gnu", "aarch64-linux-gnu-gcc-12"
    stacktally = BUILD / "arm64/stacktally"
    usual = ("-fno-omit-frame-pointer",)  # as distributions build

    def __init__(self):
        packages = ["busybox-static", "python3-minimal", "musl-dev", "linux-perf"]
        self.roots = [SYSROOT, unpacked("userland-arm64", "bookworm", "arm64", *packages)]
        self.flags = [f"--sysroot={SYSROOT}", "-mbranch-protection=standard"]

    def build_with_musl(self, path):
        headers, lib = (self.roots[1] / f"usr/{x}/aarch64-linux-musl" for x in ("include", "lib"))
        own = ["-static", "-nostdlib", "-nostdinc", f"-isystem{headers}", *self.flags]
        parts = [lib / name for name in ("crt1.o", "crti.o", "libc.a", "crtn.o")]
        return compile_to(path, "shapes.c", *own, *parts, "-lgcc", compiler=self.compiler)

    def jmods(self, jdk):
        folder = unpacked("jdk-arm64", "bookworm", "arm64", f"openjdk-{jdk.major}-jdk-headless")
        self.roots.append(folder)
        return next(folder.glob("usr/lib/jvm/java-*-openjdk-arm64/jmods"))


class Userland:
    def __init__(self, system, scratch):
        self.system, self.scratch, self.root = system, scratch, scratch / "root"
        for folder in ("bin", "work", "proc", "sys", "dev", "tmp", "lib"):
            (self.root / folder).mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("init.sh"), self.root / "init")
        self.add(self.find("bin/busybox"), "bin/busybox")
        (self.root / "bin/sh").symlink_to("busybox")
        self.add(system.stacktally, "work/stacktally")
        sh("llvm-strip", self.root / "work/stacktally")
        if system.arch == "arm64":
            self.add(self.find("usr/bin/perf"), "work/perf")
        stats = Path(__file__).with_name("verifier_stats.c")
        self.add(
            self.compile("stats", stats, "-shared", "-fPIC", "-D_GNU_SOURCE"),
            "work/verifier_stats.so",
        )
        self.add_workloads()
        self.add_python()
        self.add_images()
        shutil.copy("/sys/kernel/btf/vmlinux", self.root / "work/other.btf")
        self.archive = pack(self.root)

    def find(self, *places):
        paths = (root / place for root in self.system.roots for place in places)
        return next(path for path in paths if path.exists())

    def add(self, path, place):
        if (self.root / place).exists():
            return
        (self.root / place).parent.mkdir(exist_ok=True)
        shutil.copy(path, self.root / place)
        headers, triplet = sh("readelf", "-dl", path), self.system.triplet
        for loader in re.findall(r"interpreter: /(.*)]", headers):
            self.add(self.find(loader), loader)
        for name in re.findall(r"Shared library: \[(.*)]", headers):
            self.add(self.find(f"usr/lib/{triplet}/{name}"), f"lib/{name}")

    def compile(self, name, source, *flags):
        flags = [*flags, *self.system.flags]
        return compile_to(self.scratch / name, source, *flags, compiler=self.system.compiler)

    def add_workloads(self):
        for name in ("shapes", "sleeper", "waiter", "probed"):
            self.add(self.compile(name, f"{name}.c"), f"work/{name}")
        self.add(self.compile("caller", "caller.c", "-idirafter", SDT_HEADERS), "work/caller")
        self.add(self.compile("hoarder", "hoarder.c", "-fno-builtin"), "work/hoarder")
        self.add(self.compile("stub_loop", "stub_loop.c", "-Wl,-z,lazy"), "work/stub_loop")
        self.add(self.compile("jitter", "jitter.c", *self.system.usual), "work/jitter")
        burner = self.compile("burner", "split.c")
        ticker = self.compile("ticker", Path(__file__).with_name("ticker.c"))
        for name in ("burner", "outsider"):
            self.add(burner, f"work/{name}")
        for name in ("ticker", "tocker"):
            self.add(ticker, f"work/{name}")
        bare = [*self.system.usual, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
        self.add(self.compile("bare", "shapes.c", *bare), "work/bare")
        self.add(self.system.build_with_musl(self.scratch / "musl"), "work/musl")
        cache = BUILD / "kernels/go"
        go = {"GOARCH": self.system.arch, "CGO_ENABLED": "0", "GOCACHE": cache, "GOPATH": cache}
        sh(
            *["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", self.root / "work/gopher"],
            cwd=WORKLOADS / "gopher",
            env={**os.environ, **go, "GOPROXY": "off"},
        )

    def add_python(self):
        """With just enough of its library to start."""
        program = self.find("usr/bin/python3").resolve()
        library = f"usr/lib/{program.name}"
        self.add(program, "work/python3")
        shutil.copytree(self.find(f"{library}/encodings"), self.root / library / "encodings")
        shutil.copy(self.find(f"{library}/os.py"), self.root / library)
        (self.root / library / "lib-dynload").mkdir()

    def add_images(self):
        """Two images whose files differ in nothing but their contents."""
        for name in ("one", "two"):
            app = self.compile(f"{name}/app", "relay.c", f"-DNAME={name}")
            shutil.copy(app, self.root / "work" / name)
            image = self.root / f"work/{name}.squashfs"
            sh("mksquashfs", app.parent, image, "-all-time", 0, "-quiet")


def pack(folder):
    sh("sh", "-c", "find . | cpio --quiet -o -H newc > ../archive", cwd=folder)
    return (folder.parent / "archive").read_bytes()


def add_java(userland, root):
    """Debian's JVM, with the modules that Tour needs."""
    jdk, system = Jdk(), userland.system
    modules = ["--module-path", system.jmods(jdk), "--add-modules", "java.management"]
    sh(jdk.bin / "jlink", *modules, "--output", root / "java")
    sh("llvm-strip", "--strip-debug", root / "java/lib/server/libjvm.so")
    sh(jdk.bin / "javac", "-d", root / "tour", SOURCES / "Tour.java")
    bridge = userland.compile(
        "libbridge.so", SOURCES / "bridge.c", "-shared", "-fPIC", *jdk.headers
    )
    shutil.copy(bridge, root / "tour")
    (root / "lib").mkdir()
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        places = (f"{top}/{system.triplet}/{name}" for top in ("usr/lib", "lib"))
        shutil.copy(userland.find(*places), root / "lib")


def add_node(userland, root):
    """Debian's, which is stripped. The libraries that the guest has already are the same."""
    system = userland.system
    packages = unpacked(f"node-{system.arch}", "bookworm", system.arch, "nodejs")
    (root / "lib").mkdir(exist_ok=True)
    wanted = [Path(shutil.copy(packages / "usr/bin/node", root))]
    for path in wanted:
        for name in re.findall(r"Shared library: \[(.*)]", sh("readelf", "-d", path)):
            if not any((top / "lib" / name).exists() for top in (root, userland.root)):
                found = packages / "usr/lib" / system.triplet / name
                wanted.append(Path(shutil.copy(found, root / "lib")))
    shutil.copytree(packages / "usr/share/nodejs", root / "usr/share/nodejs")
    build_tour(root / "js", *system.flags, compiler=system.compiler)


def make_initramfs(userland, kernel, scratch, cases):
    """The kernel unpacks one archive after the other."""
    (scratch / "root/modules").mkdir(parents=True)
    for name in MODULES:
        (module,) = (kernel / "usr/lib").rglob(f"{name}.ko*")
        data = module.read_bytes()
        (scratch / f"root/modules/{name}.ko").write_bytes(
            lzma.decompress(data) if module.suffix == ".xz" else data
        )
    for case, add in (("java", add_java), ("node", add_node), ("languages", add_languages)):
        if case in cases:
            add(userland, scratch / "root")
    (scratch / "initramfs").write_bytes(userland.archive + pack(scratch / "root"))
    return scratch / "initramfs"
