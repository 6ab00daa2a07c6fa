/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The generated code in a PHP process: opcache's, and PCRE2's for regular expressions. Neither
 * keeps a frame pointer, and neither gets a frame. This is compiled for BPF and for userspace.
 */
#pragma once

#include "runtime/php/layout.h"
#include "unwind/frame.h"

#define PHP_MAX_REGEX_FRAME 16384 /* less than what PCRE2 adds when it has no stack of its own */
#define PHP_MAX_SUBJECT (1ULL << 32)
#define PHP_REGEX_CALLER_WORDS 8
#define PHP_REGEX_SAVED_THIRD 8 /* how far below its return address the code has pushed rbx */
#define PHP_REGEX_SAVED_FP 40
#define PHP_REG_FIRST_ARGUMENT 5 /* rdi */
#define PHP_LOWEST_ADDRESS 0x10000
#define PHP_STUB_SIZES 8

/* In PCRE2's jit_arguments. */
#define PHP_REGEX_PLACE 8
#define PHP_REGEX_START 16
#define PHP_REGEX_END 24
#define PHP_REGEX_MATCH 40
#define PHP_REGEX_LIMIT 72
#ifdef __bpf__
#define PHP_REGEX_NO_LIMIT (~0ULL)
#else
#define PHP_REGEX_NO_LIMIT 1 /* what stack_copy_read() gives */
#endif

STEP enum stop walk_map(struct walk *walk, __u64 address);

/* How much of the stack the JIT's stubs take on x86-64: to assign a value, and to leave a trace. */
STEP __u64 php_stub_size(unsigned int number)
{
	return 8 * (0x2221200604020100ULL >> 8 * number & 0xff);
}

STEP bool php_calls_loop(const struct php_layout *layout, __u64 address)
{
	for (int i = 0; i < PHP_LOOP_CALLERS; i++)
		if (address > layout->callers[i].start && address <= layout->callers[i].end)
			return true;
	return false;
}

/*
 * execute_ex() jumps to opcache's code, which runs in its frame. So the walk goes on as if the
 * thread were still there, if that frame's return address is in its place. The code leaves the
 * loop's frame pointer alone, and on arm64 there always is one.
 */
STEP bool php_enter_loop(struct walk *walk, const struct php_layout *layout)
{
	bool by_fp = HAS_LINK_REGISTER || layout->loop_base == REG_FP;
	__u64 base = 0;

	if (!layout->loop || get_reg(walk, by_fp ? REG_FP : REG_SP, &base) ||
	    base - walk->regs.at[REG_SP] > MAX_GUESSED_FRAME)
		return false;
	for (unsigned int i = 0; i < (by_fp ? 1 : PHP_STUB_SIZES); i++) {
		__u64 slot = base + (by_fp ? 8 : php_stub_size(i) + layout->loop_return),
		      caller = 0;

		if (!walk_read(walk, slot, &caller) ||
		    !php_calls_loop(layout, without_signature(caller)))
			continue;
		if (layout->loop_base == REG_SP)
			walk->regs.at[REG_SP] = slot - layout->loop_return;
		walk->regs.pc = layout->loop;
		walk->interrupted = true;
		walk->sp_too_low = false;
		return true;
	}
	return false;
}

/*
 * What @reg points at, if that is PCRE2's jit_arguments. It has four pointers into the subject, and
 * a limit with all bits set, which a copy of the stack leaves out.
 */
STEP __u64 php_regex_arguments(struct walk *walk, __u32 reg)
{
	__u64 at = 0, start = 0, end = 0, word = 0;

	if (get_reg(walk, reg, &at) || at - walk->regs.at[REG_SP] > PHP_MAX_REGEX_FRAME ||
	    !walk_read(walk, at + PHP_REGEX_LIMIT, &word) || word != PHP_REGEX_NO_LIMIT ||
	    !walk_read(walk, at + PHP_REGEX_START, &start) ||
	    !walk_read(walk, at + PHP_REGEX_END, &end) || start < PHP_LOWEST_ADDRESS ||
	    end - start > PHP_MAX_SUBJECT)
		return 0;
	if (!walk_read(walk, at + PHP_REGEX_PLACE, &word) || word - start > end - start)
		return 0;
	return walk_read(walk, at + PHP_REGEX_MATCH, &word) && word - start <= end - start ? at : 0;
}

/*
 * On x86-64 a regular expression's code keeps its argument in rbp, once it has got there by way of
 * rdi and rbx. It points near the bottom of the caller's frame. Gives that address, or 0.
 */
STEP __u64 php_find_regex_caller(struct walk *walk)
{
	__u64 at = HAS_LINK_REGISTER ? 0 : php_regex_arguments(walk, REG_FP);

	if (HAS_LINK_REGISTER || at || !walk->interrupted)
		return at;
	at = php_regex_arguments(walk, REG_THIRD);
	return at ? at : php_regex_arguments(walk, PHP_REG_FIRST_ARGUMENT);
}

/* Below the return address lie saved registers, and above it perhaps stale return addresses. */
STEP bool php_leave_regex(struct walk *walk, __u64 arguments)
{
	for (__u64 i = PHP_REGEX_CALLER_WORDS; i; i--) {
		__u64 slot = arguments - 8 * i, pushed = slot - walk->regs.at[REG_SP], pc = 0;

		if (pushed > PHP_MAX_REGEX_FRAME || !walk_read(walk, slot, &pc) ||
		    pc < PHP_LOWEST_ADDRESS || pc - slot < MAX_GUESSED_FRAME ||
		    walk_map(walk, pc - 1) || walk->mapping.table.state == TABLE_NOT_ELF)
			continue;
		pushed = slot - walk->regs.at[REG_SP];
		if (pushed >= PHP_REGEX_SAVED_THIRD)
			restore_reg(walk, REG_THIRD, SAVED_AT_BASE, -PHP_REGEX_SAVED_THIRD, slot,
				    0);
		if (pushed >= PHP_REGEX_SAVED_FP)
			restore_reg(walk, REG_FP, SAVED_AT_BASE, -PHP_REGEX_SAVED_FP, slot, 0);
		walk->regs.at[REG_SP] = slot + 8;
		walk->regs.pc = pc;
		walk->interrupted = false;
		walk->guessed = true;
		return true;
	}
	return false;
}
