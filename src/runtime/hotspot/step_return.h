/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps that find the return address of a frame that is not whole, and check it. The stack is
 * full of old ones, so one that is sought there counts only if its call is of the code that is
 * running.
 */
#pragma once

#include "runtime/hotspot/moves.h"

#define MAX_STUB_BYTES 32768
#define SLOTS_PER_STEP 4

STEP enum java_step java_frameless(struct jvm jvm)
{
	__u64 sp = 0, pc;

	if (!jvm.walk->interrupted)
		return java_end(jvm, STOP_NO_RULE);
	pc = loose_return(jvm, &sp);
	/* An interpreted caller is found by its frame pointer. */
	move_to_caller(jvm, pc, in_interpreter(jvm, pc) ? jvm.walk->regs.at[REG_SP] : sp, 0);
	return JAVA_CHECK_RETURN;
}

STEP bool returns_from_here(struct jvm jvm, __u64 slot)
{
	__u64 word = stack_word(jvm, slot), target;

	if (!in_code_cache(jvm, word))
		return false;
	/* The interpreter calls through a register, but its frame pointer lies beside the address.
	 */
	if (jvm.state->blob.nmethod && in_interpreter(jvm, word))
		return stack_word(jvm, slot - 8) - slot < MAX_STUB_FRAME;
	target = call_target(jvm, word);
	return in_blob(jvm, target) &&
	       (jvm.state->blob.nmethod || jvm.walk->regs.pc - target < MAX_STUB_BYTES);
}

/* Lets the state's frame grow until it ends in a return address. */
STEP enum java_step java_search(struct jvm jvm)
{
	struct partial_frame *frame = &jvm.state->frame;

	for (int i = 0; i < SLOTS_PER_STEP; i++) {
		frame->bytes += 8;
		frame->fp_saved = frame->bytes > 8 ? 8 : 0;
		if (frame->bytes > jvm.state->most_bytes)
			return java_end(jvm, STOP_NO_RULE);
		if (returns_from_here(jvm, jvm.walk->regs.at[REG_SP] + frame->bytes - 8))
			return JAVA_PARTIAL;
	}
	return JAVA_SEARCH;
}

STEP enum java_step java_partial(struct jvm jvm)
{
	const struct partial_frame *frame = &jvm.state->frame;
	__u64 sp = jvm.walk->regs.at[REG_SP] + frame->bytes;
	__u64 pc = frame->ra_saved ? stack_word(jvm, sp - 8) : reg_value(jvm, REG_RA);

	move_to_caller(jvm, pc, sp, frame->fp_saved ? sp - 8 - frame->fp_saved : 0);
	return JAVA_CHECK_RETURN;
}

/* Follows a step that rests on reading the code. Native code calls a few of the stubs itself. */
STEP enum java_step java_check_return(struct jvm jvm)
{
	struct walk *walk = jvm.walk;
	__u64 pc = walk->regs.pc;

	jvm.state->chained = !jvm.state->after_stub;
	if (!walk->regs.at[REG_SP])
		return java_end(jvm, STOP_NO_RULE);
	if (!in_code_cache(jvm, pc)) {
		walk->guessed = true;
		return java_end(jvm, jvm.state->after_stub && !jvm.state->blob.frame_bytes &&
						     call_target(jvm, pc) ?
					     WALK_ON :
					     STOP_NO_RULE);
	}
	if (jvm.state->after_stub || in_interpreter(jvm, pc) || is_barrier(jvm, pc) ||
	    is_call_stub(jvm, pc))
		return JAVA_FRAME;
	return JAVA_CHECK_CALLEE;
}

/* An old return address mostly gives itself away: its call is of another method. */
STEP enum java_step java_check_callee(struct jvm jvm)
{
	const struct hotspot_layout *layout = jvm.layout;
	__u64 pc = jvm.walk->regs.pc, target = call_target(jvm, pc), callee;
	const struct blob *blob = &jvm.state->blob;

	callee = blob->end && blob->nmethod && blob->frame_bytes ?
			 blob_member(jvm, layout->nmethod_method) :
			 0;
	if (target && (!callee || in_blob(jvm, target) || target == ANY_TARGET))
		return JAVA_FRAME;
	if ((target && !in_code_cache(jvm, target)) || !find_blob(jvm, target ? target : pc))
		return java_end(jvm, STOP_NO_RULE);
	if (!target)
		return blob->nmethod && awaits_deoptimization(jvm) ? JAVA_FRAME :
								     java_end(jvm, STOP_NO_RULE);
	/* A stub, the link of a method handle, the caller's own stub, or newer code of the callee.
	 */
	return !blob->nmethod || !blob->frame_bytes ||
			       (in_blob(jvm, pc) &&
				target - blob->start >=
					(__u32)blob_member(jvm, layout->nmethod_stubs)) ||
			       blob_member(jvm, layout->nmethod_method) == callee ?
		       JAVA_FRAME :
		       java_end(jvm, STOP_NO_RULE);
}
