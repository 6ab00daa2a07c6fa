"""The memory of a small, made-up JVM, for jvm.c: compiled, interpreted and frozen frames."""

import struct

CODE, SEGMENT = 0x200, 0x80
NMETHOD, STUB, INTERPRETER, CALL_STUB, BARRIER = (CODE + n * SEGMENT for n in (0, 3, 5, 6, 7))
STACK, FREE = 0x700, 0x900
SIZES = {"HeapBlock": 16, "nmethod": 120, "ConstMethod": 40, "ConstantPool": 16, "CodeHeap": 56}
OFFSETS = {
    "HeapBlock::Header": {"used": 8},
    "CodeBlob": {
        **{"size": 0, "header_size": 4, "name": 8, "code_offset": 16},
        **{"frame_size": 20, "frame_complete_offset": 24},
    },
    "nmethod": {
        **{"compile_id": 28, "method": 32, "verified_entry_point": 40, "deoptimize_offset": 48},
        **{"deoptimize_mh_offset": 48, "orig_pc_offset": 52, "stub_offset": 56},
        **{"scopes_data_offset": 60, "scopes_pcs_offset": 64, "dependencies_offset": 68},
        "metadata_offset": 72,
    },
    "Method": {"constMethod": 0},
    "ConstMethod": {
        **{"constants": 0, "constMethod_size": 8, "flags": 12, "code_size": 14},
        **{"name_index": 16, "signature_index": 18},
    },
    "ConstantPool": {"pool_holder": 0, "source_file_name_index": 8},
    "Klass": {"name": 0},
    "Symbol": {"length": 0, "refcount": 2, "body": 4},
    "CodeHeap": {"memory": 0, "segmap": 16, "log2_segment_size": 32},
    "VirtualSpace": {"low_boundary": 0, "high_boundary": 8},
    "StubQueue": {"stub_buffer": 0, "buffer_limit": 8, "queue_end": 8},
    "CollectedHeap": {"total_collections": 0},
}


class Memory(bytearray):
    def put(self, at, form, *values):
        struct.pack_into(f"<{form}", self, at, *values)

    def add(self, form, *values):
        at = len(self)
        self += struct.pack(f"<{form}", *values)
        self += bytes(-len(self) % 8)
        return at

    def text(self, text):
        return self.add(f"{len(text) + 1}s", text.encode())

    def symbol(self, text):
        return self.add(f"HH{len(text)}s", len(text), 1, text.encode())


def add_method(memory):
    holder = memory.add("Q", memory.symbol("a/$Proxy1$$Lambda+0x1"))
    pool = memory.add("6Q", holder, 3, 0, *map(memory.symbol, ["run", "([ILa/B;)V", "B.java"]))
    fixed = memory.add("QI4H20x8x6s", pool, 8, 1, 8, 1, 2, b"\x03\xff\x08\x02\x09")
    return memory.add("Q", fixed), fixed + SIZES["ConstMethod"]


def add_code(memory, method):
    for block, name in ((NMETHOD, "nmethod"), (STUB, "StubRoutines")):
        size, header = (3 * SEGMENT - 16, 120) if block == NMETHOD else (2 * SEGMENT - 16, 32)
        memory.put(block, "QQIIQIII", 0, 1, size, header, memory.text(name), header, 4, 12)
    blob = NMETHOD + 16
    memory.put(blob + 28, "IQQ7I", 7, method, blob + 120, 200, 0, 208, 224, 240, 272, 216)
    memory.put(blob + 120, "21s", bytes.fromhex("898424 00c0feff 55 4883ec10 e800000000 4883c410"))
    memory.put(blob + 216, "Q8s8x4i4i", method, b"\0\0\1\2\1\1\5", -1, 0, 0, 0, 17, 4, 0, 0)
    return blob + 137


def add_tables(memory, statics):
    members = {f"{t}::_{m}": at for t, each in OFFSETS.items() for m, at in each.items()}
    rows = [
        (*map(memory.text, name.rsplit("::", 1)), 0, name in statics, value, value)
        for name, value in {**members, **statics}.items()
    ]
    types = [(memory.text(name), 0, 0, 0, size) for name, size in SIZES.items()]
    return [
        memory.add(
            "Q",
            memory.add(
                f"{len(table[0]) * (len(table) + 1)}Q", *sum(table, ()), *[0] * len(table[0])
            ),
        )
        for table in (rows, types)
    ]


def jvm_memory(version, in_stub):
    memory = Memory(FREE)
    method, bytecode = add_method(memory)
    after_call = add_code(memory, method)
    segments = memory.add("8B", 0, 1, 2, 0, 1, 255, 255, 255)
    heap = memory.add("7Q", CODE, STACK, segments, 0, 7, 0, 0)
    pointers = {
        "CodeCache::_heap": heap,
        "AbstractInterpreter::_code": memory.add("2Q", INTERPRETER, SEGMENT),
        "StubRoutines::_call_stub_return_address": CALL_STUB,
        "Universe::_collectedHeap": heap,
        "CompressedOops::_base": 0,
        "CompressedOops::_shift": 0,
    }
    statics = {name: memory.add("Q", value) for name, value in pointers.items()}
    chunk = memory.add("4Q6Q", 0, 2, 6, after_call, 0, 0, 0, 0, 0, 0)
    variables = [memory.add("Q", n) for n in (BARRIER, CALL_STUB, 0, 0, 8, 16, 24, 32, 0)]
    # Two compiled frames, an interpreted one, and the barrier.
    fp, entry = STACK + 0xA0, STACK + 0xC0
    memory.put(STACK + 16, "2Q16x2Q", 0, after_call, fp, INTERPRETER)
    memory.put(
        fp - 64, "10Q", bytecode + 4, bytecode + 4, 0, 0, 0, method, 0, entry, entry, BARRIER
    )
    memory.put(entry + 16, "Q", memory.add("Q", chunk))
    layout = struct.pack("<11Q", *add_tables(memory, statics), *variables)
    pc = STUB + 64 if in_stub else after_call
    memory.put(0, "16sQ88s3Q", version.encode(), len(layout), layout, pc, STACK, fp)
    return bytes(memory).ljust(len(memory) + 512, b"\0")  # names are read by whole lines
