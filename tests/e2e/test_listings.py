"""report --source and --disasm: the right lines and code, and none that must not be shown."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import labelled
from harness.folded import margin
from harness.pprof import message
from harness.programs import WORKLOADS, build_id, compile_to, sh
from harness.run import record, record_for, refusal, report, running, stacktally

USER = 54321
HOT = "the hot line"
ROW = re.compile(r"^([> ])(.{8})(.{8}) +([0-9a-f]+)(?:  (.*))?$", re.M)


@pytest.fixture
def folder():
    """One that every user can enter, with the workload's source."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for file in ("hotline.c", "burn.h"):
            shutil.copyfile(WORKLOADS / file, Path(name, file))
        yield Path(name)


def profiled(folder, *flags, seconds=0.2):
    binary = compile_to(folder / "bin/hotline", folder / "hotline.c", "-g", *flags)
    record("-o", folder / "p.pb.gz", "--", binary, seconds)
    return binary


def listing(folder, *args):
    return report(folder / "p.pb.gz", "--source", "^work$", "--disasm", "^work$", *args)


def rows(text):
    """Whether it is marked, its own share, its line or address, and its text."""
    return [
        (mark == ">", float(own.strip(" %") or 0), place, words)
        for mark, own, _, place, words in ROW.findall(text)
    ]


def has_code(text):
    return bool(re.search(r"^>.* (mov|add|cmp|j\w+) ", text, re.M))


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-Wl,--build-id=none",)])
def test_hot_line_and_instructions(folder, flags):
    binary = profiled(folder, *flags, seconds=1)
    lines = rows(report(folder / "p.pb.gz", "--source", "^work$"))
    marked, share, hot_line, text = max(lines, key=lambda row: row[1])
    assert marked and HOT in text
    assert share / 100 == pytest.approx(0.9, abs=margin(0.9, 900) + 0.05)

    code = rows(report(folder / "p.pb.gz", "--disasm", "^work$"))
    theirs = sh("objdump", "-M", "intel", "--no-show-raw-insn", "--disassemble=work", binary)
    assert [row[2] for row in code] == re.findall(r"^ +([0-9a-f]+):\t", theirs, re.M)
    places = sh("addr2line", "-e", binary, *(row[2] for row in code)).splitlines()
    in_line = [
        row for row, place in zip(code, places, strict=True) if re.search(rf"c:{hot_line}\b", place)
    ]
    assert max(code, key=lambda row: row[1]) in in_line
    assert sum(row[1] for row in in_line) == pytest.approx(share, abs=0.1)
    assert any("<clock_gettime@plt>" in row[3] for row in code)


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_another_build_shows_nothing(folder, flags):
    binary = profiled(folder, *flags)
    (folder / "kept").mkdir()
    shutil.copy2(binary, folder / "kept")
    compile_to(binary, folder / "hotline.c", "-g", "-O1", *flags)
    text = listing(folder)
    assert HOT not in text and not has_code(text)
    assert ("no build id" if flags else "another build") in text
    if not flags:
        text = listing(folder, "--debug-dir", folder / "kept")
        assert HOT in text and has_code(text)


def test_debug_file_gives_source_but_no_code(folder):
    binary = profiled(folder)
    sh("objcopy", "--only-keep-debug", binary, folder / "hotline.debug")
    binary.unlink()
    text = listing(folder, "--debug-dir", folder)
    assert HOT in text and not has_code(text) and "only its debug file" in text
    asked = ["--source", "^work$", "--debug-dir", folder]
    assert "no debug file" not in stacktally("report", folder / "p.pb.gz", *asked).stderr


def test_moved_and_changed_source(folder):
    binary = profiled(folder)
    (folder / "old").mkdir()
    shutil.copy(folder / "hotline.c", folder / "old")
    (folder / "hotline.c").write_text("edited\n" * 50)
    os.utime(folder / "hotline.c", (0, binary.stat().st_mtime + 1))
    assert "edited" not in listing(folder) and "has changed since" in listing(folder)
    assert HOT in listing(folder, "--source-dir", folder / "old")
    (folder / "old/hotline.c").write_text("another file of that name\n")
    assert "another file" not in listing(folder, "--source-dir", folder / "old")
    (folder / "hotline.c").unlink()
    os.mkfifo(folder / "hotline.c")
    assert "--source-dir" in listing(folder) and has_code(listing(folder))


def test_an_unrelated_file_of_the_same_name_is_not_shown(folder):
    profiled(folder)
    (folder / "hotline.c").unlink()
    (folder / "mine").mkdir()
    (folder / "mine/hotline.c").write_text("int network(void);\n" * 200)
    text = listing(folder, "--source-dir", folder / "mine")
    assert "network" not in text and "seems to be another" in text


def test_a_library_s_file_needs_more_than_its_base_name(folder):
    source = ("/usr/lib/python3.11/json/__init__.py", 1)
    labelled.write(folder / "p.pb.gz", [(["work"], 1, {})], source=source)
    (folder / "__init__.py").write_text("def work(): mine\n")
    assert "mine" not in listing(folder, "--source-dir", folder)
    (folder / "json").mkdir()
    (folder / "json/__init__.py").write_text("theirs\n")
    assert "theirs" in listing(folder, "--source-dir", folder)


