/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread's whole stack: the kernel's frames, the native ones, and those of a runtime. */
#pragma once

#include "defer.h"
#include "regs.h"
#include "runtime.h"

GLOBAL push_kernel_frames(void)
{
	struct scratch *scratch = get_scratch();

	for (__u32 i = 0; scratch && i < MAX_KERNEL_FRAMES && i < afresh(scratch->kernel_depth);
	     i++)
		push_frame(&scratch->walk.stack, FILE_KERNEL, scratch->kernel[i] - (i > 0));
	return 0;
}

/* Takes what a helper gave for @scratch->kernel. False if that is not the whole stack. */
INLINE bool note_kernel_stack(struct scratch *scratch, long size)
{
	scratch->kernel_depth = size > 0 ? (__u64)size / 8 : 0;
	return size > 0 && size < (long)sizeof(scratch->kernel);
}

/*
 * Kernel threads may borrow an address space, io_uring's workers have no user code, execve
 * replaces the address space before the registers, and an exiting thread's stack may be freed by
 * the one that joins it. None of these has a user stack.
 */
INLINE bool find_user_regs(struct task_struct *task, struct pt_regs *regs)
{
	const void *saved;

	if (regs_are_user(regs))
		return true;
	if ((BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) ||
	    BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return false;
	saved = BPF_CORE_READ(task, stack) + user_regs_offset;
	return read_saved_regs(saved, regs) && mend_saved_regs(saved, regs);
}

/* WALK_ON means that userspace will finish the walk. */
INLINE enum stop take_user_stack(struct scratch *scratch, bool may_defer)
{
	struct task_struct *task = scratch->task;
	struct pt_regs *regs = &scratch->regs;
	struct walk *walk = &scratch->walk;
	bool scanned, interpreted;
	enum stop stop;

	scratch->found.mm = BPF_CORE_READ(task, mm);
	if (!scratch->found.mm || !find_user_regs(task, regs))
		return STOP_COMPLETE;
	recall_space();
	scratch->window_address = NO_WINDOW;
	scratch->met.file = 0;
	scratch->met.jit = false;
	walk_start(walk);
	if (regs_are_32_bit(regs)) {
		__u64 pc = regs->ip, file = enter_mapping(pc) ? FILE_UNKNOWN : walk->mapping.file;

		push_frame(&walk->stack, file == FILE_VDSO ? FILE_VDSO_32 : file,
			   file & FILE_REAL ? pc - walk->mapping.bias : 0);
		return STOP_32_BIT;
	}
	find_uprobes(scratch, task, regs);
	number_regs(&walk->regs, regs);
	stop = walk_user_stack();
	scanned = may_defer && stop == STOP_NO_TABLE;
	if (scanned) {
		number_regs(&walk->regs, regs);
		scanned = scan_stack();
	}
	interpreted = consult_runtimes(scratch, stop);
	if (scanned && (!interpreted || send_interpreted()) && send_scan(scratch, interpreted))
		return WALK_ON;
	return interpreted ? (enum stop)place_interpreted(stop) : stop;
}

/* Expects the task, its labels, its registers if they are known, and its kernel frames. */
INLINE enum stop take_stack(struct scratch *scratch, bool kernel_whole, bool may_defer)
{
	enum stop stop = STOP_COMPLETE;

	scratch->walk.stack.depth = 0;
	scratch->walk.stack.id = settings.seed;
	scratch->key.jit = 0;
	if (scratch->kernel_depth)
		push_kernel_frames();
	if (settings.user_frames)
		stop = take_user_stack(scratch, may_defer);
	return stop == STOP_COMPLETE && !kernel_whole ? STOP_KERNEL_STACK : stop;
}
