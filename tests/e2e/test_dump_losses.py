"""What each dump says of the samples that it lacks."""

import gzip
import signal
from pathlib import Path

from harness.agent import Agent, until
from harness.ingest import fields
from harness.run import running

COMMENT = b"samples lost: "


def lost_in(dump):
    strings = [value for number, value in fields(gzip.decompress(dump.read_bytes())) if number == 6]
    return sum(int(text.removeprefix(COMMENT)) for text in strings if text.startswith(COMMENT))


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13])


def test_each_lost_sample_is_told_by_one_dump(program, tmp_path):
    options = ["-f", "pprof", "--no-inline", "--max-memory", "32M"]
    with (
        running(program("maze.c"), 600, 500) as busy,
        Agent(tmp_path, "-p", busy.pid, *options, interval="1h", hertz=2999) as agent,
    ):
        # A second of these stacks, at up to 16 KiB each, is several times what the ring holds.
        agent.process.send_signal(signal.SIGSTOP)
        goal = cpu_ticks(busy.pid) + 100
        until(lambda: cpu_ticks(busy.pid) >= goal)
        busy.send_signal(signal.SIGSTOP)
        agent.process.send_signal(signal.SIGCONT)
        agent.process.send_signal(signal.SIGUSR1)
        until(lambda: any(map(lost_in, agent.files("pb.gz"))))
        stats = agent.finish()
    losses = [lost_in(dump) for dump in agent.files("pb.gz")]
    assert len(losses) > 1 and sum(losses) == stats["lost"]["ring_full"]
