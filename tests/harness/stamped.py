"""Makes distinct programs quickly, from tests/workloads/stamped.c."""


def frame_size(size):
    """DW_CFA_def_cfa_offset with an operand of three bytes."""
    return bytes([0x0E, size % 128 + 128, size // 128 % 128 + 128, size // 16384])


def stamp(pattern, path, number):
    """Gives the name of the function that the new program at `path` burns in."""
    data, name = pattern.read_bytes(), f"stamp_{number:05}"
    assert data.count(frame_size(32760)) == 1
    data = data.replace(frame_size(32760), frame_size(16384 + 8 * number))
    path.write_bytes(data.replace(b"stamp_00000", name.encode()))
    path.chmod(0o755)
    return name
