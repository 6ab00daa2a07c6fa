/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel side's entry points. docs/design.md tells how the parts fit. */
#include "count.h"
#include "defer.h"
#include "labels.h"
#include "regs.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

GLOBAL push_kernel_frames(void)
{
	struct scratch *scratch = get_scratch();

	for (__u32 i = 0; scratch && i < MAX_KERNEL_FRAMES && i < afresh(scratch->kernel_depth);
	     i++)
		push_frame(&scratch->walk.stack, FILE_KERNEL, scratch->kernel[i] - (i > 0));
	return 0;
}

INLINE bool take_kernel_stack(struct bpf_perf_event_data *context, struct scratch *scratch)
{
	long size = bpf_get_stack(context, scratch->kernel, sizeof(scratch->kernel), 0);

	if (size <= 0)
		return false;
	scratch->kernel_depth = (__u64)size / 8;
	push_kernel_frames();
	return size < (long)sizeof(scratch->kernel);
}

/*
 * Kernel threads may borrow an address space, io_uring's workers have no user code,  execve
 * replaces the address space before the registers, and an exiting thread's stack may be freed by
 * the one that joins it. None of these has a user stack.
 */
INLINE bool find_user_regs(struct task_struct *task, struct pt_regs *regs)
{
	if (regs_are_user(regs))
		return true;
	if ((BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) ||
	    BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ||
	    !read_saved_regs(task, user_regs_offset, regs) || !regs_are_user(regs) || !regs->ip)
		return false;
	mend_saved_regs(regs);
	return true;
}

/* WALK_ON means that userspace will finish the walk. */
INLINE enum stop take_user_stack(struct scratch *scratch, struct task_struct *task,
				 struct pt_regs *regs)
{
	struct walk *walk = &scratch->walk;
	enum stop stop;

	scratch->found.mm = BPF_CORE_READ(task, mm);
	if (!scratch->found.mm || !find_user_regs(task, regs))
		return STOP_COMPLETE;
	scratch->kept_count = 0;
	scratch->window_address = NO_WINDOW;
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
	if (stop != STOP_NO_TABLE)
		return stop;
	number_regs(&walk->regs, regs);
	return defer_walk(scratch) ? WALK_ON : STOP_NO_TABLE;
}

/* Old verifiers refuse a helper, or a loop, that reads the context. */
INLINE void copy_regs(struct pt_regs *to, const volatile struct pt_regs *from)
{
#pragma unroll
	for (__u32 i = 0; i < sizeof(*to) / 8; i++)
		((__u64 *)to)[i] = ((const volatile __u64 *)from)[i];
}

SEC("perf_event")
int tally_sample(struct bpf_perf_event_data *context)
{
	struct counters *totals = array_at(&counters, 0);
	__u64 pid_tgid = bpf_get_current_pid_tgid();
	struct task_struct *task = current_task();
	enum stop stop = STOP_COMPLETE;
	bool kernel_whole = true;
	struct scratch *scratch;
	struct pt_regs *regs;
	__u64 began = 0;

	if (!totals)
		return 0;
	totals->ticks++;
	if (!pid_tgid && !settings.idle) {
		totals->idle++;
		return 0;
	}
	if (pid_tgid && !is_target(pid_tgid))
		return 0;
	scratch = get_scratch();
	if (!scratch)
		return 0;
	if (settings.timed)
		began = bpf_ktime_get_ns();
	scratch->epoch = afresh(epoch);
	if (!label_task(scratch, task, pid_tgid)) {
		totals->foreign++;
		return 0;
	}
	totals->samples++;

	regs = &scratch->regs;
	copy_regs(regs, &context->regs);
	scratch->walk.stack.depth = 0;
	scratch->walk.stack.id = settings.seed;
	scratch->kernel_depth = 0;
	if (settings.kernel_frames && !regs_are_user(regs))
		kernel_whole = take_kernel_stack(context, scratch);
	if (settings.user_frames)
		stop = take_user_stack(scratch, task, regs);
	if (stop != WALK_ON)
		count_sample(scratch, totals,
			     stop == STOP_COMPLETE && !kernel_whole ? STOP_KERNEL_STACK : stop);
	if (settings.timed)
		totals->nanoseconds += bpf_ktime_get_ns() - began;
	return 0;
}

/* Runs in the creator before the new task does. It also clears the marks of a PID that is reused.
 */
SEC("raw_tp/task_newtask")
int tally_newtask(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];
	__u32 pid = BPF_CORE_READ(task, pid), tgid = BPF_CORE_READ(task, tgid);
	__u64 bits = pid == tgid ? TARGET_PROCESS : TARGET_THREAD;

	set_target_bits(pid, is_pid_target(bpf_get_current_pid_tgid()) ? bits : 0);
	return 0;
}

/* A thread that calls execve becomes its whole process, under the leader's id. */
SEC("raw_tp/sched_process_exec")
int tally_exec(struct bpf_raw_tracepoint_args *context)
{
	__u32 pid = (__u32)bpf_get_current_pid_tgid(), old_pid = context->args[1];

	if (pid == command_pid)
		command_pid = 0;
	else if (!(target_bits(old_pid) & TARGET_THREAD))
		return 0;
	set_target_bits(pid, TARGET_PROCESS);
	return 0;
}

/* Never attached: userspace runs it once, before sampling. */
SEC("raw_tp")
int tally_set_up(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = current_task();

	(void)context;
	own_level = BPF_CORE_READ(task, thread_pid, level);
	own_namespace = namespace_of(task);
	user_regs_offset = find_user_regs_offset(task);
	return (int)user_regs_offset;
}

INLINE __u32 global_pid_of(struct task_struct *task, __u32 fd)
{
	struct file **files = BPF_CORE_READ(task, files, fdt, fd), *file = NULL;
	struct proc_inode *folder;
	struct upid *upid;

	bpf_probe_read_kernel(&file, sizeof(void *), files + fd);
	folder = container_at(BPF_CORE_READ(file, f_inode), struct proc_inode, vfs_inode);
	upid = upid_at(BPF_CORE_READ(folder, pid), 0);
	return BPF_CORE_READ(upid, nr);
}

/* Also run by userspace. A sample may interrupt it, so it keeps off the scratch space. */
SEC("raw_tp")
int tally_query(struct bpf_raw_tracepoint_args *context)
{
	__u64 query = context->args[0], argument = context->args[1];
	struct task_struct *task = current_task();
	struct found_vma found = { .mm = BPF_CORE_READ(task, mm) };

	if (query == QUERY_GLOBAL_PID)
		return (int)global_pid_of(task, argument);
	if (vma_find(&found, argument) != VMA_FOUND)
		return 0;
	return (int)(file_id(found.file) >> (query == QUERY_FILE_ID_HIGH ? 32 : 0));
}
