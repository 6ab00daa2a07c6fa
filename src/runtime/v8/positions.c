#include "runtime/v8/positions.h"

#include "runtime/v8/maglev.h"

#define INLINED_CALL_BYTES 16
#define PREFIXES 4 /* the first bytecodes, which widen the next one's operands */

/* Both parts are stored plus 1. A position in V8's own sources has the lowest bit set. */
static struct position unpack(uint64_t packed)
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
static struct position look_up(const struct heap *heap, uint64_t table, uint64_t offset)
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
	return unpack(entries.overrun ? 0 : packed);
}

/* It may stand behind the function's baseline code, or behind its own copy of the interpreter. */
uint64_t v8_bytecode_of(const struct heap *heap, uint64_t shared)
{
	uint64_t data = heap_field(heap, shared, V8_SHARED_DATA);

	if (!heap_is(heap, data, V8_BYTECODE) && !heap_unwrap(heap, data, V8_BYTECODE))
		data = heap_field(heap, data, heap->layout->code_data);
	return heap_unwrap(heap, data, V8_BYTECODE);
}

/* V8 makes this table only when it optimizes the function, or passes it in a stack trace. */
static uint64_t table_of(const struct heap *heap, uint64_t bytecode)
{
	uint64_t table = heap_field(heap, bytecode, heap->layout->bytecode_positions);

	return heap_is(heap, table, V8_BYTES) ? table : 0;
}

int32_t v8_bytecode_position(const struct heap *heap, uint64_t shared, uint64_t offset)
{
	return look_up(heap, table_of(heap, v8_bytecode_of(heap, shared)), offset).offset;
}

static uint64_t bytecode_size(const struct heap *heap, uint64_t at)
{
	const struct v8_layout *layout = heap->layout;
	uint64_t first = heap_uint(heap, at, 1), scale = first < PREFIXES ? 1 + first % 2 : 0;
	uint64_t row = heap->base + layout->bytecode_sizes + scale * layout->bytecode_count;

	return !!scale + heap_uint(heap, row + heap_uint(heap, at + !!scale, 1), 1);
}

/* Its table has the size of its prologue, and then that of each bytecode's machine code. */
int32_t v8_baseline_position(const struct heap *heap, uint64_t shared, const struct code *code)
{
	uint64_t bytecode = v8_bytecode_of(heap, shared), table = table_of(heap, bytecode);
	uint64_t first = bytecode - 1 + heap->layout->bytecode_header, offset = 0, end;
	autovec struct buffer copy = { 0 };
	struct cursor sizes;

	if (!table || !heap->layout->bytecode_count)
		return NO_POSITION;
	sizes = heap_bytes(heap, heap_field(heap, code->object, heap->layout->code_positions),
			   &copy);
	end = cursor_uleb(&sizes);
	if (code->offset < end)
		return NO_POSITION;
	while ((end += cursor_uleb(&sizes)) <= code->offset && !sizes.overrun)
		offset += bytecode_size(heap, first + offset);
	return sizes.overrun ? NO_POSITION : look_up(heap, table, offset).offset;
}

struct position v8_optimized_position(const struct heap *heap, const struct code *code,
				      struct cursor calls)
{
	const struct v8_layout *layout = heap->layout;
	uint64_t table = heap_field(heap, code->object, layout->code_positions);
	uint64_t data = heap_field(heap, code->object, layout->code_data);
	uint32_t exits = small_integer(heap_element(heap, data, layout->deopt_inlining + 1));

	if (!heap_length(heap, table))
		return v8_maglev_position(heap, code, calls);
	/* The return address of a frame that awaits its deoptimization is one of the exits. */
	return exits && code->offset + 1 >= exits ? unpack(0) : look_up(heap, table, code->offset);
}

bool v8_inlined_call(struct cursor calls, int32_t number, struct inlined_call *call)
{
	calls = cursor_at(&calls, (uint64_t)(uint32_t)number * INLINED_CALL_BYTES);
	call->from = unpack(cursor_u64(&calls));
	call->literal = (int32_t)cursor_u32(&calls);
	/* A call is numbered after the one that it is in. */
	return !calls.overrun && call->from.inlining < number;
}
