"""PHP: how whole and how right its stacks are, and what they cost. Excimer samples the same runs."""

import collections
import signal
import struct
import tempfile
import time
from pathlib import Path

from runtime_cost import ROUNDS, cost_row, write_chains
from runtimes import compare_heaviest, innermost
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness.php import SOURCES, Php, excimer_stacks, fpm, settings
from harness.programs import sh
from harness.run import Cgroup, Recorder
from harness.servers import AS_NOBODY

WIKI = Path("/usr/share/mediawiki")
SECONDS = 20
PAGES = "Main_Page&action=purge", "Special:Version", "Special:RecentChanges", "Special:SpecialPages"


def install_wiki(folder):
    """Gives the script that serves it. Its settings and its database stay in `folder`."""
    folder.chmod(0o777)
    script = folder / "index.php"
    script.write_text(
        f"<?php define('MW_CONFIG_FILE', '{folder}/LocalSettings.php'); require '{WIKI}/index.php';"
    )
    options = ["--dbtype=sqlite", f"--dbpath={folder}", f"--confpath={folder}"]
    options += ["--server=http://127.0.0.1", "--scriptpath=", "--pass=for-the-benchmark"]
    sh(*AS_NOBODY, "php", WIKI / "maintenance/install.php", *options, "Wiki", "Admin", cwd=folder)
    with open(folder / "LocalSettings.php", "a") as file:
        file.write(f"$wgPingback = $wgUseInstantCommons = false; $wgCacheDirectory = '{folder}';\n")
    return script


def compare_totals(ours, theirs):
    """Excimer samples only at calls and jumps, which moves time between a function and the next."""

    def shares(folded):
        counts = collections.Counter()
        for stack, count in folded.stacks.items():
            counts.update(dict.fromkeys(stack[1:], count / folded.total))
        return counts

    here, peer = shares(ours), shares(theirs)
    gaps = sorted((abs(here[name] - share), name) for name, share in peer.items() if share > 0.05)
    print(
        f"  with their callees, the {len(gaps)} functions above 5% differ by "
        f"{gaps[len(gaps) // 2][0]:.1%} in the median, and by {gaps[-1][0]:.1%} in {gaps[-1][1]}"
    )


def compare_stacks(script, tier, requests_per_worker):
    peer, prepend = script.with_name("excimer.folded"), script.with_name("excimer.php")
    prepend.write_text((SOURCES / prepend.name).read_text())
    options = [*settings(tier), f"auto_prepend_file={prepend}", f"user_agent={peer}"]
    with Cgroup() as cgroup, fpm(cgroup, script.parent, options, requests_per_worker) as request:

        def browse():
            for page in PAGES:
                request(script, f"title={page}")

        browse()
        peer.unlink()
        with Recorder("--cgroup", cgroup.path) as recorder:
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                browse()
            folded = recorder.finish(signal.SIGINT).folded
    theirs = excimer_stacks(peer)
    known = theirs.frames
    # Truncated stacks count as PHP's, since they may have lost its frames.
    own = folded.where(lambda stack: "[truncated]" in stack or not known.isdisjoint(stack))
    unnamed = own.where(lambda s: any(f == "[interpreted]" or "{function:" in f for f in s))
    print(
        f"MediaWiki, {tier}, {requests_per_worker or 'all'} requests a worker: {own.total} samples, "
        f"{own.whole:.2%} whole, {1 - unnamed.total / own.total:.2%} with every name"
    )
    compare_heaviest(
        innermost(own, lambda stack: [frame for frame in stack if frame in known]),
        innermost(theirs, lambda stack: stack[1:]),
    )
    compare_totals(own, theirs)


def chain(folder, depth, tier):
    """As write_chains(), with methods. Four frames lead to the first."""
    last = depth - 5
    calls = "".join(f"function step_{n}() {{ $this->step_{n + 1}(); }}\n" for n in range(last))
    (folder / "chain.php").write_text(
        f"<?php class Chain {{ {calls} function step_{last}() {{ for ($i = 0; ; $i ^= 1); }} }}"
        "(new Chain())->step_0();"
    )
    return Php().command(folder / "chain.php", tier=tier)


def compare_samples(folder):
    print(f"Microseconds in the program: median (range) of {ROUNDS} rounds")
    print(f"{'':9}{'Hz':6}{'frames':10}{'PHP':20}{'native':20}ratio")
    for tier, hertz, depth in [
        *(("opcache", *each) for each in [(99, 30), (99, 100), (999, 30)]),
        ("tracing", 99, 30),
        ("plain", 99, 30),
    ]:
        commands = chain(folder, depth, tier), write_chains(folder, depth - 2)[1]
        print(f"{tier:9}{cost_row(commands, hertz)}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as name:
        script = install_wiki(Path(name))
        for tier, requests_per_worker in [("opcache", 0), ("opcache", 1), ("tracing", 0)]:
            compare_stacks(script, tier, requests_per_worker)
        syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
        compare_samples(Path(name))


if __name__ == "__main__":
    main()
