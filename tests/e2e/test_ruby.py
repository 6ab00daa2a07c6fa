"""Ruby's frames. RUBIES lists the interpreters to test; `make check-rubies` sets it."""

import collections
import re

import pytest

from harness.agent import Agent, sum_of
from harness.consumers import go_pprof
from harness.folded import Folded, margin
from harness.programs import compile_to, sh
from harness.ruby import SOURCES, TOUR, Ruby, line_of, rubies, without_class
from harness.run import record, stacktally

RUBIES = rubies()
MODES = [(ruby, jit) for ruby in RUBIES for jit in (False, True) if ruby.has_yjit or not jit]
each_ruby = pytest.mark.parametrize("ruby", RUBIES, ids=str)
each_mode = pytest.mark.parametrize(
    ("ruby", "jit"), MODES, ids=[f"{ruby}{'-yjit' * jit}" for ruby, jit in MODES]
)
# In pprof's text: the tour's code, Ruby's own, or a C function. YJIT's leaf may have no line.
PLACE = r"(.*) \S+\.rb:(\d+)|(.*) <internal:\w+>:\d+|([A-Z]\w*#\S+)|(Object#spin) \S+"
SPIN = "Object#spin"
SHOP = "Trade.begin", "Trade::Shop.open", "Trade::Shop#größe_λ", "Trade::Greeting#greet"


def repeating(case):
    return f"Tour#{case}", "Object#repeat", f"block in Tour#{case}"


def assert_chain(folded, *chain, least=100):
    found = folded.through(chain[-1])
    assert found.total > least and found.share(*chain) >= 0.98 and found.whole >= 0.98, folded
    assert not found.frames & {"[interpreted]", "[jit]"}, found
    return found


def test_warning_is_given_once_for_an_unknown_version(program):
    run = record("--", program("split.c", "-rdynamic", SOURCES / "future.c"), 0.3)
    assert len(run.warnings) == 1 and "Ruby 9.9 " in run.warnings[0]
    assert run.folded.share("main") > 0.5 and run.folded.whole > 0.98


@each_mode
def test_chain_shares_and_lines(ruby, jit, tmp_path):
    run = ruby.record("split", 0.6, "-o", tmp_path / "p.pb.gz", jit=jit)
    heavy = assert_chain(run.folded, "<main>", *repeating("split"), "Trade::Shop#heavy")
    light = assert_chain(run.folded, "<main>", *repeating("split"), "Trade::Shop#light", least=50)
    total = heavy.total + light.total
    assert heavy.total / total == pytest.approx(0.75, abs=margin(0.75, total))
    assert {stack[1] for stack in heavy.without("[truncated]").stacks} == {"_start"}
    assert not run.warnings and not [f for f in heavy.frames if re.match("(rb_)?vm_", f)]

    lines = go_pprof(tmp_path / "p.pb.gz", "-lines")
    assert lines[f"block in Tour#split {TOUR}:{line_of('the heavy call')}"][0] >= heavy.total
    if not jit:
        assert lines[f"{SPIN} {TOUR}:{line_of('the hot line')}"][0] > 0.95 * total


@each_ruby
def test_names_of_classes_and_modules_survive_exit(ruby):
    folded = ruby.record("names", 0.4, ends=True).folded
    assert_chain(folded, "<main>", *repeating("names"), *SHOP, least=40)
    for caller in ("hidden", "block in <class:Shop>"):
        assert_chain(folded, *repeating("names"), caller, least=40)


@each_ruby
def test_stripped_library(ruby, tmp_path):
    """Debian's is stripped anyway, and conda-forge's are not."""
    sh("strip", "-o", tmp_path / "stripped", ruby.library)
    script = 'mount --bind "$0" "$1" && shift && exec "$@"'
    mounted = ["unshare", "--mount", "sh", "-c", script, tmp_path / "stripped", ruby.library]
    run = ruby.record("blocks", 0.3, prefix=mounted)
    assert_chain(run.folded, *repeating("blocks"), "Hash#each_pair")
    assert not run.warnings


