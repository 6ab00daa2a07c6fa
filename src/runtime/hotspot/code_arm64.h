/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* HotSpot's registers on arm64, and what its machine code says of a frame. */
#pragma once

#include "runtime/hotspot/state.h"

#define REG_BYTECODE 22

#define A64_RETURN 0xd65f03c0
#define A64_LEAVE 0x910003bf /* mov sp, x29 */
#define A64_SUB_SP_REGISTER 0xcb2063ff
#define A64_FRAME_PAIR 0x7bfd /* x29, x30, [sp] */

#define MAX_PROLOGUE 24 /* instructions */
#define MAX_EPILOGUE 7

/* In words below an interpreted frame's pointer. */
STEP __u32 bytecode_slot(struct jvm jvm)
{
	return jvm.layout->major > 8 ? 9 : 7;
}

STEP __u32 instruction_at(struct jvm jvm, __u64 number)
{
	opaque(number);
	return ((const __u32 *)jvm.state->code)[number % (CODE_WINDOW / 4)];
}

/* Where the call before @address goes, or 0 if there is none. */
STEP __u64 call_target(struct jvm jvm, __u64 address)
{
	__u64 far = walk_memory_word(jvm.walk, address - 16);
	__u64 near = walk_memory_word(jvm.walk, address - 8);
	__u32 before = far, first = far >> 32, second = near, call = near >> 32;

	if (call >> 26 == 0x25) /* bl */
		return address - 4 + ((__s32)(call << 6) >> 4);
	if ((call & 0xfffffc1f) != 0xd63f0000) /* blr */
		return 0;
	/* After adrp and add, or after mov and two movk. */
	if ((first & 0x9f000000) == 0x90000000 && second >> 22 == 0x244)
		return ((address - 12) & ~0xfffULL) + (second >> 10 & 0xfff) +
		       ((__s64)((__s32)(first << 8) >> 13 << 2 | (first >> 29 & 3)) << 12);
	if (first >> 21 == 0x795 && second >> 21 == 0x796)
		return (before >> 5 & 0xffff) | (__u64)(first >> 5 & 0xffff) << 16 |
		       (__u64)(second >> 5 & 0xffff) << 32;
	return ANY_TARGET;
}

STEP bool is_frame_pair(__u32 instruction, bool load)
{
	return (instruction & 0xfe407fff) == (0xa8000000 | load << 22 | A64_FRAME_PAIR);
}

/* What it adds to the stack pointer. */
STEP __s32 sp_change(__u32 instruction)
{
	__s32 amount = (instruction >> 10 & 0xfff) << (instruction >> 22 & 1) * 12;

	if ((instruction & 0xbf8003ff) == 0x910003ff) /* add or sub */
		return instruction >> 30 & 1 ? -amount : amount;
	if ((instruction & 0x3a8003e0) == 0x288003e0) /* a pair, with write-back */
		return ((__s32)(instruction << 10) >> 25) *
		       (instruction >> 26 & 1 ? 4 << (instruction >> 30) : 8);
	if ((instruction & 0x3b2007e0) == 0x380007e0) /* one register, with write-back */
		return (__s32)(instruction << 11) >> 23;
	return 0;
}

/* What the @done bytes in the window, which begin a method, have built. */
STEP void follow_prologue(struct jvm jvm, __u64 done)
{
	struct partial_frame *frame = &jvm.state->frame;

	*frame = (struct partial_frame){ 0 };
	for (__u64 i = 0; i < MAX_PROLOGUE && i < done / 4; i++) {
		__u32 instruction = instruction_at(jvm, i);

		frame->bytes -= sp_change(instruction);
		if ((instruction & ~(31U << 16)) == A64_SUB_SP_REGISTER)
			frame->bytes = jvm.state->blob.frame_bytes;
		frame->ra_saved |= is_frame_pair(instruction, false);
	}
	frame->fp_saved = 8 * frame->ra_saved;
}

