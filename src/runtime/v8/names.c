#include "runtime/v8/names.h"

#include "runtime/v8/function.h"
#include "runtime/v8/wasm.h"

#define CODE_ALIGNMENT 32
#define MAX_CODE_BYTES (2 * MIB)
#define MAX_BYTECODE_BYTES MIB
#define WEAK_BIT 2
#define WRAPPED 8 /* where an object has the one that it stands for */
#define INLINING_BYTES 16
#define PREFIXES 4 /* the first bytecodes, which widen the next one's operands */

/* A position in a script, and the inlined call that it is in. */
struct position {
	int32_t offset, inlining; /* or -1 */
};

/* Both parts are stored plus 1. A position in V8's own sources has the lowest bit set. */
static struct position split_position(uint64_t packed)
{
	return (struct position){ packed & 1 ? NO_POSITION :
					       (int32_t)v8_low_bits(packed >> 1, 30) - 1,
				  (int32_t)v8_low_bits(packed >> 31, 16) - 1 };
}

static uint64_t unfold_sign(uint64_t folded)
{
	return folded >> 1 ^ -(folded & 1);
}

/* That of the last entry at or before @offset, in machine code or in bytecode. */
static struct position find_position(const struct heap *heap, uint64_t table, uint64_t offset)
{
	autovec struct buffer copy = { 0 };
	struct cursor entries = heap_bytes(heap, table, &copy);
	uint64_t at = 0, packed = 0;

	while (cursor_left(&entries)) {
		at += cursor_uleb(&entries) >> (heap->layout->flagged_offsets ? 2 : 1);
		if (at > offset)
			break;
		packed += unfold_sign(cursor_uleb(&entries));
	}
	return split_position(entries.overrun ? 0 : packed);
}

/* It may stand behind the function's baseline code, or behind its own copy of the interpreter. */
static uint64_t bytecode_of(const struct heap *heap, uint64_t shared)
{
	uint64_t data = heap_field(heap, shared, V8_SHARED_DATA);
	uint64_t of_code = heap_field(heap, data, heap->layout->code_data);
	const uint64_t candidates[] = { data, of_code, heap_field(heap, data, WRAPPED) };

	for (size_t i = 0; i < COUNT_OF(candidates); i++)
		if (heap_is(heap, candidates[i], V8_BYTECODE))
			return candidates[i];
	of_code = heap_field(heap, of_code, WRAPPED);
	return heap_is(heap, of_code, V8_BYTECODE) ? of_code : 0;
}

/* V8 makes this table only when it optimizes the function, or passes it in a stack trace. */
static uint64_t positions_of(const struct heap *heap, uint64_t bytecode)
{
	uint64_t table = heap_field(heap, bytecode, heap->layout->bytecode_positions);

	return heap_is(heap, table, V8_BYTES) ? table : 0;
}

/* A frame counts its offset from the pointer to the bytecode. */
static bool write_interpreted(const struct heap *heap, const struct v8_frame *frame,
			      struct buffer *frames)
{
	uint64_t offset = v8_low_bits(frame->place, V8_OFFSET_BITS) + 1;
	int32_t position = NO_POSITION;

	if (offset >= heap->layout->bytecode_header &&
	    v8_check_of(heap, frame->object) == frame->check)
		position = find_position(heap, positions_of(heap, bytecode_of(heap, frame->object)),
					 offset - heap->layout->bytecode_header)
				   .offset;
	return v8_write_function(heap, frame->object, frame->check, position, frames);
}

struct code {
	uint64_t object;
	uint64_t offset; /* of the frame's address in its instructions */
};

/* Nothing leads from an address to its code, so this looks for the nearest header before it. */
static struct code find_code(const struct heap *heap, uint64_t address)
{
	const struct v8_layout *layout = heap->layout;
	uint64_t object, offset = address % CODE_ALIGNMENT;

