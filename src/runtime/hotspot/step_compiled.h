/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The steps out of an nmethod's frame that is the first of its run, and so may be half built. */
#pragma once

#include "runtime/hotspot/moves.h"

#define MAX_PUSHED_INLINE 128

/* After its body an nmethod has the stubs through which it calls the interpreter, or far code. */
STEP bool is_in_own_stub(struct jvm jvm)
{
	__u64 link = HAS_LINK_REGISTER ? without_signature(reg_value(jvm, REG_RA)) :
					 stack_word(jvm, jvm.walk->regs.at[REG_SP]);

	return jvm.walk->regs.pc - jvm.state->blob.start >=
		       (__u32)blob_member(jvm, jvm.layout->nmethod_stubs) &&
	       in_blob(jvm, link);
}

STEP enum java_step java_compiled_top(struct jvm jvm)
{
	struct java_walk *state = jvm.state;
	__u64 pc = jvm.walk->regs.pc, entry = blob_address(jvm, &jvm.layout->nmethod_entry);
	__s16 complete = (__s16)blob_member(jvm, jvm.layout->blob_frame_complete);
	bool anywhere = jvm.walk->interrupted || state->after_stub;

	state->after_stub = false;
	if (!state->top_method)
		state->top_method = blob_member(jvm, jvm.layout->nmethod_method);
	if (!state->blob.frame_bytes) { /* the link of a method handle */
		push_blob(jvm, 0);
		return return_at_once(jvm);
	}
	if (jvm.walk->interrupted && is_in_own_stub(jvm))
		return return_at_once(jvm);
	if (pc < state->blob.code + complete) {
		read_code(jvm, entry);
		follow_prologue(jvm, pc > entry ? pc - entry : 0);
	} else {
		read_code(jvm, pc);
		if (!anywhere || !follow_epilogue(jvm))
			return JAVA_COMPILED_BODY;
	}
	push_blob(jvm, 0);
	return JAVA_PARTIAL;
}

STEP enum java_step java_compiled_body(struct jvm jvm)
{
	__u32 bytes = jvm.state->blob.frame_bytes + pushed_bytes(jvm);

	jvm.state->frame = (struct partial_frame){ bytes, true, 8 };
	push_blob(jvm, offset_in_nmethod(jvm));
	return jvm.walk->interrupted && !HAS_LINK_REGISTER ? JAVA_INTRINSIC : JAVA_PARTIAL;
}

/* On x86-64 the code that C2 puts in place of some methods keeps things below the frame. */
STEP enum java_step java_intrinsic(struct jvm jvm)
{
	struct java_walk *state = jvm.state;
	__u32 hidden = hidden_bytes(jvm);

	if (hidden)
		state->frame.bytes = state->blob.frame_bytes + hidden;
	if (in_code_cache(jvm, stack_word(jvm, jvm.walk->regs.at[REG_SP] + state->frame.bytes - 8)))
		return JAVA_PARTIAL;
	state->frame.bytes = state->blob.frame_bytes - 8;
	state->most_bytes = state->frame.bytes + MAX_PUSHED_INLINE;
	return JAVA_SEARCH;
}
