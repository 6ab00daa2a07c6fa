"""--alloc and --leaks."""

import contextlib
import os
import re
import sys

import pytest

from harness.probes import HELD, MIB, count, count_attached, gated
from harness.programs import WORKLOADS, go_build, sh
from harness.run import refusal, running, stacktally

LIBRARIES = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}
ALLOCATED = {
    **HELD,
    "half_unmapped": 2 * MIB,
    "trimmed": 4 * MIB,
    "hole_reused": 3 * MIB,
    "front_reused": 3 * MIB,
    "lodger": 2 * MIB,
    "enclosed": MIB,
    "outgrown": 30,
    "handed_on": 700,
}


@pytest.fixture(params=[*LIBRARIES, "musl", "static"])
def hoarder(request, program):
    """Its command line up to the arguments."""
    if request.param == "musl":
        return [program("hoarder.c", "-fno-builtin", compiler="musl-gcc")]
    if request.param == "static":
        return [program("hoarder.c", "-fno-builtin", "-static")]
    return ["env", f"LD_PRELOAD={LIBRARIES[request.param]}", program("hoarder.c", "-fno-builtin")]


def totals(folded, *names):
    return [folded.through(name).total for name in names]


@pytest.mark.parametrize("option, expected", [("--alloc", ALLOCATED), ("--leaks", HELD)])
def test_each_way_to_allocate(hoarder, option, expected):
    with gated(*hoarder, "kinds", 10) as process:
        run = count_attached(process, option)
    found = {name: run.folded.through("main", "kinds", name).total / 10 for name in expected}
    assert found == expected and not run.warnings
    assert not run.folded.through("kinds").truncated


@pytest.mark.parametrize("pause", [0, 400], ids=["one-sweep", "many-sweeps"])
def test_mappings_that_are_cut_and_replaced_at_random(program, pause):
    run = count("--leaks", "--", program("patchwork.c"), 3000, pause)
    held = [int(size) for size in re.search(r"^held (.*)", run.stderr, re.M)[1].split()]
    assert totals(run.folded, "first", "second", "shrunk") == held and all(held)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_leak_among_blocks_that_are_freed(program, compiler):
    command = ["--", program("hoarder.c", "-fno-builtin", compiler=compiler), "mix", 2000]
    run = count("--alloc", *command)
    assert totals(run.folded, "leaky", "tidy") == [2_000_000, 18_000_000]
    assert run.stderr.index("us longer") < run.stderr.index("sampling ")
    assert totals(count("--leaks", *command).folded, "leaky", "tidy") == [2_000_000, 0]


@pytest.mark.parametrize("option", ["--alloc", "--leaks"])
def test_small_and_large_blocks_are_sampled_alike(program, option):
    """Each size has 3.2 MB, in more blocks than can be kept."""
    run = count(option, "-c", 4096, "--", program("hoarder.c", "-fno-builtin"), "sizes", 200_000)
    small, large = totals(run.folded, "small", "large")
    assert large == 3_200_000 and small == pytest.approx(large, abs=5 * (4096 * large) ** 0.5)


@pytest.mark.xdist_group("floods")
def test_live_blocks_are_thinned_to_fit(program):
    run = count("--leaks", "--", program("hoarder.c", "-fno-builtin"), "sizes", 500_000)
    assert run.stats["samples"] < 65536 and not any(run.stats["lost"].values())
    # The limit doubles with each 2,048 blocks, and so ends below 8 MB / 1,024.
    for found in totals(run.folded, "small", "large"):
        assert found == pytest.approx(8_000_000, abs=5 * (8192 * 8_000_000) ** 0.5)


def test_exec_lets_go_of_blocks_and_is_told_of(program):
    hoarder = program("hoarder.c", "-fno-builtin")
    run = count("--leaks", "--", hoarder, "mix", 100, hoarder, "sizes", 1)
    assert totals(run.folded, "leaky", "large") == [0, 16000] and run.stats["probed_late"] == 1


