"""Builds of .NET, the programs that they run, and what perf makes of their own maps."""

import bisect
import collections
import json
import os
import re
import struct
from itertools import pairwise
from pathlib import Path

from harness.programs import PERF, WORKLOADS, sh

TOUR = WORKLOADS / "dotnet" / "Tour.cs"
SETTINGS = [
    "DOTNET_CLI_TELEMETRY_OPTOUT=1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
    "DOTNET_ROLL_FORWARD=Major",
    "DOTNET_EnableDiagnostics_IPC=0",
    "DOTNET_EnableDiagnostics_Debugger=0",
]
JIT_CODE_LOAD = 0


class Dotnet:
    def __init__(self, path):
        self.path = Path(path)
        (self.framework,) = self.path.parent.glob("shared/Microsoft.NETCore.App/*")
        self.csc = next(self.path.parent.glob("sdk/*/Roslyn/bincore/csc.dll"), None)

    def __str__(self):
        return f"dotnet{self.framework.name}"

    def command(self, *arguments, settings=()):
        return ["env", *SETTINGS, *(f"DOTNET_{each}" for each in settings), self.path, *arguments]

    def compilation(self, source, assembly, *flags):
        """The arguments of the C# compiler."""
        names = "Private.CoreLib", "Runtime", "Console", "Linq"
        references = [f"-r:{self.framework}/System.{name}.dll" for name in names]
        return [self.csc, "-unsafe", "-optimize", *flags, *references, f"-out:{assembly}", source]

    def build(self, source, folder, *flags):
        assembly = folder / f"{source.stem}.dll"
        sh(*self.command(*self.compilation(source, assembly, *flags)))
        options = {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}
        assembly.with_suffix(".runtimeconfig.json").write_text(
            json.dumps({"runtimeOptions": options})
        )
        return assembly

    def disguised(self, folder):
        """What to put before a command, for its runtime to claim a version that is not known."""
        library, copy = self.framework / "libcoreclr.so", folder / f"{self}-unknown"
        copy.write_bytes(re.sub(rb"(?<=@\(#\)Version )\d", b"3", library.read_bytes()))
        script = 'mount --bind "$0" "$1" && shift && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, copy, library]


def dotnets(otherwise=()):
    return [Dotnet(path) for path in os.environ.get("DOTNETS", "").split() or otherwise]


def line_of(mark):
    lines = TOUR.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))


def write_classes(path, count):
    """Work for the compiler."""
    text = """
        class C#<T> where T : IComparable<T> {
            readonly List<T> items = new();
            public async Task<int> Count(T least) { await Task.Yield(); return Over(least).Count(); }
            IEnumerable<T> Over(T least) { foreach (var x in items) if (x.CompareTo(least) > 0) yield return x; }
            public string Show(object x) => x switch { int n when n > # => $"{n}", _ => "" };
            public int Sum() => items.Select(x => x.GetHashCode()).Where(n => n > #).Sum();
        }"""
    spaces = "System", "System.Collections.Generic", "System.Linq", "System.Threading.Tasks"
    path.write_text(
        "".join(f"using {space};\n" for space in spaces)
        + "".join(text.replace("#", str(n)) for n in range(count))
    )
    return path


def without_nested(text, pair):
    """Drops what stands between such brackets."""
    pattern = "{0}[^{0}{1}]*{1}".format(*map(re.escape, pair))
    while (shorter := re.sub(pattern, "", text)) != text:
        text = shorter
    return text


def bare(name):
    """What both spellings of a method share: no generics, parameters or generated parts."""
    if "::" in name:
        owner, method = without_nested(name, "[]").split("::", 1)
        owner = re.sub(r"`\d+", "", owner.split()[-1]).replace("+", ".")
        owner = re.sub(r"<([^.]*|[^<>]*)>d(__\d+)?$", r"\1", owner)
        name = method if owner == "dynamicClass" else f"{owner}.{method}"
    return without_nested(name.split("(")[0], "<>")


def is_method(frame):
    """In an annotated profile."""
    return frame.endswith("_[j]") and frame not in ("CLR stub_[j]", "[jit]_[j]")


def callers_in(folded):
    """Those that call a method. That leaves out precompiled P/Invokes, which the maps lack."""
    pairs = {pair for stack in folded.stacks for pair in pairwise(stack)}
    return {bare(pair[0].removesuffix("_[j]")) for pair in pairs if all(map(is_method, pair))}


def leaves_of(folded):
    counts = collections.Counter()
    for stack, count in folded.stacks.items():
        if is_method(stack[-1]):
            counts[bare(stack[-1].removesuffix("_[j]"))] += count
    return counts


def mapped_methods(folder):
    """Of the two files of DOTNET_PerfMapEnabled=1, only the jitdump has ReadyToRun code."""
    (path,) = folder.glob("jit-*.dump")
    data, at, found = path.read_bytes(), 40, []
    while at + 56 <= len(data):
        kind, length, start, size = struct.unpack_from("<II24xQQ", data, at)
        name = data[at + 56 : data.index(0, at + 56)].decode(errors="replace")
        if kind == JIT_CODE_LOAD and "::" in name:
            found.append((start, start + size, bare(name)))
        at += length
    return sorted(found)


def under_perf(folder):
    """A prefix and settings, for perf to sample a program that writes its maps into `folder`."""
    prefix = [*PERF, "record", "-qNB", "-e", "cpu-clock:u", "-F", 997, "-o", folder / "perf.data"]
    # .NET 10 gives up its jitdump when it fails to write a whole block of stubs.
    settings = ["PerfMapEnabled=1", "PerfMapStubGranularity=2", f"PerfMapJitDumpPath={folder}"]
    return [*prefix, "--"], settings


def leaves_by_perf(folder, methods):
    counts = collections.Counter()
    for text in sh(*PERF, "script", "-F", "ip", "-i", folder / "perf.data").split():
        address = int(text, 16)
        start, end, name = methods[bisect.bisect(methods, (address + 1,)) - 1]
        if start <= address < end:
            counts[name] += 1
    return counts
