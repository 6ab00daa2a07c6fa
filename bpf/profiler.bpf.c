/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel side's entry points. docs/design.md tells how the parts fit. */
#include "sleepers.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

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
	bool kernel_whole = true;
	struct scratch *scratch;
	__u64 began = 0;
	enum stop stop;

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

	copy_regs(&scratch->regs, &context->regs);
	scratch->key.waiting = false;
	scratch->kernel_depth = 0;
	if (settings.kernel_frames && !regs_are_user(&scratch->regs))
		kernel_whole =
			note_kernel_stack(scratch, bpf_get_stack(context, scratch->kernel,
								 sizeof(scratch->kernel), 0));
	stop = take_stack(scratch, kernel_whole, true);
	if (stop != WALK_ON)
		count_sample(scratch, totals, stop);
	if (settings.timed)
		totals->nanoseconds += bpf_ktime_get_ns() - began;
	return 0;
}

SEC("tp_btf/sched_switch")
int tally_switch(__u64 *context)
{
	__u64 now = 0;

	begin_wait(context, (struct task_struct *)context[1], (bool)context[0], &now);
	end_wait((struct task_struct *)context[2], find_waiter(context[2]), now);
	return 0;
}

/* Its output is a byte for each thread that is left to a later scan. */
SEC("iter.s/task")
int tally_sleepers(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	const char mark = 0;

	if (task && visit_sleeper(task))
		bpf_seq_write(context->meta->seq, &mark, sizeof(mark));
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

/* Types from a file may be another kernel's. What these give is known in another way too. */
INLINE bool check_task_types(struct task_struct *task)
{
	__u64 pid_tgid = bpf_get_current_pid_tgid(), name[2] = { 0 }, true_name[2] = { 0 };

	bpf_get_current_comm(true_name, sizeof(true_name));
	BPF_CORE_READ_STR_INTO(&name, task, comm);
	return BPF_CORE_READ(task, pid) == (int)pid_tgid && name[0] == true_name[0] &&
	       BPF_CORE_READ(task, group_leader, tgid) == (int)(pid_tgid >> 32);
}

/* At @address lies the second page of an anonymous file that has @inode_number and @size. */
INLINE bool check_file_types(struct task_struct *task, __u64 address, __u64 inode_number,
			     __u64 size)
{
	struct found_vma found = { .mm = BPF_CORE_READ(task, mm) };
	struct inode *inode;
	struct file *file;
	char letter = 0;

	if (vma_find(&found, address) != VMA_FOUND)
		return false;
	file = found.file;
	inode = BPF_CORE_READ(file, f_inode);
	bpf_probe_read_kernel(&letter, 1, BPF_CORE_READ(file, f_path.dentry, d_name.name));
	return found.mapping.bias == address - (1ULL << settings.page_shift) && letter == 'm' &&
	       BPF_CORE_READ(inode, i_ino) == inode_number &&
	       BPF_CORE_READ(inode, i_size) == (__s64)size &&
	       BPF_CORE_READ(inode, i_sb, s_magic) == TMPFS_MAGIC;
}

/* Never attached: userspace runs it once, before sampling. */
SEC("raw_tp")
int tally_set_up(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = current_task();

	own_level = BPF_CORE_READ(task, thread_pid, level);
	own_namespace = namespace_of(task);
	user_regs_offset = find_user_regs_offset(task);
	types_fit = settings.foreign_types && check_task_types(task) &&
		    check_file_types(task, context->args[0], context->args[1], context->args[2]);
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

/* Two addresses that tell where KASLR has put the kernel, even if kallsyms does not. */
INLINE __u64 reloc(struct task_struct *task, bool text)
{
	/* All tasks descend from init_task, which is its own parent. */
	for (int i = 0; i < 256; i++)
		task = BPF_CORE_READ(task, real_parent);
	if (BPF_CORE_READ(task, pid))
		return 0;
	return text ? (__u64)BPF_CORE_READ(task, restart_block.fn) : (__u64)task;
}

/* Also run by userspace. A sample may interrupt it, so it keeps off the scratch space. */
SEC("raw_tp")
int tally_query(struct bpf_raw_tracepoint_args *context)
{
	__u64 query = context->args[0], argument = context->args[1];
	struct task_struct *task = current_task();
	struct found_vma found = { .mm = BPF_CORE_READ(task, mm) };

	if (query == QUERY_TEXT_RELOC || query == QUERY_DATA_RELOC)
		return (int)(reloc(task, query == QUERY_TEXT_RELOC) >> (argument & 63));
	if (query == QUERY_GLOBAL_PID)
		return (int)global_pid_of(task, argument);
	if (vma_find(&found, argument) != VMA_FOUND)
		return 0;
	return (int)(file_id(found.file) >> (query == QUERY_FILE_ID_HIGH ? 32 : 0));
}
