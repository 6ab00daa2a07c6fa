"""The programs that people feed our files to, and the figures that they find there."""

import fcntl
import html
import os
import re
import shutil
import subprocess

GPROF2DOT = os.environ.get("GPROF2DOT") or shutil.which("gprof2dot")
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


def quietly(*command):
    """Several of them complain and still exit with 0."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    said = done.stderr.replace(
        "Main binary filename not available.\n", ""
    )  # pprof, of folded input
    said = re.sub(r"tagfocus:Interpreted '\S+' as range, not regexp\n", "", said)
    assert done.returncode == 0 and not said, said
    return done.stdout


def gprof2dot(path, kind):
    """Each function's total and self percentage."""
    text = quietly(GPROF2DOT, "-f", kind, "-n0", "-e0", path)
    found = re.findall(
        r'label="(?:[^"]*?\\n)??((?:[^"\\]|\\[^n])*)\\n([\d.]+)%\\n\(([\d.]+)%\)', text
    )
    return {name: (float(total), float(own)) for name, total, own in found}


def graphviz(path):
    """The lines of text in each node that dot draws."""
    nodes = re.findall(r'class="node">(.*?)</g>', quietly("dot", "-Tsvg", path), re.S)
    return [
        [html.unescape(line) for line in re.findall(r">([^<]*)</text>", node)] for node in nodes
    ]


def go_pprof(path, *options, index="samples"):
    """Each function's total and self samples."""
    # A recent Go builds the tool at its first use, and would do so once in each parallel test.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        quietly("go", "tool", "-n", "pprof")
    chosen = [f"-sample_index={index}"] if index else []
    text = quietly("go", "tool", "pprof", "-top", "-nodefraction=0", *chosen, *options, path)
    rows = re.findall(
        r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*?)(?: \((?:partial-)?inline\))?$", text, re.M
    )
    return {name: (int(total), int(own)) for own, total, name in rows}


def flamegraph(path):
    """The name and count of each box."""
    titles = re.findall(r"<title>(.*) \(([\d,]+) samples", quietly("perl", FLAMEGRAPH, path))
    return [(html.unescape(name), int(count.replace(",", ""))) for name, count in titles]
