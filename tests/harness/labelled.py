"""pprof files with labels, comments and source paths, which anybody could have made up."""

import gzip

from harness.pprof import message


def write(path, samples, comments=(), binary=("", ""), source=("", 0), address=0, seconds=600):
    """Each sample is (frames, count, labels), at 100 Hz. All frames are at one place of one binary."""
    strings, names, fields = {b"": 0}, {}, []

    def string(text):
        return strings.setdefault(str(text).encode(), len(strings))

    for frames, count, labels in samples:
        ids = [(1, names.setdefault(frame, len(names) + 1)) for frame in reversed(frames)]
        pairs = [
            (3, message((1, string(key)), (2, string(value)))) for key, value in labels.items()
        ]
        fields.append((2, message(*ids, (2, count), (2, count * 10**7), *pairs)))
    fields.append((3, message((1, 1), (3, -1), (5, string(binary[0])), (6, string(binary[1])))))
    for name, number in names.items():
        line = message((1, number), (2, source[1]))
        fields.append((4, message((1, number), (2, 1), (3, address), (4, line))))
        fields.append((5, message((1, number), (2, string(name)), (4, string(source[0])))))
    counts, weights = (
        message((1, string(a)), (2, string(b)))
        for a, b in [("samples", "count"), ("cpu", "nanoseconds")]
    )
    fields += [(13, string(comment)) for comment in comments]
    times = [(9, 10**18), (10, round(seconds * 10**9)), (11, weights), (12, 10**7)]
    path.write_bytes(
        gzip.compress(
            message((1, counts), (1, weights), *fields, *[(6, text) for text in strings], *times)
        )
    )
    return path