def callers_of_spin(profile):
    """Root first, each as a name and, if it is the tour's, a line."""
    text = sh("go", "tool", "pprof", "-traces", "-lines", "-sample_index=0", profile)
    stacks = collections.Counter()
    for trace in re.split(r"-+\+-+\n", text)[1:-1]:
        count, frames = re.search(r"^ *(\d+)   (.*)", trace, re.M | re.S).groups()
        frames = [frame.strip() for frame in frames.splitlines()]
        places = [re.fullmatch(rf"{PLACE}|(\[interpreted]).*", frame) for frame in frames]
        calls = [
            (at[1] or at[3] or at[4] or at[5] or at[6], at[2]) for at in reversed(places) if at
        ]
        names = [name for name, _ in calls]
        if SPIN in names and "[truncated]" not in trace:
            stacks[tuple(calls[: names.index(SPIN)])] += int(count)
    return stacks


@each_mode
@pytest.mark.parametrize("case", ["names", "blocks", "fibers"])
def test_stacks_are_those_of_caller_locations(ruby, jit, case, tmp_path):
    """A backtrace gives Ruby's own methods their callers' line. Before 3.4 it has no classes."""
    run = ruby.record(case, 0.3, "-o", tmp_path / "p.pb.gz", jit=jit, WITNESS="1")
    theirs = [[at.split("|")[::2] for at in line.split(";")] for line in run.said]
    spell = without_class if ruby.version < "3.4" else str

    def is_same(ours, backtrace):
        return len(ours) == len(backtrace) and all(
            name == "[interpreted]" or (spell(name) == label and line in (None, number))
            for (name, line), (label, number) in zip(ours, backtrace, strict=True)
        )

    ours = callers_of_spin(tmp_path / "p.pb.gz")
    # A frame whose page the kernel has taken away has its place, but no name.
    unnamed = sum(count for stack, count in ours.items() if ("[interpreted]", None) in stack)
    assert ours.total() > 150 and unnamed <= 0.02 * ours.total()
    assert not [stack for stack in ours if not any(is_same(stack, each) for each in theirs)], theirs


@pytest.mark.alone
def test_shares_agree_with_stackprof():
    """On one run. stackprof's timer goes by the kernel's tick, as do turns on a shared CPU."""
    run = Ruby("/usr/bin/ruby").record("split", 2, STACKPROF="1")
    rows = [line.split(" ", 1) for line in run.said]
    theirs, ours = {name: int(count) for count, name in rows}, run.folded.through("Tour#split")
    total = theirs["Tour#split"]
    assert total > 50
    for name in ("Trade::Shop#heavy", "Trade::Shop#light", SPIN):
        allowed = margin(0.75, total) + margin(0.75, ours.total)
        assert ours.share(name) == pytest.approx(theirs[name] / total, abs=allowed)


@each_mode
def test_native_frames_stand_in_call_order(ruby, jit, tmp_path):
    """Many samples meet a run just as it begins or ends, which must not shift the others."""
    bridge = compile_to(tmp_path / "bridge.so", SOURCES / "bridge.c", "-shared", "-fPIC")
    folded = ruby.record("bridge", 0.8, jit=jit, BRIDGE=str(bridge)).folded
    chain = *repeating("bridge"), "Bridge.cross", "cross", "call_back"
    inner = assert_chain(folded, *chain, "block (2 levels) in Tour#bridge", least=400)
    assert not inner.without("[truncated]").without(*chain, "block (2 levels) in Tour#bridge")
    pong = "Tour#ping", "Hash#each_value", "block in Tour#ping", "Tour#pong"
    assert_chain(folded, *pong, least=50)


