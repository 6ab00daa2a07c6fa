"""Stacks of every shape, from every toolchain, reach the thread's entry by the right frames."""

import shutil

import pytest

from harness import ROOT
from harness.agent import Agent, sum_of
from harness.clocks import Ticks, wait_for_cpu
from harness.programs import WORKLOADS, compile_to, go_build, sh
from harness.run import record, record_for, running


def shape(program, name, *args, flags=(), compiler="gcc", seconds=0.5):
    binary = program("shapes.c", *flags, compiler=compiler)
    return record("-U", "--no-inline", "--", binary, name, seconds, *args)


def assert_always_under(folded, function, *callers):
    """`function` has most samples, and in every one exactly these callers."""
    assert folded.share(function) > 0.8, folded
    wrong = folded.through(function).without(*callers, function)
    assert not wrong, wrong
    assert not folded.through(function).truncated, folded.truncated


def test_recursion_1000_deep_is_whole(program):
    folded = shape(program, "deep", 1000).folded
    assert_always_under(folded, "leaf", "main", "deep", *["recurse"] * 1000)


def test_recursion_5000_deep_keeps_the_leaf_end(program):
    run = shape(program, "deep", 5000)
    burning = run.folded.through("leaf")
    assert burning.total > 400
    assert all(stack[1] == "[truncated]" and len(stack) == 2 + 1024 for stack in burning.stacks)
    assert run.stats["truncated"]["too_deep"] >= burning.total


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("middle", ["big_frame", "realigned"])
def test_unusual_frame_in_the_middle(program, middle, compiler):
    assert_always_under(shape(program, middle, compiler=compiler).folded, "leaf", "main", middle)


NO_TABLES = "-fno-asynchronous-unwind-tables"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("middle", ["big_frame", "growing"])
def test_loops_that_move_the_stack_pointer_without_tables(program, middle, compiler):
    flags = [NO_TABLES, "-fstack-clash-protection"]
    folded = shape(program, middle, flags=flags, compiler=compiler).folded
    assert_always_under(
        folded, "leaf", "__libc_start_main", "__libc_start_call_main", "main", middle
    )


def test_frame_that_cannot_be_inferred_is_marked(program):
    burning = shape(program, "realigned", flags=[NO_TABLES]).folded.through("leaf")
    assert {stack[1:4] for stack in burning.stacks} == {("[truncated]", "realigned", "leaf")}


def test_coroutine_ends_at_its_context(program):
    assert_always_under(shape(program, "coroutine").folded, "leaf", "__start_context", "routine")


def once_running(*command, **rate):
    """The program is running before it is sampled: a copy for userspace has only one stack."""
    with running(*command, 600) as load:
        wait_for_cpu(0.1, load.pid)
        return record_for(0.5, [load.pid], "-U", "--no-inline", "-p", load.pid, **rate).folded


@pytest.mark.parametrize("case", ["upwards", "downwards"])
def test_stack_that_has_moved(program, case):
    folded = once_running(program("elsewhere.c"), case)
    assert_always_under(folded, "leaf", "start_thread", "switching", "switch_and_call")


MOVES = ["private", "shared", "memfd", "pieces"]


@pytest.mark.parametrize(
    "how, linker", [("all", "bfd"), *((how, ld) for how in MOVES for ld in ("bfd", "lld"))]
)
def test_code_that_has_moved(program, how, linker):
    folded = once_running(program("moved.c", f"-fuse-ld={linker}"), how)
    assert_always_under(folded, "leaf", "__libc_start_call_main", "main", "moved", "middle")


@pytest.mark.parametrize("how", ["all", *MOVES])
def test_code_of_a_library_that_has_moved(program, how):
    library = program("moved.c", "-shared", "-fPIC", name="libmoved.so")
    folded = once_running(program("/dev/null", library, name="empty"), how)
    assert_always_under(folded, "leaf", "__libc_start_call_main", "main", "moved", "middle")


@pytest.mark.parametrize("how", ["other_offset", "other_open"])
def test_generated_code_between_mappings_of_a_file(program, how):
    assert_always_under(once_running(program("moved.c"), how), "leaf", "run_between", "[jit]")


