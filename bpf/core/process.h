/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Generated code belongs to one process. This finds which runtime steps it, and has it named. */
#pragma once

#include "core/interpreter.h"
#include "core/native.h"
#include "unwind/generated.h"

#define SLOTS_PER_NOTICE 4
#define KEPT_FRAMES 1024

struct kept_frame {
	__u64 mark; /* a hash of its key, above its size */
	struct frame frame;
};

struct kept_frames {
	struct kept_frame at[KEPT_FRAMES];
};

ARRAY_MAP(kept_frames, BPF_MAP_TYPE_PERCPU_ARRAY, struct kept_frames, 1);

INLINE __u64 process_id_from(__u64 started, __u64 exec_id, __u32 tgid)
{
	return hash_mix(hash_mix(settings.seed, started), exec_id << 32 | tgid);
}

INLINE __u64 process_id(const struct scratch *scratch)
{
	struct task_struct *task = walked_task(scratch), *leader = TASK_FIELD(task, group_leader);

	return process_id_from(TASK_FIELD(leader, start_boottime), TASK_FIELD(task, self_exec_id),
			       TASK_FIELD(task, tgid));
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
	id = scratch->key.process = process_id(scratch);
	scratch->key.slot = bpf_ktime_get_ns() >> SLOT_SHIFT;
	/* What is kept has been announced in this interval, and is less than a slot old. */
	scratch->code_salt = hash_mix(id + scratch->key.slot, scratch->epoch / EPOCH_INTERVAL);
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
	id = process_id_from(BPF_CORE_READ(parent, group_leader, start_boottime),
			     BPF_CORE_READ(parent, self_exec_id), BPF_CORE_READ(parent, tgid));
	return bpf_map_lookup_elem(&runtimes, &id);
}

/* Userspace has found no runtime to attach. It writes the mark again after a collision. */
INLINE bool has_no_runtime(__u64 process)
{
	const __u64 *mark = seen_slot(process);

	return !mark || *mark == process;
}

/* Comes before the first generated frame of a walk, and chooses the step for all of them. */
GLOBAL step_process(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();
	__u32 kind = RUNTIME_JIT;

	if (!scratch || !runtime)
		return STEP_DONE;
	scratch->met.generated = true;
	forget_objects(runtime);
	label_process();
	if (runtime->info_of == scratch->key.process ||
	    take_info(runtime, find_attached(scratch), scratch->key.process)) {
		if (settings.runtimes >> runtime->info.kind & 1)
			kind = runtime->info.kind;
		if (runtime->info.names_code)
			scratch->key.slot = 0;
	} else if (!has_no_runtime(scratch->key.process)) {
		push_frame(&scratch->walk.stack, FILE_JIT, walk_address(&scratch->walk));
		return after_frame(scratch, STOP_NO_TABLE);
	}
	scratch->generated_step = RUNTIME_STEP(kind, RUNTIME_FRAME);
	return (int)scratch->generated_step;
}

/* Records a generated_frame(), and has it named if it is new in this interval. */
GLOBAL push_generated(__u64 file, __u64 offset)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();
	struct code_record *record;
	__u64 id, *sent;

	if (!scratch || !runtime)
		return 0;
	note_frame_sp(&scratch->walk);
	push_frame(&scratch->walk.stack, file, offset);
	id = hash_mix(scratch->key.process + file, offset);
	sent = is_unsent(runtime, id, scratch->epoch) ? seen_slot(id) : NULL;
	record = sent ? bpf_ringbuf_reserve(&ring, sizeof(*record), 0) : NULL;
	if (!record)
		return 0;
	*record = (struct code_record){ RECORD_CODE, 0, scratch->key.process, { file, offset } };
	bpf_ringbuf_submit(record, wake_flag(false));
	*sent = interval_mark(id, scratch->epoch);
	return 0;
}

STEP void walk_push_generated(struct walk *walk, struct frame frame)
{
	(void)walk;
	push_generated(frame.file, frame.offset);
}

/* The iterator can be interrupted by a sample, and so keeps none. */
INLINE struct kept_frame *kept_frame(struct walk *walk, __u64 key, __u64 *mark)
{
	struct kept_frames *kept = settings.sleepers ? NULL : own_entry(&kept_frames);
	__u64 hash = hash_mix(scratch_of(walk)->code_salt, key);

	*mark = hash & ~0xffffULL;
	opaque(hash);
	return kept ? &kept->at[hash % KEPT_FRAMES] : NULL;
}

STEP bool walk_recall(struct walk *walk, __u64 key, __u16 *size)
{
	__u64 mark;
	const struct kept_frame *kept = kept_frame(walk, key, &mark);

	if (!kept || (kept->mark ^ mark) > 0xffff)
		return false;
	note_frame_sp(walk);
	push_frame(&walk->stack, kept->frame.file, kept->frame.offset);
	*size = kept->mark;
	return true;
}

STEP void walk_remember(struct walk *walk, __u64 key, struct frame frame, __u16 size)
{
	__u64 mark;
	struct kept_frame *kept = kept_frame(walk, key, &mark);

	if (kept)
		*kept = (struct kept_frame){ mark | size, frame };
}
