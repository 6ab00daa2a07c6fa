/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps through HotSpot's frames, each of which gives the next. They read only the stack and
 * what stays the same while the code lives, so that a deferred walk can take them later.
 *
 * A frame at a call is exact. Only the first of a run may be half built, and there the machine code
 * says how far.
 *
 * This file has the steps that begin a run and take its whole frames. They hand the rest over.
 */
#pragma once

#include "runtime/hotspot/step_compiled.h"
#include "runtime/hotspot/step_interpreted.h"
#include "runtime/hotspot/step_return.h"
#include "runtime/hotspot/step_stub.h"
#include "runtime/hotspot/step_virtual.h"

/* WALK_GENERATED is for code that is not the JVM's. */
STEP enum java_step java_begin(struct jvm jvm)
{
	struct java_walk *state = jvm.state;

	state->chained = state->after_stub = false;
	state->blob.end = state->method.address = state->chunk = state->top_method = 0;
	state->version = read_version(jvm);
	return in_code_cache(jvm, jvm.walk->regs.pc) ? JAVA_FRAME : java_end(jvm, WALK_GENERATED);
}

STEP enum java_step java_frame(struct jvm jvm)
{
	struct java_walk *state = jvm.state;
	struct walk *walk = jvm.walk;
	__u16 words;

	if (state->chunk && walk->regs.at[REG_SP] + 16 >= state->chunk_end) {
		state->chunk = object_at(jvm, state->chunk, jvm.layout->continuation.chunk_parent);
		return JAVA_CHUNK;
	}
	if (in_interpreter(jvm, walk->regs.pc))
		return walk->interrupted ? JAVA_INTERPRETER_TOP : JAVA_INTERPRETED;
	if (!state->chained || !state->version ||
	    !walk_recall(walk, state->version + walk->regs.pc, &words))
		return JAVA_BLOB;
	pop_frame(jvm, walk->regs.at[REG_SP] + 8ULL * words);
	return JAVA_FRAME;
}

STEP enum java_step java_blob(struct jvm jvm)
{
	struct java_walk *state = jvm.state;
	struct walk *walk = jvm.walk;
	struct frame frame;

	if (!in_code_cache(jvm, walk->regs.pc))
		return java_end(jvm, STOP_INTERPRETER);
	if (is_barrier(jvm, walk->regs.pc) && !walk->interrupted)
		return JAVA_BARRIER;
	if (is_call_stub(jvm, walk->regs.pc)) {
		push_code(jvm, CODE_CALL_STUB, 0, 0, 0);
		return return_to_native(jvm);
	}
	if (!find_blob(jvm, walk_address(walk)))
		return java_end(jvm, STOP_INTERPRETER);
	if (!state->blob.nmethod)
		return JAVA_STUB;
	if (!state->chained || !state->blob.frame_bytes)
		return JAVA_COMPILED_TOP;
	frame = push_blob(jvm, offset_in_nmethod(jvm));
	if (!awaits_deoptimization(jvm))
		walk_remember(walk, state->version + walk->regs.pc, frame,
			      state->blob.frame_bytes / 8);
	pop_frame(jvm, walk->regs.at[REG_SP] + state->blob.frame_bytes);
	return JAVA_FRAME;
}
