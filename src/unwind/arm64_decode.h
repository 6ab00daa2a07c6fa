/* Decodes arm64 code as far as is needed to follow its branches and its stack. */
#pragma once

#include "base/cursor.h"

#define ARM64_INSTRUCTION 4
#define ARM64_NO_REG 32 /* the zero register, or a floating-point one */

enum arm64_op {
	ARM64_PLAIN,
	ARM64_PADDING,
	ARM64_LANDING, /* what only a function's first instruction is: bti c, paciasp, pacibsp */
	ARM64_ADD,     /* to = base + operand */
	ARM64_RESIZE,  /* sets the stack pointer to what the code alone does not tell */
	ARM64_SET,     /* to = operand */
	ARM64_PAGE,    /* to = the 4 KiB page of the instruction + operand */
	ARM64_STORE,   /* of to, and then second, at base + operand; base then moves by shift */
	ARM64_LOAD,
	ARM64_SYSCALL,
	ARM64_BRANCH, /* from here to ARM64_JUMP, the target is the instruction + operand */
	ARM64_CALL,
	ARM64_JUMP,
	ARM64_CALL_THROUGH,
	ARM64_JUMP_THROUGH, /* base */
	ARM64_RETURN,
	ARM64_TRAP,
};

struct arm64_instruction {
	int64_t operand;
	int16_t shift;
	uint8_t op;
	uint8_t to, second, base; /* 31 is the stack pointer */
};

/* Reads one instruction. Past the end it gives ARM64_TRAP. */
struct arm64_instruction arm64_decode(struct cursor *code);

static inline bool arm64_has_target(const struct arm64_instruction *is)
{
	return is->op >= ARM64_BRANCH && is->op <= ARM64_JUMP;
}

/* The address that an ARM64_PAGE at @address gives. */
static inline uint64_t arm64_page(const struct arm64_instruction *is, uint64_t address)
{
	return (address & ~0xfffULL) + (uint64_t)is->operand;
}
