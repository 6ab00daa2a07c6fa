/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which tasks are profiled, and what our PID namespace calls them. */
#pragma once

#include "core/state.h"

INLINE struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (struct upid *)((char *)pid + bpf_core_field_offset(pid->numbers) +
			       (__u64)level * bpf_core_type_size(struct upid));
}

INLINE struct pid_namespace *namespace_of(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = upid_at(pid, BPF_CORE_READ(pid, level));

	return BPF_CORE_READ(upid, ns);
}

/* 0 if @task is not visible here. The kernel's helper for this rejects nested namespaces. */
INLINE __u32 visible_pid(struct task_struct *task)
{
	struct upid *upid;
	struct pid *pid;

	if (!own_level)
		return BPF_CORE_READ(task, pid);
	pid = BPF_CORE_READ(task, thread_pid);
	upid = upid_at(pid, own_level);
	if (BPF_CORE_READ(pid, level) < own_level || BPF_CORE_READ(upid, ns) != own_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

INLINE __u64 target_bits(__u32 pid)
{
	__u64 *word = array_at(&target_pids, pid / PIDS_PER_WORD);

	return word ? *word >> (pid % PIDS_PER_WORD * 2) & 3 : 0;
}

/* Only the creator of a PID writes its bits, so an atomic add can stand in for and and or. */
INLINE void set_target_bits(__u32 pid, __u64 bits)
{
	__u64 *word = array_at(&target_pids, pid / PIDS_PER_WORD);
	__u64 change = bits - target_bits(pid);

	if (word && change)
		__sync_fetch_and_add(word, change << (pid % PIDS_PER_WORD * 2));
}

INLINE bool is_pid_target(__u64 pid_tgid)
{
	return (target_bits(pid_tgid >> 32) & TARGET_PROCESS) ||
	       (target_bits((__u32)pid_tgid) & TARGET_THREAD);
}

INLINE bool is_target(__u64 pid_tgid)
{
	if (settings.pid_targets && is_pid_target(pid_tgid))
		return true;
	for (__u32 i = 0; i < MAX_TARGET_CGROUPS && i < settings.cgroup_targets; i++)
		if (bpf_current_task_under_cgroup(&target_cgroups, i) == 1)
			return true;
	return !settings.pid_targets && !settings.cgroup_targets;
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

	if (pid == controls.command_pid)
		controls.command_pid = 0;
	else if (!(target_bits(old_pid) & TARGET_THREAD))
		return 0;
	set_target_bits(pid, TARGET_PROCESS);
	return 0;
}
