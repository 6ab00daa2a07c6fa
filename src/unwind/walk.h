/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state of a stack walk. */
#pragma once

#include "abi/abi.h"

#define MAX_GUESSED_FRAME (1U << 20)
#define ALL_REGS (~0U >> (32 - REG_COUNT))
#define TRACKED_REGS (1U << REG_SP | 1U << REG_FP | 1U << REG_THIRD)

/* How far interpreted.h has come in adding interpreters' frames to a stack. */
struct placing {
	__u64 file;		/* the present one's binary */
	__u32 natives, bounded; /* the outermost frame has no caller to bound it */
	__u32 native, next;
	__u32 stop; /* how the whole stack ends */
};

struct walk {
	struct walk_regs regs;
	__u32 known;	 /* a bit for each register that has a value */
	__u32 in_memory; /* and for each whose value is still at the address in @regs */
	__u32 consulted; /* and for each whose first value may have decided something */
	__u32 steps;
	bool interrupted;  /* pc is where the thread was, not a return address */
	bool guessed;	   /* no declared rule led to pc */
	bool sp_too_low;   /* a frame pointer led to pc, and only bounds the stack pointer */
	bool in_scheduler; /* it has passed a RULE_SCHEDULER */
	__u8 runtime_rule; /* with WALK_GENERATED: the addend of a RULE_RUNTIME, or 0 */
	struct mapping mapping;
	struct stack stack;
	__u32 frame_sp[MAX_FRAMES]; /* the low half of each user frame's stack pointer */
};
