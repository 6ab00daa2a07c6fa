"""Builds the programs in tests/workloads."""

import os
import subprocess

from harness import ROOT

WORKLOADS = ROOT / "tests" / "workloads"
# perf's cache takes hard links, which change the ctime of libc under every other test. Behind a
# mount of its own the cache gets copies.
PERF = ["unshare", "--mount", "sh", "-c", 'mount --bind "$HOME" "$HOME" && exec perf "$@"', "sh"]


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


def go_build(path, *arguments, cgo=False, **options):
    """Go's own cache is kept, as compiling its library takes longer than any test."""
    env = {**os.environ, "CGO_ENABLED": str(int(cgo)), "GOPROXY": "off", "GOFLAGS": ""}
    sh("go", "build", "-buildvcs=false", "-o", path, *arguments, env=env, **options)
    return path


def build_id(path):
    return sh("readelf", "-n", path).split("Build ID: ")[1].split()[0]
