"""Erlang with no flags. ERLS names other builds than Debian's."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness.beam import CALM, SOURCES, erlangs, functions, impossible, told
from harness.clocks import wait_for_cpu
from harness.consumers import go_pprof
from harness.folded import margin
from harness.run import Recorder, record, running, stacktally

VISIT = "process_main", "tour:visit/2"

each_erlang = pytest.mark.parametrize("erlang", erlangs(), ids=str)


def writing_to(path, *command):
    return ["sh", "-c", 'exec "$@" >"$0"', path, *command]


def whole_and_named(folded):
    return folded.without("[truncated]").without("[jit]")


@each_erlang
@pytest.mark.parametrize("flags", [[], ["+JPperf", "true"]], ids=["plain", "frame_pointers"])
def test_stacks_and_lines_are_those_of_its_backtraces(erlang, flags, folder, tmp_path):
    """The first case gives time to attach, and the last one to name the others' frames."""
    said, path = tmp_path / "backtraces", tmp_path / "p.pb.gz"
    cases = "calls", "shares", "deep", "funs", "catching", "größe", "calls"
    command = writing_to(said, *erlang.tour(folder, *flags), 0.25, *cases)
    run = record("-o", path, "--", *command)
    for left in ("jit-{}.dump", "perf-{}.map") if flags else ():
        Path("/tmp", left.format(said.read_text().split()[0])).unlink(missing_ok=True)
    counting = run.folded.through("tour:count/2")
    assert whole_and_named(counting).total > 0.98 * counting.total and not run.warnings
    expected = list(told(said.read_text().partition("\n")[2]))
    assert {functions(stack) for stack in whole_and_named(counting).stacks} == {
        (*(name for name, _, _ in stack), "tour:spin/1", "tour:count/2") for stack in expected
    }
    calls = {f"{name} {file}:{line}" for stack in expected for name, file, line in stack}
    assert calls <= go_pprof(path, "-lines").keys()
    shares = counting.through("tour:shares/0")
    assert shares.share("tour:heavy/0") == pytest.approx(0.75, abs=margin(0.75, shares.total))

    short = whole_and_named(run.folded.through("tour:repeat/1"))
    assert short.total > 100 and short.share(*VISIT, "tour:calls/0") == 1
    assert not impossible(short)


@each_erlang
def test_native_frames_stand_on_those_of_their_process(erlang, folder):
    """With four schedulers, among which the workers are spread."""
    tour = erlang.tour(folder, "+S", "4:4", "+scl", "false")
    folded = record("--group-by", "tid", "--", *tour, 0.4, "calls", "nif", "workers", "bifs").folded
    in_nif = whole_and_named(folded.through("cross", "grind"))
    assert in_nif.total > 100
    assert in_nif.share(*VISIT, "tour:nif/0", "beam_jit_call_nif", "cross") == 1
    hashing = folded.where(lambda stack: {"MD5Update", "erts_md5_update"} & {*stack})
    hashing = hashing.without("erts_prepare_loading")
    assert hashing.share("tour:bifs/0") > 0.98
    assert len(hashing.through("tour:bifs/0").roots) > 1, hashing


@each_erlang
def test_the_compiler_and_purged_modules(erlang, folder):
    """Plugins with even numbers run under even/1, and the others under odd/1."""
    run = record("--", *erlang.tour(folder), 1.2, "compiler", "churn")
    compiling = run.folded.through("compile:fold_comp/4")
    assert compiling.total > 300 and compiling.share("process_main") > 0.98 and not run.warnings
    assert whole_and_named(compiling).total > 0.98 * compiling.total, compiling.through("[jit]")
    assert not compiling.where(lambda stack: stack[-1].endswith(":module_info/1"))
    assert compiling.through("erts_garbage_collect_nobump")
    unexplained = erlang.unexplained(compiling)
    assert unexplained.total < 0.01 * compiling.total, unexplained
    stacks = ";".join(frame for stack in run.folded.stacks for frame in stack)
    calls = set(re.findall(r"tour:(even|odd)/1;plugin(\d+):work/1", stacks))
    assert all((turn == "odd") == int(number) % 2 for turn, number in calls), calls
    assert len(calls) >= 3


@each_erlang
def test_new_version_of_the_same_size_never_lends_its_names(erlang, folder):
    folded = record("--", *erlang.tour(folder), 1.0, "reloads").folded
    stacks = ";".join(frame for stack in folded.stacks for frame in stack)
    calls = set(re.findall(r"tour:(tick|tock)ing/0;clock:(tick|tock)/1", stacks))
    assert calls == {("tick", "tick"), ("tock", "tock")}


def test_elixir():
    script = SOURCES / "shop.exs"
    run = record("--", "elixir", "--erl", " ".join(CALM), script)
    counting = run.folded.through("Elixir.Shop.Till:count/2")
    chain = "Elixir.Shop.Till:-sell/1-fun-0-/1", "Elixir.Shop.Till:count/2"
    assert counting.total > 100 and counting.share(*chain) > 0.98 and not run.warnings, run.folded
    assert counting.share("process_main") == counting.share("Elixir.Shop.Till:sell/1") == 1
    assert counting.share("Elixir.Enum:-map/2-lists^map/1-0-/2") == 1


@each_erlang
def test_running_node_and_check(erlang, folder):
    with running(*erlang.tour(folder), 600.0, "calls") as node:
        wait_for_cpu(1, node.pid)
        with Recorder("-p", node.pid) as recorder:
            wait_for_cpu(0.7, node.pid)
            folded = recorder.finish(signal.SIGINT).folded
        checks = json.loads(stacktally("check", "--json", "-p", node.pid).stdout)["checks"]
    (check,) = [check for check in checks if check["name"] == "runtime"]
    assert check["status"] == "ok" and f"runs Erlang/OTP {erlang.release}" in check["detail"]
    calling = folded.through("tour:repeat/1")
    assert calling.total > 300 and calling.share(*VISIT) > 0.98 and folded.whole > 0.98, folded


@each_erlang
def test_unknown_version(erlang, folder, tmp_path):
    future = tmp_path / "beam.smp"
    image = erlang.machine.read_bytes().replace(b"etp_otp_release", b"etp_otp_ignored")
    future.write_bytes(image.replace(b"Erlang/OTP %d" % erlang.release, b"Erlang/OTP 99"))
    future.chmod(0o755)
    script = 'mount --bind "$0" "$1" && shift && exec "$@"'
    disguised = "unshare", "--mount", "sh", "-c", script, future, erlang.machine
    run = record("--", *disguised, *erlang.tour(folder), 0.4, "calls")
    (warning,) = run.warnings
    assert "Erlang/OTP 99" in warning and "only its native frames" in warning
    assert run.folded.through("[jit]") and not run.folded.where(functions)
