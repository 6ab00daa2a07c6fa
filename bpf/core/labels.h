/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who a sample belongs to. */
#pragma once

#include "core/notice.h"

/* Where cgroup v2 says nothing, as on hosts that use only v1, the CPU controller's is taken. */
INLINE __u64 label_cgroup(struct scratch *scratch, struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct kernfs_node *node = BPF_CORE_READ(set, dfl_cgrp, kn);
	__u64 id = 0, hash, *sent;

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
	id |= BPF_CORE_READ(node, id);
	hash = hash_mix(settings.seed, id);
	sent = seen_slot(hash);
	hash = interval_mark(hash, scratch->epoch);
	if (!sent || hash == scratch->cgroup_mark)
		return id;
	if (*sent == hash || announce_cgroup(id, (__u64)node))
		scratch->cgroup_mark = *sent = hash;
	return id;
}

/* False if the task is outside our PID namespace. */
INLINE bool label_task(struct scratch *scratch, struct task_struct *task, __u64 pid_tgid)
{
	struct task_key *key = &scratch->key.task;
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	scratch->task = task;
	scratch->leader = leader;
	__builtin_memset(key, 0, sizeof(*key));
	key->pid = pid_tgid >> 32;
	key->tid = (__u32)pid_tgid;
	if (own_level && pid_tgid) {
		key->pid = visible_pid(leader);
		key->tid = leader == task ? key->pid : visible_pid(task);
		/* A cgroup or a PID that was asked for is profiled wherever it runs. */
		if (!key->pid && !settings.pid_targets && !settings.cgroup_targets)
			return false;
	}
	BPF_CORE_READ_STR_INTO(&key->thread, task, comm);
	BPF_CORE_READ_STR_INTO(&key->process, leader, comm);
	key->cgroup = label_cgroup(scratch, task);
	return true;
}

/* What label_task() would answer, for less. */
INLINE bool is_ours(struct task_struct *task)
{
	return !own_level || settings.pid_targets || settings.cgroup_targets || visible_pid(task);
}

/* Of @scratch->task. As a function of its own it takes none of the stack that a walk needs. */
GLOBAL label_waiter(void)
{
	struct scratch *scratch = get_scratch();
	struct task_struct *task = scratch ? scratch->task : NULL;

	return scratch &&
	       label_task(scratch, task,
			  (__u64)BPF_CORE_READ(task, tgid) << 32 | (__u32)BPF_CORE_READ(task, pid));
}