def test_too_many_processes_are_refused_before_any_is_probed():
    with contextlib.ExitStack() as stack:
        pids = [str(stack.enter_context(running("sleep", 600)).pid) for _ in range(250)]
        assert "fewer processes" in refusal("record", "--leaks", "-p", ",".join(pids))


@pytest.mark.parametrize("library", LIBRARIES)
def test_cpp(program, library):
    thrower = program("thrower.cpp", compiler="g++")
    # mimalloc's operator new ends the program where it should throw.
    command = [thrower, 50, *["exhaust"] * (library != "mimalloc")]
    for option, expected in (("--alloc", [100_000, 35_000]), ("--leaks", [100_000, 0])):
        env = {
            **os.environ,
            "LD_PRELOAD": LIBRARIES[library],
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        run = count(option, "--", *command, env=env)
        assert totals(run.folded, "shop::keep", "shop::give_back") == expected, run.folded


def test_rust(tmp_path):
    sh("rustc", "-O", "-o", tmp_path / "hoarder", WORKLOADS / "hoarder.rs")
    for option, expected in (("--alloc", [100_000, 900_000]), ("--leaks", [100_000, 0])):
        folded = count(option, "--", tmp_path / "hoarder").folded
        assert totals(folded, "hoarder::leaky", "hoarder::tidy") == expected, folded


def test_python_service_whose_cache_grows():
    script = """import os
cache = {}
def remember(key): cache[key] = bytes(1000 - 33)
def render(): return len(bytes(9000 - 33))
def gate(): os.write(1, b"\\n"); os.read(0, 1)
gate()
for key in range(3000): remember(key); render()
gate()"""
    for option, share in (("--alloc", 0.1), ("--leaks", 1)):
        with gated(sys.executable, "-c", script) as process:
            folded = count_attached(process, option).folded
        kept, passing = totals(folded.through("<module>"), "remember", "render")
        assert 3_000_000 <= kept < 3_400_000, folded  # with the dictionary itself
        assert kept / (kept + passing) == pytest.approx(share, abs=0.012)


def test_go_tool_pprof_has_bytes_and_objects(program, tmp_path):
    command = ["-o", tmp_path / "p.pb.gz", "--", program("hoarder.c", "-fno-builtin"), "mix", 2048]
    for option, kind in (("--alloc", "alloc"), ("--leaks", "inuse")):
        assert stacktally("record", option, *command).returncode == 0
        for index, amount in (("-unit=kB", "2000kB"), (f"-{kind}_objects", "2048")):
            text = sh("go", "tool", "pprof", "-top", index, tmp_path / "p.pb.gz")
            (row,) = (line for line in text.splitlines() if line.endswith(" leaky"))
            assert row.split()[3] == amount, text


def test_go_is_refused_with_the_reason(tmp_path):
    grower = go_build(tmp_path / "gopher", cwd=WORKLOADS / "gopher")
    assert "heap profile" in refusal("record", "--alloc", "--", grower)


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("--alloc", "every process"),
        ("--alloc --leaks -p 1", "one of them"),
        ("--leaks -e cycles -p 1", "-e"),
        ("--leaks --dir dumps -p 1", "record -d"),
    ],
)
def test_refusals(arguments, words):
    assert words in refusal("record", *arguments.split(), status=2)


def test_diff_sees_a_leak_that_has_only_grown(program, tmp_path):
    for name, rounds in (("a", 2000), ("again", 2000), ("b", 6000)):
        command = ["--", program("hoarder.c", "-fno-builtin"), "mix", rounds]
        count("--leaks", "-o", tmp_path / f"{name}.pb.gz", *command)
    gates = [
        stacktally("diff", tmp_path / "a.pb.gz", tmp_path / f"{name}.pb.gz", "--fail-above", "50%")
        for name in ("again", "b")
    ]
    assert [gate.returncode for gate in gates] == [0, 3] and "In MiB" in gates[1].stdout
