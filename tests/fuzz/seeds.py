"""seeds.py FOLDER: first inputs for each fuzz target, made from the tests' own workloads."""

import gzip
import json
import os
import re
import struct
import sys
import tempfile
from pathlib import Path

from beam_seed import beam_memory
from dotnet_seed import dotnet_memory
from jvm_seed import jvm_memory
from v8_seed import v8_heap

from harness import ROOT, STACKTALLY
from harness.pprof import write_weighed
from harness.programs import WORKLOADS, compile_to, go_build, sh
from harness.run import OWN_PID_NAMESPACE

STACK = 0x7F0000000000
GO_FUNCTIONS = 24


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def block(data):
    return u64(len(data)) + data


def section(path, name):
    """Its address, and then its bytes."""
    line = re.search(rf" {re.escape(name)} +\w+ +(\w+) (\w+) (\w+)", sh("readelf", "-SW", path))
    address, start, size = (int(field, 16) for field in line.groups())
    return u64(address) + path.read_bytes()[start : start + size]


def binaries():
    small = ["-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro"]
    builds = {
        "plain": ["shapes.c"],
        "dwarf": ["inlined.c", "-g"],
        "packed": ["inlined.c", "-gdwarf-4", "-gz"],
        "debug_frame": ["split.c", "-g", "-fno-asynchronous-unwind-tables"],
        "bare": ["split.c", "-s", "-fno-asynchronous-unwind-tables"],
    }
    built = {name: compile_to(Path(name), *how, *small) for name, how in builds.items()}
    built["cxx"] = compile_to(Path("cxx"), "private.cpp", "-g1", *small, compiler="g++")
    sh("objcopy", "--only-keep-debug", "bare", "mini")
    sh("xz", "mini")
    extras = ["--add-section", ".gnu_debugdata=mini.xz", "--add-gnu-debuglink=dwarf"]
    sh("objcopy", *extras, "bare", "linked")
    for path in [*built.values(), Path("linked")]:
        yield "elf", path.read_bytes()
    for path in built.values():
        yield "cfi", section(path, ".eh_frame")
        yield "code", section(path, ".text")
    yield "cfi", section(built["debug_frame"], ".debug_frame")
    yield "cfi", section(built["plain"], ".eh_frame_hdr")


