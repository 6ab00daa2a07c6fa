/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the walk knows of arm64. */
#pragma once

#define ARCH_NAME "aarch64"
#define ARCH_MACHINE EM_AARCH64
#define ARCH_LOADER "/lib/ld-linux-aarch64.so.1"
#define ARCH_AUDIT AUDIT_ARCH_AARCH64
#define ARCH_GOT_RELOC R_AARCH64_GLOB_DAT
#define ARCH_RELATIVE_RELOC R_AARCH64_RELATIVE
#define ADDRESS_BITS 48
/* A call leaves its return address in REG_RA, and the callee may sign it in its upper bits. */
#define HAS_LINK_REGISTER 1

/* In DWARF's numbering. */
enum reg {
	REG_RESULT, /* of a system call */
	REG_FP = 29,
	REG_RA,
	REG_SP,
	REG_COUNT,
	REG_THIRD = REG_RA, /* is lost at each step, unless a rule says where it is */
	REG_GOROUTINE = 28, /* where Go keeps its running g */
	REG_LOOSE_RA = REG_RA,
};

#define REG_BITS 5

/* The ABI has none, but Go saves the frame pointer below the stack pointer. */
#define RED_ZONE 16

#define NR_RT_SIGRETURN 139
#define NR_CLONE 220
#define NR_CLONE3 435

/* From the stack pointer in the signal trampoline, past struct siginfo, into struct ucontext. */
#define SIGNAL_REGS_OFFSET (128 + 184)
#define SIGNAL_PC_OFFSET (SIGNAL_REGS_OFFSET + REG_COUNT * 8)

static inline unsigned int signal_reg_offset(unsigned int reg)
{
	return SIGNAL_REGS_OFFSET + 8 * reg;
}

/* What perf numbers @number: one of enum reg, PERF_REG_PC, or -1. */
#define PERF_REG_PC REG_COUNT

static inline int reg_of_perf(unsigned int number)
{
	return number <= PERF_REG_PC ? (int)number : -1;
}

/* Which words of the kernel's struct pt_regs hold the first arguments of a call, and its result. */
#define ARGUMENT_REGISTERS 6
#define ARGUMENT_WORDS           \
	{                        \
		0, 1, 2, 3, 4, 5 \
	}
#define GO_ARGUMENT_WORDS ARGUMENT_WORDS
#define SYSTEM_CALL_WORDS ARGUMENT_WORDS
#define RESULT_WORD 0

/* How the kernel treats uprobes. It emulates the first of these, and steps through the second. */
#define JUMP_INSTRUCTION "b"
#define PLAIN_INSTRUCTION "add x0, x0, 1"
#define RETURNS_ARE_EMULATED true
#define RETURN_PROBES_CALL_KERNEL false
