/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the walk knows of x86-64. */
#pragma once

/* In DWARF's numbering. */
enum reg {
	REG_AX,
	REG_DX,
	REG_CX,
	REG_BX,
	REG_SI,
	REG_DI,
	REG_FP,
	REG_SP,
	REG_8,
	REG_COUNT = 16,
	REG_RA = 16,
};

/* Leaf code may keep saved registers this far below the stack pointer. */
#define RED_ZONE 128

#define NR_RT_SIGRETURN 15

/* From the stack pointer in the signal trampoline to the saved registers of struct ucontext. */
#define SIGNAL_REGS_OFFSET 40
#define SIGNAL_PC_OFFSET (SIGNAL_REGS_OFFSET + 16 * 8)

static inline unsigned int signal_reg_offset(unsigned int reg)
{
	/* A nibble for each register: its place in r8..r15, di, si, bp, bx, dx, ax, cx, sp. */
	return SIGNAL_REGS_OFFSET + 8 * (unsigned int)(0x76543210fa89becdULL >> (4 * reg) & 15);
}