def test_node_on_huge_pages():
    """A Node that cannot move its code says so and goes on."""
    script = "for (let i = 0; i < 3000; i++) JSON.parse(JSON.stringify(Array(2000).fill({ i })))"
    folded = record("-U", "--", "node", "--use-largepages=on", "-e", script).folded
    in_json = folded.where(lambda stack: any("v8::internal::Json" in frame for frame in stack))
    assert in_json.total > 0.4 * folded.total, folded
    assert in_json.share("node::Start") > 0.95 and in_json.whole > 0.95, in_json


def test_fiber_ends_at_a_dummy_return_address(program):
    burning = once_running(program("elsewhere.c"), "dummy").through("leaf")
    assert burning.total > 300
    assert {stack[1:3] for stack in burning.stacks} == {("in_fiber", "leaf")}


def test_swapcontext_between_two_stacks(program):
    folded = once_running(program("elsewhere.c"), "swaps", rate=("-F", 9999))
    swapping = folded.through("swapcontext")
    whole = swapping.without("[truncated]")
    assert whole.total > 0.7 * swapping.total > 100, swapping
    assert {stack[1] for stack in whole.stacks} == {"_start", "__start_context"}, whole


def test_boost_fiber_ends_at_its_entry(program):
    burning = record("-U", "--", program("elsewhere.c"), "fiber", 0.5).folded.through("leaf")
    assert burning.total > 400
    assert {stack[1:4] for stack in burning.stacks} == {("make_fcontext", "in_fiber", "leaf")}


def test_old_greenlet_ends_at_its_entry_and_its_switch_is_truncated(program):
    burning = record("-U", "--", program("elsewhere.c"), "greenlet", 0.3).folded.through("leaf")
    assert {stack[1 : stack.index("leaf")] for stack in burning.stacks} == {
        ("g_initialstub",),
        ("[truncated]", "g_switchstack"),
    }


def test_handler_of_a_call_through_null(program):
    folded = shape(program, "wild_call").folded.through("handler")
    assert folded.total > 300 and not folded.without("main", "wild_call", "[unknown]")
    assert not folded.truncated


def test_function_under_a_uretprobe(program):
    assert_always_under(
        record("-U", "--", program("probed.c"), 0.5).folded, "leaf", "main", "traced"
    )


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_threads_from_their_first_instruction(program, compiler):
    run = record("--", program("shapes.c", compiler=compiler), "thread_churn", 0.7)
    assert run.folded.whole > 0.995, run.folded.truncated


def test_node_is_crossed_by_its_frame_pointers():
    script = "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) }; f(39)"
    assert record("--", "node", "-e", script).folded.whole > 0.95


LIBCS = {
    "glibc": ("gcc",),
    "static": ("gcc", "-static"),
    "musl": ("musl-gcc",),
    "static_musl": ("musl-gcc", "-static"),
}


@pytest.mark.parametrize("libc", LIBCS)
@pytest.mark.parametrize("where", ["in_signal", "on_other_stack"])
def test_signal_handler(program, where, libc):
    """A running process has its tables in time, which a walk from another stack needs."""
    binary = program("shapes.c", *LIBCS[libc][1:], compiler=LIBCS[libc][0])
    with running(binary, where, 600) as load:
        folded = record_for(0.3, [load.pid], "-U", "--no-inline", "-p", load.pid).folded
    assert folded.share("handler") > 0.8
    for stack in folded.through("handler").stacks:
        at = stack.index("handler")
        assert stack[at - 4 : at - 1] == ("main", where, "interrupted")  # then the trampoline
        assert stack[1] != "[truncated]"


def test_signal_delivery_and_return(program):
    """The kernel rewrites the registers one by one, and a sample may fall in between."""
    folded = shape(program, "signal_storm").folded
    assert folded.share("main", "signal_storm") > 0.97, folded.truncated
    assert not folded.without("[truncated]").through("raise").without("main", "signal_storm")


