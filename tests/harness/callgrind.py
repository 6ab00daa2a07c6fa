"""Asks Valgrind's own reader what a callgrind file says."""

import re
import subprocess


def callgrind_annotate(path, *options):
    """Run beside the file: it lists a function twice if its source is below the working folder."""
    command = ["callgrind_annotate", "--threshold=100", "--show-percs=no", *options, path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=path.parent)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def annotate(path, inclusive):
    """Each function's cost, by name."""
    text = callgrind_annotate(path, "--auto=no", f"--inclusive={'yes' if inclusive else 'no'}")
    costs = {}
    for cost, name in re.findall(
        r"^ *([\d,]+) +[^:\n]*:(.+?)(?: \[[^\[\n]*(?:\[\w+\])?\])?$", text, re.M
    ):
        costs[name] = costs.get(name, 0) + int(cost.replace(",", ""))
    return costs
