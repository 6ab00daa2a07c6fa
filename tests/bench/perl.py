"""Perl: how whole its stacks are in pod2man, and what they cost. `caller` samples the same run."""

import collections
import struct
import tempfile
from pathlib import Path

from runtime_cost import ROUNDS, cost_row, write_chains
from runtimes import compare_heaviest, innermost
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness.perl import perls, scripted
from harness.programs import sh
from harness.run import record

# Perl delivers a signal at the next statement or branch, which may be in another sub.
PEER = """
use Time::HiRes qw(setitimer ITIMER_PROF);
open my $log, '>', shift or die;
sub tick { my $i = 1; $i++ while ((caller $i)[3] // '') eq '(eval)'; print $log((caller $i)[3], "\\n") }
$SIG{PROF} = \\&tick;
setitimer(ITIMER_PROF, 0.004, 0.004);
END { setitimer(ITIMER_PROF, 0) }
do shift;
"""


def compare_stacks(perl, folder):
    pod = sh(perl.path, "-MPod::Man", "-e", "print $INC{'Pod/Man.pm'}")
    command = [perl.path, "-e", PEER, folder / "log", perl.pod2man, *[pod, "/dev/null"] * 100]
    folded = record("--", *command).folded.without("main::tick")
    named = folded.where(scripted).without("[interpreted]").without("[truncated]")
    print(
        f"pod2man on {perl}: {folded.total} samples, {named.total / folded.total:.2%} whole, named"
    )
    peer = collections.Counter((folder / "log").read_text().split())
    compare_heaviest(innermost(folded, scripted), peer)


def compare_cost(perl, folder):
    print(f"Microseconds in the program: median (range) of {ROUNDS} rounds")
    print(f"{'Hz':6}{'frames':10}{'Perl':20}{'native':20}ratio")
    for hertz, depth in [(99, 30), (99, 100), (999, 30)]:
        calls = "".join(f"sub f{n} {{ f{n + 1}() }}\n" for n in range(depth - 5))
        script = f"{calls}sub f{depth - 5} {{ 1 while 1 }} f0()"
        commands = [perl.path, "-e", script], write_chains(folder, depth - 2)[1]
        print(cost_row(commands, hertz), flush=True)


def main():
    syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
    for perl in perls():
        with tempfile.TemporaryDirectory() as name:
            compare_stacks(perl, Path(name))
            compare_cost(perl, Path(name))


if __name__ == "__main__":
    main()