	for (; offset < MAX_CODE_BYTES; offset += CODE_ALIGNMENT) {
		uint64_t map;

		object = address - offset - layout->instructions_header + 1;
		if (!memory_cached(heap->cache, object - 1, &map, sizeof(map)).size)
			break;
		if (v8_is_object(map) && heap_is(heap, object, V8_INSTRUCTIONS))
			return (struct code){ layout->instructions_code ?
						      heap_field(heap, object,
								 layout->instructions_code) :
						      object,
					      offset };
	}
	return (struct code){ 0 };
}

static uint64_t bytecode_size(const struct heap *heap, uint64_t at)
{
	uint8_t first = heap_uint(heap, at, 1), scale = first < PREFIXES ? 1 + first % 2 : 0;
	uint64_t row = heap->layout->bytecode_sizes + heap->base + scale * heap->layout->bytecode_count;

	return !!scale + heap_uint(heap, row + heap_uint(heap, at + !!scale, 1), 1);
}

/* Baseline code has a table with the size of its prologue, and then of each bytecode's code. */
static int32_t baseline_position(const struct heap *heap, uint64_t shared, struct code code)
{
	uint64_t bytecode = bytecode_of(heap, shared), table = positions_of(heap, bytecode);
	uint64_t first = bytecode - 1 + heap->layout->bytecode_header, offset = 0, end;
	autovec struct buffer copy = { 0 };
	struct cursor sizes;

	if (!table || !heap->layout->bytecode_count)
		return NO_POSITION;
	sizes = heap_bytes(heap, heap_field(heap, code.object, heap->layout->code_positions), &copy);
	end = cursor_uleb(&sizes);
	if (code.offset < end)
		return NO_POSITION;
	while ((end += cursor_uleb(&sizes)) <= code.offset && !sizes.overrun)
		offset += bytecode_size(heap, first + offset);
	return sizes.overrun ? NO_POSITION : find_position(heap, table, offset).offset;
}

/* @data is what the code has for its deoptimization. */
static bool write_optimized(const struct heap *heap, const struct v8_frame *frame, struct code code,
			    uint64_t data, struct buffer *frames)
{
	const struct v8_layout *layout = heap->layout;
	uint64_t literals = heap_element(heap, data, layout->deopt_literals);
	uint32_t exits = small_integer(heap_element(heap, data, layout->deopt_inlining + 1));
	struct position at = split_position(0);
	autovec struct buffer copy = { 0 };
	struct cursor calls =
		heap_bytes(heap, heap_element(heap, data, layout->deopt_inlining), &copy);

	/* The return address of a frame that awaits its deoptimization is one of the exits. */
	if (!exits || code.offset + 1 < exits)
		at = find_position(heap, heap_field(heap, code.object, layout->code_positions),
				   code.offset);
	for (int depth = 1; at.inlining >= 0; depth++) {
		struct cursor call = cursor_at(&calls, (uint64_t)at.inlining * INLINING_BYTES);
		struct position caller = split_position(cursor_u64(&call));
		int32_t literal = (int32_t)cursor_u32(&call);
		uint64_t shared = literal < 0 ? frame->object :
						heap_element(heap, literals, literal) & ~WEAK_BIT;

		if (call.overrun || depth >= MAX_CODE_FRAMES ||
		    !v8_write_function(heap, shared, v8_check_of(heap, shared), at.offset, frames))
			return false;
		at = caller;
	}
	return v8_write_function(heap, frame->object, frame->check, at.offset, frames);
}

static uint32_t check_of_line(const struct heap *heap, uint64_t address)
{
	__u64 line[V8_LINE_WORDS] = { 0 };

	memory_cached(heap->cache, address & -sizeof(line), line, sizeof(line));
	return v8_line_check(line);
}

/* False unless the code at the frame's address is that of its function. */
static bool write_compiled(const struct heap *heap, const struct v8_frame *frame,
			   struct buffer *frames)
{
	struct code code;
	uint64_t data, owner;

	if (v8_check_of(heap, frame->object) != frame->check)
		return false;
	code = find_code(heap, frame->place);
	if (!code.object)
		return false;
	if (heap_field(heap, frame->object, V8_SHARED_DATA) == code.object)
		return v8_write_function(heap, frame->object, frame->check,
					 baseline_position(heap, frame->object, code), frames);
	data = heap_field(heap, code.object, heap->layout->code_data);
	owner = heap_element(heap, data, heap->layout->deopt_shared);
	return (owner == frame->object || heap_field(heap, owner, WRAPPED) == frame->object) &&
	       write_optimized(heap, frame, code, data, frames);
}

