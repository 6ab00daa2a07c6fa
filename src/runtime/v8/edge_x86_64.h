/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether V8's x86-64 code was interrupted before it had built its frame, or after it had left. */
#pragma once

#include "runtime/v8/state.h"

#define V8_FUNCTION_REG REG_DI
#define V8_INSTANCE_REG REG_SI
#define V8_PUSH_AND_SET_FP 0xe5894855 /* push %rbp; mov %rsp, %rbp */
#define RESET_AND_POP 0x5de58b48      /* mov %rbp, %rsp; pop %rbp */
#define V8_CODE_ALIGNMENT 64
#define LONGEST_COMPARE 7

STEP __u32 v8_four_bytes(const __u8 *at)
{
	return at[0] | at[1] << 8 | at[2] << 16 | (__u32)at[3] << 24;
}

STEP bool v8_is_return(const __u8 *at)
{
	return (*at | 1) == 0xc3;
}

/* A pop or a push of one of r8 to r15. */
STEP bool moves_high_reg(const __u8 *at, __u8 opcode)
{
	return at[0] == 0x41 && (at[1] & 0xf8) == opcode;
}

/* With more arguments than parameters: pop the return address; lea ..., %rsp; push it; ret. */
STEP bool drops_arguments(const __u8 *at)
{
	return moves_high_reg(at, 0x58) && (at[2] & 0xfc) == 0x48 && at[3] == 0x8d &&
	       (at[4] & 0x3f) == 0x24;
}

/* @before is the eight bytes before a return address. */
STEP bool is_direct_call(__u64 before)
{
	return (before >> 24 & 0xff) == 0xe8;
}

STEP bool is_any_call(__u64 before)
{
	return is_direct_call(before) || (before >> 48 & 0xf8ff) == 0xd0ff ||
	       (before >> 40 & 0xf8ff) == 0x50ff || (before >> 16 & 0xf8ff) == 0x90ff;
}

/* Baseline code loads its frame's size and its bytecode, and calls a builtin for the rest. */
STEP bool begins_baseline(const __u8 *at, __u64 pc)
{
	return pc % V8_CODE_ALIGNMENT <= 15 &&
	       ((at[0] == 0xbb && at[5] == 0x49 && at[6] == 0xbc) ||
		(at[-5] == 0xbb && at[0] == 0x49 && at[1] == 0xbc) ||
		(at[-15] == 0xbb && at[-10] == 0x49 && at[-9] == 0xbc));
}

/* A prologue at an aligned address is that of the next function. */
STEP bool has_prologue_ahead(const __u8 *at, __u64 pc)
{
	__u32 last = v8_four_bytes(at);

	if (last == V8_PUSH_AND_SET_FP)
		return true;
	for (int i = 1; i <= V8_CODE_AFTER - 4; i++) {
		last = last >> 8 | (__u32)at[i + 3] << 24;
		if (last == V8_PUSH_AND_SET_FP)
			return (pc + i) % V8_CODE_ALIGNMENT;
	}
	return false;
}

STEP bool has_left_frame(const __u8 *at)
{
	for (int i = 0; i <= LONGEST_COMPARE; i++)
		if (v8_four_bytes(at - i - 4) == RESET_AND_POP)
			return !v8_is_return(at - i);
	return false;
}

/* Unless it gives V8_BODY it has set the caller's registers, and for V8_LEFT the old frame. */
STEP enum v8_edge v8_find_edge(struct walk *walk, struct v8_walk *state)
{
	const __u8 *at = (const __u8 *)state->code + V8_CODE_BEFORE;
	__u64 sp = walk->regs.at[REG_SP], pc = walk->regs.pc, before;
	bool pushed = v8_four_bytes(at - 1) == V8_PUSH_AND_SET_FP;
	bool popped = drops_arguments(at - 2), jumps;

	state->caller_sp = sp;
	state->frame = 0;
	if (popped || (moves_high_reg(at, 0x50) && at[2] == 0xc3))
		return get_reg(walk, REG_8 + (popped ? at[-1] : at[1]) % 8, &state->caller_pc) ?
			       V8_BODY :
			       V8_LEFT;
	state->caller_sp += pushed ? 16 : 8;
	state->frame = sp - 8;
	if (!walk_read(walk, state->caller_sp - 8, &state->caller_pc))
		return V8_BODY;
	if (v8_is_return(at) || drops_arguments(at) || has_left_frame(at))
		return V8_LEFT;
	if (pushed)
		return V8_ENTERING;
	/* WebAssembly calls through a table of jumps. */
	jumps = *at == 0xe9;
	if (!jumps && !begins_baseline(at, pc) && !has_prologue_ahead(at, pc))
		return V8_BODY;
	before = walk_memory_word(walk, state->caller_pc - 8);
	if (jumps && is_direct_call(before))
		return state->caller_pc + (__s32)(before >> 32) == pc ? V8_ENTERING : V8_BODY;
	return !jumps && is_any_call(before) ? V8_ENTERING : V8_BODY;
}
