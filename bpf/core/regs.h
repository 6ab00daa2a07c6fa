/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread's user-mode registers. */
#pragma once

#include "core/state.h"

#ifdef __TARGET_ARCH_arm64
#include "core/regs_arm64.h"
#else
#include "core/regs_x86_64.h"
#endif

/* Old verifiers refuse a helper, or a loop, that reads the context. */
INLINE void copy_regs(struct pt_regs *to, const volatile struct pt_regs *from)
{
#pragma unroll
	for (__u32 i = 0; i < sizeof(*to) / 8; i++)
		((__u64 *)to)[i] = ((const volatile __u64 *)from)[i];
}

/* What the kernel saved on entry, at the top of the thread's kernel stack. */
INLINE bool read_saved_regs(const void *saved, struct pt_regs *regs)
{
	return !bpf_probe_read_kernel(regs, sizeof(*regs), saved) && regs_are_user(regs) &&
	       regs->ip;
}

/*
 * The size of a kernel stack and the padding above the registers depend on the configuration.
 * Called within bpf(2), this looks for the registers of that very call.
 */
INLINE __u32 find_user_regs_offset(struct task_struct *task)
{
	for (__u32 size = 16384; size <= 131072; size *= 2) {
		for (__u32 padding = 0; padding <= 16; padding += 16) {
			__u32 offset = size - padding - saved_regs_size();
			struct pt_regs regs;

			if (read_saved_regs(BPF_CORE_READ(task, stack) + offset, &regs) &&
			    regs_are_in_call(&regs, NR_BPF))
				return offset;
		}
	}
	return 0;
}
