"""The BPF programs and maps that a process holds."""

import contextlib
import shutil
import subprocess
from pathlib import Path


def bpf_objects(pid):
    ids = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            lines = [line.split() for line in info.read_text().splitlines()]
            ids |= {
                (line[0][:-4], line[1]) for line in lines if line[:1] in (["map_id:"], ["prog_id:"])
            }
    return ids


def is_loaded(kind, number):
    command = [shutil.which("bpftool") or "/usr/sbin/bpftool", kind, "show", "id", number]
    return not subprocess.run(command, capture_output=True).returncode
