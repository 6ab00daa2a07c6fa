/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps through a run of .NET's frames on x86-64, compiled for BPF and for deferred walks.
 * Small methods set no frame pointer, even if they make calls. So a frame is left by its function's
 * UNWIND_INFO, which has Windows' format on Linux too.
 */
#pragma once

#include "runtime/dotnet/code.h"
#include "unwind/generated.h"

#ifdef __bpf__
#define DOTNET_IS_DEFERRED false
#else
#define DOTNET_IS_DEFERRED true
#endif

#define DOTNET_MAX_SLOTS 32 /* of unwind codes */
#define DOTNET_MAX_POPS 6
#define DOTNET_STUB_PUSHES 2

/* How a frame is left. Unless it is the first, it is the frame's bytes with the return address. */
#define DOTNET_BY_FRAME_POINTER 0
#define DOTNET_SAVES_FP 1 /* a flag: the caller's frame pointer is below the return address */

enum dotnet_operation {
	DOTNET_PUSH,
	DOTNET_ALLOCATE_LARGE,
	DOTNET_ALLOCATE,
	DOTNET_SET_FP,
	DOTNET_SAVE,
	DOTNET_SAVE_FAR,
	DOTNET_SAVE_VECTOR = 8,
	DOTNET_SAVE_VECTOR_FAR,
	DOTNET_SET_FP_LARGE = 11,
};

#define DOTNET_RBP 5 /* as instructions number it */

struct dotnet_walk {
	struct dotnet_code code;
	__u32 stop;
	bool chained; /* the core has not looked at this frame */
	__u16 kept;
	/* The verifier would follow these down every path if they were in registers. */
	volatile __u32 bytes, at;
	__u32 fp_above; /* the saved frame pointer ends so far above the stack pointer, or 0 */
	struct {
		__u8 version, prologue_bytes, slots, frame_register;
	} info;
	__u16 slots[DOTNET_MAX_SLOTS + 2];
	__u8 text[32];
};

#define DOTNET_STEPS(ROW)                            \
	ROW(DOTNET_SECTION, dotnet_find_section)     \
	ROW(DOTNET_START, dotnet_find_start)         \
	ROW(DOTNET_FUNCTION, dotnet_find_function)   \
	ROW(DOTNET_FOUND, dotnet_record)             \
	ROW(DOTNET_STUB, dotnet_leave_stub)          \
	ROW(DOTNET_FOREIGN, dotnet_leave_foreign)    \
	ROW(DOTNET_UNREADABLE, dotnet_give_up)       \
	ROW(DOTNET_CALLER, dotnet_recall)            \
	ROW(DOTNET_EPILOGUE, dotnet_finish_epilogue) \
	ROW(DOTNET_PROLOGUE, dotnet_undo_prologue)

STEP bool dotnet_read(struct dotnet clr, void *to, __u64 size, __u64 address)
{
	return walk_read_memory(clr.reader, to, size, address);
}

STEP struct dotnet_walk *dotnet_state(struct dotnet clr)
{
	return (struct dotnet_walk *)clr.code;
}

STEP enum dotnet_step dotnet_end(struct dotnet clr, enum stop stop)
{
	dotnet_state(clr)->stop = stop;
	return DOTNET_END;
}

STEP enum dotnet_step dotnet_give_up(struct dotnet clr)
{
	return dotnet_end(clr, STOP_INTERPRETER);
}

/* @how is as at DOTNET_BY_FRAME_POINTER. */
STEP enum dotnet_step dotnet_leave(struct dotnet clr, __u32 how)
{
	struct walk *walk = clr.reader;
	__u64 sp = walk->regs.at[REG_SP] + (how & ~7U);

	dotnet_state(clr)->chained = true;
	if (how == DOTNET_BY_FRAME_POINTER)
		return follow_frame_pointer(walk) ? dotnet_end(clr, STOP_NO_RULE) : DOTNET_CALLER;
	if (!walk_read(walk, sp - 8, &walk->regs.pc))
		return dotnet_end(clr, STOP_UNREADABLE);
	if (how & DOTNET_SAVES_FP)
		restore_reg(walk, REG_FP, SAVED_AT_CFA, -16, 0, sp);
	walk->regs.at[REG_SP] = sp;
	walk->known &= 1U << REG_SP | 1U << REG_FP;
	walk->interrupted = false;
	walk->guessed = true;
	return DOTNET_CALLER;
}

