"""The memory of a made-up Erlang VM, for beam.c: one module with one function."""

import struct

START, FREE, FUNCTIONS = 0x10000, 0x100, 96


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def beam_memory(boxed):
    memory = bytearray(FREE)

    def add(data):
        memory.extend(bytes(-len(memory) % 8) + data)
        return START + len(memory) - len(data)

    def atom(text):
        name = add(words(0, 8 * len(text)) + text) + 2 if boxed else add(text)
        return add(words(0, 0, 0, len(text), name))

    segment = add(words(*[atom(text) for text in (b"false", b"shop", b"sell")]))
    atoms = add(bytes(120) + words(add(words(segment))))
    start = add(bytes(FUNCTIONS + 16))
    function = add(words(0, 0, 1 << 6 | 11, 2 << 6 | 11, 1) + bytes(64))
    end = START + len(memory)
    files = add(words(add(words(ord("a") << 4 | 15, 0x3B)) + 1))
    addresses = add(words(function, function + 48, end))
    lines = add(words(files, 2, add(struct.pack("<2H", 7, 9)), addresses, addresses + 16))
    memory[start - START : function - START] = words(1, *[0] * 8, lines, 0, 0, function, end)
    modules = add(words(start, end))
    ranges = add(words(modules, 1, 1, modules) * 3)
    layout = words(add(words(0)), ranges, atoms, *[0] * 7) + struct.pack(
        "<4I", 0, 0, FUNCTIONS, boxed
    )
    head = words(len(layout)) + layout + words(24, function + 60, start, end)
    memory[: len(head)] = head
    return bytes(memory)
