/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps through HotSpot's frames, each of which gives the next. They read only the stack and
 * what stays the same while the code lives, so that a deferred walk can take them later.
 *
 * A frame at a call is exact. Only the first of a run may be half built, and there the machine code
 * says how far. The stack is full of old return addresses, so one that is sought there counts only
 * if its call is of the code that is running.
 */
#pragma once

#include "runtime/hotspot/continuation.h"
#if HAS_LINK_REGISTER
#include "runtime/hotspot/code_arm64.h"
#else
#include "runtime/hotspot/code_x86_64.h"
#endif

/* Words below an interpreted frame's pointer. */
#define SENDER_SP_SLOT 1
#define LAST_SP_SLOT 2 /* is 0 unless the frame is calling a Java method */
#define METHOD_SLOT 3

#define MAX_CALL_PADDING 32
#define MAX_PUSHED_INLINE 128
#define MAX_STUB_BYTES 32768
#define SLOTS_PER_STEP 4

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

/* WALK_GENERATED is for code that is not the JVM's. */
STEP enum java_step java_begin(struct jvm jvm)
{
	struct java_walk *state = jvm.state;

	state->chained = state->after_stub = false;
	state->blob.end = state->method.address = state->chunk = state->top_method = 0;
	state->version = read_version(jvm);
	return in_code_cache(jvm, jvm.walk->regs.pc) ? JAVA_FRAME : java_end(jvm, WALK_GENERATED);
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

/* For code that was called, and has not touched the stack. */
STEP enum java_step return_at_once(struct jvm jvm)
{
	jvm.state->frame = (struct partial_frame){ 8 * !HAS_LINK_REGISTER, !HAS_LINK_REGISTER, 0 };
	return jvm.walk->interrupted ? JAVA_PARTIAL : java_end(jvm, STOP_NO_RULE);
}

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

STEP __u64 stub_name(struct jvm jvm)
{
	return walk_memory_word(jvm.walk, blob_member(jvm, jvm.layout->blob_name));
}

STEP enum java_step java_stub(struct jvm jvm)
{
	__u64 name = stub_name(jvm);

	push_blob(jvm, 0);
	if (name == NAME_BEGINS("upcall_stub"))
		return JAVA_UPCALL;
	/* No other calls Java, so this is a barrier that is not known. */
	if (jvm.state->chained)
		return java_end(jvm, STOP_NO_RULE);
	jvm.state->after_stub = true;
	if (name == NAME_BEGINS("I2C/C2I adapters"))
		return JAVA_FRAMELESS;
	if (name != NAME_BEGINS("vtable chunks") && name != NAME_BEGINS("InlineCacheBuffer") &&
	    name != NAME_BEGINS("MethodHandles adapters"))
		return jvm.walk->interrupted || !jvm.state->blob.frame_bytes ? JAVA_STUB_TOP :
									       JAVA_STUB_FRAME;
	return return_at_once(jvm);
}

/* Its stub begins the blob, sets the frame pointer at once, and restores it last. */
STEP enum java_step java_upcall(struct jvm jvm)
{
	read_code(jvm, jvm.walk->regs.pc);
	if (jvm.walk->interrupted &&
	    (jvm.walk->regs.pc - jvm.state->blob.code < 8 || follow_epilogue(jvm)))
		return java_end(jvm, STOP_NO_RULE);
	return return_to_native(jvm);
}

/* Stubs are written by hand, and each kind treats the stack in its own way. */
STEP enum java_step java_stub_top(struct jvm jvm)
{
	struct java_walk *state = jvm.state;

	if (find_stub_frame(jvm))
		return JAVA_PARTIAL;
	if (HAS_LINK_REGISTER || !jvm.walk->interrupted)
		return java_end(jvm, STOP_NO_RULE);
	state->frame = (struct partial_frame){ 0, true, 0 };
	state->most_bytes = state->blob.frame_bytes ? state->blob.frame_bytes : MAX_STUB_FRAME / 4;
	return JAVA_SEARCH;
}

/* One that has built a frame of a fixed size. */
STEP enum java_step java_stub_frame(struct jvm jvm)
{
	__u64 name = stub_name(jvm);

	pop_frame(jvm, jvm.walk->regs.at[REG_SP] + jvm.state->blob.frame_bytes);
	/* The frames that take the place of a compiled one are not filled in yet. */
	if (in_interpreter(jvm, jvm.walk->regs.pc) &&
	    (name == NAME_BEGINS("DeoptimizationBlob") || name == NAME_BEGINS("UncommonTrapBlob")))
		return java_end(jvm, STOP_NO_RULE);
	return JAVA_CHECK_RETURN;
}
