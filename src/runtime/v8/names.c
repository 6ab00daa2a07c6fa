#include "runtime/v8/names.h"

#include "runtime/v8/function.h"
#include "runtime/v8/wasm.h"

#define CODE_ALIGNMENT 32
#define MAX_CODE_BYTES (2 * MIB)
#define WEAK_BIT 2
#define OWN_INTERPRETER 16 /* beside the bytecode, with --interpreted-frames-native-stack */

/* A frame counts its offset from the pointer to the bytecode. */
static bool write_interpreted(const struct heap *heap, const struct v8_frame *frame,
			      struct buffer *frames)
{
	uint64_t offset = v8_low_bits(frame->place, V8_OFFSET_BITS) + 1;
	int32_t position = NO_POSITION;

	if (offset >= heap->layout->bytecode_header &&
	    v8_check_of(heap, frame->object) == frame->check)
		position = v8_bytecode_position(heap, frame->object,
						offset - heap->layout->bytecode_header);
	return v8_write_function(heap, frame->object, frame->check, position, frames);
}

/* Nothing leads from an address to its code, so this looks for the nearest header before it. */
static struct code find_code(const struct heap *heap, uint64_t address)
{
	const struct v8_layout *layout = heap->layout;

	for (uint64_t offset = address % CODE_ALIGNMENT; offset < MAX_CODE_BYTES;
	     offset += CODE_ALIGNMENT) {
		uint64_t map, found = address - offset - layout->instructions_header + 1;

		if (!memory_cached(heap->cache, found - 1, &map, sizeof(map)).size)
			break;
		if (v8_is_object(map) && heap_is(heap, found, V8_INSTRUCTIONS))
			return (struct code){ layout->instructions_code ?
						      heap_field(heap, found,
								 layout->instructions_code) :
						      found,
					      found, address - offset, offset };
	}
	return (struct code){ 0 };
}

static uint64_t shared_in(const struct heap *heap, uint64_t array, uint64_t index)
{
	return heap_unwrap(heap, heap_element(heap, array, index) & ~WEAK_BIT, V8_SHARED_INFO);
}

/* @data is what the code has for its deoptimization. */
static bool write_optimized(const struct heap *heap, const struct v8_frame *frame,
			    const struct code *code, uint64_t data, struct buffer *frames)
{
	uint64_t literals = heap_element(heap, data, heap->layout->deopt_literals);
	autovec struct buffer copy = { 0 };
	struct cursor calls =
		heap_bytes(heap, heap_element(heap, data, heap->layout->deopt_inlining), &copy);
	struct position at = v8_optimized_position(heap, code, calls);

	for (int depth = 1; at.inlining >= 0; depth++) {
		struct inlined_call call;
		uint64_t shared;

		if (depth >= MAX_CODE_FRAMES || !v8_inlined_call(calls, at.inlining, &call))
			return false;
		shared = call.literal < 0 ? frame->object : shared_in(heap, literals, call.literal);
		if (!v8_write_function(heap, shared, v8_check_of(heap, shared), at.offset, frames))
			return false;
		at = call.from;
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
	uint64_t data;

	if (v8_check_of(heap, frame->object) != frame->check)
		return false;
	code = find_code(heap, frame->place);
	if (!code.object)
		return false;
	data = heap_field(heap, frame->object, V8_SHARED_DATA);
	if (heap_field(heap, data, OWN_INTERPRETER) == code.object)
		return v8_write_function(heap, frame->object, frame->check, NO_POSITION, frames);
	if (data == code.object)
		return v8_write_function(heap, frame->object, frame->check,
					 v8_baseline_position(heap, frame->object, &code), frames);
	data = heap_field(heap, code.object, heap->layout->code_data);
	return shared_in(heap, data, heap->layout->deopt_shared) == frame->object &&
	       write_optimized(heap, frame, &code, data, frames);
}

static bool write_wasm(const struct heap *heap, const struct v8_frame *frame, struct buffer *frames)
{
	return v8_write_wasm(heap, frame->kind == V8_WASM ? frame->object : 0, frame->place,
			     frames);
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
	bytecode = v8_bytecode_of(heap, frame->object);
	return bytecode && v8_low_bits(bytecode, address_bits) == frame->place >> V8_OFFSET_BITS &&
	       write_interpreted(heap, frame, frames);
}

/* The source may be collected while it is read, so its check is repeated, past the cache. */
static bool write_regexp(const struct heap *heap, const struct v8_frame *frame,
			 struct buffer *frames)
{
	uint64_t source = heap_follow_move(heap, frame->object);
	uint64_t head = heap_field(heap, source, V8_STRING_HEAD);
	autovec struct buffer name = { 0 };

	buffer_text(&name, "RegExp:");
	if (!heap_string_length(heap, source) || v8_check(head, 0) != frame->check ||
	    !heap_text(heap, source, &name) ||
	    memory_u64(heap->cache->memory, source - 1 + V8_STRING_HEAD) != head)
		name.len = MIN(name.len, strlen("RegExp"));
	code_frame_write(frames, &(struct code_frame){ buffer_string(&name), "", 0, 0 });
	return !name.failed;
}

static bool write_wrapper(uint64_t marker, struct buffer *frames)
{
	static const char *const names[V8_MARKERS] = { [V8_JS_TO_WASM] = V8_JS_TO_WASM_NAME,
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
