/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which tasks are profiled, and what our PID namespace calls them. */
#pragma once

#include "core/state.h"

#define MAX_CGROUP_DEPTH 64

/* From a cgroup's id to an enum cgroup_verdict. Only a run that judges cgroups has it. */
HASH_MAP(verdicts, __u64, __u32, MAX_JUDGED_CGROUPS);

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

INLINE struct kernfs_node *kernfs_parent(struct kernfs_node *node)
{
	if (bpf_core_field_exists(node->__parent))
		return BPF_CORE_READ(node, __parent);
	return BPF_CORE_READ((struct kernfs_node___before_6_15 *)node, parent);
}

/*
 * Gives the id of the task's cgroup. Where cgroup v2 says nothing, as on hosts that use only v1,
 * the CPU controller's is taken.
 */
INLINE __u64 cgroup_of(struct task_struct *task, struct kernfs_node **found)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct kernfs_node *node = BPF_CORE_READ(set, dfl_cgrp, kn);
	__u64 id = 0;

	if (settings.cgroup_v1 && bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id) &&
	    !kernfs_parent(node)) {
		struct cgroup_subsys_state **states =
			__builtin_preserve_access_index(&set->subsys[0]);
		struct cgroup_subsys_state *state = NULL;

		bpf_probe_read_kernel(
			&state, sizeof(void *),
			states + bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
		node = BPF_CORE_READ(state, cgroup, kn);
		id = CGROUP_V1;
	}
	*found = node;
	return id | BPF_CORE_READ(node, id);
}

INLINE enum cgroup_verdict verdict_on(__u64 cgroup)
{
	const __u32 *verdict = bpf_map_lookup_elem(&verdicts, &cgroup);

	return verdict ? *verdict : VERDICT_NONE;
}

INLINE bool has_wanted_user(struct task_struct *task)
{
	__u32 user = settings.user_targets ? BPF_CORE_READ(task, cred, euid.val) : 0;

	for (__u32 i = 0; i < MAX_TARGET_USERS && i < settings.user_targets; i++)
		if (controls.rules.users[i] == user)
			return true;
	return false;
}

INLINE bool has_wanted_name(struct task_struct *task)
{
	char name[NAME_SIZE];

	if (!settings.name_matchers || BPF_CORE_READ_INTO(&name, task, group_leader, comm))
		return false;
	for (__u32 i = 0; i < MAX_NAME_MATCHERS && i < settings.name_matchers; i++)
		if (name_matches(&controls.rules.names[i], name))
			return true;
	return false;
}

INLINE bool has_rules(void)
{
	return settings.user_targets || settings.name_matchers || settings.judged_cgroups;
}

INLINE bool is_whole_host(void)
{
	return !settings.pid_targets && !settings.cgroup_targets && !has_rules();
}

/* Rules choose among the tasks that the whole host would have. */
INLINE bool fits_rules(struct task_struct *task)
{
	struct kernfs_node *node;

	return has_rules() && visible_pid(task) &&
	       ((settings.judged_cgroups &&
		 verdict_on(cgroup_of(task, &node)) != VERDICT_UNWANTED) ||
		has_wanted_user(task) || has_wanted_name(task));
}

/* Of the current task. A probe's entry asks this, so it calls no function. */
INLINE bool is_target(__u64 pid_tgid)
{
	if (settings.pid_targets && is_pid_target(pid_tgid))
		return true;
	for (__u32 i = 0; i < MAX_TARGET_CGROUPS && i < settings.cgroup_targets; i++)
		if (bpf_current_task_under_cgroup(&target_cgroups, i) == 1)
			return true;
	return is_whole_host() || (has_rules() && fits_rules(current_task()));
}

GLOBAL is_target_cgroup(__u64 id)
{
	for (__u32 i = 0; i < MAX_TARGET_CGROUPS; i++)
		if (controls.target_cgroup_ids[i] == id)
			return id != 0;
	return false;
}

/* By its PID or a cgroup. The kernel's helper for cgroups knows only the current task. */
INLINE bool is_listed(struct task_struct *task)
{
	struct kernfs_node *node = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn);

	if (settings.pid_targets &&
	    is_pid_target((__u64)BPF_CORE_READ(task, tgid) << 32 | (__u32)BPF_CORE_READ(task, pid)))
		return true;
	for (int i = 0; settings.cgroup_targets && i < MAX_CGROUP_DEPTH && node; i++) {
		if (is_target_cgroup(BPF_CORE_READ(node, id)))
			return true;
		node = kernfs_parent(node);
	}
	return false;
}

/* As is_target(), for the task at @address. */
GLOBAL is_other_target(__u64 address)
{
	struct task_struct *task = (void *)address;

	return is_whole_host() || is_listed(task) || fits_rules(task);
}

/* Whether a target is one only as long as its cgroup is not known to be unwanted. */
GLOBAL is_on_trial(__u64 address, __u64 cgroup)
{
	struct task_struct *task = (void *)address;

	return settings.judged_cgroups && verdict_on(cgroup) != VERDICT_WANTED &&
	       !is_listed(task) && !has_wanted_user(task) && !has_wanted_name(task);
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
