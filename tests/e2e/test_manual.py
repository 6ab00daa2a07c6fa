"""The manual's commands and links, the man pages and the completions."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, STACKTALLY
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE
from harness.terminal import Terminal

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = re.findall(r"^  (\w+) ", sh(STACKTALLY, "--help"), re.M)


def help_of(command):
    return sh(STACKTALLY, command, "--help")


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", help_of(command), re.M))


def examples():
    """Those in blocks, in tables and in help, but for the synopses."""
    start = rf"(?:sudo )?(?:build/)?stacktally (?:{'|'.join(COMMANDS)})\b"
    texts = [*(page.read_text() for page in PAGES), *map(help_of, COMMANDS)]
    found = [
        m
        for text in texts
        for m in re.findall(rf"^ *({start}.*)|\| `({start}[^`]*)` \|", text, re.M)
    ]
    return [c for c in dict.fromkeys(map("".join, found)) if not re.search(r"\[(OPTION|-p)", c)]


@pytest.mark.early
def test_commands_of_the_manual(program, cgroup, tmp_path):
    commands = examples()
    runner = [
        sys.executable,
        Path(__file__).with_name("manual_runner.py"),
        program("split.c", "-g"),
        cgroup.path,
    ]
    assert len(commands) > 50
    assert (
        sh(
            *OWN_PID_NAMESPACE,
            "env",
            f"PYTHONPATH={ROOT}/tests",
            f"STACKTALLY={STACKTALLY}",
            *runner,
            input="\n".join(commands),
            cwd=tmp_path,
        )
        == ""
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    for command in COMMANDS:
        for letter, name in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", help_of(command), re.M):
            assert name in manual or (letter and f"`{letter}" in manual), name


@pytest.mark.parametrize("command", COMMANDS)
def test_man_page(command):
    page = sh(STACKTALLY, "manual", command)
    done = subprocess.run(
        ["man", "--warnings", "-l", "-"], input=page, capture_output=True, text=True
    )
    assert not done.stderr and options_of(command) <= set(re.findall(r"--[\w-]+", done.stdout))


def bash_offers(tmp_path, line):
    words = line.split(" ")
    script = f"""source <({STACKTALLY} completion bash); COMP_WORDS=("$@"); COMP_CWORD={len(words) - 1}
        _stacktally stacktally "${{@: -1}}" "${{@: -2:1}}"; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(sh("bash", "-c", script, "bash", *words, cwd=tmp_path).split())


def fish_offers(tmp_path, line):
    script = f"{STACKTALLY} completion fish | source; complete -C '{line}'"
    offers = sh("env", f"HOME={tmp_path}/.home", "fish", "--no-config", "-c", script, cwd=tmp_path)
    return {offer.split("\t")[0] for offer in offers.splitlines()}


@pytest.mark.parametrize("offers", [bash_offers, fish_offers])
def test_completion(tmp_path, offers):
    (tmp_path / "some.pb.gz").touch()
    assert offers(tmp_path, "stacktally re") == {"record", "report"}
    assert offers(tmp_path, "stacktally top --") == options_of("top")
    assert offers(tmp_path, "stacktally record -f call") == {"callgrind"}
    assert offers(tmp_path, "stacktally report som") == {"some.pb.gz"}


def test_completion_in_zsh(tmp_path):
    (tmp_path / "_stacktally").write_text(sh(STACKTALLY, "completion", "zsh"))
    (tmp_path / ".zshrc").write_text("fpath+=$PWD; autoload compinit; compinit -u; PS1='ready '\n")
    with Terminal(tmp_path, "zsh", "-i", env={"ZDOTDIR": str(tmp_path)}) as zsh:
        zsh.see("ready")
        zsh.press("stacktally rec", "Tab", "--freq", "Tab", "9 -f call", "Tab")
        zsh.see("stacktally record --frequency=9 -f callgrind")