/* Only code that is never freed is remembered, so its address is key enough. */
STEP enum dotnet_step dotnet_recall(struct dotnet clr)
{
	struct dotnet_walk *state = dotnet_state(clr);
	struct walk *walk = clr.reader;

	clr.code->address = walk_address(walk);
	if (!walk->interrupted && walk_recall(walk, clr.code->address, &state->kept))
		return dotnet_leave(clr, state->kept);
	return DOTNET_SECTION;
}

STEP enum dotnet_step dotnet_begin(struct dotnet clr)
{
	dotnet_state(clr)->chained = false;
	clr.code->section.end = 0;
	return DOTNET_CALLER;
}

/* By the time of a deferred walk, other code may have taken the place of what can be freed. */
STEP enum dotnet_step dotnet_record(struct dotnet clr)
{
	struct walk *walk = clr.reader;
	bool lost = DOTNET_IS_DEFERRED && dotnet_may_be_freed(clr.code);
	__u32 check = lost ? 0 : dotnet_check(clr);

	walk_push_generated(walk,
			    generated_frame(lost ? DOTNET_LOST_CODE : clr.code->address, check, 0));
	return walk->interrupted ? DOTNET_EPILOGUE : DOTNET_PROLOGUE;
}

/* The frame pointer is the first register that a method saves. */
STEP enum dotnet_step dotnet_leave_as_counted(struct dotnet clr)
{
	struct dotnet_walk *state = dotnet_state(clr);
	struct walk *walk = clr.reader;
	__u32 how = state->bytes;

	if (how >= MAX_GUESSED_FRAME || how % 8 || (state->fp_above && state->fp_above + 8 != how))
		return dotnet_end(clr, STOP_UNSUPPORTED);
	how |= state->fp_above ? DOTNET_SAVES_FP : 0;
	if (!walk->interrupted && how <= 0xffff && !dotnet_may_be_freed(clr.code))
		walk_remember(walk, clr.code->address, generated_frame(clr.code->address, 0, 0),
			      how);
	return dotnet_leave(clr, how);
}

/* A return, or a tail call. Jumps within a function have no REX.W, and none is through memory. */
STEP bool dotnet_is_exit(const struct dotnet_code *code, const __u8 *at)
{
	__u32 distance = at[1] | at[2] << 8 | at[3] << 16 | (__u32)at[4] << 24;
	__u64 target = code->address + 5 + (__s32)distance - code->base;

	if (at[0] == 0xe9)
		return target <= code->function.start || target >= code->function.end;
	return at[0] == 0xc3 || (at[0] == 0xff && at[1] == 0x25) ||
	       ((at[0] & 0xf8) == 0x48 && at[1] == 0xff && (at[2] & 0x38) == 0x20);
}

/* An epilogue frees the locals in one instruction, and then pops. No other code has a pop. */
STEP enum dotnet_step dotnet_finish_epilogue(struct dotnet clr)
{
	struct dotnet_walk *state = dotnet_state(clr);
	__u64 address = clr.code->address, size = 4096 - address % 4096;

	/* The next page may be absent. */
	__builtin_memset(state->text, 0, sizeof(state->text));
	opaque(size);
	if (!dotnet_read(clr, state->text, 16, address) &&
	    (size > 16 || !dotnet_read(clr, state->text, size, address)))
		return DOTNET_UNREADABLE;
	state->at = state->bytes = state->fp_above = 0;
	for (int i = 0; i < DOTNET_MAX_POPS; i++) {
		const __u8 *at = state->text + state->at % 16;
		bool high = at[0] == 0x41;

		if (((high ? at[1] : at[0]) & 0xf8) != 0x58)
			break;
		state->at += 1 + high;
		state->bytes += 8;
		if (at[0] == 0x58 + DOTNET_RBP)
			state->fp_above = state->bytes;
	}
	if (!state->bytes && !dotnet_is_exit(clr.code, state->text))
		return DOTNET_PROLOGUE;
	state->bytes += 8;
	return dotnet_leave_as_counted(clr);
}

/* How many slots an unwind code has after its first. */
STEP __u32 dotnet_operands(__u32 operation, __u32 detail)
{
	const __u32 one = 1 << DOTNET_ALLOCATE_LARGE | 1 << DOTNET_SAVE | 1 << DOTNET_SAVE_VECTOR;
	const __u32 two = 1 << DOTNET_SAVE_FAR | 1 << DOTNET_SAVE_VECTOR_FAR;

	return (one >> operation & 1) + 2 * (two >> operation & 1) +
	       (operation == DOTNET_ALLOCATE_LARGE ? detail & 1 : 0);
}

