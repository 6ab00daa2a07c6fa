/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The code that CPython generates and that keeps no frame pointer. On arm64 all of it keeps one. */
#pragma once

#include "core/process.h"

/* Instructions of x86-64, as little-endian numbers. */
#define CALL_ADD_8_RETURN 0xc308c48348d1ffULL /* call *%rcx; add $8, %rsp; ret */
#define PUSH_R15_TO_R12 0x5441554156415741ULL
#define PUSH_RBP 0x55
#define CALL_RELATIVE 0xe8

#define MAX_TRACE_WORDS                                                          \
	32 /* less than a frame of the loop, so no inner call has left any there \
	    */
#define MAX_SHIM_BYTES 128

/* Moves to the caller whose return address is at @slot, with rbp at @saved_fp if that is not 0. */
INLINE int python_return_from(struct scratch *scratch, __u64 slot, __u64 saved_fp)
{
	struct walk *walk = &scratch->walk;

	if (saved_fp)
		restore_reg(walk, REG_FP, SAVED_AT_BASE, 0, saved_fp, 0);
	walk->regs.at[REG_SP] = slot + 8;
	walk->interrupted = walk->guessed = false;
	return after_frame(scratch,
			   walk_read(walk, slot, &walk->regs.pc) ? WALK_ON : STOP_UNREADABLE);
}

/*
 * The JIT of 3.13 and 3.14 calls its traces from a shim at the start of a page, which saves the
 * registers. If @word returns into one, this gives how many words it has pushed.
 */
GLOBAL python_shim_words(__u64 word)
{
	__u64 start = word - word % PAGE_BYTES, first;

	if (word - start < 16 || word - start > MAX_SHIM_BYTES || word > settings.address_mask)
		return 0;
	first = read_user_word(start);
	if ((first != PUSH_R15_TO_R12 && first != (PUSH_R15_TO_R12 << 8 | PUSH_RBP)) ||
	    (__u8)read_user_word(word - 5) != CALL_RELATIVE)
		return 0;
	return first == PUSH_R15_TO_R12 ? 5 : 7; /* with rbx, and with rbp a word of padding */
}

GLOBAL python_step_generated(void)
{
	struct scratch *scratch = get_scratch();
	struct walk *walk;
	__u64 sp;

	if (HAS_LINK_REGISTER || !scratch || !get_runtime_for(RUNTIME_PYTHON))
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	walk = &scratch->walk;
	sp = walk->regs.at[REG_SP];
	/* A trampoline of -X perf, as early releases have them. */
	if (read_user_word(walk->regs.pc - 2) << 8 >> 8 == CALL_ADD_8_RETURN) {
		push_frame(&walk->stack, FILE_JIT, walk_address(walk));
		return python_return_from(scratch, sp + 8, 0);
	}
	/* A trace is the interpreter's plumbing, and gets no frame. The shim may be the frame
	 * itself. */
	for (int i = walk->interrupted ? 0 : -1; i < MAX_TRACE_WORDS; i++) {
		__u64 slot = afresh(walk->regs.at[REG_SP]) + 8LL * i, word;
		int pushed = walk_read(walk, slot, &word) ? python_shim_words(word) : 0;

		if (!pushed)
			continue;
		walk->known &= ~(1U << REG_THIRD);
		return python_return_from(scratch, slot + 8 * (pushed + 1ULL),
					  pushed == 7 ? slot + 8 * 7ULL : 0);
	}
	return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
}
