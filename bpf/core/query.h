/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The programs that are never attached. Userspace runs them to learn what only this side knows. */
#pragma once

#include "core/file_id.h"
#include "core/regs.h"
#include "core/target.h"
#include "core/vma.h"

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

/* It is run once, before sampling. */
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

/* A sample may interrupt it, so it keeps off the scratch space. */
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
