/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What regs.h needs to know of arm64. */
#pragma once

#include "core/state.h"

#define MAX_PTHREAD_SIZE 4096
#define MAX_TID_OFFSET 256

INLINE bool regs_are_user(const struct pt_regs *regs)
{
	return !(regs->pstate & PSTATE_LEVEL);
}

INLINE bool regs_are_32_bit(const struct pt_regs *regs)
{
	return regs->pstate & PSTATE_32_BIT;
}

INLINE bool regs_are_in_call(const struct pt_regs *regs, __u64 number)
{
	return regs->regs[8] == number;
}

INLINE __u32 saved_regs_size(void)
{
	return bpf_core_type_size(struct pt_regs___whole);
}

/*
 * The call that ends a signal handler is its trampoline's last instruction, so ip lies past it.
 * False if the thread has no user stack yet: a new one has its creator's link register.
 */
INLINE bool mend_saved_regs(const void *saved, struct pt_regs *regs)
{
	__s32 call = BPF_CORE_READ((struct pt_regs___whole *)saved, syscallno);

	if (regs_are_32_bit(regs))
		return true;
	if (call == NR_RT_SIGRETURN)
		regs->ip -= SYSCALL_LENGTH;
	return regs->regs[0] || (call != NR_CLONE3 && (call != NR_CLONE || !regs->regs[1]));
}

INLINE void number_regs(struct walk_regs *to, const struct pt_regs *from)
{
	/* The helper is a shorter memcpy than clang's, and cannot fail on a map's memory. */
	bpf_probe_read_kernel(to, sizeof(*to), from);
}

_Static_assert(offsetof(struct pt_regs, ip) == offsetof(struct walk_regs, pc), "copied as one");

/* Makes regs_are_user() false, for a thread whose registers are those that the kernel saved. */
INLINE void forget_regs(struct pt_regs *regs)
{
	regs->pstate = PSTATE_KERNEL;
}

/* Much the same for every entry to the kernel from one place, and seldom for two places. */
INLINE __u64 hash_call_site(const struct pt_regs *saved)
{
	return saved->regs[REG_RA] << 32 ^ saved->ip << 16 ^ saved->sp;
}

/*
 * Whether pthread_self() gives @id there. In glibc and in musl it ends at the thread pointer, of
 * which the kernel learns only at a switch. glibc's also holds the word that exit clears.
 */
INLINE bool is_pthread_of(struct task_struct *task, __u64 id)
{
	struct task_struct___arm64 *whole = (void *)task;

	return id && (BPF_CORE_READ(whole, thread.uw.tp_value) - id - 1 < MAX_PTHREAD_SIZE ||
		      (__u64)BPF_CORE_READ(whole, clear_child_tid) - id < MAX_TID_OFFSET);
}

/* The rest is for probes. These four take the registers at a function's entry or return. */

INLINE __u64 argument_of(const struct pt_regs *regs, int number)
{
	return regs->regs[number - 1];
}

INLINE __u64 result_of(const struct pt_regs *regs)
{
	return regs->regs[0];
}

INLINE __u64 goroutine_of(const struct pt_regs *regs)
{
	return regs->regs[REG_GOROUTINE];
}

/* Of a function of the kernel. Its signature may be on the link register already. */
INLINE __u64 caller_at_entry(const struct pt_regs *regs)
{
	return regs->regs[REG_RA] | ~settings.address_mask;
}

/* Gives the place on the stack where the return address belongs, or 0. */
INLINE __u64 undo_return(struct pt_regs *regs)
{
	regs->regs[REG_RA] = regs->ip;
	return 0;
}

INLINE __u32 saved_call_number(const struct pt_regs *saved)
{
	return BPF_CORE_READ((struct pt_regs___whole *)saved, syscallno);
}

INLINE bool saved_regs_are_32_bit(const struct pt_regs *saved)
{
	__u64 state = 0;

	bpf_probe_read_kernel(&state, sizeof(state), &saved->pstate);
	return state & PSTATE_32_BIT;
}
