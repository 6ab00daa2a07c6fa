/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A virtual thread that resumes gets only its innermost frames back onto the stack. The last of
 * those returns to a barrier, and the others wait on the heap, in a list of chunks. The heap is
 * read as the stack is, so a deferred walk, for which it has changed, ends at the barrier.
 */
#pragma once

#include "runtime/hotspot/state.h"

#define ENTRY_PARENT 8 /* offsets in a ContinuationEntry */
#define ENTRY_CONTINUATION 16
#define ENTRY_ARGUMENT_WORDS 36
#define SYMBOL_LENGTH 4 /* which its characters follow */
#define MAX_ARGUMENT_PAIRS 12

STEP __u64 object_field(struct jvm jvm, __u64 object, __u32 offset)
{
	return stack_word(jvm, object + (offset & ~7U)) >> offset % 8 * 8;
}

STEP __u64 object_at(struct jvm jvm, __u64 object, __u32 offset)
{
	const struct continuation_layout *layout = &jvm.layout->continuation;
	__u64 oop = object_field(jvm, object, offset);

	if (layout->oop_bytes == 4)
		return (__u32)oop ? layout->oop_base + ((__u64)(__u32)oop << layout->oop_shift) : 0;
	if (!layout->coloured)
		return oop;
	/* On x86-64 the address begins right above whichever of four bits is set. */
	return HAS_LINK_REGISTER ? oop >> 16 : oop & 0xf000 ? oop / (2 * (oop & 0xf000)) : 0;
}

/* The arguments of the last frame on the stack lie below the entry, which says how many they are.
 */
STEP bool find_entry(struct jvm jvm)
{
	struct java_walk *state = jvm.state;

	for (__u64 pairs = 0; pairs < MAX_ARGUMENT_PAIRS; pairs++) {
		state->entry = jvm.walk->regs.at[REG_SP] + 16 * pairs;
		if (((__u32)object_field(jvm, state->entry, ENTRY_ARGUMENT_WORDS) + 1) / 2 ==
			    pairs &&
		    !stack_word(jvm, state->entry + ENTRY_PARENT))
			return true;
	}
	return false;
}

/* A yield copies the frames to the heap, so that for a moment they are in both places. */
STEP bool is_yielding(struct jvm jvm)
{
	__u64 name;

	if (!read_method(jvm, jvm.state->top_method))
		return false;
	name = jvm.state->method.name + SYMBOL_LENGTH;
	return (__u16)walk_memory_word(jvm.walk, name) == 7 &&
	       walk_memory_word(jvm.walk, name + 2) << 8 == NAME_BEGINS("doYield") << 8;
}

/* Gives the stack pointer of the first frame in the state's chunk, and sets the end of its last. */
STEP __u64 open_chunk(struct jvm jvm)
{
	const struct continuation_layout *layout = &jvm.layout->continuation;
	__u64 chunk = jvm.state->chunk, stack = chunk + layout->chunk_stack;

	jvm.state->chunk_end = stack + 8ULL * (__u32)object_field(jvm, chunk, layout->chunk_bottom);
	return stack + 8ULL * (__u32)object_field(jvm, chunk, layout->chunk_sp);
}