def test_code_that_has_no_file_gets_no_advice(folder):
    labelled.write(folder / "p.pb.gz", [(["work"], 1, {})], source=("<frozen os>", 1))
    assert "has no file" in listing(folder) and "--source-dir" not in listing(folder)


def test_a_recursive_call_counts_once(folder):
    (folder / "r.c").write_text("void work(void) { work(); }\nint main(void) { work(); }\n")
    binary = compile_to(folder / "r", folder / "r.c", "-g", "-O0", "-no-pie", "-w")
    call = int(re.search(r"(\w+):.*call", sh("objdump", "--disassemble=work", binary))[1], 16)
    # The sample is at the call, and its caller's address is within that same call.
    texts = ["", "samples", "count", "work", str(binary), build_id(binary)]
    fields = [
        (1, message((1, 1), (2, 2))),
        (2, message((1, 1), (1, 5), (2, 1))),
        (3, message((1, 1), (3, -1), (5, 4), (6, 5))),
        *[(4, message((1, i + 1), (2, 1), (3, call + i), (4, message((1, 1))))) for i in (0, 4)],
        (5, message((1, 1), (2, 3))),
    ]
    ours = [(6, text.encode()) for text in texts] + [(1000, 1)]
    (folder / "p.pb.gz").write_bytes(message(*fields, *ours))
    assert re.search(r"^> 100.00% 100.00% +\w+  call", listing(folder), re.M)


def test_a_copied_name_is_no_expression(folder):
    (folder / "in").write_text("app;F::operator() 1\napp;F::operator[] 2\napp;[unknown] 4\n")
    for name in "F::operator()", "F::operator[]", "[unknown]":
        assert re.findall(r"^(.*): self", report(folder / "in", "--source", name), re.M) == [name]
        assert report(folder / "in", "--focus", name).rsplit(" ", 1)[0] == f"app;{name}"
        assert report(folder / "in", "--ignore", name).count("app;") == 2


def test_source_is_read_as_the_binary_s_owner(folder):
    binary, source = profiled(folder), folder / "hotline.c"
    os.chown(binary, USER, USER)
    assert HOT in listing(folder)
    source.chmod(0o640)
    for args in [(), ("--source-dir", folder)]:
        assert HOT not in listing(folder, *args) and "may not read" in listing(folder, *args)
    os.chown(source, USER, 0)
    assert HOT in listing(folder)
    folder.chmod(0o700)
    assert HOT not in listing(folder) and has_code(listing(folder))


def test_root_s_private_files_need_a_source_dir(folder):
    profiled(folder)
    (folder / "hotline.c").chmod(0o600)
    assert HOT not in listing(folder)
    assert HOT in listing(folder, "--source-dir", folder)


def test_root_s_copy_of_a_binary_has_not_root_s_rights(folder):
    (folder / "copies").mkdir()
    profiled(folder).rename(folder / "copies/hotline")
    assert HOT in listing(folder, "--debug-dir", folder / "copies")
    folder.chmod(0o700)
    assert HOT not in listing(folder, "--debug-dir", folder / "copies")


def test_paths_of_a_made_up_profile_are_not_followed(folder):
    (folder / "notes").write_text("private words\n")
    (folder / "src").mkdir()
    (folder / "src/link").symlink_to(folder / "notes")
    binary = compile_to(folder / "hotline", folder / "hotline.c", "-g")
    address = int(re.search(r"(\w+) t work", sh("nm", binary))[1], 16)
    for path in (folder / "notes", "../notes", "link"):
        for named in [(binary, build_id(binary)), ("/nowhere", "abcd")]:
            labelled.write(folder / "p.pb.gz", [(["work"], 1, {})], (), named, (path, 1), address)
            for args in [(), ("--source-dir", folder / "src")]:
                text = listing(folder, *args)
                assert "private words" not in text and "no source" in text
    labelled.write(folder / "p.pb.gz", [(["work"], 1, {})], source=("/elsewhere/notes", 1))
    assert "private words" in listing(folder, "--source-dir", folder)


def test_binary_and_source_under_a_process_s_own_root(folder):
    flags = ["-g", "-static", f"-fdebug-prefix-map={folder}=/"]
    compile_to(folder / "only-here", folder / "hotline.c", *flags)
    with running("chroot", folder, "/only-here", 600, stderr=subprocess.DEVNULL) as process:
        record_for(0.3, [process.pid], "-p", process.pid, "-o", folder / "p.pb.gz")
        assert HOT in listing(folder) and has_code(listing(folder))


def test_refusals(folder):
    (folder / "in").write_text("app;work 1\n")
    assert "no lines for it" in report(folder / "in", "--source", "work")
    assert "no function" in refusal("report", folder / "in", "--disasm", "other")
    assert "(" in refusal("report", folder / "in", "--source", "(", status=2)
    assert "write text or html" in refusal(
        "report", folder / "in", "--source", "w", "-f", "dot", status=2
    )
