/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What regs.h needs to know of x86-64. */
#pragma once

#include "core/state.h"

INLINE bool regs_are_user(const struct pt_regs *regs)
{
	return (regs->cs & 3) == 3;
}

INLINE bool regs_are_32_bit(const struct pt_regs *regs)
{
	return (__u16)regs->cs == USER32_CS;
}

INLINE bool regs_are_in_call(const struct pt_regs *regs, __u64 number)
{
	return regs->orig_ax == number;
}

INLINE __u32 saved_regs_size(void)
{
	return sizeof(struct pt_regs);
}

/*
 * The call that ends a signal handler is its trampoline's last instruction, so ip lies past it.
 * False if the thread has no user stack yet.
 */
INLINE bool mend_saved_regs(const void *saved, struct pt_regs *regs)
{
	(void)saved;
	if (regs_are_in_call(regs, NR_RT_SIGRETURN) && !regs_are_32_bit(regs))
		regs->ip -= SYSCALL_LENGTH;
	return true;
}

INLINE void number_regs(struct walk_regs *to, const struct pt_regs *from)
{
	to->at[REG_AX] = from->ax;
	to->at[REG_DX] = from->dx;
	to->at[REG_CX] = from->cx;
	to->at[REG_BX] = from->bx;
	to->at[REG_SI] = from->si;
	to->at[REG_DI] = from->di;
	to->at[REG_FP] = from->bp;
	to->at[REG_SP] = from->sp;
	to->at[REG_8] = from->r8;
	to->at[REG_8 + 1] = from->r9;
	to->at[REG_8 + 2] = from->r10;
	to->at[REG_8 + 3] = from->r11;
	to->at[REG_8 + 4] = from->r12;
	to->at[REG_8 + 5] = from->r13;
	to->at[REG_8 + 6] = from->r14;
	to->at[REG_8 + 7] = from->r15;
	to->pc = from->ip;
}

/* Makes regs_are_user() false, for a thread whose registers are those that the kernel saved. */
INLINE void forget_regs(struct pt_regs *regs)
{
	regs->cs = 0;
}

/* Much the same for every entry to the kernel from one place, and seldom for two places. */
INLINE __u64 hash_call_site(const struct pt_regs *saved)
{
	return saved->ip << 16 ^ saved->sp;
}

/* Whether pthread_self() gives @id there. In glibc and in musl it is the thread pointer. */
INLINE bool is_pthread_of(struct task_struct *task, __u64 id)
{
	return id && id == BPF_CORE_READ((struct task_struct___x86 *)task, thread.fsbase);
}

/* The rest is for probes. These four take the registers at a function's entry or return. */

INLINE __u64 argument_of(const struct pt_regs *regs, int number)
{
	return number == 1 ? regs->di : number == 2 ? regs->si : number == 3 ? regs->dx : regs->cx;
}

INLINE __u64 result_of(const struct pt_regs *regs)
{
	return regs->ax;
}

INLINE __u64 goroutine_of(const struct pt_regs *regs)
{
	return regs->r14;
}

/* Of a function of the kernel. */
INLINE __u64 caller_at_entry(const struct pt_regs *regs)
{
	__u64 caller = 0;

	bpf_probe_read_kernel(&caller, sizeof(caller), (void *)regs->sp);
	return caller;
}

/* Gives the place on the stack where the return address belongs, or 0. */
INLINE __u64 undo_return(struct pt_regs *regs)
{
	return regs->sp -= CALL_PUSHES;
}

INLINE __u32 saved_call_number(const struct pt_regs *saved)
{
	__u32 number = -1;

	bpf_probe_read_kernel(&number, sizeof(number), &saved->orig_ax);
	return number;
}

INLINE bool saved_regs_are_32_bit(const struct pt_regs *saved)
{
	__u16 segment = 0;

	bpf_probe_read_kernel(&segment, sizeof(segment), &saved->cs);
	return segment == USER32_CS;
}
