/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who a sample belongs to. */
#pragma once

#include "core/launch.h"
#include "core/notice.h"

#define RECENT_INTERVALS (1U << 24)

INLINE __u64 label_cgroup(struct scratch *scratch, struct task_struct *task)
{
	struct kernfs_node *node;
	__u64 id = cgroup_of(task, &node), hash = hash_mix(settings.seed, id), *sent;

	hash = interval_mark(hash, scratch->epoch);
	if (hash == scratch->cgroup_mark)
		return id;
	sent = seen_slot(hash_mix(settings.seed, id));
	/* A new one is urgent: a container's name may go with it, and a verdict may be due. */
	if (sent &&
	    (*sent == hash || announce_cgroup(id, (__u64)node, hash - *sent > RECENT_INTERVALS)))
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
	key->launch = launch_of(task, leader);
	if (settings.judged_cgroups)
		key->on_trial = is_on_trial((__u64)task, key->cgroup);
	/* A sleeper's memory is read with its stack. */
	if (!settings.sleepers && task == current_task())
		announce_launch(scratch);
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
