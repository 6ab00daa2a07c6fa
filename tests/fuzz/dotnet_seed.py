"""The memory of a small, made-up .NET, for dotnet.c: compiled, ReadyToRun and dynamic methods."""

import struct
import zlib

COMPILED, DYNAMIC, PRECOMPILED = 0x120, 0x140, 0x220


def pack(kinds, *values):
    return struct.pack(f"<{kinds}", *values)


def words(*values):
    return pack(f"{len(values)}Q", *values)


def metadata(tables, strings, blobs):
    """`tables` has the rows of each, as columns of 16 bits."""
    head = pack("8xQ8x", sum(1 << number for number in tables))
    head += b"".join(pack("I", len(rows)) for rows in tables.values())
    body = b"".join(pack(f"{len(row)}H", *row) for rows in tables.values() for row in rows)
    streams = {b"#~": head + body, b"#Strings": strings, b"#Blob": blobs}
    root, at = b"BSJB" + pack("8xI2xH", 0, len(streams)), 72
    for name, stream in streams.items():
        root += pack(f"II{len(name) // 4 * 4 + 4}s", at, len(stream), name)
        at += len(stream)
    return root.ljust(72, b"\0") + b"".join(streams.values())


def assembly():
    """Its one section lies as in the file."""
    signature = bytes.fromhex("3001 04 01 1d1300 101e00 151208 01 08 14 0e 02 00 00")
    tables = {
        0x00: [(0, 1, 0, 0, 0)],
        0x02: [(0, 0, 3, 1, 0, 1, 1), (0, 0, 7, 0, 0, 1, 1)],
        0x06: [(0, 0, 0, 0, 1, 1, 1)],
        0x29: [(2, 1)],
        0x2A: [(0, 0, 3, 1), (0, 0, 4, 1)],
    }
    own = metadata(tables, b"\0A\0B`1\0<C>d__1\0", bytes([0, len(signature)]) + signature)
    blobs = bytes.fromhex("00 0161 032f0101 0b 00 0000010701 0200010400")
    pdb = metadata({0x30: [(3, 0, 0, 0)], 0x31: [(1, 7)]}, b"\0", blobs)
    packed = b"MPDB" + pack("I", len(pdb)) + zlib.compress(pdb)[2:-4]
    head = pack("60xI", 64) + b"PE\0\0" + pack("2xHI8xH2x", 1, 7, 224)
    head += pack("H94x48xII56xII8x", 0x10B, 384, 28, 368, 16) + pack("12xIII16x", 0, 1024, 0)
    head = head.ljust(368, b"\0") + pack("8xII", 416 + len(packed), len(own))
    return head + pack("12xIII8x", 17, len(packed), 416) + packed + own


def dotnet_memory(major):
    memory = bytearray(0x300)

    def add(data):
        memory.extend(bytes(-len(memory) % 8) + data)
        return len(memory) - len(data)

    def put(address, data):
        memory[address : address + len(data)] = data

    image = add(words(0, add(assembly()), 1024))
    info = add(bytes(136))
    module = add(words(add(words(0, add(words(image)))), info))
    table = add(words(0, 0, 0, module, 0, 0))
    method = add(words(table, 0, 0, 1)) + 24
    dynamic = add(words(table, 0, 0, 7 << 48, add(b"Dynamic\0"))) + 24
    unwind = add(bytes.fromhex("01 05 02 00 0512 0150"))
    bounds = "00 04 1202 101a" if major >= 10 else "00 04 02 23 44 02"
    for start, owner in (COMPILED, method), (DYNAMIC, dynamic):
        header = pack("Q16xQ4I", add(bytes.fromhex(bounds)), owner, 1, start, start + 24, unwind)
        put(start - 8, words(add(header)))
    put(COMPILED + 8, bytes.fromhex("415f 5d c3"))

    functions = add(pack("6I", 0x20, 0x30, unwind - 0x200, 0x30, 0x40, unwind - 0x200))
    bucket = words(PRECOMPILED, 0, 0, 0, method // 2, 0, 0, 0)
    buckets = add(words(2).ljust(64, b"\0") + 2 * bucket)
    put(info + 40, words(info, 0, 0, 0, 0, functions, 2, 0, 0, 0, 0, buckets))
    heap = add(words(0, 0, 0, 0, 0x100, add(pack("I", 0x01100000))))
    link = 0
    for start, flags in (0x100, 2), (0x200, 0):
        section = add(words(start, start + 0x100, flags, 0, module, heap))
        link = add(words(link, start, start + 0x100, section))
    for _ in range(6):
        link = add(words(link))
    stack = add(words(0, 0, DYNAMIC + 9, 0, 0, 0, PRECOMPILED + 25, 0, 0, 0, 0))
    put(0, pack("Q6H4x3Q", link, major, 8, 0, 8, 0, 112, COMPILED + 8, stack, stack))
    return bytes(memory.ljust(4096, b"\0"))
