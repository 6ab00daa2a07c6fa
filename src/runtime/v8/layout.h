/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where one build of V8 has what, and how its frames are recorded. */
#pragma once

#include "abi/abi.h"

/* From the frame pointer. */
#define V8_MARKER_SLOT (-8) /* twice the frame's type, or a JavaScript frame's context */
#define V8_FUNCTION_SLOT (-16)
#define V8_BYTECODE_SLOT (-32)
#define V8_OFFSET_SLOT (-40)
#define V8_REGEXP_SLOT (HAS_LINK_REGISTER ? 96 : 32) /* its ninth argument */

#define V8_SHARED_DATA 8 /* a function's bytecode or baseline code, or a builtin's number */
#define V8_SHARED_BYTES 72
#define V8_SCRIPT_ID 64
#define V8_STRING_HEAD 8 /* its hash and its length */
#define V8_LONGEST_HASHED 16383

/* What a RULE_RUNTIME says of a place in the builtins that V8 has embedded in its binary. */
enum v8_builtin {
	V8_NO_BUILTIN,
	V8_FRAMED,	/* it has a frame of its own */
	V8_LOOSE,	/* the frame may be its caller's, and then the return address is unknown */
	V8_JUMPED_TO,	/* the same, and a frame that it builds has no return address */
	V8_INTERPRETER, /* the frame is an interpreted function's */
	V8_PADDING,	/* a deoptimized frame returns to the first byte of the next builtin */
};

/* The types of frames that matter here. */
enum v8_marker {
	V8_INTERNAL,
	V8_REGEXP_MARKER,
	V8_WASM_MARKER,
	V8_WASM_SEGMENT,
	V8_JS_TO_WASM,
	V8_WASM_TO_JS,
	V8_WASM_ENTRY,
	V8_MARKERS,
};

/* And those of objects. */
enum v8_type {
	V8_SHARED_INFO,
	V8_SCOPE_INFO,
	V8_SCRIPT,
	V8_DEBUG_INFO,
	V8_BYTECODE,
	V8_BYTES,
	V8_INSTRUCTIONS, /* the object that has machine code in it */
	V8_WASM_INSTANCE,
	V8_WASM_MODULE,
	V8_TYPES,
};

/* Offsets count from the start of an object. What a version lacks is 0. */
struct v8_layout {
	__u8 markers[V8_MARKERS];
	__u8 function_shared, shared_script, shared_literal_id;
	__u8 regexp_data, regexp_source; /* from what its code is given, to the pattern */
	__u8 unique_ids; /* a flag: one follows the literal's id, and spares reading the script's */

	/* Only naming needs the rest. */
	__u16 types[V8_TYPES];
	__u8 shared_scope, script_url, scope_first_local;
	__u8 bytecode_header, bytecode_positions;
	__u8 instructions_header, instructions_code;
	__u8 code_data, code_positions, code_size, safepoint_count;
	__u8 deopt_literals, deopt_shared, deopt_inlining;
	__u8 wasm_size, wasm_index;
	__u8 flagged_offsets; /* a flag: in tables of source positions */
	__u16 bytecode_count;
	__u64 bytecode_sizes; /* the address in the file of a row for each scale of operands */
} __attribute__((may_alias));

_Static_assert(sizeof(struct v8_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit");

enum v8_kind {
	/* The object is a SharedFunctionInfo. */
	V8_INTERPRETED, /* the place is the frame's offset in the bytecode, or 0 */
	V8_COMPILED,	/* the place is an address, as in the next */
	V8_GUESSED,	/* the code has no frame, so it must be found to be this function's */
	/*
	 * The object is a closure that could not be read in time. Another may have its address by
	 * now, so it counts only if its function has this code.
	 */
	V8_CLOSURE_INTERPRETED, /* the place has the low bits of the bytecode's address too */
	V8_CLOSURE_COMPILED,
	V8_REGEXP,  /* the object is its source, or 0 */
	V8_WASM,    /* the object is its instance, or 0, and the place an address */
	V8_WRAPPER, /* the place is an enum v8_marker */
};

#define V8_OFFSET_BITS 24
#define V8_OBJECT_BITS 45
#define V8_PLACE_BITS 48
#define V8_CHECK_BITS 29
#define V8_LINE_CHECK_MASK 0x1ffU /* of a function's check, these bits are for its code */
#define V8_LINE_WORDS 8

/* What a generated_frame() of V8's stands for. */
struct v8_frame {
	__u64 object, place;
	__u32 kind, check;
};

#define V8_INLINE static inline __attribute__((always_inline))

V8_INLINE __u64 v8_low_bits(__u64 value, int count)
{
	return value & ((1ULL << count) - 1);
}

V8_INLINE struct frame v8_pack(const struct v8_frame *frame)
{
	__u64 tag = (__u64)frame->kind << (V8_CHECK_BITS - 16) | frame->check >> 16;
	__u64 place = v8_low_bits(frame->place, V8_PLACE_BITS);

	return generated_frame(tag << V8_OBJECT_BITS |
				       v8_low_bits(frame->object / 8, V8_OBJECT_BITS),
			       frame->check << 16 | place >> 32, place);
}

V8_INLINE struct v8_frame v8_unpack(struct frame frame)
{
	__u64 tag = frame.file % FILE_GENERATED >> V8_OBJECT_BITS;

	return (struct v8_frame){
		.object = v8_low_bits(frame.file, V8_OBJECT_BITS) * 8 + 1,
		.place = v8_low_bits(frame.offset, V8_PLACE_BITS),
		.kind = tag >> (V8_CHECK_BITS - 16),
		.check = v8_low_bits(tag << 16 | frame.offset >> V8_PLACE_BITS, V8_CHECK_BITS),
	};
}

/* A pointer to an object is its address plus 1. Anything else is a small integer. */
V8_INLINE bool v8_is_object(__u64 word)
{
	return word % 8 == 1 && word >> 16 && !(word >> V8_PLACE_BITS);
}

/* V8 hashes a pattern to look it up among those that it has compiled. */
V8_INLINE bool v8_has_hash(__u64 head)
{
	return !(head & 1) && head >> 32 <= V8_LONGEST_HASHED;
}

V8_INLINE __u32 v8_check(__u64 first, __u64 second)
{
	return v8_low_bits(hash_mix(first, second), V8_CHECK_BITS);
}

/* @id is the function's unique one, or its script's. Moving the function changes neither. */
V8_INLINE __u32 v8_function_check(__u32 literal_id, __u32 id)
{
	return v8_check(literal_id, id) & ~V8_LINE_CHECK_MASK;
}

/* Of the aligned line of machine code that holds a frame's address. */
V8_INLINE __u32 v8_line_check(const __u64 line[V8_LINE_WORDS])
{
	__u64 hash = 0;

	for (int i = 0; i < V8_LINE_WORDS; i++)
		hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL + line[i];
	return v8_check(hash, 0);
}
