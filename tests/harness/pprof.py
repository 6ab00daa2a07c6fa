"""Writes small pprof files with known contents, as another profiler would."""

import gzip
import struct


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def message(*fields):
    """Each field is a number and an int or bytes."""
    return b"".join(
        varint(number * 8) + varint(value)
        if isinstance(value, int)
        else varint(number * 8 + 2) + varint(len(value)) + value
        for number, value in fields
    )


def encode(stacks, hertz=100, seconds=10, start=10**9, kind=("cpu", "nanoseconds")):
    """`stacks` maps "process;root;leaf", or a tuple of such names, to a count."""
    strings, names, fields, period = {b"": 0}, {}, [], 10**9 // hertz

    def string(text):
        return strings.setdefault(text if isinstance(text, bytes) else text.encode(), len(strings))

    for stack, count in stacks.items():
        process, *frames = stack.split(";") if isinstance(stack, str) else stack
        ids = [(1, names.setdefault(frame, len(names) + 1)) for frame in reversed(frames)]
        label = message((1, string("process")), (2, string(process)))
        fields.append((2, message(*ids, (2, count), (2, count * period), (3, label))))
    for name, number in names.items():
        fields.append((4, message((1, number), (4, message((1, number))))))
        fields.append((5, message((1, number), (2, string(name)))))
    counts, weights = (
        message((1, string(a)), (2, string(b))) for a, b in [("samples", "count"), kind]
    )
    times = [(9, start * 10**9), (10, seconds * 10**9), (11, weights), (12, period)]
    return message((1, counts), (1, weights), *fields, *[(6, text) for text in strings], *times)


def write(path, stacks, **options):
    path.write_bytes(gzip.compress(encode(stacks, **options)))
    return path


def write_weighed(path, types, stacks, start=10**9, ours=True):
    """As for events and allocations. `types` are the columns, each "name/unit", and `stacks` maps
    "root;leaf" to its number of samples, the sum of their squares or 0, and then the columns."""
    strings, names, fields = {"": 0}, {}, []

    def string(text):
        return strings.setdefault(text, len(strings))

    for stack, (samples, squares, *values) in stacks.items():
        ids = [(1, names.setdefault(frame, len(names) + 1)) for frame in stack.split(";")[::-1]]
        label = message((1, string("process")), (2, string("app")))
        bits = int.from_bytes(struct.pack("<d", squares), "little")
        chance = [(1000, samples), (1001, bits)] * ours
        fields.append((2, message(*ids, *[(2, value) for value in values], (3, label), *chance)))
    for name, number in names.items():
        fields.append((4, message((1, number), (4, message((1, number))))))
        fields.append((5, message((1, number), (2, string(name)))))
    columns = [(1, message(*enumerate(map(string, kind.rsplit("/", 1)), 1))) for kind in types]
    header = [(9, start * 10**9), (10, 10**10), (12, 1), *[(1000, 1)] * ours]
    texts = [(6, text.encode()) for text in strings]
    path.write_bytes(gzip.compress(message(*columns, *fields, *texts, *header)))
    return path