static bool write_wasm(const struct heap *heap, const struct v8_frame *frame, struct buffer *frames)
{
	return v8_write_wasm(heap, frame->kind == V8_WASM ? frame->object : 0, frame->place, frames);
}

/* If its code is gone, the function that had the frame is still right, without what it inlines. */
static bool write_function(const struct heap *heap, struct v8_frame *frame, struct buffer *frames)
{
	bool is_same_code =
		!((check_of_line(heap, frame->place) ^ frame->check) & V8_LINE_CHECK_MASK);

	frame->check &= ~V8_LINE_CHECK_MASK;
	if (is_same_code && write_compiled(heap, frame, frames))
		return true;
	frames->len = 0;
	if (frame->kind == V8_GUESSED)
		return is_same_code && write_wasm(heap, frame, frames);
	return v8_write_function(heap, frame->object, frame->check, NO_POSITION, frames);
}

static bool write_closure(const struct heap *heap, struct v8_frame *frame, struct buffer *frames)
{
	const int address_bits = V8_PLACE_BITS - V8_OFFSET_BITS;
	uint64_t bytecode;

	frame->object = heap_field(heap, frame->object, heap->layout->function_shared);
	frame->check = v8_check_of(heap, frame->object);
	if (!frame->check)
		return false;
	if (frame->kind == V8_CLOSURE_COMPILED)
		return write_compiled(heap, frame, frames);
	bytecode = bytecode_of(heap, frame->object);
	return bytecode && v8_low_bits(bytecode, address_bits) == frame->place >> V8_OFFSET_BITS &&
	       write_interpreted(heap, frame, frames);
}

static bool write_regexp(const struct heap *heap, const struct v8_frame *frame,
			 struct buffer *frames)
{
	uint32_t length = heap_string_length(heap, frame->object);
	autovec struct buffer name = { 0 };

	buffer_text(&name, "RegExp:");
	if (!length ||
	    v8_check(length, heap_field(heap, frame->object, V8_STRING_HEAD + 8)) != frame->check ||
	    !heap_text(heap, frame->object, &name))
		name.len = MIN(name.len, strlen("RegExp"));
	code_frame_write(frames, &(struct code_frame){ buffer_string(&name), "", 0, 0 });
	return !name.failed;
}

static bool write_wrapper(uint64_t marker, struct buffer *frames)
{
	static const char *const names[V8_MARKERS] = { [V8_JS_TO_WASM] = "js-to-wasm",
						       [V8_WASM_TO_JS] = "wasm-to-js",
						       [V8_WASM_ENTRY] = "c-to-wasm" };

	if (marker >= V8_MARKERS || !names[marker])
		return false;
	code_frame_write(frames, &(struct code_frame){ names[marker], "", 0, 0 });
	return true;
}

static bool write_frame(const struct heap *heap, struct v8_frame *frame, struct buffer *frames)
{
	switch (frame->kind) {
	case V8_INTERPRETED:
		return write_interpreted(heap, frame, frames);
	case V8_COMPILED:
	case V8_GUESSED:
		return write_function(heap, frame, frames);
	case V8_CLOSURE_INTERPRETED:
	case V8_CLOSURE_COMPILED:
		return write_closure(heap, frame, frames);
	case V8_REGEXP:
		return write_regexp(heap, frame, frames);
	case V8_WASM:
		return check_of_line(heap, frame->place) == frame->check &&
		       write_wasm(heap, frame, frames);
	default:
		return write_wrapper(frame->place, frames);
	}
}

void v8_name_code(const struct process_state *state, struct memory_cache *cache, struct frame frame,
		  struct buffer *frames)
{
	const struct heap heap = { cache, (const void *)state->runtime.layout, state->base };
	struct v8_frame unpacked = v8_unpack(frame);

	if (!write_frame(&heap, &unpacked, frames))
		frames->len = 0;
}