def test_vdso(program):
    folded = shape(program, "clock_loop").folded
    assert_always_under(folded, "clock_gettime", "main", "clock_loop")
    assert folded.where(lambda stack: len(stack) > 7 and stack[6] == "clock_gettime").total > 200


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags", [(), ("-fno-omit-frame-pointer",), ("-fno-asynchronous-unwind-tables",)]
)
def test_prologues_epilogues_and_a_frameless_leaf(program, flags, compiler):
    folded = shape(program, "short_calls", flags=flags, compiler=compiler).folded
    assert folded.through("frameless")
    assert not folded.through("frameless").without("pushy", "frameless")
    assert not folded.through("pushy").without("main", "short_calls", "pushy")
    assert not folded.through("short_calls").truncated


BUILDS = {
    "bfd": ["-fuse-ld=bfd"],
    "bfd_ibt": ["-fcf-protection", "-Wl,-z,ibtplt"],
    "gold": ["-fuse-ld=gold"],
    "lld": ["-fuse-ld=lld"],
    "mold": ["-fuse-ld=mold"],
    "no_pie": ["-no-pie", "-fno-pie"],
    "one_segment": ["-Wl,-z,noseparate-code"],
}


@pytest.mark.parametrize("build", BUILDS)
def test_plt_stubs_under_each_linker(program, build):
    binary = program("stub_loop.c", "-Wl,-z,lazy", *BUILDS[build])
    folded = record("-U", "--no-inline", "--", binary, 0.3, rate=("-F", 4999)).folded
    assert folded.share("main", "through_plt", "getppid@plt") > 0.99, folded
    assert not folded.through("getppid@plt").without("main", "through_plt", "getppid@plt")


@pytest.mark.parametrize("libc", LIBCS)
@pytest.mark.parametrize("stripped", [False, True])
def test_threads_and_forks_of_each_libc(program, libc, stripped):
    binary = program("family.c", *LIBCS[libc][1:], *["-s"] * stripped, compiler=LIBCS[libc][0])
    run = record("--", binary, 0.2)
    assert run.stats["samples"] > 600
    assert run.folded.whole > 0.995, run.folded.truncated
    assert stripped or run.folded.through("second_thread", "late_child")


def test_static_pie(program):
    assert_always_under(
        shape(program, "deep", 2, flags=["-static-pie"]).folded,
        "leaf",
        "main",
        "deep",
        "recurse",
        "recurse",
    )


def test_debug_frame(program):
    """Only the declared rule can tell where this frame keeps its caller's stack pointer."""
    flags = ["-g", "-fno-asynchronous-unwind-tables", WORKLOADS / "debug_frame.S"]
    run = record("-U", "--no-inline", "--", program("relay.c", *flags, "-Dmain=relay_main"), 0.5)
    assert_always_under(run.folded, "relay_work", "main", "relay_main")


def test_no_section_headers(program, tmp_path):
    sh("llvm-objcopy", "--strip-sections", program("split.c"), tmp_path / "bare")
    run = record("--", tmp_path / "bare", 0.5)
    assert run.folded.share("__libc_start_main") > 0.99
    assert run.folded.whole > 0.995


def test_assembly_without_cfi(program):
    folded = record("-U", "--", program("bignum.c", "-lgmp"), 1).folded
    assert folded.share("main", "calculate") > 0.99, folded.truncated
    for stack in folded.through("calculate").stacks:
        below = stack[stack.index("calculate") + 1 :]
        assert not below or below[0].startswith(("__gmpz_", "clock_gettime", "_dl_runtime")), stack


@pytest.mark.parametrize("memory", ["anonymous", "memfd"])
def test_generated_code_is_crossed_by_frame_pointer(program, memory):
    run = record("-U", "--no-inline", "--", program("generated.c"), 0.5, memory)
    assert_always_under(run.folded, "callback", "main", "[jit]")


def test_32_bit_tasks_are_counted_and_their_leaf_named(program):
    split, ticks = program("split.c", "-m32"), Ticks()
    run = record("-U", "--", split, 1)
    ticks.assert_samples(run.stats["samples"], 1)
    assert run.stats["truncated"]["32_bit"] > 0.98 * run.stats["samples"]
    assert run.folded.share("[truncated]", "heavy") == pytest.approx(0.75, abs=0.06)


