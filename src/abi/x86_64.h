/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the walk knows of x86-64. */
#pragma once

#define ARCH_NAME "x86_64"
#define ARCH_MACHINE EM_X86_64
#define ARCH_LOADER "/lib64/ld-linux-x86-64.so.2"
#define ARCH_AUDIT AUDIT_ARCH_X86_64
#define ARCH_GOT_RELOC R_X86_64_GLOB_DAT
#define ARCH_RELATIVE_RELOC R_X86_64_RELATIVE
#define ADDRESS_BITS 47
#define HAS_LINK_REGISTER 0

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
	REG_THIRD = REG_BX,    /* restored beside the stack and frame pointers */
	REG_RESULT = REG_AX,   /* of a system call */
	REG_GOROUTINE = 14,    /* where Go keeps its running g */
	REG_LOOSE_RA = REG_DI, /* vfork keeps its return address here */
};

#define REG_BITS 4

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

/* What perf numbers @number: one of enum reg, PERF_REG_PC, or -1. */
#define PERF_REG_PC REG_COUNT

static inline int reg_of_perf(unsigned int number)
{
	/* A nibble each: ax, bx, cx, dx, si, di, bp, sp. */
	if (number < 8)
		return (int)(0x76541230U >> (4 * number) & 15);
	return number == 8 ? PERF_REG_PC : number / 8 == 2 ? (int)number - 8 : -1;
}

/* Which words of the kernel's struct pt_regs hold the first arguments of a call, and its result. */
#define ARGUMENT_REGISTERS 6
#define ARGUMENT_WORDS               \
	{                            \
		14, 13, 12, 11, 9, 8 \
	}
#define GO_ARGUMENT_WORDS            \
	{                            \
		10, 5, 11, 14, 13, 9 \
	}
#define SYSTEM_CALL_WORDS           \
	{                           \
		14, 13, 12, 7, 9, 8 \
	}
#define RESULT_WORD 10

/* How the kernel treats uprobes. It emulates the first of these, and steps through the second. */
#define JUMP_INSTRUCTION "jmp"
#define PLAIN_INSTRUCTION "add $1, %rax"
#define RETURNS_ARE_EMULATED false
#define RETURN_PROBES_CALL_KERNEL true
