/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Unwind rules, and the table that maps a file offset to one. A table is a run of 32-bit words:
 *
 *   rules   each distinct rule once, a cell of four words each; rule 0 is RULE_NONE
 *   index   for each 1 KiB bucket of the file, and one more, where its rows begin
 *   rows    the offset within the bucket above the rule's number; a row holds until the next
 *
 * The index counts words from its own start. A row of RULE_NONE precedes the first bucket's.
 */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#include <stdbool.h>
#endif

#include "abi/arch.h"

#define BUCKET_BITS 10
#define ROW_RULE_BITS (32 - BUCKET_BITS)
#define ROW_RULE_MASK ((1U << ROW_RULE_BITS) - 1)

/* How to find the canonical frame address (CFA), which is the caller's stack pointer. */
enum rule_kind {
	RULE_NONE,	  /* nothing describes this code: try the frame pointer */
	RULE_UNSUPPORTED, /* described in a way that the walker cannot follow */
	RULE_END,	  /* the thread's entry */
	RULE_OFFSET,	  /* reg + offset */
	RULE_DEREF,	  /* *(reg + offset + 8 * extra_reg) + addend */
	RULE_PLT,	  /* reg + offset, and 8 more from byte @addend of the 16-byte stub */
	RULE_SWITCH,	  /* reg + offset, perhaps on another stack */
	RULE_SIGNAL,	  /* the kernel's signal frame holds every register */
	RULE_CLONE,	  /* as RULE_OFFSET, but the entry of a new thread, whose result is 0 */
	RULE_FIBER,	  /* as a caller it is a fiber's entry, below which lie another's frames */
	RULE_GOROUTINE,	  /* the caller is on the stack of the thread's current goroutine */
	RULE_SCHEDULER,	  /* as RULE_OFFSET, in Go's code that has left its goroutine for good */
	RULE_RUNTIME,	  /* the runtime of the process steps it, and knows what @addend means */
};

/* Where the caller's value of a register is. */
enum saved_how {
	SAVED_SAME,
	SAVED_AT_CFA,  /* in memory, at CFA + @at */
	SAVED_AT_BASE, /* in memory, at the CFA rule's register + @at */
	SAVED_IN_REG,  /* in register @at */
	SAVED_LOST,
};

/* The registers that are restored at each step. Compilers base a caller's CFA on no others. */
enum tracked {
	TRACK_RA,
	TRACK_FP,
	TRACK_THIRD,
	TRACK_COUNT,
};

struct unwind_rule {
	__s32 offset;
	__s16 at[TRACK_COUNT];
	__u8 how[TRACK_COUNT];
	__u8 kind : 7, inferred : 1; /* worked out from the machine code, not declared */
	__u8 reg : REG_BITS, extra_reg : 8 - REG_BITS; /* an @extra_reg of 0 is none */
	__s8 addend;
};

union pool_cell {
	struct unwind_rule rule;
	__u32 words[4];
};

_Static_assert(sizeof(struct unwind_rule) == 16, "rules are compared and stored as bytes");

enum table_state {
	TABLE_PENDING, /* the kernel has no table yet */
	TABLE_READY,   /* its table, perhaps empty, is in the pool */
	TABLE_NOT_ELF, /* generated code that happens to be backed by a file */
};

/* Where one file's table lies in the pool. */
struct unwind_table {
	__u32 rules; /* in cells */
	__u32 index; /* in words */
	__u32 first_bucket;
	__u32 buckets : 30, state : 2;
};
