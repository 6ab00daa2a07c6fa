/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A thread's whole stack: the kernel's frames, the native ones, and those of a runtime. One loop
 * calls the steps, and no step calls another, so more of them need no more call frames or stack.
 */
#pragma once

#include "core/runtime.h"
#include "runtimes/all.h"

/* Two nested loops cost the verifier far less than one. */
#define STEPS_PER_LOOP 32
#define LOOPS 512

GLOBAL push_kernel_frames(void)
{
	struct scratch *scratch = get_scratch();

	for (__u32 i = 0; scratch && i < MAX_KERNEL_FRAMES && i < afresh(scratch->kernel_depth);
	     i++)
		push_frame(&scratch->walk.stack, FILE_KERNEL, scratch->kernel[i] - (i > 0));
	return 0;
}

/* @source is the program's context, a task that is @asleep, or NULL for no kernel frames. */
INLINE void take_kernel_stack(struct scratch *scratch, void *source, bool asleep)
{
	const long room = sizeof(scratch->kernel);
	bool wanted = settings.kernel_frames && source;
	long size = !wanted ? 0 :
		    asleep  ? bpf_get_task_stack(source, scratch->kernel, room, 0) :
			      bpf_get_stack(source, scratch->kernel, room, 0);

	scratch->kernel_depth = size > 0 ? (__u64)size / 8 : 0;
	scratch->kernel_whole = !wanted || (size > 0 && size < room);
}

/* The same with @leaf as one more frame, which is the only one without a @context. */
INLINE void take_kernel_stack_below(struct scratch *scratch, void *context, __u64 leaf)
{
	const long room = sizeof(scratch->kernel) - sizeof(leaf);
	bool wanted = settings.kernel_frames && context;
	long size = wanted ? bpf_get_stack(context, scratch->kernel + 1, room, 0) : 0;

	scratch->kernel[0] = leaf;
	scratch->kernel_depth = settings.kernel_frames + (size > 0 ? (__u64)size / 8 : 0);
	scratch->kernel_whole = !wanted || (size > 0 && size < room);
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
	if ((TASK_FIELD(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) ||
	    BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return false;
	saved = TASK_FIELD(task, stack) + user_regs_offset;
	return read_saved_regs(saved, regs) && mend_saved_regs(saved, regs);
}

GLOBAL step_begin(void)
{
	struct scratch *scratch = get_scratch();
	struct task_struct *task;
	struct pt_regs *regs;
	struct walk *walk;

	if (!scratch)
		return STEP_DONE;
	task = walked_task(scratch);
	regs = &scratch->regs;
	walk = &scratch->walk;
	scratch->found.mm = TASK_FIELD(task, mm);
	if (!afresh(scratch->found.mm) || !find_user_regs(task, regs))
		return STEP_DONE;
	recall_space();
	scratch->window_address = NO_WINDOW;
	scratch->steps_left = MAX_USER_FRAMES;
	scratch->new_file_count = scratch->announced = 0;
	scratch->copied = false;
	walk_start(walk);
	if (regs_are_32_bit(regs)) {
		__u64 pc = regs->ip, file = enter_mapping(pc) ? FILE_UNKNOWN : walk->mapping.file;

		push_frame(&walk->stack, file == FILE_VDSO ? FILE_VDSO_32 : file,
			   file & FILE_REAL ? pc - walk->mapping.bias : 0);
		scratch->stop = STOP_32_BIT;
	}
	scratch->met.count = scratch->met.collected = scratch->generated_step = 0;
	scratch->met.generated = false;
	if (scratch->stop == STOP_32_BIT)
		return after_native_frames(scratch);
	find_uprobes(scratch, task, regs);
	number_regs(&walk->regs, regs);
	return STEP_NATIVE;
}

/* src/program/link.c has it called in place of the functions of a walker that is off. */
GLOBAL walker_left_out(void)
{
	return STEP_DONE;
}

#define DISPATCH(NAME, name)                               \
	if (step >> RUNTIME_STEP_BITS == RUNTIME_##NAME && \
	    settings.runtimes >> RUNTIME_##NAME & 1)       \
		return name##_step(step % (1U << RUNTIME_STEP_BITS));

INLINE __u32 dispatch(__u32 step)
{
	if (__builtin_expect(step == STEP_NATIVE, true))
		return step_native();
	RUNTIMES(DISPATCH)
	switch (step) {
	case STEP_BEGIN:
		return step_begin();
	case STEP_BEGIN_COPY:
		return step_begin_copy();
	case STEP_COPY:
		return step_copy();
	case STEP_ANNOUNCE:
		return step_announce();
	case STEP_PROCESS:
		return step_process();
	case STEP_COLLECT:
		return step_collect();
	case STEP_PLACE:
		return step_place();
	default:
		return STEP_DONE;
	}
}

GLOBAL take_steps(__u32 step)
{
	for (int i = 0; i < STEPS_PER_LOOP && step; i++) {
		begin_part(part_of(step));
		step = dispatch(step);
	}
	return (int)step;
}

/*
 * Expects the task, its labels, its registers if they are known, and its kernel frames. Gives an
 * enum stop, which is WALK_ON if userspace will finish the walk.
 */
GLOBAL take_stack(int may_defer)
{
	struct scratch *scratch = get_scratch();
	int step = settings.user_frames ? STEP_BEGIN : STEP_DONE;

	if (!scratch)
		return STOP_UNREADABLE;
	scratch->walk.stack.depth = 0;
	scratch->walk.stack.id = settings.seed;
	scratch->key.process = scratch->key.slot = 0;
	scratch->may_defer = may_defer;
	scratch->stop = STOP_COMPLETE;
	if (scratch->kernel_depth)
		push_kernel_frames();
	if (settings.source && scratch->hit.stack_gone)
		return STOP_NOT_WALKED;
	for (int i = 0; i < LOOPS && step; i++)
		step = take_steps(step);
	if (step)
		return STOP_DEPTH;
	return scratch->stop == STOP_COMPLETE && !scratch->kernel_whole ? STOP_KERNEL_STACK :
									  (int)scratch->stop;
}
