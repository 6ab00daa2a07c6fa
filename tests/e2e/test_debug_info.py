"""Inlined functions, lines and names, from wherever a build has put them."""

import os
import re
import shutil

import pytest

from harness.folded import Folded
from harness.programs import WORKLOADS, compile_to, go_build, sh
from harness.run import record, refusal, report

INLINED = ("main", "outer", "middle", "inner")
STRANGER = 1234


def line_of(source, text):
    lines = (WORKLOADS / source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def places(profile):
    """Each location of a pprof file, as (function, file's name, line, first line) from the leaf."""
    text = sh("go", "tool", "pprof", "-raw", "-symbolize=none", profile).split("\nLocations\n")[1]
    frame = r"(\S+) (?:\S*/)?([^/\s:]+):(\d+)(?::\d+)? s=(\d+)"
    return {
        tuple((name, file, int(line), int(first)) for name, file, line, first in frames)
        for location in re.split(r"^ *\d+: 0x", text, flags=re.M)
        if (frames := re.findall(frame, location))
    }


def assert_inlined(binary, *options):
    folded = record(*options, "--", binary, 0.3).folded
    assert folded.share(*INLINED) > 0.95, folded


def assert_not_inlined(binary, *options):
    folded = record(*options, "--", binary, 0.3).folded
    assert folded.share("main", "outer") > 0.95 and not folded.frames & {"middle", "inner"}, folded


def build_split(folder, *flags, compiler="gcc", source="scattered.c"):
    """Another unit comes first, so that the sampled one's shares of the sections begin past 0."""
    folder.mkdir(exist_ok=True)
    for name, more in [("inlined.c", ["-Dmain=unused"]), (source, [])]:
        common = ["-O2", "-g", "-gsplit-dwarf", "-c", *flags, *more]
        sh(compiler, *common, WORKLOADS / name, cwd=folder)
    sh(compiler, "-o", "app", "inlined.o", source.replace(".c", ".o"), cwd=folder)
    return folder / "app"


def pack(binary, tool="llvm-dwp"):
    objects = sorted(binary.parent.glob("*.dwo"))
    sh(tool, "-o", f"{binary}.dwp", *objects)
    for path in objects:
        path.unlink()
    return binary.with_suffix(".dwp")


SPLIT = {
    "gcc": ("gcc", None, "-gdwarf-5"),
    "gcc_4": ("gcc", None, "-gdwarf-4"),
    "gcc_64_bit": ("gcc", None, "-gdwarf-5", "-gdwarf64"),
    "gcc_compressed": ("gcc", None, "-gz"),
    "gcc_type_units": ("gcc", None, "-fdebug-types-section"),
    "gcc_4_package": ("gcc", "dwp", "-gdwarf-4"),
    "clang": ("clang", None, "-gdwarf-5"),
    "clang_4": ("clang", None, "-gdwarf-4"),
    "clang_in_object": ("clang", None, "-gsplit-dwarf=single"),
    "clang_package": ("clang", "llvm-dwp", "-gdwarf-5"),
    "clang_package_sections": ("clang", "llvm-dwp", "-gdwarf-5", "-ffunction-sections"),
    "clang_4_package": ("clang", "llvm-dwp", "-gdwarf-4", "-fsplit-dwarf-inlining"),
}


@pytest.mark.parametrize("kind", SPLIT)
def test_split_dwarf(tmp_path, kind):
    compiler, packer, *flags = SPLIT[kind]
    binary = build_split(tmp_path, *flags, compiler=compiler)
    if packer:
        pack(binary, packer)
    assert_inlined(binary, "-o", tmp_path / "p.pb.gz")
    lines = {"inner": "hot line", "middle": "inner call", "outer": "middle call"}
    expected = [(name, "scattered.c", line_of("scattered.c", at)) for name, at in lines.items()]
    assert expected in [[frame[:3] for frame in place] for place in places(tmp_path / "p.pb.gz")]


@pytest.mark.parametrize("kind", ["packed", "unpacked"])
def test_split_dwarf_of_rust(tmp_path, kind):
    env = {**os.environ, "RUSTC_BOOTSTRAP": "1"}  # the option was unstable before Rust 1.65
    flags = ["-O", "-g", "-Zunstable-options", f"-Csplit-debuginfo={kind}"]
    sh("rustc", *flags, WORKLOADS / "crab.rs", cwd=tmp_path, env=env)
    folded = record("--annotate", "--", tmp_path / "crab", 2000).folded
    # The closure that the thread runs is inlined into the library's function that calls it.
    inlined = folded.where(lambda stack: any(re.match(r"crab::main::.*_\[i\]$", f) for f in stack))
    assert inlined.total > 0.9 * folded.total, folded
    assert list(tmp_path.glob("*.dwp" if kind == "packed" else "*.dwo"))


def test_split_dwarf_of_a_build_that_moved(tmp_path):
    build_split(tmp_path / "old")
    assert_inlined((tmp_path / "old").rename(tmp_path / "new") / "app")


@pytest.mark.parametrize("folder", [".", "objects"])
def test_split_dwarf_of_a_build_with_relative_paths(tmp_path, folder):
    for name in "objects", "bin":
        (tmp_path / name).mkdir()
    flags = ["-O2", "-g", "-gsplit-dwarf", f"-fdebug-prefix-map={tmp_path}=.", "-c"]
    target = os.path.relpath("objects/app.o", folder)
    sh("gcc", *flags, WORKLOADS / "scattered.c", "-o", target, cwd=tmp_path / folder)
    sh("gcc", "objects/app.o", "-o", "bin/app", cwd=tmp_path)
    assert_inlined(tmp_path / "bin/app")


@pytest.mark.parametrize("packed", [False, True])
def test_split_dwarf_under_any_name(tmp_path, packed):
    binary = build_split(tmp_path / "build", "-gdwarf-4")
    (tmp_path / "kept/deep").mkdir(parents=True)
    split = pack(binary) if packed else binary.with_name("scattered.dwo")
    kept = split.rename(tmp_path / "kept/deep/anything")
    assert_not_inlined(binary)
    assert_inlined(binary, "--debug-dir", tmp_path / "kept")
    assert_inlined(binary, "--debug-dir", kept)


def test_split_dwarf_of_another_build_is_refused(tmp_path):
    binary = build_split(tmp_path / "one")
    other = build_split(tmp_path / "other", "-Dmiddle=wrong")
    shutil.copy(other.with_name("scattered.dwo"), binary.parent)
    assert_not_inlined(binary)


def test_split_dwarf_of_a_stranger_is_refused(tmp_path):
    binary = build_split(tmp_path)
    os.chown(tmp_path / "scattered.dwo", STRANGER, STRANGER)
    assert_not_inlined(binary)


def share_dwarf(binary, folder, *flags):
    folder.mkdir()
    for name in ("one", "two"):
        shutil.copy(binary, folder / name)
    sh("dwz", "--dwarf-5", "-m", folder / "shared", *flags, folder / "one", folder / "two")
    assert ".debug_sup" in sh("readelf", "-SW", folder / "one")
    return folder / "one"


@pytest.mark.parametrize("flags", [(), ("-r",)])
def test_supplementary_file(program, tmp_path, flags):
    binary = share_dwarf(program("inlined.c", "-g"), tmp_path / "build", *flags)
    assert_inlined(binary)
    (tmp_path / "build/shared").rename(tmp_path / "anything")
    assert_not_inlined(binary)
    assert_inlined(binary, "--debug-dir", tmp_path / "anything")


def test_supplementary_file_of_cxx(program, tmp_path):
    binary = share_dwarf(program("private.cpp", "-g", compiler="g++"), tmp_path / "build")
    turn = f"main::{{lambda at line {line_of('private.cpp', 'auto turn')}}}::operator()"
    folded = record("--", binary, 0.2).folded
    assert folded.through("main", turn, "(anonymous namespace)::Mill::run").total > 150, folded


def test_supplementary_file_of_another_build_is_refused(program, tmp_path):
    binary = share_dwarf(program("inlined.c", "-g"), tmp_path / "one")
    share_dwarf(program("inlined.c", "-g", "-Dinner=wrong"), tmp_path / "other")
    shutil.copy(tmp_path / "other/shared", tmp_path / "one")
    assert_not_inlined(binary)


@pytest.mark.parametrize("given", ["kept", "kept/deep/anything"])
def test_debug_file_under_any_name(program, tmp_path, given):
    (tmp_path / "kept/deep").mkdir(parents=True)
    sh("objcopy", "--only-keep-debug", program("inlined.c", "-g"), tmp_path / "kept/deep/anything")
    sh("strip", "-o", tmp_path / "app", program("inlined.c", "-g"))
    # None of these may be taken for it, or hold up the search.
    sh("strip", "-g", "-o", tmp_path / "kept/app", program("inlined.c", "-g"))
    shutil.copy(program("split.c", "-g"), tmp_path / "kept/another")
    os.mkfifo(tmp_path / "kept/pipe")
    (tmp_path / "kept/loop").symlink_to(".")
    assert_inlined(tmp_path / "app", "--debug-dir", tmp_path / given)
    assert (
        "outer" not in record("-o", tmp_path / "p.pb.gz", "--", tmp_path / "app", 0.3).folded.frames
    )
    later = Folded.parse(report(tmp_path / "p.pb.gz", "--debug-dir", tmp_path / given))
    assert later.share(*INLINED) > 0.95


def test_debug_file_that_is_still_packed_is_refused(program, tmp_path):
    shutil.copy(program("inlined.c", "-g"), tmp_path / "app.debug")
    sh("xz", tmp_path / "app.debug")
    said = refusal("report", "--debug-dir", tmp_path / "app.debug.xz", "-")
    assert "app.debug.xz: it is no ELF file" in said


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_lambda_has_one_spelling_with_its_line(program, level):
    folded = record("--", program("lambdas.cpp", "-g", level, compiler="g++"), 0.15).folded
    spelled = {
        name: f"main::{{lambda at line {line_of('lambdas.cpp', f'auto {name}')}}}"
        for name in ("wrapped", "left", "right", "threaded", "visitor")
    }
    for name, spelling in spelled.items():
        assert folded.through(f"{spelling}::operator()").total > 100, (name, folded)
    for name in ("left", "right"):
        own = folded.through(f"{spelled[name]}::operator()")
        assert own.share(f"both<{spelled['right']}, {spelled['left']} >") == 1, own
    for name in ("wrapped", "threaded", "visitor"):
        for stack in folded.through(f"{spelled[name]}::operator()").stacks:
            assert "lambda" not in ";".join(stack[1:]).replace(spelled[name], ""), stack


@pytest.mark.parametrize("columns", [60, 2000])
def test_long_cxx_name(tmp_path, columns):
    arguments = ", ".join(f"Cell<{number}>" for number in range(columns))
    (tmp_path / "long.cpp").write_text(
        '#include "burn.h"\n'
        "template <int> struct Cell {};\n"
        "template <class...> FRAME void sum() { BURN(0.3); }\n"
        f"FRAME int main() {{ sum<{arguments}, {arguments}>(); }}\n"
    )
    compile_to(tmp_path / "long", tmp_path / "long.cpp", f"-I{WORKLOADS}", compiler="g++")
    name = f"sum<{arguments}, {arguments} >"
    folded = record("--", tmp_path / "long").folded
    named = folded.where(lambda stack: any(frame[:4096] == name[:4096] for frame in stack))
    assert named.total > 0.95 * folded.total
    assert all(frame.endswith("...") for frame in folded.frames if len(frame) > 4096)


def go_is_at_least(minor):
    return int(re.search(r"go1\.(\d+)", sh("go", "version"))[1]) >= minor


GO_BUILDS = {
    "dwarf": (False, ["-ldflags="]),
    "stripped": (False, ["-ldflags=-s -w"]),
    "stripped_pie": (False, ["-ldflags=-s -w", "-buildmode=pie"]),
    "stripped_external": (True, ["-ldflags=-s -w -linkmode=external", "-buildmode=pie"]),
}


@pytest.mark.xdist_group("go")
@pytest.mark.parametrize("build", GO_BUILDS)
def test_go_has_lines_and_inlined_functions(tmp_path, build):
    cgo, flags = GO_BUILDS[build]
    binary = go_build(tmp_path / "miller", *flags, cgo=cgo, cwd=WORKLOADS / "miller")
    folded = record("-U", "-o", tmp_path / "p.pb.gz", "--", binary, 200).folded
    assert folded.through("main.main", "main.grind", "main.sift", "main.crush"), folded

    def frame(name, text):
        first = line_of("miller/main.go", f"func {name}(") if go_is_at_least(20) else 0
        return f"main.{name}", "main.go", line_of("miller/main.go", text), first

    found = places(tmp_path / "p.pb.gz")
    if not go_is_at_least(20):  # only DWARF has first lines, and only some
        found = {tuple((*frame[:3], 0) for frame in place) for place in found}
    hot = frame("crush", "hot line"), frame("sift", "inner call"), frame("grind", "outer call")
    assert hot in found and (frame("main", "real call"),) in found, found
    if go_is_at_least(21):
        # The compiler alone reads the profile as "go build -pgo" does, and rebuilds no library.
        guided = f"-gcflags=-pgoprofile={tmp_path}/p.pb.gz -d=pgodebug=1"
        notes = sh(
            "sh",
            "-c",
            'go build -buildvcs=false -o "$@" 2>&1',
            "sh",
            binary,
            guided,
            cwd=WORKLOADS / "miller",
        )
        assert re.search(r"hot-node enabled .* func=main.sift", notes), notes
