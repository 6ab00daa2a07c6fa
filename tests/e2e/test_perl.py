"""Perl with no flags. PERLS names other builds than Debian's."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from harness.consumers import go_pprof
from harness.folded import ENTRIES, margin
from harness.perl import OLDEST_MINOR, SOURCES, Perl, perls, scripted, told
from harness.programs import sh
from harness.run import record, running, stacktally

PERLS = perls()
VISIT = "<main>", "main::visit"
CASES = "shares", "deep", "sorting", "multicall", "evals", "pattern", "deferring", "magic", "names"

KNOWN = [perl for perl in PERLS if perl.minor >= OLDEST_MINOR]
WAYS = [(p, "forks") for p in KNOWN] + [(p, "threads") for p in KNOWN if p.config("useithreads")]

each_perl = pytest.mark.parametrize("perl", KNOWN, ids=str)


def writing_to(path, *command):
    return ["sh", "-c", 'exec "$@" >"$0"', path, *command]


@each_perl
def test_stacks_and_lines_are_those_of_caller(perl, folder, tmp_path):
    said, path, tour = tmp_path / "caller", tmp_path / "p.pb.gz", perl.tour(folder)
    run = record("-o", path, "--", *writing_to(said, *tour, 0.25, *CASES, "xs"))
    assert run.folded.through("main::visit").whole > 0.98 and not run.warnings
    expected = list(told(said.read_text()))
    spinning = run.folded.through("main::spin").without("[truncated]")
    found = {scripted(stack[: stack.index("main::spin")]) for stack in spinning.stacks}
    assert found == {tuple(name for name, _, _ in stack) for stack in expected}
    assert {stack[1] for stack in spinning.stacks} <= ENTRIES
    assert not [frame for frame in spinning.frames if frame.lower().startswith("perl")]

    lines, totals = go_pprof(path, "-lines"), go_pprof(path)
    calls = {f"{name} {file}:{line}" for stack in expected for name, file, line in stack}
    assert calls <= lines.keys()
    source = (SOURCES / "tour.pl").read_text().splitlines()
    hot = next(number for number, line in enumerate(source, 1) if line.endswith("# spin"))
    assert lines[f"main::spin {tour[1]}:{hot}"][0] > 0.8 * totals["main::spin"][0]

    shares = spinning.through("main::shares")
    assert shares.share("main::heavy") == pytest.approx(0.75, abs=margin(0.75, shares.total))


@each_perl
def test_native_and_kernel_frames_stand_in_call_order(perl, folder):
    folded = record("--", *writing_to("/dev/null", *perl.tour(folder), 0.4, "xs", "system_calls"))
    spinning = folded.folded.through("main::spin").without("[truncated]")
    bridge = "cross", "call_back"
    assert spinning.total > 100 and spinning.share(*VISIT, "main::xs", *bridge, "main::outer") == 1
    assert spinning.share("main::__ANON__", "main::inner", *bridge, "main::light") == 1
    assert not spinning.through("main::outer", "main::__ANON__"), "List::Util::first is between"
    assert folded.folded.through(*VISIT, "main::system_calls").through("vfs_read").total > 100


@each_perl
def test_callback_of_a_native_method_is_not_put_before_it(perl, folder):
    """relay() calls the method cross() through the loop, which leaves no context."""
    run = record("--", *writing_to("/dev/null", *perl.tour(folder), 0.3, "xs_method"))
    spinning = run.folded.through("main::spin")
    chain = "[truncated]", *VISIT, "main::xs_method", "main::light", "main::spin"
    assert spinning.total > 100 and spinning.share(*chain) > 0.98, spinning
    assert not spinning.through("cross")
    assert run.stats["truncated"]["interpreter_state"] > 0.9 * spinning.total


def test_stripped_perl_with_list_util_linked_in(tmp_path):
    static = "-s", "-rdynamic", "-Wl,-Bstatic", "-lperl", "-Wl,-Bdynamic", "-lm", "-lcrypt"
    perl = Perl("/usr/bin/perl").compile(tmp_path / "linked", "linked.c", *static)
    script = "sub spin { 1 for 1 .. 1e5 } List::Util::first(sub { spin() }) while (times)[0] < 0.4"
    folded = record("--", perl, "-e", script).folded
    assert folded.total > 100 and folded.whole > 0.98
    assert folded.share("<main>", "main::__ANON__", "main::spin") > 0.8, folded


@pytest.mark.parametrize(("perl", "way"), WAYS, ids=str)
def test_each_worker_has_its_own_stack(perl, way, folder):
    command = writing_to("/dev/null", *perl.tour(folder), 0.4, way, "shares", "names")
    spinning = record("--group-by", "tid", "--", *command).folded.through("main::spin")
    shares, names = (spinning.through("main::visit", f"main::{c}") for c in ("shares", "names"))
    assert min(shares.total, names.total) > 50 and spinning.whole > 0.98, spinning
    assert len(shares.roots) == len(names.roots) == 1 and shares.roots != names.roots
    assert spinning.without("[truncated]").share(*VISIT) == (way == "forks")


@each_perl
def test_freed_sub_never_gives_its_name_to_the_next(perl, folder):
    folded = record("--", *perl.tour(folder), 0.6, "churn").folded
    stacks = ";".join(frame for stack in folded.stacks for frame in stack)
    calls = set(re.findall(r"main::(even|odd);main::plugin(\d+)", stacks))
    assert len(calls) > 20
    assert all((turn == "odd") == int(number) % 2 for turn, number in calls), calls


@each_perl
def test_pod2man(perl):
    pod = sh(perl.path, "-MPod::Man", "-e", "print $INC{'Pod/Man.pm'}")
    run = record("--", perl.path, perl.pod2man, *[pod, "/dev/null"] * 30)
    running_perl = run.folded.where(scripted)
    assert running_perl.total > 0.9 * run.folded.total and not run.warnings
    assert running_perl.without("[truncated]").without("[interpreted]").total > (
        0.98 * running_perl.total
    )
    parsing = running_perl.through("Pod::Simple::BlackBox::parse_lines").without("[truncated]")
    assert parsing.total > 100
    assert parsing.share("main", "<main>") == parsing.share("Pod::Man::parse_from_file") == 1


@each_perl
def test_sleeper_and_check(perl, folder):
    with running(*perl.tour(folder), 600, "nap", stdout=subprocess.PIPE) as napping:
        napping.stdout.readline()
        waits = record("--off-cpu", "-d", 1, "-p", napping.pid, rate=()).folded
        checks = json.loads(stacktally("check", "--json", "-p", napping.pid).stdout)["checks"]
    (check,) = [check for check in checks if check["name"] == "runtime"]
    assert check["status"] == "ok" and f"runs Perl 5.{perl.minor}" in check["detail"]
    assert waits.through(*VISIT, "main::nap").total > 500_000, waits


@each_perl
def test_layout_of_a_build_without_threads(perl, tmp_path):
    plain = perl.compile(tmp_path / "plain", "plain.c", "-rdynamic")
    run = record("-o", tmp_path / "p.pb.gz", "--", plain)
    assert run.folded.through("main", "<main>", "Shop::sell").total > 100
    assert {"<main> app.pl:7", "Shop::sell Shop.pm:21"} <= go_pprof(
        tmp_path / "p.pb.gz", "-lines"
    ).keys()


def from_the_future(folder):
    """A copy of Debian's, whose constants have their offsets in the file for addresses."""
    image = bytearray(Path("/usr/bin/perl").read_bytes())
    image[int(re.search(r"(\w+) R PL_version\n", sh("nm", "-D", "/usr/bin/perl"))[1], 16)] = 98
    (folder / "future").write_bytes(image)
    (folder / "future").chmod(0o755)
    return folder / "future"


@pytest.mark.parametrize("old", [None, *(p for p in PERLS if p.minor < OLDEST_MINOR)], ids=str)
def test_unknown_version(old, tmp_path):
    script = "sub spin { 1 for 1 .. 1e5 } spin() while (times)[0] < 0.4"
    run = record("--", old.path if old else from_the_future(tmp_path), "-e", script)
    (warning,) = run.warnings
    assert f"Perl 5.{old.minor if old else 98}" in warning and "only its native frames" in warning
    assert run.folded.through("Perl_runops_standard") and not run.folded.where(scripted)
