"""The time and memory that a week of dumps takes: 10,080 files, 1 GB, and a new container in each."""

import gzip
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from harness import STACKTALLY
from harness.pprof import message, varint
from harness.servers import QUIET

DUMPS, START = 7 * 24 * 60, 1_700_000_000
FUNCTIONS, STACKS, SAMPLES, TASKS, VARIANTS = 2000, 3000, 2200, 120, 7


def make_stacks(chance):
    """Stacks of 12 to 36 frames through a call graph. Each function has three locations."""
    callees = [chance.sample(range(FUNCTIONS), 3) for _ in range(FUNCTIONS)]
    for _ in range(STACKS):
        at, frames = 0, []
        for _ in range(chance.randint(12, 36)):
            (call,) = chance.choices(range(3), [20, 3, 1])
            frames.append(3 * at + call)
            at = callees[at][call]
        yield frames[::-1]


def make_body(chance, stacks):
    """A dump but for its time and its first strings, which are the ids of its tasks and its job."""
    strings, locations, functions, fields = {}, {}, {}, []

    def string(text):
        return strings.setdefault(text, 2 + TASKS + len(strings))

    for number in chance.sample(range(STACKS), SAMPLES):
        task, count = number % TASKS, 1 + int(chance.expovariate(0.4))
        name = f"app{task % 12}"
        texts = {"process": name, "thread": f"worker-{task}", "host": "web1"}
        texts |= {"cgroup": f"/system.slice/{name}.service", "service": name}
        texts |= {"container": f"{task % 12:064x}"}
        labels = {key: string(text) for key, text in texts.items()}
        labels |= {"pid": 1 + task % 12, "tid": 1 + task}
        if task % 6 == 0:
            labels["container"] = 1 + TASKS
        ids = [locations.setdefault(frame, len(locations) + 1) for frame in stacks[number]]
        sample = [(1, b"".join(map(varint, ids))), (2, varint(count) + varint(count * 10**7))]
        sample += [(3, message((1, string(key)), (2, value))) for key, value in labels.items()]
        fields.append((2, message(*sample)))
    fields.append((3, message((1, 1), (3, -1), (5, string("/opt/app")), (6, string("ab" * 20)))))
    for frame, number in locations.items():
        function = functions.setdefault(frame // 3, len(functions) + 1)
        line = message((1, function), (2, 10 + frame % 3))
        fields.append((4, message((1, number), (2, 1), (3, 4096 + frame * 37), (4, line))))
    for function, number in functions.items():
        name = f"module{function % 50}::function_{function * 2654435761 % 2**32:x}"
        where = (4, string(f"/src/module{function % 50}.cc")), (5, 9)
        fields.append((5, message((1, number), (2, string(name)), *where)))
    counts, weights = (
        message((1, string(a)), (2, string(b)))
        for a, b in [("samples", "count"), ("cpu", "nanoseconds")]
    )
    fields += [(1, counts), (1, weights), (11, weights), (12, 10**7), (10, 60 * 10**9)]
    return gzip.compress(message(*fields, *[(6, text.encode()) for text in strings]))


def write_week(folder, dumps=DUMPS):
    """The tasks are new in each dump. gzip's parts may be joined, so most is packed only once."""
    chance = random.Random(1)
    stacks = list(make_stacks(chance))
    bodies = [make_body(chance, stacks) for _ in range(VARIANTS)]
    for minute in range(dumps):
        start = START + 60 * minute
        tasks = [(6, b"%d" % (minute * TASKS + task + 1)) for task in range(TASKS)]
        head = gzip.compress(
            message((9, start * 10**9), (6, b""), *tasks, (6, b"%064x" % (100 + minute)))
        )
        name = time.strftime("web1-%Y%m%dT%H%M%SZ.pb.gz", time.gmtime(start))
        (folder / name).write_bytes(head + chance.choice(bodies))


def main():
    middle = f"@{START + 30 * DUMPS}"
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name) / "out"
        write_week(folder)
        size = sum(path.stat().st_size for path in folder.iterdir())
        print(f"{DUMPS} dumps, {size / 1e6:.0f} MB, on {len(os.sched_getaffinity(0))} CPUs")
        print(f"{'':20}{'clock':>10}{'CPU':>10}{'memory':>10}{'output':>11}")
        for title, more in {
            "report -f html": [],
            "report -f folded": [],
            "report --timeline": [],
            "diff --by service": ["--before", f"..{middle}", "--after", f"{middle}.."],
        }.items():
            start = time.monotonic()
            command = [STACKTALLY, *title.split(), *more, folder, "-o", out]
            _, status, usage = os.wait4(subprocess.Popen(command, **QUIET).pid, 0)
            assert status == 0, command
            print(
                f"{title:20}{time.monotonic() - start:8.1f} s{usage.ru_utime + usage.ru_stime:8.1f} s"
                f"{usage.ru_maxrss * 1024 / 1e6:7.0f} MB{out.stat().st_size / 1e6:8.2f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