@each_ruby
def test_c_method_stands_inside_the_native_frames_that_call_it(ruby, tmp_path):
    bridge = compile_to(tmp_path / "bridge.so", SOURCES / "bridge.c", "-shared", "-fPIC")
    folded = ruby.record("relays", 0.6, BRIDGE=str(bridge)).folded
    chain = "Bridge.relay", "relay", "Bridge.cross", "cross", "call_back"
    assert_chain(folded, *chain, "block (2 levels) in Tour#relays", least=30)
    comparing = folded.through("qsort_r").through("Array#<=>")
    assert comparing.total > 30, folded
    assert all(stack.index("qsort_r") < stack.index("Array#<=>") for stack in comparing.stacks)


@each_mode
def test_exceptions(ruby, jit):
    folded = ruby.record("rescues", 0.4, jit=jit).folded
    assert_chain(folded, "<main>", *repeating("rescues"))


@each_ruby
def test_threads_with_and_without_the_lock(ruby):
    folded = ruby.record("threads", 0.4).folded
    assert_chain(folded, "block in Tour#threads", *repeating("split"))
    deflating = folded.through("deflate")
    assert deflating.total > 100 and deflating.share(*repeating("squeeze")) >= 0.98, folded
    assert deflating.share("Zlib::Deflate.deflate") >= 0.98 and not deflating.through("<main>")


@each_ruby
def test_ractors(ruby):
    folded = ruby.record("ractors", 0.3).folded
    assert_chain(folded, "block in Tour#ractors", *repeating("count"), "Integer#times")


@each_mode
def test_forks_have_their_own_names_from_the_start(ruby, jit):
    folded = ruby.record("forks", 0.15, jit=jit).folded
    workers = [folded.through(f"Tour#worker_{number}", SPIN) for number in range(4)]
    assert all(worker.total > 75 for worker in workers), folded
    spinning = folded.through(SPIN)
    assert spinning.whole >= 0.98 and spinning.share("<main>", "Tour#forks") >= 0.98, spinning


@each_ruby
def test_reused_addresses_get_no_old_names(ruby):
    folded = ruby.record("churn", 1).folded.through(SPIN)
    callers = {stack[stack.index(SPIN) - 1] for stack in folded.stacks}
    assert len(callers) > 60
    assert all(re.fullmatch(r"Kind(\d+)#run\1", caller) for caller in callers), callers
    assert max(folded.through(caller).total for caller in callers) < 0.1 * folded.total


@each_ruby
def test_deep_stacks(ruby):
    folded = ruby.record("deep", 0.2).folded
    assert_chain(folded, "<main>", *repeating("deep"), *["Tour#descend"] * 501, SPIN)
    folded = ruby.record("too_deep", 0.2).folded.through(SPIN)
    assert folded.total > 100 and folded.whole == 0
    assert folded.share(*["Tour#descend"] * 1000, SPIN) >= 0.98


@each_ruby
def test_sleeping_threads_and_check(ruby):
    with ruby.waiting("sleepers", 0) as process:
        process.stdin.close()
        process.stdout.readline()
        run = record("--off-cpu", "-d", 1, "-p", process.pid, rate=())
        said = stacktally("check", "-p", process.pid).stdout
    for caller in ("Tour#sleepers", "block in Tour#sleepers"):
        found = run.folded.through(caller, "Tour#nap", "Kernel#sleep")
        assert found.total > 0.9 * run.stats["duration_ns"] / 1000, run.folded
    assert f"runs Ruby {ruby.version}, whose functions get names" in said


@each_ruby
def test_every_interval_has_its_names(ruby, tmp_path):
    with ruby.waiting("names", 600) as process:
        process.stdin.close()
        with Agent(tmp_path, "-p", process.pid) as agent:
            agent.wait_for("dumps_total", 3)
            agent.finish()
    for path in agent.files()[1:-1]:
        assert_chain(Folded.parse(path.read_text()), "<main>", *repeating("names"), least=0)
    assert "[interpreted]" not in sum_of(agent.files()).frames
