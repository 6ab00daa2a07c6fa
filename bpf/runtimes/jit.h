/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An address in generated code means something only in one process, and for a time. */
#pragma once

#include "core/target.h"

#define JIT_SLOTS_PER_NOTICE 4

INLINE bool announce_jit(struct scratch *scratch, struct task_struct *leader, bool urgent)
{
	struct jit_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	struct pid *pid = BPF_CORE_READ(leader, thread_pid);
	struct upid *innermost = upid_at(pid, BPF_CORE_READ(pid, level));
	struct task_struct *task = scratch->task;

	if (!record)
		return false;
	record->type = RECORD_JIT;
	record->tid = scratch->key.task.tid;
	record->id = scratch->key.jit & ~JIT_SLOT_MASK;
	record->started = BPF_CORE_READ(leader, start_boottime);
	record->pid = scratch->key.task.pid;
	record->own_pid = BPF_CORE_READ(innermost, nr);
	record->user = BPF_CORE_READ(task, cred, euid.val);
	record->group = BPF_CORE_READ(task, cred, egid.val);
	bpf_ringbuf_submit(record, wake_flag(urgent));
	return true;
}

/* Puts the process and the time into the sample's key, and reminds userspace once a second. */
GLOBAL label_jit(void)
{
	struct scratch *scratch = get_scratch();
	__u64 slot = bpf_ktime_get_ns() >> JIT_SLOT_SHIFT & JIT_SLOT_MASK, id, *sent, mark;
	struct task_struct *task, *leader;

	if (!scratch)
		return 0;
	task = scratch->task;
	leader = BPF_CORE_READ(task, group_leader);
	id = hash_mix(settings.seed, BPF_CORE_READ(leader, start_boottime));
	id = hash_mix(id, BPF_CORE_READ(task, self_exec_id) << 32 | BPF_CORE_READ(task, tgid));
	id &= ~JIT_SLOT_MASK;
	scratch->key.jit = id | slot;
	sent = seen_slot(id >> JIT_SLOT_BITS);
	mark = id | slot / JIT_SLOTS_PER_NOTICE;
	if (sent && *sent != mark && announce_jit(scratch, leader, (*sent & ~JIT_SLOT_MASK) != id))
		*sent = mark;
	return 0;
}
