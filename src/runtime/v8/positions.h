/* From an offset in V8's code to a position in a script, and to the calls that were inlined there.
 */
#pragma once

#include "runtime/v8/heap.h"

#define NO_POSITION (-1)

struct position {
	int32_t offset;	  /* in characters, or NO_POSITION */
	int32_t inlining; /* the number of the inlined call that it is in, or -1 */
};

/* A piece of machine code in the heap. */
struct code {
	uint64_t object, instructions;
	uint64_t start, offset; /* of a frame's address */
};

/* One that optimized code has inlined. */
struct inlined_call {
	struct position from;
	int32_t literal; /* its function among the code's literals, or -1 for the code's own */
};

/* Of the function @shared, or 0. */
uint64_t v8_bytecode_of(const struct heap *heap, uint64_t shared);
int32_t v8_bytecode_position(const struct heap *heap, uint64_t shared, uint64_t offset);
int32_t v8_baseline_position(const struct heap *heap, uint64_t shared, const struct code *code);
/* @calls is the code's table of inlined ones. */
struct position v8_optimized_position(const struct heap *heap, const struct code *code,
				      struct cursor calls);
/* False if @calls has none of that @number. */
bool v8_inlined_call(struct cursor calls, int32_t number, struct inlined_call *call);
