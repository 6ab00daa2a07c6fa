/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether V8's arm64 code was interrupted before it had built its frame, or after it had left. */
#pragma once

#include "runtime/v8/state.h"

#define V8_FUNCTION_REG 1
#define V8_INSTANCE_REG 7
#define V8_PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define V8_POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define V8_JUMP 0x05		  /* the upper six bits */
#define V8_CALL 0x25

/* A jump, a call, a return or a trap. The jump through a register in a prologue is none. */
STEP bool ends_straight_code(__u32 instruction)
{
	return (instruction & 0x7c000000) == 0x14000000 ||
	       (instruction >> 24 == 0xd6 && instruction >> 16 != 0xd61f) ||
	       instruction >> 24 == 0xd4;
}

STEP bool v8_leads_to(const __u32 *from, int direction, int count, __u32 wanted)
{
	for (int i = 0; i < count; i++, from += direction)
		if (*from == wanted || ends_straight_code(*from))
			return *from == wanted;
	return false;
}

/* Whether the instruction at @call is a call of the interrupted one. */
STEP bool is_called(struct walk *walk, __u64 call)
{
	__u32 instruction = walk_memory_word(walk, call);

	return instruction >> 26 == V8_CALL &&
	       call + ((__s32)(instruction << 6) >> 4) == walk->regs.pc;
}

/* Unless it gives V8_BODY it has set the caller's registers, and for V8_LEFT the old frame. */
STEP enum v8_edge v8_find_edge(struct walk *walk, struct v8_walk *state)
{
	const __u32 *at = (const __u32 *)state->code + V8_CODE_BEFORE / 4;
	bool pushed = at[-1] == V8_PUSH_RECORD;

	state->caller_sp = walk->regs.at[REG_SP] + (pushed ? 16 : 0);
	state->frame = state->caller_sp - 16;
	if (get_reg(walk, REG_RA, &state->caller_pc))
		return V8_BODY;
	if (v8_leads_to(at - 1, -1, V8_CODE_BEFORE / 4, V8_POP_RECORD))
		return V8_LEFT;
	/* WebAssembly calls through a table of jumps. */
	if (*at >> 26 == V8_JUMP && is_called(walk, without_signature(state->caller_pc) - 4))
		return V8_ENTERING;
	return pushed || v8_leads_to(at, 1, V8_CODE_AFTER / 4, V8_PUSH_RECORD) ? V8_ENTERING :
										 V8_BODY;
}
