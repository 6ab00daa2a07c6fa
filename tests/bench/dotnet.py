""".NET: how whole and how right the C# compiler's stacks are, and what a sample costs.

DOTNETS names the builds. Without it they are those that `make check-dotnets` has installed.
"""

import struct
import tempfile
from functools import partial
from pathlib import Path

from runtimes import compare_heaviest, compare_samples
from sample_cost import BPF_ENABLE_STATS, SYS_BPF, syscall

from harness import BUILD
from harness.dotnet import (
    dotnets,
    leaves_by_perf,
    leaves_of,
    mapped_methods,
    under_perf,
    write_classes,
)
from harness.run import record

ROOT_FRAMES = 18


def compare_stacks(dotnet, folder):
    source = write_classes(folder / "Many.cs", 1000)
    prefix, settings = under_perf(folder)
    arguments = dotnet.compilation(source, folder / "Many.dll", "-target:library")
    run = record("--annotate", "--", *prefix, *dotnet.command(*arguments, settings=settings))
    folded = run.folded.of("dotnet").where(lambda s: any(frame.endswith("_[j]") for frame in s))
    named = 1 - folded.share("[jit]_[j]")
    print(f"csc on {dotnet}: {folded.total} samples, {folded.whole:.2%} whole, {named:.2%} named")
    compare_heaviest(leaves_of(folded), leaves_by_perf(folder, mapped_methods(folder)))


def chain(dotnet, folder, depth, unoptimized):
    """As write_chains(). .NET has no interpreter, so its lowest tier stands in for one."""
    source, last = folder / "Chain.cs", depth - ROOT_FRAMES
    method = "[MethodImpl(MethodImplOptions.NoInlining)] static void"
    source.write_text(
        "using System.Runtime.CompilerServices;\nclass Chain { static volatile int sink;\n"
        + "".join(f"{method} F{n}() {{ F{n + 1}(); sink++; }}\n" for n in range(last))
        + f"{method} F{last}() {{ while (sink != -1) sink = 0; }} static void Main() => F0(); }}"
    )
    settings = [] if unoptimized else ["TieredCompilation=0"]
    return dotnet.command(dotnet.build(source, folder), settings=settings)


def main():
    for dotnet in dotnets(sorted(BUILD.resolve().glob("dotnets/*/lib/dotnet/dotnet"))):
        with tempfile.TemporaryDirectory() as name:
            compare_stacks(dotnet, Path(name))
            syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4)
            compare_samples(".NET", partial(chain, dotnet, Path(name)), Path(name))


if __name__ == "__main__":
    main()
