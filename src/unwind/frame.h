/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What any step does with a frame's registers, be it step.h's or a runtime's. This is compiled both
 * into the BPF program and into userspace, and the includer defines the walk_*() functions.
 */
#pragma once

#include "unwind/walk.h"

#ifdef __bpf__
#define STEP static __always_inline
/* Hides a value from clang, which would otherwise drop the check that the verifier needs. */
#define opaque(value) asm volatile("" : "+r"(value))
#else
#define STEP static inline
#define opaque(value) ((void)0)
#endif

/* Keeps what follows out of the way of the usual step. */
#define seldom(condition) __builtin_expect(!!(condition), false)

/* Reads one word of the thread's memory. */
STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value);
/* The bits that a user address may have on this host. */
STEP __u64 walk_address_mask(void);

STEP __u64 without_signature(__u64 address)
{
	return HAS_LINK_REGISTER ? address & walk_address_mask() : address;
}

/* The leaf stays out of the hash, so that stacks that differ only there are sent once. */
STEP void push_frame(struct stack *stack, __u64 file, __u64 offset)
{
	__u64 depth = stack->depth;

	opaque(depth);
	if (depth >= MAX_FRAMES)
		return;
	stack->frames[depth].file = file;
	stack->frames[depth].offset = offset;
	stack->depth = depth + 1;
	if (depth)
		stack->id = hash_mix(hash_mix(stack->id, file), offset);
}

/* Saved registers are read only if a rule asks for them. */
STEP enum stop get_reg(struct walk *walk, __u32 reg, __u64 *value)
{
	opaque(reg);
	reg &= REG_COUNT - 1;
	if (!(walk->known >> reg & 1))
		return STOP_UNSUPPORTED;
	*value = walk->regs.at[reg];
	walk->consulted |= 1U << reg & ~walk->in_memory;
	if ((walk->in_memory >> reg & 1) && !walk_read(walk, *value, value))
		return STOP_UNREADABLE;
	return WALK_ON;
}

STEP void restore_reg(struct walk *walk, __u32 reg, __u8 how, __s16 at, __u64 base, __u64 cfa)
{
	__u32 from = (__u32)at, bit = 1U << reg;

	if (how == SAVED_SAME)
		return;
	if (how == SAVED_LOST) {
		walk->known &= ~bit;
	} else if (how == SAVED_IN_REG) {
		opaque(from);
		from &= REG_COUNT - 1;
		walk->consulted |= 1U << from;
		walk->regs.at[reg] = walk->regs.at[from];
		walk->known = (walk->known & ~bit) | (walk->known >> from & 1) << reg;
		walk->in_memory = (walk->in_memory & ~bit) | (walk->in_memory >> from & 1) << reg;
	} else {
		walk->regs.at[reg] = (how == SAVED_AT_CFA ? cfa : base) + at;
		walk->known |= bit;
		walk->in_memory |= bit;
	}
}

/* A return address may lie past the end of the function that made the call. */
STEP __u64 walk_address(const struct walk *walk)
{
	return walk->regs.pc - !walk->interrupted;
}

/* Keeps the stack pointer of the frame that is pushed next. */
STEP void note_frame_sp(struct walk *walk)
{
	__u64 depth = walk->stack.depth;

	opaque(depth);
	if (depth < MAX_FRAMES)
		walk->frame_sp[depth] = walk->regs.at[REG_SP];
}

/* Records the present frame by its mapping's file. */
STEP void push_native_frame(struct walk *walk)
{
	push_frame(&walk->stack, walk->mapping.file, walk_address(walk) - walk->mapping.bias);
}

/* A guess, which stands only if the next step finds code at the return address. */
STEP enum stop follow_frame_pointer(struct walk *walk)
{
	__u64 fp = 0;

	if (get_reg(walk, REG_FP, &fp) || fp % 8 ||
	    fp - walk->regs.at[REG_SP] > MAX_GUESSED_FRAME ||
	    !walk_read(walk, fp + 8, &walk->regs.pc))
		return STOP_NO_RULE;
	walk->regs.pc = without_signature(walk->regs.pc);
	walk->sp_too_low = HAS_LINK_REGISTER;
	walk->regs.at[REG_FP] = fp;
	walk->regs.at[REG_SP] = fp + 16;
	walk->known = 1U << REG_SP | 1U << REG_FP;
	walk->in_memory = 1U << REG_FP;
	walk->interrupted = false;
	walk->guessed = true;
	return WALK_ON;
}
