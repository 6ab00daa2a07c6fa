"""PHP with no flags. PHPS names other builds than Debian's, which the servers always are."""

import math
import shutil
import signal
from itertools import pairwise

import pytest

from harness.agent import Agent, sum_of
from harness.clocks import wait_for_cpu
from harness.consumers import go_pprof
from harness.folded import ENTRIES, margin
from harness.php import (
    CALLS,
    CLOSURE,
    FIBERS,
    FIRST_FIBERS,
    FIRST_JIT,
    FIRST_KNOWN,
    PROBE,
    SOURCES,
    TOUR,
    VISIT,
    Php,
    apache,
    backtraces,
    defined,
    excimer_stacks,
    fpm,
    line_of,
    only,
    phps,
    settings,
    without_opcache,
)
from harness.programs import sh
from harness.run import Recorder, contained, record, record_for, running, stacktally

PHPS = phps()
KNOWN = [php for php in PHPS if php.version >= FIRST_KNOWN]

each_php = pytest.mark.parametrize("php", KNOWN, ids=str)
with_fibers = pytest.mark.parametrize(
    "php", [p for p in KNOWN if p.version >= FIRST_FIBERS], ids=str
)
TIERS = [(php, tier) for php in KNOWN for tier in ("plain", "opcache")]
TIERS += [(p, tier) for p in KNOWN for tier in ("function", "tracing") if p.version >= FIRST_JIT]


def calls_for(php):
    return CALLS + FIBERS * (php.version >= FIRST_FIBERS)


def cases_of(calls):
    return list(dict.fromkeys(each[0] for each in calls))


def assert_share(folded, expected, *calls):
    assert folded.share(*calls) == pytest.approx(expected, abs=margin(expected, folded.total))


def assert_whole(folded):
    """The JIT's code is not executable while it compiles more, so a walk stops there."""
    assert folded.whole > 0.98, folded.truncated
    assert "[interpreted]" not in folded.frames, folded.through("[interpreted]")
    assert folded.share("[jit]") < 0.01, folded.through("[jit]")


@pytest.mark.parametrize(("php", "tier"), TIERS, ids=str)
def test_stacks_from_its_start_to_its_end(php, tier):
    calls = calls_for(php)
    run = record("--", *php.command(TOUR, 0.15, *cases_of(calls), tier=tier))
    assert_whole(run.folded)
    assert not run.warnings
    whole = without_opcache(run.folded.without("[truncated]")).through("visit")
    for each in calls:
        assert whole.through(*VISIT, *each).total > 20, whole.through(each[0])
    probes = whole.through(*PROBE)
    assert sum(probes.through(*VISIT, *each).total for each in calls) == probes.total, probes
    assert {stack[1] for stack in whole.without("fibers").stacks} <= ENTRIES
    assert not {"execute_ex", "zend_call_function", "zend_execute"} & whole.frames
    assert_share(whole.through("split").through("spin"), 0.75, "heavy")
    assert whole.through("kernel").share("vfs_read") > 0.5
    assert whole.through("regex").share("php_pcre_match_impl") > 0.5


@each_php
def test_calls_and_their_lines_are_those_of_debug_backtrace(php, tmp_path):
    cases = [case for case in cases_of(calls_for(php)) if case not in ("deep", "regex", "kernel")]
    traces = backtraces(sh(*php.command(TOUR, 0.001, "oracle", *cases)))
    path = tmp_path / "p.pb.gz"
    folded = record("-o", path, "--", *php.command(TOUR, 0.15, *cases)).folded
    lines, totals = go_pprof(path, "-lines"), go_pprof(path)
    assert len(traces) >= 5
    for trace in traces:
        assert folded.through("tour.php", *(name for name, _ in trace), "spin").total > 10, trace
        for (caller, _), (_, line) in pairwise([("tour.php", 0), *trace]):
            assert not line or lines[f"{caller} {TOUR}:{line}"][0] > 10, (caller, line, lines)
    assert lines[f"spin {TOUR}:{line_of('// spin')}"][0] > 0.98 * totals["spin"][0]


@pytest.mark.parametrize("php", [php for php in KNOWN if php.has_xml], ids=str)
def test_library_stands_between_its_caller_and_its_callback(php):
    found = record("--", *php.command(TOUR, 0.3, "library")).folded.through(*PROBE)
    order = "library", "xml_parse", "xmlParseChunk", "opened", "array_map", "mapped", *PROBE
    assert found.total > 100 and only(found, order.__contains__).share(*order) == 1, found


@each_php
def test_internals_show_a_loop_for_each_run(php):
    command = php.command(TOUR, 0.2, "callbacks")
    found = record("--runtime-internals", "--", *command).folded.through(*PROBE)
    inner = "zend_call_function", "execute_ex", "mapped", *PROBE
    order = "zend_execute", "execute_ex", *VISIT, "callbacks", "array_map", *inner
    assert found.total > 100 and only(found, order.__contains__).share(*order) == 1, found


@with_fibers
def test_fibers_that_only_switch_never_get_each_others_frames(php):
    whole = record("--", *php.command(TOUR, 0.5, "switches")).folded.without("[truncated]")
    inside = whole.through("bounce")
    assert inside.total > 20 and not {stack[1] for stack in inside.stacks} & ENTRIES, inside
    assert not whole.through("switches").where(lambda stack: stack[1] == "make_fcontext")


