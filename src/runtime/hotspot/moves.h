/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The list of the steps through HotSpot's frames, and the moves that they have in common. */
#pragma once

#include "runtime/hotspot/continuation.h"
#if HAS_LINK_REGISTER
#include "runtime/hotspot/code_arm64.h"
#else
#include "runtime/hotspot/code_x86_64.h"
#endif

/* After JAVA_BEGIN they are numbered as a walker's own. */
#define JAVA_STEPS(STEP_)                                       \
	STEP_(JAVA_FRAME, java_frame)                           \
	STEP_(JAVA_BLOB, java_blob)                             \
	STEP_(JAVA_INTERPRETED_CALLER, java_interpreted_caller) \
	STEP_(JAVA_INTERPRETED, java_interpreted)               \
	STEP_(JAVA_INTERPRETER_TOP, java_interpreter_top)       \
	STEP_(JAVA_COMPILED_TOP, java_compiled_top)             \
	STEP_(JAVA_COMPILED_BODY, java_compiled_body)           \
	STEP_(JAVA_INTRINSIC, java_intrinsic)                   \
	STEP_(JAVA_PARTIAL, java_partial)                       \
	STEP_(JAVA_STUB, java_stub)                             \
	STEP_(JAVA_UPCALL, java_upcall)                         \
	STEP_(JAVA_STUB_TOP, java_stub_top)                     \
	STEP_(JAVA_STUB_FRAME, java_stub_frame)                 \
	STEP_(JAVA_SEARCH, java_search)                         \
	STEP_(JAVA_FRAMELESS, java_frameless)                   \
	STEP_(JAVA_CHECK_RETURN, java_check_return)             \
	STEP_(JAVA_CHECK_CALLEE, java_check_callee)             \
	STEP_(JAVA_BARRIER, java_barrier)                       \
	STEP_(JAVA_CHUNK, java_chunk)
#define JAVA_STEP_NUMBER(NUMBER, function) NUMBER,

enum java_step {
	JAVA_BEGIN,
	JAVA_END, /* the state has the stop */
	JAVA_STEPS(JAVA_STEP_NUMBER)
};

STEP enum java_step java_end(struct jvm jvm, enum stop stop)
{
	jvm.state->stop = stop;
	return JAVA_END;
}

STEP struct frame push_code(struct jvm jvm, enum hotspot_code kind, __u64 address, __u32 check,
			    __u32 offset)
{
	const struct frame frame =
		generated_frame((__u64)kind << CODE_KIND_SHIFT | address, check, offset);

	walk_push_generated(jvm.walk, frame);
	return frame;
}

STEP struct frame push_blob(struct jvm jvm, __u32 offset)
{
	const struct blob *blob = &jvm.state->blob;

	return push_code(jvm, blob->nmethod ? CODE_NMETHOD : CODE_STUB, blob->start, blob->check,
			 offset);
}

/* The caller's frame pointer is at @fp_slot, or with 0 is the same. */
STEP void move_to_caller(struct jvm jvm, __u64 pc, __u64 sp, __u64 fp_slot)
{
	struct walk *walk = jvm.walk;

	walk->regs.pc = without_signature(pc);
	walk->regs.at[REG_SP] = sp;
	walk->known &= 1U << REG_SP | 1U << REG_FP;
	walk->interrupted = walk->guessed = walk->sp_too_low = false;
	if (fp_slot)
		restore_reg(walk, REG_FP, SAVED_AT_BASE, 0, fp_slot, 0);
}

/* Of a frame whose return address and saved frame pointer are just below @sp. */
STEP void pop_frame(struct jvm jvm, __u64 sp)
{
	move_to_caller(jvm, stack_word(jvm, sp - 8), sp, sp - 16);
}

/* Native code calls Java through a stub that keeps a frame pointer. */
STEP enum java_step return_to_native(struct jvm jvm)
{
	__u64 fp = reg_value(jvm, REG_FP);

	if (fp - jvm.walk->regs.at[REG_SP] >= MAX_JAVA_FRAME)
		return java_end(jvm, STOP_INTERPRETER);
	pop_frame(jvm, fp + 16);
	return java_end(jvm, jvm.walk->regs.pc ? WALK_ON : STOP_UNREADABLE);
}

/* Such a frame returns to a handler, and keeps its own address in a slot. */
STEP bool awaits_deoptimization(struct jvm jvm)
{
	return jvm.walk->regs.pc == blob_address(jvm, &jvm.layout->nmethod_deopt) ||
	       jvm.walk->regs.pc == blob_address(jvm, &jvm.layout->nmethod_deopt_handle);
}

/* An interrupt comes after the instruction that took the time, which is where its PcDesc is. */
STEP __u32 offset_in_nmethod(struct jvm jvm)
{
	__s32 slot = (__s32)blob_member(jvm, jvm.layout->nmethod_original_pc);
	__u64 pc = awaits_deoptimization(jvm) ? stack_word(jvm, jvm.walk->regs.at[REG_SP] + slot) :
						jvm.walk->regs.pc;

	return in_blob(jvm, pc) ? pc - jvm.state->blob.code : 0;
}

STEP bool is_call_stub(struct jvm jvm, __u64 pc)
{
	return pc - jvm.layout->code_cache == jvm.layout->call_stub_return;
}

STEP bool is_barrier(struct jvm jvm, __u64 pc)
{
	return jvm.layout->continuation.barrier &&
	       pc - jvm.layout->code_cache == jvm.layout->continuation.barrier;
}

/* For code that was called, and has not touched the stack. */
STEP enum java_step return_at_once(struct jvm jvm)
{
	jvm.state->frame = (struct partial_frame){ 8 * !HAS_LINK_REGISTER, !HAS_LINK_REGISTER, 0 };
	return jvm.walk->interrupted ? JAVA_PARTIAL : java_end(jvm, STOP_NO_RULE);
}
