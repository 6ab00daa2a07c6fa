"""--kallsyms, with files made from the running kernel's symbols."""

from pathlib import Path

import pytest

from harness.folded import Folded
from harness.programs import sh
from harness.run import record, refusal, report, stacktally

COPYING = ["dd", "if=/dev/zero", "of=/dev/null", "bs=4k", "count=300000", "status=none"]
HIDDEN = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount --bind /dev/null /proc/kallsyms && exec "$@"',
    "sh",
]


def system_map(path, shift=0x1E00000):
    """As another boot, or the build, would have it; and with one name that only it has."""
    lines = []
    for line in Path("/proc/kallsyms").read_text().splitlines():
        address, kind, name, *owner = line.split()
        moved = int(address, 16) - shift
        if not owner and moved > 0:
            lines.append(f"{moved:016x} {kind} {name.replace('vfs_read', 'from_the_file')}\r\n")
    path.write_text("".join(lines))
    return path


@pytest.mark.parametrize("prefix", [(), HIDDEN])
def test_record_and_top(tmp_path, prefix):
    option = ["--kallsyms", system_map(tmp_path / "System.map")]
    run = record(*option, "--", *COPYING, prefix=prefix)
    assert run.folded.through("from_the_file", "read_zero") and not run.warnings
    assert (
        "from_the_file"
        in stacktally("top", "-K", "-F", 999, *option, "--", *COPYING, prefix=prefix).stdout
    )


def test_report_names_a_stored_profile(tmp_path):
    run = record("-o", tmp_path / "p.pb.gz", "--", *COPYING, prefix=HIDDEN)
    named = Folded.parse(report(tmp_path / "p.pb.gz", "--kallsyms", system_map(tmp_path / "map")))
    assert "read_zero" not in run.folded.frames and named.through("from_the_file", "read_zero")
    assert named.total == run.folded.total


def test_rust_in_the_kernel_is_demangled(tmp_path):
    path = system_map(tmp_path / "map")
    path.write_text(path.read_text().replace("from_the_file", "_RNvNtCs7_6kernel2fs4read"))
    assert record("--kallsyms", path, "--", *COPYING).folded.through(
        "kernel::fs::read", "read_zero"
    )


def test_report_on_perf_data(tmp_path):
    sh("perf", "record", "-N", "-o", tmp_path / "data", "-e", "cpu-clock", "-g", *COPYING)
    named = Folded.parse(report(tmp_path / "data", "--kallsyms", system_map(tmp_path / "map")))
    assert named.through("from_the_file", "read_zero")


def test_wrong_files_are_refused(tmp_path):
    def said(path):
        return refusal("record", "--kallsyms", path, "--", "true")

    assert "another kernel" in said(system_map(tmp_path / "map", shift=0x40))
    (tmp_path / "stub").write_text("ffffffffffffffff B The real one is elsewhere\n")
    assert "-dbg package" in said(tmp_path / "stub")
    assert "/etc/passwd:1: " in said("/etc/passwd")
