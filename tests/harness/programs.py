"""Builds the programs in tests/workloads."""

import subprocess

from harness import ROOT

WORKLOADS = ROOT / "tests" / "workloads"


def sh(*command, **options):
    """Runs a command that must succeed, and gives its standard output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def compile_to(path, source, *flags, compiler="gcc"):
    """Builds as a distribution does: optimised, and without frame pointers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    common = ["-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread"]
    sh(compiler, *common, "-o", path, WORKLOADS / source, *flags)
    return path


def build_id(path):
    return sh("readelf", "-n", path).split("Build ID: ")[1].split()[0]
