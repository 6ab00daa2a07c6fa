/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The steps to a virtual thread's frames on the heap, and back to the stack. */
#pragma once

#include "runtime/hotspot/moves.h"

STEP enum java_step java_barrier(struct jvm jvm)
{
	struct java_walk *state = jvm.state;

	if (state->chunk || !find_entry(jvm))
		return java_end(jvm, STOP_INTERPRETER);
	state->chunk = object_at(jvm, stack_word(jvm, state->entry + ENTRY_CONTINUATION),
				 jvm.layout->continuation.tail);
	if (!state->chunk)
		return java_end(jvm, STOP_UNREADABLE);
	return is_yielding(jvm) ? java_end(jvm, STOP_NO_RULE) : JAVA_CHUNK;
}

/* Moves to the first frame of the state's chunk or, after the last chunk, back to the stack. */
STEP enum java_step java_chunk(struct jvm jvm)
{
	const struct continuation_layout *layout = &jvm.layout->continuation;
	struct java_walk *state = jvm.state;
	__u64 sp;

	state->chained = true;
	if (!state->chunk) {
		move_to_caller(jvm, walk_memory_word(jvm.walk, layout->entry_return), state->entry,
			       0);
		return JAVA_FRAME;
	}
	sp = open_chunk(jvm);
	move_to_caller(jvm, object_field(jvm, state->chunk, layout->chunk_pc), sp, sp - 16);
	return sp > state->chunk + layout->chunk_stack ? JAVA_FRAME :
							 java_end(jvm, STOP_INTERPRETER);
}