def split_binaries():
    """Each holds the sections of its own .dwo or .dwp."""
    small = "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro"
    for version, split in [(4, "scattered.dwo"), (5, "scattered.dwo"), (5, "packed")]:
        sh("clang", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", WORKLOADS / "scattered.c")
        sh("clang", small, "-o", "scattered", "scattered.o")
        sh("llvm-dwp", "-o", "packed", "scattered.dwo")
        for name in re.findall(r" (\.debug_\S+)", sh("readelf", "-SW", split)):
            Path("part").write_bytes(section(Path(split), name)[8:])
            sh("objcopy", f"--add-section={name}=part", "scattered")
        yield "elf", Path("scattered").read_bytes()


def mangled():
    compile_to(Path("lambdas"), "lambdas.cpp", "-O0", compiler="g++")
    for symbol in re.findall(r" (_Z\w+)", sh("nm", "lambdas"))[::4]:
        yield "mangled", symbol.encode()
    yield "mangled", b"_Z4millITkSt8integrallQgtstT_Li1EEvS0_"
    yield "mangled", b"_RINvC4crabu7caf_dmaKce9_KRe0a22_E"
    yield "mangled", b"_ZN4crab18_$LT$a..caf$ue9$_x17h0123456789abcdefE.1"
    yield "mangled", b"_RINvMC4crabRDG_NtB3_4Ovenp4HeatTmEEL_4bakeKAh1_h2_EFUKCEuE"


def arm64_binaries():
    """Without a C library: a loop, a switch, a large frame and a dynamic one, signed and not."""
    Path("arm.c").write_text(
        "int f(void *); int g(int n) { char v[n]; return f(v) + 1; }"
        "int h(int n) { char v[9000]; while (n--) switch (f(v)) {"
        "case 0: return g(n); case 1: n--; case 2: f(0); case 3: g(1); case 5: g(2); } return 0; }"
    )
    for flags in ([], ["-mbranch-protection=standard", "-fomit-frame-pointer"]):
        sh("aarch64-linux-gnu-gcc-12", "-O2", "-nostdlib", "-shared", *flags, "arm.c", "-o", "arm")
        yield "arm64_cfi", section(Path("arm"), ".eh_frame")
        yield "arm64_code", section(Path("arm"), ".text")


def points():
    small = "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro"
    Path("versions").write_text("OLD {}; NEW {};")
    flags = ["-shared", "-nostdlib", "-Wl,--version-script=versions", small]
    yield "points", compile_to(Path("places"), "places.S", *flags).read_bytes()
    yield "points", compile_to(Path("names"), "names.cpp", small, compiler="g++").read_bytes()
    Path("choose.c").write_text(
        "static int a(int n) { return n; } static int b(int n) { return n ? a(n) : -n; }"
        'void *pick(int fast) { return fast ? a : b; } int f(int) __attribute__((ifunc("pick")));'
    )
    sh("aarch64-linux-gnu-gcc-12", "-nostdlib", "-shared", small, "choose.c", "-o", "choose")
    yield "points", Path("choose").read_bytes()
    for machine, arguments in [(62, b"8@%rdi -4@-8(%rbp) 1@$5"), (183, b"8@x0 -4@[sp, 16] 1@5")]:
        head = u64(1, machine, 1) + b"\0" + block(b"near\0")
        point = (
            b"a:b\0" + u64(1, 4096, 8192) + arguments + b"\0" + u64(1) + block(u64(4100)) + u64(0)
        )
        yield "points_answer", head + point


def index():
    """One piece, in which g() is inlined into f(); see src/binary/index.h."""
    rows, strings = struct.pack("<6I", 0, 0, 3, 8, 1, 7), b"f\0f\0a.c\0g\0g\0a.h\0"
    frames = struct.pack("<10I", 0, 1, 0, 0, 4096, 8, 6, 1, 4, 4096)
    yield "index", u64(12, 0, 64, 4096) + block(rows) + block(frames) + block(strings)


def go_table():
    """A real table is far too large to mutate well, so this keeps its first functions."""
    path = go_build(Path("gopher").absolute(), cwd=WORKLOADS / "gopher")
    table = section(path, ".gopclntab")[8:]
    text, names, _, _, values, functions = struct.unpack_from("<6Q", table, 24)
    pairs, records = b"", b""
    for index in range(GO_FUNCTIONS + 1):
        start, at = struct.unpack_from("<II", table, functions + 8 * index)
        pairs += struct.pack("<II", start, 8 * (GO_FUNCTIONS + 1) + len(records))
        records += table[functions + at : functions + at + 48]
    head = table[:8] + u64(GO_FUNCTIONS, 0, text, 72, 72, 72, 72 + 1024, 72 + 4096)
    parts = table[names : names + 1024] + table[values : values + 3072]
    for target in ("gopclntab", "go_lines"):
        yield target, u64(0) + head + parts + pairs + records


def unwind_table(kind):
    """One rule for the first KiB of a file, with a frame of 16 bytes; see src/abi/rule.h."""
    rules = bytes(16) + struct.pack("<i3h3BBBb", 16, -8, -16, 0, 1, 1, 0, kind, 7, 0)
    words = rules + struct.pack("<4I", 3, 4, 0, 1)
    return struct.pack("<4I", 2, 0, 1, len(words) // 4) + words


def walks():
    for kind in range(9):
        for code in (0x100, 0x800100):
            stack = b"".join(u64(STACK + 16 * (i + 1), code + i) for i in range(24))
            for target in ("walk", "arm64_walk"):
                yield target, u64(code, STACK, STACK) + block(unwind_table(kind)) + stack


def answers(perf_data):
    """What the parser says of a file and of its offsets; see src/binary/job.h."""
    load = u64(1) + b"\0\0" + block(unwind_table(3)) + block(b"symbol") + block(b"")
    frames = b"".join(name + b"\0_Z1f\0f.c\0" + u64(7, 3) for name in (b"inner", b"outer"))
    names = b"\0" + b"".join(u64(0x1000 + i, 0x1000, 2) + frames for i in range(12))
    return block(load) + block(names) + perf_data


def recordings():
    program = compile_to(Path("split"), "split.c", "-g", "-fno-omit-frame-pointer")
    lean = ["--no-bpf-event", "--no-buildid-cache", "--synth=no", "-e", "cpu-clock:u", "-F", 199]
    kinds = [["-g"], ["--call-graph", "dwarf,256"], ["-z", "-g"], ["--buildid-mmap", "-d", "-W"]]
    for flags in kinds:
        sh("perf", "record", "-q", "-o", "perf.data", *lean, *flags, "./split", 0.03)
        yield "perf_data", Path("perf.data").read_bytes()
        yield "answer", answers(Path("perf.data").read_bytes())
        for fields in ([], ["-F", "+pid,+symoff,+srcline", "--header"]):
            yield (
                "perf_script",
                sh("perf", "script", "-i", "perf.data", "--no-inline", *fields).encode(),
            )
    sh("sh", "-c", 'perf record -q -o - "$@" > piped', "sh", *lean, "-g", "./split", 0.03)
    yield "perf_data", Path("piped").read_bytes()
    # A sample whose user frames come later, with the fields IP, TID and CALLCHAIN.
    attr = struct.pack("<II3Q", 1, 64, 0, 1, 0x23).ljust(64, b"\0")
    sample = u64(1, 7, 3, 2**64 - 1, 2**64 - 640, 5)
    records = [(64, attr), (9, sample), (22, u64(5, 1, 0x1000, 7)), (9, sample), (69, u64(0))]
    packed = (struct.pack("<IHH", kind, 1, 8 + len(body)) + body for kind, body in records)
    yield "perf_data", b"PERFILE2" + u64(16) + b"".join(packed)
    # As generated code, the program makes the second answer one about its map.
    path = bytes(program.absolute())
    generated = Path("piped").read_bytes().replace(path, b"//anon".ljust(len(path), b"\0"))
    yield "answer", block(b"") + block(bytes(range(2, 200))) + generated

    outputs = ["-o", "p.folded", "-o", "p.pb.gz"]
    for flags in ([], ["--annotate", "--group-by", "pid,thread"]):
        sh(STACKTALLY, "record", "-F", 199, *flags, *outputs, "--", program.absolute(), 0.05)
        folded, pprof = Path("p.folded").read_bytes(), Path("p.pb.gz").read_bytes()
        for data in (folded, gzip.compress(folded), folded.decode().encode("utf-16")):
            yield "folded", data
        yield "pprof", pprof
        yield "pprof", gzip.decompress(pprof)
        yield "wire", u64(4, 0, 5) + block(gzip.decompress(pprof)) + u64(8) + block(u64(0))
    for types in ["alloc_objects/count", "alloc_space/bytes"], ["hits/count", "a:b/nanoseconds"]:
        for ours in True, False:
            path = write_weighed(Path("p.pb.gz"), types, {"main;f": (2, 9e6, 7, 4000)}, ours=ours)
            yield "pprof", gzip.decompress(path.read_bytes())


def other_profilers():
    keys = [
        "\n    f+1\n    asm_exc_a+2\n, \n    0x7f00\n, app",
        "7,\n\t4010 f+1@a.c:3 (/bin/a)\n",
        "",
    ]
    entries = "".join(f"@{name}[{key}]: 3\n" for name in "ab" for key in keys)
    yield "bpftrace", f"Attaching 1 probe...\n{entries}@h[a]:\n[2, 4) 1 |@|\n".encode()
    maps = {"type": "map", "data": {"@": dict.fromkeys(keys, 3), "@h": {"a": [{"min": 2}]}}}
    yield "bpftrace", json.dumps(maps).encode()
    sh("node", "--cpu-prof", "--cpu-prof-name=v8", "-e", "for (let i = 0; i < 1e7; i++);")
    yield "cpuprofile", Path("v8").read_bytes()
    frame = {"functionName": "\U0001f600\n", "url": "file:///a%20b.js", "lineNumber": 1e-7}
    nodes = [{"id": 1, "callFrame": frame}, {"id": 2, "parent": 1, "hitCount": 3, "callFrame": {}}]
    yield "cpuprofile", json.dumps({"nodes": nodes, "endTime": 2.5, "x": [None, True]}).encode()


def jit_files():
    """The workload writes its map to /tmp, so it gets one of its own."""
    compile_to(Path("jitter"), "jitter.c")
    runs = "./jitter 0 map old new && cp /tmp/perf-*.map map && ./jitter 0 dump old new"
    sh(*OWN_PID_NAMESPACE, "sh", "-c", f"mount -t tmpfs tmp /tmp && {runs}")
    yield "perf_map", Path("map").read_bytes()
    yield "jitdump", next(Path().glob("jit-*.dump")).read_bytes()
    yield "perf_map", b"1000 20 JS:*parse /app/a.js:7:12\n2000 8 LazyCompile:~ node:fs:1:1\n"


def names():
    """See struct function_record. Each version's decoder starts from this Python's lines."""
    code = section.__code__
    for minor in range(9, 15):
        parts = [code.co_name.encode(), "ü.py".encode("utf-16-le"), code.co_linetable]
        head = struct.pack("<IIQII3H2B", 0, 1, 0, minor, 7, *map(len, parts), 1, 2)
        yield "function", u64(40) + head + b"".join(parts)
    parts = [b"sell", "/größe.php".encode(), b"class@anonymous\0/a.php:1$0"]
    head = struct.pack("<IIQII3H2B", 0, 4, 0, 1, 7, *map(len, parts), 1, 1)  # PHP's
    yield "function", u64(40) + head + b"".join(parts)
    symbols = ["T _stext", "T do_no_restart_syscall", "T _etext", "D init_task", "t f\t[disk]"]
    lines = (f"ffffffff8100{number}000 {rest}\n" for number, rest in enumerate(symbols))
    yield "kallsyms", "".join(lines).encode()


def runtimes():
    for major in (8, 10):
        yield "dotnet", dotnet_memory(major)
    yield from (("beam", beam_memory(boxed)) for boxed in (0, 1))
    yield "v8", v8_heap()
    for version in ("1.8.0", "17", "25"):
        for in_stub in (False, True):
            yield "jvm", jvm_memory(version, in_stub)


def configs():
    shipped = (ROOT / "src/packaging/stacktally.conf").read_text()
    yield "config", re.sub(r"^#(?=\w)", "", shipped, flags=re.M).encode()
    for name, value in re.findall(r"--([a-z-]+)( [A-Z]+)?", sh(STACKTALLY, "record", "--help")):
        yield "config", f"{name} = {'1' if value else 'true'}\n".encode()


def services():
    for seed in (
        b'{"Name": "/a", "Config": {"Labels": {"io.kubernetes.pod.name": "b"}}, "data-root": "/c"}',
        b'[{"id": "1234", "names": ["a"]}]',
        b'graphroot = "/a"\n',
        b"web-7d9f8b6c5d-x2x9k_shop_app-1234.log",
        b"/user-1.slice/a.service/kubepods-pod" + b"a" * 32 + b".slice/crio-" + b"b" * 64,
        bytes(16) + b"python3\0-uW\0x\0-m\0app\0\0",
        b"[!a]*[[:digit:]]\\?",
    ):
        yield "services", seed


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for make in (
            binaries,
            split_binaries,
            mangled,
            arm64_binaries,
            points,
            go_table,
            index,
            walks,
            recordings,
            other_profilers,
            jit_files,
            names,
            runtimes,
            configs,
            services,
        ):
            for number, (target, data) in enumerate(make()):
                (folder / target).mkdir(parents=True, exist_ok=True)
                (folder / target / f"{make.__name__}-{number}").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