def test_execve_and_exit_are_kernel_only():
    run = record("--annotate", "--", "sh", "-c", "for i in $(seq 1500); do /bin/true; done")
    for call in ["load_elf_binary_[k]", "exit_mmap_[k]"]:
        inside = run.folded.through(call)
        assert inside.total > 10
        assert all(frame.endswith("_[k]") for frame in inside.frames), inside
    assert run.folded.whole > 0.98, run.folded.truncated


GO_BUILDS = {
    "pure": (False, []),
    "pie": (False, ["-buildmode=pie"]),
    "cgo": (True, []),
    "cgo_pie": (True, ["-buildmode=pie"]),
}


@pytest.mark.early
@pytest.mark.xdist_group("go")
@pytest.mark.parametrize("build", GO_BUILDS)
def test_stripped_go(build, tmp_path):
    cgo, flags = GO_BUILDS[build]
    go_build(tmp_path / "gopher", "-ldflags=-s -w", *flags, cgo=cgo, cwd=WORKLOADS / "gopher")
    folded = record("-U", "--", tmp_path / "gopher", 1.5).folded
    grinding = folded.through("main.(*mill).grind")
    assert grinding.total > 100
    assert all(stack[1] == "runtime.goexit" for stack in grinding.stacks)
    assert not grinding.without("main.work", "main.(*mill).grind")
    assert folded.whole > 0.99, folded.truncated
    if cgo:
        in_c = folded.where(
            lambda stack: "runtime.asmcgocall" in stack[:-1] and "main.foreign" in stack
        )
        assert in_c.total > 50
        assert all(stack[1] == "runtime.goexit" for stack in in_c.stacks)


@pytest.mark.xdist_group("go")
def test_growth_of_a_go_stack_is_under_its_function(tmp_path):
    go_build(tmp_path / "climber", "-ldflags=-s -w", cwd=WORKLOADS / "climber")
    copying = record("-U", "--", tmp_path / "climber").folded.through("runtime.copystack")
    whole = copying.without("[truncated]")
    assert copying.total > 100 and whole.total > 0.9 * copying.total, copying
    assert {stack[1] for stack in whole.stacks} == {"runtime.goexit"}
    assert whole.share("main.climb", "runtime.morestack", "runtime.newstack") > 0.9, whole


@pytest.mark.xdist_group("go")
def test_preemption_is_not_under_the_next_goroutine(tmp_path):
    go_build(tmp_path / "climber", "-ldflags=-s -w", cwd=WORKLOADS / "climber")
    command = ["env", "GODEBUG=asyncpreemptoff=1", "GOMAXPROCS=2", tmp_path / "climber", "stop"]
    folded = record("-U", "--", *command, rate=("-F", 4999)).folded
    preempted = folded.through("runtime.newstack").through("runtime.schedule")
    whole = preempted.without("[truncated]")
    assert whole.total > 20 and whole.total > 0.9 * preempted.total, preempted
    assert {stack[1] for stack in whole.stacks} == {"runtime.morestack"}, whole


def test_600_short_runs_of_a_new_program(program, tmp_path):
    for i in range(600):  # each copy is a file that has never been seen
        shutil.copy(program("relay.c"), tmp_path / f"brief{i}")
    run = record("--", "sh", "-c", "for p in ./brief*; do $p 0.005; done", cwd=tmp_path)
    named = run.folded.through("main", "relay_work").without("[truncated]")
    assert named.total > 0.9 * 600 * 0.005 * 999
    assert run.stats["finished_in_userspace"] >= 500
    assert run.folded.whole > 0.98, run.folded.truncated


def test_compiler_loop():
    flags = f"-O2 -D_GNU_SOURCE -I{ROOT}/src -c {ROOT}/src/unwind/cfi.c -o /dev/null"
    run = record("--", "sh", "-c", f"for i in $(seq 10); do gcc {flags}; done")
    assert run.folded.whole >= 0.98, run.folded.truncated
    assert run.folded.of("cc1").share("main", "toplev::main") > 0.9


