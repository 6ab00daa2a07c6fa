/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The steps through the interpreter's frames. */
#pragma once

#include "runtime/hotspot/moves.h"

/* Words below an interpreted frame's pointer. */
#define SENDER_SP_SLOT 1
#define LAST_SP_SLOT 2 /* is 0 unless the frame is calling a Java method */
#define METHOD_SLOT 3

#define MAX_CALL_PADDING 32

/* A chunk can move, so its frames have distances in words for their pointers. */
STEP __u64 interpreted_fp(struct jvm jvm)
{
	__u64 fp = reg_value(jvm, REG_FP);

	return jvm.state->chunk ? jvm.walk->regs.at[REG_FP] + 8 * fp : fp;
}

STEP bool push_method(struct jvm jvm, __u64 address, __u64 saved)
{
	const struct method *method = &jvm.state->method;
	__u64 key = hash_mix(jvm.state->version + address, saved), at = -1ULL;
	bool interrupted = jvm.walk->interrupted;
	struct frame frame;
	__u16 unused;

	if (!interrupted && jvm.state->version && walk_recall(jvm.walk, key, &unused))
		return true;
	if (!read_method(jvm, address))
		return false;
	if (interrupted)
		at = reg_value(jvm, REG_BYTECODE) - method->code;
	if (at >= method->code_bytes)
		at = saved - method->code;
	frame = push_code(jvm, CODE_METHOD, address, method->check,
			  at < method->code_bytes ? at + 1 : 0);
	if (!interrupted)
		walk_remember(jvm.walk, key, frame, 0);
	return true;
}

STEP enum java_step java_interpreted(struct jvm jvm)
{
	__u64 fp = interpreted_fp(jvm), method = stack_word(jvm, fp - 8ULL * METHOD_SLOT);

	return fp - jvm.walk->regs.at[REG_SP] < MAX_JAVA_FRAME &&
			       push_method(jvm, method,
					   stack_word(jvm, fp - 8ULL * bytecode_slot(jvm))) ?
		       JAVA_INTERPRETED_CALLER :
		       java_end(jvm, STOP_INTERPRETER);
}

STEP enum java_step java_interpreted_caller(struct jvm jvm)
{
	__u64 fp = interpreted_fp(jvm), sp = stack_word(jvm, fp - 8ULL * SENDER_SP_SLOT);

	if (jvm.state->chunk) {
		__u64 locals = fp + 8 * stack_word(jvm, fp - 8ULL * (bytecode_slot(jvm) - 1));

		sp = locals + 8 >= jvm.state->chunk_end ? jvm.state->chunk_end : fp + 8 * sp;
	}
	/* On arm64 a frame lies within the room that an interpreted caller has for its operands. */
	if (HAS_LINK_REGISTER && fp - sp < MAX_JAVA_FRAME)
		sp = fp + 16;
	move_to_caller(jvm, stack_word(jvm, fp + 8), sp, fp);
	jvm.state->chained = true;
	return sp - fp < MAX_JAVA_FRAME ? JAVA_FRAME : java_end(jvm, STOP_INTERPRETER);
}

/*
 * While a method is entered or left, the frame pointer is its caller's. If that is compiled, it may
 * still point at some interpreted frame further out, which is then in a call.
 */
STEP enum java_step java_interpreter_top(struct jvm jvm)
{
	__u64 sp = jvm.walk->regs.at[REG_SP], fp = reg_value(jvm, REG_FP), last_sp;

	if (fp - sp < 8ULL * (bytecode_slot(jvm) + 1)) {
		push_code(jvm, CODE_INTERPRETER, 0, 0, 0);
		move_to_caller(jvm, stack_word(jvm, fp + 8),
			       fp == sp && !HAS_LINK_REGISTER ?
				       reg_value(jvm, REG_BYTECODE) :
				       stack_word(jvm, fp - 8ULL * SENDER_SP_SLOT),
			       fp);
		return JAVA_CHECK_RETURN;
	}
	if (fp - sp < MAX_JAVA_FRAME && walk_read(jvm.walk, fp - 8ULL * LAST_SP_SLOT, &last_sp) &&
	    read_method(jvm, stack_word(jvm, fp - 8ULL * METHOD_SLOT))) {
		/* From Java 22 it counts words from the frame pointer. */
		if (!last_sp || ((__s64)last_sp < 0 ? fp + 8 * last_sp : last_sp) - sp <
					(HAS_LINK_REGISTER ? 0 : MAX_CALL_PADDING))
			return JAVA_INTERPRETED;
	}
	push_code(jvm, CODE_INTERPRETER, 0, 0, 0);
	return JAVA_FRAMELESS;
}
