/* The length of an x86-64 instruction, and what it does to the stack and to control flow. */
#pragma once

#include "base/cursor.h"

/* In DWARF's numbering. */
enum {
	X86_RBX = 3,
	X86_RBP = 6
};

enum x86_op {
	X86_PLAIN,
	X86_PADDING,
	X86_PUSH,	/* of register @operand, or of something else if that is negative */
	X86_POP,	/* likewise */
	X86_GROW,	/* the stack grows by @operand bytes */
	X86_SET_FP,	/* rbp = rsp */
	X86_SP_FROM_FP, /* rsp = rbp + @operand */
	X86_LEAVE,
	X86_LOSE_SP, /* rsp takes a value that is known only at run time */
	X86_ZERO_FP,
	X86_SET_AX, /* to @operand */
	X86_SYSCALL,
	/* In the next five, @operand is a distance from the instruction's end. */
	X86_TAKE_ADDRESS,
	X86_CALL,
	X86_BRANCH,
	X86_JUMP,
	X86_JUMP_THROUGH, /* a pointer in memory */
	X86_CALL_INDIRECT,
	X86_JUMP_INDIRECT,
	X86_RETURN,
	X86_TRAP, /* or no instruction at all */
};

struct x86_instruction {
	uint8_t length; /* at least 1 */
	uint8_t op;
	int32_t operand;
};

struct x86_instruction x86_decode(struct cursor code);
/*
 * Reads plain instructions, with the call, jump or taking of an address that follows them, as if
 * all were one. The stack is the same throughout such a run. Other instructions come singly.
 */
struct x86_instruction x86_decode_run(struct cursor *code);