/* Each code has the end of its instruction, and the last instruction's comes first. */
STEP enum dotnet_step dotnet_undo_prologue(struct dotnet clr)
{
	struct dotnet_walk *state = dotnet_state(clr);
	struct dotnet_code *code = clr.code;
	struct walk *walk = clr.reader;
	__u64 info = code->base + code->function.unwind_info, size;

	if (!dotnet_read(clr, &state->info, sizeof(state->info), info))
		return DOTNET_UNREADABLE;
	size = 2ULL * state->info.slots;
	opaque(size);
	if (state->info.version % 8 != 1 || size > 2ULL * DOTNET_MAX_SLOTS)
		return dotnet_end(clr, STOP_UNSUPPORTED);
	if (size && !dotnet_read(clr, state->slots, size, info + sizeof(state->info)))
		return DOTNET_UNREADABLE;
	state->at = state->bytes = state->fp_above = 0;
	for (int i = 0; i < DOTNET_MAX_SLOTS / 2 && state->at < state->info.slots; i++) {
		const __u16 *slot = state->slots + state->at % DOTNET_MAX_SLOTS;
		__u32 operation = *slot >> 8 & 15, detail = *slot >> 12;

		state->at += 1 + dotnet_operands(operation, detail);
		if ((__u8)*slot > walk->regs.pc - code->base - code->function.start)
			continue;
		/* It is declared only by a method that moves its stack pointer. */
		if (operation == DOTNET_SET_FP || operation == DOTNET_SET_FP_LARGE) {
			state->bytes = DOTNET_BY_FRAME_POINTER;
			state->fp_above = 0;
			return dotnet_leave_as_counted(clr);
		}
		if (operation == DOTNET_PUSH) {
			state->bytes += 8;
			if (detail == DOTNET_RBP)
				state->fp_above = state->bytes;
		} else if (operation == DOTNET_ALLOCATE) {
			state->bytes += 8 * detail + 8;
		} else if (operation == DOTNET_ALLOCATE_LARGE) {
			state->bytes += detail ? slot[1] | (__u32)slot[2] << 16 : 8U * slot[1];
		}
	}
	if (state->at != state->info.slots)
		return dotnet_end(clr, STOP_UNSUPPORTED);
	state->bytes += 8;
	return dotnet_leave_as_counted(clr);
}

/* Whether these eight bytes end in a call: direct, or through a register or memory. */
STEP bool dotnet_ends_in_call(__u64 bytes)
{
	return (bytes >> 24 & 0xff) == 0xe8 || (bytes >> 16 & 0xffff) == 0x15ff ||
	       (bytes >> 48 & 0x38ff) == 0x10ff || (bytes >> 40 & 0xb8ff) == 0x10ff ||
	       (bytes >> 32 & 0xffff) == 0x54ff || (bytes >> 16 & 0xf8ff) == 0x90ff ||
	       (bytes >> 8 & 0xffff) == 0x94ff;
}

/* Whether the word so far above the stack pointer is a return address. */
STEP bool dotnet_returns_at(struct dotnet clr, __u64 above)
{
	struct walk *walk = clr.reader;

	return walk_read(walk, walk->regs.at[REG_SP] + above, &clr.code->word) &&
	       dotnet_ends_in_call(dotnet_word(clr, clr.code->word - 8));
}

/* A stub only jumps on, though it may first push a word or two. */
STEP enum dotnet_step dotnet_leave_stub(struct dotnet clr)
{
	struct walk *walk = clr.reader;

	walk_push_generated(walk, generated_frame(DOTNET_STUB_CODE, 0, 0));
	for (__u32 above = 0; walk->interrupted && above <= 8 * DOTNET_STUB_PUSHES; above += 8)
		if (dotnet_returns_at(clr, above))
			return dotnet_leave(clr, above + 8);
	return dotnet_end(clr, STOP_NO_RULE);
}

/* Native code, another JIT's, or a stub that is in no section, as the write barrier is. */
STEP enum dotnet_step dotnet_leave_foreign(struct dotnet clr)
{
	struct walk *walk = clr.reader;

	/* To stop a thread for a collection, the runtime replaces a return address. */
	if (dotnet_state(clr)->chained) {
		__u64 before = dotnet_word(clr, walk->regs.pc - 8);

		return dotnet_end(clr,
				  before && !dotnet_ends_in_call(before) ? STOP_NO_RULE : WALK_ON);
	}
	return walk->interrupted && dotnet_returns_at(clr, 0) ? DOTNET_STUB :
								dotnet_end(clr, WALK_GENERATED);
}
