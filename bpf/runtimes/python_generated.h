/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The code that CPython generates and that keeps no frame pointer. On arm64 all of it keeps one. */
#pragma once

#include "core/process.h"
#include "runtime/python/layout.h"

/* Instructions of x86-64, as little-endian numbers. */
#define CALL_ADD_8_RETURN 0xc308c48348d1ffULL /* call *%rcx; add $8, %rsp; ret */
#define PUSH_R15_TO_R12 0x5441554156415741ULL
#define PUSH_RBP 0x55
#define CALL_RELATIVE 0xe8

/* Less than a frame of the loop, so that no inner call has left a return address there. */
#define MAX_TRACE_WORDS 32
#define MAX_SHIM_BYTES 128
#define MAX_LOOP_FRAME 4096

INLINE const struct python_layout *python_layout_of(const struct runtime_scratch *runtime)
{
	return (const void *)runtime->info.layout;
}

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

/*
 * Leaves a trace and the shim that it returns to through @slot. If the shim has not saved rbp, a
 * trace that needs the register has pushed it first. The loop may have its frame pointer there.
 */
GLOBAL python_leave_shim(__u64 slot, int pushed)
{
	struct scratch *scratch = get_scratch();
	__u64 fp = 0, saved_fp = slot + 8 * 7ULL;
	struct walk *walk;

	if (!scratch)
		return STEP_DONE;
	walk = &scratch->walk;
	if (pushed != 7) {
		bool intact = !get_reg(walk, REG_FP, &fp) && fp - slot < MAX_LOOP_FRAME;

		saved_fp = intact || slot <= walk->regs.at[REG_SP] ? 0 : slot - 8;
	}
	walk->known &= ~(1U << REG_THIRD);
	return python_return_from(scratch, slot + 8 * (pushed + 1ULL), saved_fp);
}

GLOBAL python_step_generated(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	struct scratch *scratch = get_scratch();
	const struct python_layout *layout;
	struct walk *walk;
	__u64 sp;

	if (HAS_LINK_REGISTER || !scratch || !runtime)
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	layout = python_layout_of(runtime);
	walk = &scratch->walk;
	sp = walk->regs.at[REG_SP];
	/* A trampoline of -X perf, as early releases have them. */
	if (read_user_word(walk->regs.pc - 2) << 8 >> 8 == CALL_ADD_8_RETURN) {
		push_frame(&walk->stack, FILE_JIT, walk_address(walk));
		return python_return_from(scratch, sp + 8, 0);
	}
	/* A trace is plumbing, and gets no frame. The shim may be the frame itself. */
	for (int i = walk->interrupted ? 0 : -1; i < MAX_TRACE_WORDS; i++) {
		__u64 slot = afresh(walk->regs.at[REG_SP]) + 8LL * i, word;
		int pushed;

		if (!walk_read(walk, slot, &word))
			continue;
		if (word - layout->jit_entry < layout->jit_entry_size) {
			walk->known &= ~(1U << REG_THIRD);
			return python_return_from(scratch, slot, 0);
		}
		pushed = layout->jit_entry_size ? 0 : python_shim_words(word);
		if (pushed)
			return python_leave_shim(slot, pushed);
	}
	return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
}
