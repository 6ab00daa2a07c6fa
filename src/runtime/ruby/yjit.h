/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The step over YJIT's code, compiled both into the walker and for deferred walks. The methods that
 * it runs have their frames on the VM's stack like any others, so the code itself gets none.
 *
 * On x86-64 it keeps no frame pointer. Its entry pushes three registers, and around a call it may
 * push a few more. It leaves no gaps, so the first return address above those is its own.
 */
#pragma once

#include "runtime/ruby/layout.h"
#include "unwind/generated.h"

#define RUBY_YJIT_SAVED 24 /* bytes: r13, r12 and rbx */
#define RUBY_YJIT_SLOTS 10 /* a return address can be in every other word */

/* @bytes are the eight before a return address: whether they end in a call through a register. */
STEP bool ruby_is_indirect_call(__u64 bytes)
{
	return (bytes >> 48 & 0xf8ff) == 0xd0ff || (bytes >> 40 & 0xf8ff) == 0x50ff ||
	       (bytes >> 32 & 0xffffff) == 0x2454ff || (bytes >> 16 & 0xf8ff) == 0x90ff;
}

STEP __u64 ruby_return_slot(const struct walk *walk, __u64 number)
{
	return (walk->regs.at[REG_SP] | 8) + 16 * number;
}

/* A deferred walk cannot read the code, and assumes that the entry has pushed its registers. */
STEP bool ruby_is_return(struct walk *walk, const struct ruby_layout *layout, __u64 slot)
{
	bool pushed = slot - walk->regs.at[REG_SP] >= RUBY_YJIT_SAVED;
	__u64 word = 0;

	if ((!pushed && !walk->interrupted) || !walk_read(walk, slot, &word) ||
	    word < layout->code.start || word >= layout->code.end)
		return false;
	word = walk_memory_word(walk, word - 8);
	return word ? ruby_is_indirect_call(word) : pushed;
}

STEP enum stop ruby_return_through(struct walk *walk, __u64 slot)
{
	__u64 saved = slot - RUBY_YJIT_SAVED;

	/* With --yjit-perf the entry first pushes rbp, and then the new rbp as padding. */
	if (slot - 16 >= walk->regs.at[REG_SP] && walk_read(walk, slot - 16, &walk->regs.pc) &&
	    walk->regs.pc == slot - 8) {
		restore_reg(walk, REG_FP, SAVED_AT_BASE, -8, slot, 0);
		saved -= 16;
	}
	if (saved >= walk->regs.at[REG_SP])
		restore_reg(walk, REG_THIRD, SAVED_AT_BASE, 0, saved, 0);
	walk->regs.at[REG_SP] = slot + 8;
	walk->interrupted = false;
	walk->guessed = true;
	return walk_read(walk, slot, &walk->regs.pc) ? WALK_ON : STOP_UNREADABLE;
}

/* On arm64, and with ZJIT, all generated code keeps a frame pointer. */
STEP bool ruby_keeps_frame_pointer(const struct ruby_layout *layout)
{
	return HAS_LINK_REGISTER || layout->zjit_entry;
}