def test_three_million_rows(tmp_path):
    functions = 1500
    pairs = ".rept 1000\npush %rax\n.cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8\n.endr\n"
    filler = "".join(f"f{i}:\n.cfi_startproc\n{pairs}ret\n.cfi_endproc\n" for i in range(functions))
    # The last function's frame is beyond what reading its code could work out.
    last = (WORKLOADS / "debug_frame.S").read_text().replace(".cfi_sections", "# ")
    (tmp_path / "rows.S").write_text(f".text\n{filler}{last}")
    binary = compile_to(tmp_path / "rows", "relay.c", "-Dmain=relay_main", tmp_path / "rows.S")
    ticks = Ticks()
    run = record("-U", "--no-inline", "--", "env", binary, 2)  # env keeps it from being preloaded
    ticks.assert_samples(run.stats["samples"], 2)
    assert run.stats["written"] == run.stats["samples"]
    assert_always_under(run.folded, "relay_work", "main", "relay_main")


def test_twenty_million_instructions_without_tables(tmp_path):
    """Only what lies beyond them runs, and the parser has a quarter of its usual memory."""
    push, move, branch, pop, ret = "53", "4889c3", "85c07500", "5b", "c3"
    function = bytes.fromhex(push + (move * 3 + branch) * 20 + pop + ret)
    (tmp_path / "code").write_bytes(function * 200_000)
    filler = f'.section .text.unlikely, "ax"\n.incbin "{tmp_path}/code"\n'
    (tmp_path / "filler.s").write_text(filler)
    flags = [NO_TABLES, tmp_path / "filler.s", "-Wl,-z,noexecstack"]
    binary = compile_to(tmp_path / "huge", "magpie.c", *flags)
    options = ["-U", "--no-inline", "-f", "folded", "--max-memory", "128M"]
    with Agent(tmp_path, *options, "--", "env", binary, 0.5) as agent:
        stats = agent.finish(None)
    assert not agent.warnings and stats["finished_in_userspace"] > 0
    assert_always_under(sum_of(agent.files()), "leaf", "__libc_start_call_main", "main")


SQL = "with recursive n(i) as (select 1 union all select i+1 from n limit 1500000) select count(distinct hex(i*i%99991)) from n"
SPEED = ["openssl", "speed", "-seconds", "1", "-bytes", "4096"]
STOCK = {
    "openssl_rsa": [*SPEED, "rsa2048"],
    "openssl_ec": [*SPEED, "ecdhp256", "ecdhx25519"],
    "openssl_hashes": [*SPEED, "sha256", "sha512", "md5"],
    "openssl_gcm": [*SPEED, "-evp", "aes-256-gcm"],
    "openssl_chacha": [*SPEED, "-evp", "chacha20-poly1305"],
    "xz": ["sh", "-c", "head -c 4000000 /usr/bin/perl | xz -T2 --block-size=2M | xz -d"],
    "perl": ["perl", "-e", 'for (1..1500000) { $h{$_ % 9973} .= "x" if "a$_" =~ /(\\d)\\1/ }'],
    "busybox": ["busybox", "dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=200000"],
    "sqlite3": ["sqlite3", ":memory:", SQL],
    "rustc": ["sh", "-c", f"for i in 1 2 3; do rustc -O --emit=obj {WORKLOADS}/crab.rs; done"],
}


@pytest.mark.parametrize("name", STOCK)
def test_stock_programs(name, tmp_path):
    """openssl goes by the wall clock, so each is repeated until it has had half a second of CPU."""
    script = (
        """while "$@" || exit; [ $(awk '{ print $16 + $17 }' /proc/$$/stat) -lt 50 ]; do :; done"""
    )
    run = record("--", "sh", "-c", script, "sh", *STOCK[name], cwd=tmp_path)
    assert run.stats["samples"] > 200
    assert run.folded.whole >= 0.99, run.folded.truncated
