"""--btf, with this kernel's own types and with near misses. The guests try it without them."""

import json
import struct
from pathlib import Path

import pytest

from harness.run import record, refusal, stacktally

TYPES = Path("/sys/kernel/btf/vmlinux")
STRUCT = 4
# By kind: the bytes that follow a type, and those for each of its members.
SIZES = {1: (4, 0), 3: (12, 0), 4: (0, 12), 5: (0, 12), 6: (0, 8), 13: (0, 8), 14: (4, 0)}
SIZES |= {15: (0, 12), 17: (4, 0), 19: (0, 12)}


def with_member_moved(name, member):
    data = bytearray(TYPES.read_bytes())
    header, at, size, strings = struct.unpack_from("4I", data, 4)
    at, end = header + at, header + at + size

    def is_named(place, text):
        start = header + strings + struct.unpack_from("I", data, place)[0]
        return data.startswith(f"{text}\0".encode(), start)

    while at < end:
        (info,) = struct.unpack_from("I", data, at + 4)
        kind, count = info >> 24 & 31, info & 0xFFFF
        if kind == STRUCT and is_named(at, name):
            (place,) = (p for p in range(at + 12, at + 12 + 12 * count, 12) if is_named(p, member))
            struct.pack_into("I", data, place + 8, struct.unpack_from("I", data, place + 8)[0] + 64)
            return data
        fixed, each = SIZES.get(kind, (0, 0))
        at += 12 + fixed + each * count
    raise LookupError(name)


def test_own_types(program):
    assert record("--btf", TYPES, "--", program("split.c"), 0.3).folded.share("main", "heavy") > 0.5


@pytest.mark.parametrize(
    "field",
    ["file.f_inode", "task_struct.comm", "vm_area_struct.vm_pgoff", "inode.i_size"]
    + ["task_struct.cgroups", "task_struct.flags"],  # which the verifier may refuse first
)
def test_near_miss_is_refused(field, tmp_path):
    (tmp_path / "types").write_bytes(with_member_moved(*field.split(".")))
    assert "another kernel's" in refusal("record", "--btf", tmp_path / "types", "--", "true")
    done = stacktally("check", "--json", "--btf", tmp_path / "types")
    (check,) = [check for check in json.loads(done.stdout)["checks"] if check["status"] == "fail"]
    assert done.returncode == 1 and check["name"] == "BTF" and "another kernel's" in check["detail"]


def test_file_that_holds_no_types(tmp_path):
    (tmp_path / "cut").write_bytes(TYPES.read_bytes()[:5000])
    for path in (tmp_path / "cut", tmp_path):
        assert "holds no kernel's BTF" in refusal("record", "--btf", path, "--", "true")
