/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Generated code belongs to one process. This finds which runtime steps it, and has it named. */
#pragma once

#include "core/interpreter.h"
#include "core/native.h"

#define SLOTS_PER_NOTICE 4

INLINE __u64 process_id(struct task_struct *task)
{
	__u64 id = hash_mix(settings.seed, BPF_CORE_READ(task, group_leader, start_boottime));

	return hash_mix(id, BPF_CORE_READ(task, self_exec_id) << 32 | BPF_CORE_READ(task, tgid));
}

INLINE bool announce_process(struct scratch *scratch, bool urgent)
{
	struct process_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	struct task_struct *task = scratch->task, *leader = scratch->leader;
	struct pid *pid = BPF_CORE_READ(leader, thread_pid);
	struct upid *innermost = upid_at(pid, BPF_CORE_READ(pid, level));

	if (!record)
		return false;
	record->type = RECORD_PROCESS;
	record->tid = scratch->key.task.tid;
	record->id = scratch->key.process;
	record->started = BPF_CORE_READ(leader, start_boottime);
	record->pid = scratch->key.task.pid;
	record->own_pid = BPF_CORE_READ(innermost, nr);
	record->user = BPF_CORE_READ(task, cred, euid.val);
	record->group = BPF_CORE_READ(task, cred, egid.val);
	bpf_ringbuf_submit(record, wake_flag(urgent));
	return true;
}

/* Puts the process and the time into the sample's key, and reminds userspace once a second. */
GLOBAL label_process(void)
{
	struct scratch *scratch = get_scratch();
	__u64 id, *sent, mark;

	if (!scratch)
		return 0;
	id = scratch->key.process = process_id(scratch->task);
	scratch->key.slot = bpf_ktime_get_ns() >> SLOT_SHIFT;
	sent = seen_slot(id >> 32);
	mark = id << 32 | scratch->key.slot / SLOTS_PER_NOTICE;
	if (sent && *sent != mark && announce_process(scratch, (*sent ^ mark) >> 32))
		*sent = mark;
	return 0;
}

/* A fork goes by its parent's until userspace has attached it too. */
INLINE const struct runtime_info *find_attached(struct scratch *scratch)
{
	const struct runtime_info *info = bpf_map_lookup_elem(&runtimes, &scratch->key.process);
	struct task_struct *task = scratch->task, *leader = scratch->leader, *parent;
	__u64 id;

	if (info || !(BPF_CORE_READ(leader, flags) & PF_FORKNOEXEC))
		return info;
	/* An orphan has another's for its parent. */
	parent = BPF_CORE_READ(leader, real_parent);
	if (BPF_CORE_READ(parent, mm, start_stack) != BPF_CORE_READ(task, mm, start_stack))
		return NULL;
	id = process_id(parent);
	return bpf_map_lookup_elem(&runtimes, &id);
}

/* Comes before the first generated frame of a walk, and chooses the step for all of them. */
GLOBAL step_process(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();
	bool attached;

	if (!scratch || !runtime)
		return STEP_DONE;
	label_process();
	attached = take_info(runtime, find_attached(scratch), 0) &&
		   settings.runtimes >> runtime->info.kind & 1;
	scratch->generated_step =
		RUNTIME_STEP(attached ? runtime->info.kind : RUNTIME_JIT, RUNTIME_FRAME);
	return (int)scratch->generated_step;
}

/* Has the runtime's name_code() asked about @address, and again whenever @check has changed. */
GLOBAL announce_code(__u64 address, __u64 check)
{
	struct scratch *scratch = get_scratch();
	struct code_record *record;
	__u64 place, mark, *sent;

	if (!scratch)
		return 0;
	place = hash_mix(scratch->key.process, address);
	mark = interval_mark(hash_mix(place, check), scratch->epoch);
	sent = seen_slot(place);
	record = sent && *sent != mark ? bpf_ringbuf_reserve(&ring, sizeof(*record), 0) : NULL;
	if (!record)
		return 0;
	*record = (struct code_record){ RECORD_CODE, 0, scratch->key.process, address, check, 0 };
	record->time = bpf_ktime_get_ns();
	bpf_ringbuf_submit(record, wake_flag(true));
	*sent = mark;
	return 0;
}
