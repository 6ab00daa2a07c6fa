"""A small, made-up heap of V8's, for v8.c: a function in each tier, a pattern and WebAssembly."""

import struct

START, FREE = 0x10000, 0x200
SHARED, SCOPE, SCRIPT, DEBUG, BYTECODE, BYTES, STREAM, INSTANCE, MODULE = range(200, 209)
FLAT, JOINED, EXTERNAL, SLICED, THIN, WIDE, OTHER = 8, 9, 10, 11, 13, 0, 300
INTERPRETED, COMPILED, GUESSED, CLOSURE_INTERPRETED, CLOSURE_COMPILED, REGEXP, WASM = range(7)


def small(number):
    return number << 32 & (1 << 64) - 1


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


class Heap(bytearray):
    def __init__(self):
        super().__init__(FREE)
        self.maps = {}

    def add(self, data, alignment=8):
        self.extend(bytes(-len(self) % alignment))
        self.extend(data)
        return START + len(self) - len(data)

    def put(self, address, value):
        struct.pack_into("<Q", self, address - START & ~1, value)

    def new(self, kind, *fields, tail=b"", alignment=8):
        if kind not in self.maps:
            self.maps[kind] = self.add(words(0, small(kind))) + 1
            self.put(self.maps[kind], self.maps[kind])
        return self.add(words(self.maps[kind], *fields) + tail, alignment) + 1

    def text(self, text):
        return self.new(FLAT, small(len(text)), tail=text)

    def array(self, *elements):
        return self.new(OTHER, small(len(elements)), *elements)

    def table(self, data):
        return self.new(BYTES, small(len(data)), tail=data)


def add_function(heap, script, name, number):
    bytecode = heap.new(BYTECODE, 0, 0, heap.table(b"\0\x10\x04\x08"), tail=bytes([4, 0, 4, 4]))
    scope = heap.new(SCOPE, 5 << 12, 0, small(1), 0, 0, name, 0, heap.text(b"a.b"), small(3))
    return heap.new(SHARED, bytecode, scope, 0, script, 0, small(number), number), bytecode


def add_code(heap, data, positions, relocations=b""):
    """A check that jumps to the first exit, a call, two exits, and the table of safepoints."""
    code = heap.new(OTHER, data, heap.table(positions), 40)
    safepoints = struct.pack("<4I", 1, 1 | 1 << 4 | 1 << 7, 0, 0) + bytes([24, 2, 37, 0])
    body = (bytes(8) + b"\x0f\x85\x12\0\0\0").ljust(40, b"\0") + safepoints
    stream = heap.new(STREAM, code, heap.table(relocations), 0, tail=body, alignment=32)
    return code, stream + 31


def add_wasm(heap):
    names = b"\4name\1\4\1\2\1f"
    wire = b"\0asm\1\0\0\0\1\1\0\0" + bytes([len(names)]) + names
    native, start = heap.add(bytes(72)), heap.add(bytes(128), 64)
    old, new = (heap.add(words(native, start + 64 * n, 64, 2 + n)) for n in (0, 1))
    vector = heap.add(words(new))
    heap.put(native, heap.add(words(heap.add(wire), len(wire))))
    heap.put(native + 16, heap.add(words(0, native + 8, 0, 0, start, old)))
    heap.put(native + 48, vector)
    heap.put(native + 56, vector + 8)
    owner = heap.new(OTHER, heap.add(words(0, 0, 0, heap.add(words(native)))))
    script = heap.new(SCRIPT, 0, heap.text(b"wasm://wasm/1"), *[0] * 7, owner)
    instance = heap.new(OTHER, heap.new(INSTANCE, heap.new(MODULE, script)))
    return [(instance, start, WASM), (1, start + 64, WASM)]


def v8_heap():
    heap = Heap()
    wide = heap.new(WIDE, small(4), tail="\U0001f600\r\n".encode("utf-16-le"))
    outside = heap.new(EXTERNAL, small(6), 0, heap.add(b"a\nb\nc\n"))
    sliced = heap.new(SLICED, small(4), outside, small(2))
    source = heap.new(JOINED, small(8), wide, heap.new(THIN, small(4), sliced))
    script = heap.new(SCRIPT, source, heap.text(b"/a.js"), *[0] * 5, small(7), 0, 0)
    outer, bytecode = add_function(heap, script, heap.text(b"outer"), 1)
    inner, _ = add_function(heap, heap.new(DEBUG, 0, 0, script), heap.text(b""), 2)
    lazy, its_bytecode = add_function(heap, script, wide, 3)
    calls = heap.table(words(10, 0))
    exits = [0, 0, small(32), 0, 0, small(36)]
    data = heap.array(0, 0, heap.array(inner + 2), 0, 0, 0, outer, calls, small(32), 0, 0, *exits)
    relocation = struct.pack("<2Bi2Bi3B2Bi", 3, 4, 6, 7, 0, 0, 11, 0, 0, 15, 0, 0)[::-1]
    _, turbofan = add_code(heap, data, b"\0\x98\x80\x80\x80\x10")
    _, maglev = add_code(heap, data, b"", 2 * relocation)
    code, baseline = add_code(heap, its_bytecode, bytes([4, 4, 4, 20]))
    heap.put(lazy + 8, code)
    closure = heap.new(OTHER, outer)
    frames = [
        *[
            (outer, 33, INTERPRETED),
            (outer, turbofan + 9, COMPILED),
            (outer, maglev + 23, COMPILED),
        ],
        *[(outer, maglev + 16, GUESSED), (lazy, baseline + 13, COMPILED), (source, 0, REGEXP)],
        (closure, (bytecode & 0xFFFFFF) << 24, CLOSURE_INTERPRETED),
        (closure, turbofan, CLOSURE_COMPILED),
        *add_wasm(heap),
    ]
    offsets = [16, 16, 3, 32, 24, 32, 8, 8, 16, 24, 0, 2, 6, 7, 16, 24, 0]
    sizes = heap.add(bytes([1] * 15))
    layout = struct.pack("@7x6B9H17BHQ", 8, 32, 52, 0, 0, 1, *range(200, 209), *offsets, 5, sizes)
    wanted = b"".join(words(*frame) for frame in frames)
    head = words(len(layout)) + layout + words(len(wanted)) + wanted
    heap[: len(head)] = head
    return bytes(heap) + bytes(-len(heap) % 512)  # it is read by whole lines