STEP bool ends_block(__u32 instruction)
{
	return instruction >> 26 == 5 || (instruction & 0xff9ffc1f) == 0xd61f0000 || !instruction;
}

/* Whether the window begins in an epilogue, after the frame has begun to go. */
STEP bool follow_epilogue(struct jvm jvm)
{
	struct partial_frame *frame = &jvm.state->frame;

	*frame = (struct partial_frame){ 0 };
	for (__u64 i = 0; i < MAX_EPILOGUE; i++) {
		__u32 instruction = instruction_at(jvm, i);

		/* Before a large frame's pair is loaded, the rest of it goes by a register. */
		if (instruction == A64_LEAVE || (i && is_frame_pair(instruction, true)))
			return false;
		if (ends_block(instruction))
			return instruction == A64_RETURN;
		frame->bytes += sp_change(instruction);
		frame->ra_saved |= is_frame_pair(instruction, true);
		frame->fp_saved = 8 * frame->ra_saved;
	}
	return false;
}

/*
 * Calls of the runtime and the slow paths of a collector's barriers save registers below the
 * frame. This gives how many bytes the code in the window goes on to take off the stack again.
 */
STEP __u32 pushed_bytes(struct jvm jvm)
{
	volatile __u32 *sum = &jvm.state->decoded, *most = &jvm.state->frame.bytes;

	*sum = *most = 0;
	for (__u64 i = 0; i < CODE_WINDOW / 4 - 1; i++) {
		__u32 instruction = instruction_at(jvm, i);

		if (ends_block(instruction) || is_frame_pair(instruction, true) ||
		    is_frame_pair(instruction_at(jvm, i + 1), true))
			break;
		*sum += sp_change(instruction);
		if ((__s32)*sum > (__s32)*most)
			*most = *sum;
	}
	return *most;
}

/* No intrinsic hides the stack pointer here. */
STEP __u32 hidden_bytes(struct jvm jvm)
{
	(void)jvm;
	return 0;
}

/* In the interpreter's entries and exits, and in the adapters, which have no frame. */
STEP __u64 loose_return(struct jvm jvm, __u64 *sender_sp)
{
	__u64 sp = jvm.walk->regs.at[REG_SP];
	__u64 entering = reg_value(jvm, jvm.layout->major >= 20 ? 19 : 13);

	if (entering - sp < MAX_JAVA_FRAME)
		*sender_sp = entering;
	else
		*sender_sp = in_interpreter(jvm, jvm.walk->regs.pc) ? 0 : sp;
	return without_signature(reg_value(jvm, REG_RA));
}

/* Finds the frame of a stub that has none of a fixed size, or may not have built that yet. */
STEP bool find_stub_frame(struct jvm jvm)
{
	__u64 sp = jvm.walk->regs.at[REG_SP], fp = reg_value(jvm, REG_FP), link, saved;
	struct partial_frame *frame = &jvm.state->frame;
	__u32 bytes = jvm.state->blob.frame_bytes;

	link = jvm.walk->interrupted ? without_signature(reg_value(jvm, REG_RA)) : 0;
	saved = fp - sp < MAX_STUB_FRAME ? without_signature(stack_word(jvm, fp + 8)) : 0;
	*frame = (struct partial_frame){ fp + 16 - sp, true, 8 };
	/* To make a call of its own it has built its frame. */
	if (in_blob(jvm, link) && !bytes)
		return saved;
	if (in_blob(jvm, link))
		link = 0;
	if (link ? saved == link : !bytes && in_blob(jvm, call_target(jvm, saved)))
		return true;
	*frame = (struct partial_frame){ bytes, true, 8 };
	saved = bytes ? without_signature(stack_word(jvm, sp + bytes - 8)) : 0;
	if (link ? saved == link : in_blob(jvm, call_target(jvm, saved)))
		return true;
	/* Between its first two instructions. */
	*frame = (struct partial_frame){ 16 * (stack_word(jvm, sp + 8) == link), false, 0 };
	return link && (!bytes || in_blob(jvm, call_target(jvm, link)));
}