@each_php
def test_stack_that_is_too_deep_keeps_its_leaf(php):
    found = record("--", *php.command(TOUR, 0.2, "abyss")).folded.through(*PROBE)
    assert found.total > 50 and found.share("[truncated]", *["descend"] * 1021, *PROBE) == 1, found


@each_php
def test_freed_function_never_gives_its_name_to_the_next(php):
    folded = record("--", *contained(*php.command(TOUR, 0.4, "churn"))).folded
    for name in ("even", "odds"):
        found = folded.through(f"{name}_work")
        assert found.total > 50 and found.share(f"class@anonymous::{name}", f"{name}_work") == 1


@pytest.mark.parametrize("tier", ["opcache", "tracing"])
@pytest.mark.parametrize("server", [fpm, apache])
def test_workers_that_serve_one_request_each(server, tier, cgroup, folder):
    script = folder / TOUR.name
    shutil.copy(TOUR, script)
    with (
        server(cgroup, folder, settings(tier), requests_per_worker=1) as request,
        Recorder("--cgroup", cgroup.path) as recorder,
    ):
        for _ in range(4):
            request(script, "0.05+split+names+generators+regex")
        run = recorder.finish(signal.SIGINT)
    assert_whole(run.folded)
    assert not run.warnings
    folded = without_opcache(run.folded)
    for calls in CALLS:
        if calls[0] in ("split", "generators", "regex") or CLOSURE in calls:
            assert folded.through(*VISIT, *calls).total > 30, folded
    # Nothing makes a worker touch the page that has this name, unless it compiles the script.
    spellings = "__destruct", f"{{function:tour.php:{line_of('function __destruct')}}}"
    probes = folded.through("names").through(*PROBE).without("Shop\\Till::sell")
    found = sum(probes.through("names", f"Shop\\Till::{name}", *PROBE).total for name in spellings)
    assert found == probes.total > 30, probes


@pytest.mark.alone
def test_shares_are_those_of_excimer(tmp_path):
    """A thread delivers Excimer's ticks, and without a free CPU they come late and in bursts."""
    peer = tmp_path / "excimer.folded"
    prepend = f"auto_prepend_file={SOURCES}/excimer.php"
    options = defined("extension=excimer", prepend, f"user_agent={peer}")
    command = Php().command(*options, TOUR, 0.6, "split", "names", "generators")
    ours, theirs = (
        record("--", *command).folded.through("spin"),
        excimer_stacks(peer).through("spin"),
    )
    assert theirs.total > 100
    for calls in [
        ("split", "heavy"),
        ("split", "light"),
        ("Shop\\Till::sell", CLOSURE),
        ("innermost",),
    ]:
        share = ours.share(*calls)
        allowed = math.hypot(margin(share, ours.total), margin(share, theirs.total))
        assert share > 0.02 and theirs.share(*calls) == pytest.approx(share, abs=allowed)


@each_php
def test_running_process_on_and_off_the_cpu(php):
    with running(*php.command(TOUR, 600, "nap")) as process:
        wait_for_cpu(0.1, process.pid)
        said = stacktally("check", "-p", process.pid).stdout
        folded = record_for(0.1, [process.pid], "--off-cpu", "-p", process.pid, rate=()).folded
    assert f"runs PHP {php}, whose functions get names" in said
    assert folded.through(*VISIT, "nap", "usleep").through("do_nanosleep"), folded


def test_every_interval_has_its_names(tmp_path):
    with (
        running(*Php().command(TOUR, 600, "nap")) as process,
        Agent(tmp_path, "-p", process.pid) as agent,
    ):
        agent.wait_for("dumps_total", 3)
        agent.finish()
    folded = sum_of(agent.files())
    assert folded.through(*VISIT, "nap", "spin") and "[interpreted]" not in folded.frames


def assert_refused(command, version):
    run = record("--", *command)
    assert len(run.warnings) == 1 and f"PHP {version} is not" in run.warnings[0], run.warnings
    assert run.folded.share("execute_ex") > 0.5 and run.folded.whole > 0.98
    assert not {"spin", "[interpreted]"} & run.folded.frames


@pytest.mark.parametrize(
    ("old", "new", "version"),
    [
        ("By: PHP/{}", "By: PHP/9.9", "9.9"),
        # A thread-safe build has its globals in each thread's storage, and no such symbol.
        ("\0executor_globals\0", "\0executor_hidden_\0", "{} ZTS"),
    ],
    ids=["future", "ZTS"],
)
def test_unknown_build_gives_native_frames_and_one_warning(old, new, version, tmp_path):
    php, copy = Php(), tmp_path / "other"
    copy.write_bytes(php.path.read_bytes().replace(old.format(php).encode(), new.encode()))
    copy.chmod(0o755)
    assert_refused([copy, "-n", TOUR, 0.3, "split"], version.format(php))
    for old_php in set(PHPS) - set(KNOWN):
        assert_refused([old_php.path, "-n", "-r", "for ($i = 0; $i < 5e7; $i++);"], old_php)
