/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The scheduler's own books of the time for which threads could have run, and did not. */
#pragma once

#include "core/state.h"

#define DELAY_SLOTS 4096

/* The last readings of some clocks: a hash of whose it is, above its time. */
ARRAY_MAP(delay_clocks, BPF_MAP_TYPE_ARRAY, __u64, DELAY_SLOTS);

/* A group has a queue on each CPU, which has a clock if the kernel can limit CPU time. */
INLINE bool kernel_throttles(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

/* A pointer whose type the verifier knows needs no helper. */
#define READ_CLOCK(typed, queue, field) \
	(((typed) ? (queue)->field : BPF_CORE_READ(queue, field)) >> COARSE_SHIFT)

/* For how long the @queue has been throttled in all, by its own limit or by one above it. */
INLINE __u32 time_throttled(struct cfs_rq *queue, bool typed)
{
	struct cfs_rq___before_5_19 *old = (void *)queue;

	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return READ_CLOCK(typed, queue, throttled_clock_self_time);
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return READ_CLOCK(typed, queue, throttled_clock_pelt_time);
	return READ_CLOCK(typed, old, throttled_clock_task_time);
}

/* What that lacks of a throttling that has not ended. */
INLINE __u32 present_throttling(struct cfs_rq *queue)
{
	struct cfs_rq___before_5_19 *old = (void *)queue;
	struct rq *cpu = BPF_CORE_READ(queue, rq);
	__u64 since, now;

	if (!BPF_CORE_READ(queue, throttle_count))
		return 0;
	if (bpf_core_field_exists(queue->throttled_clock_self)) {
		since = BPF_CORE_READ(queue, throttled_clock_self);
		now = BPF_CORE_READ(cpu, clock);
	} else if (bpf_core_field_exists(queue->throttled_clock_pelt)) {
		since = BPF_CORE_READ(queue, throttled_clock_pelt);
		now = BPF_CORE_READ(cpu, clock_pelt) - BPF_CORE_READ(cpu, lost_idle_time);
	} else {
		since = BPF_CORE_READ(old, throttled_clock_task);
		now = BPF_CORE_READ(cpu, clock_task);
	}
	return since && now > since ? (now - since) >> COARSE_SHIFT : 0;
}

GLOBAL read_throttle_clock(__u64 queue)
{
	return kernel_throttles() ? (int)(time_throttled((void *)queue, false) +
					  present_throttling((void *)queue)) :
				    0;
}

/* The nanoseconds by which @owner's clock has advanced since its last reading, or 0. */
INLINE __u64 advance_of(__u64 owner, __u32 time)
{
	__u64 hash = hash_mix(settings.seed, owner), before;
	__u64 *slot = array_at(&delay_clocks, hash % DELAY_SLOTS);

	if (!slot)
		return 0;
	before = afresh(*slot);
	afresh(*slot) = hash >> 32 << 32 | time;
	time -= (__u32)before;
	return before >> 32 == hash >> 32 && (__s32)time > 0 ? (__u64)time << COARSE_SHIFT : 0;
}

/* Adds what has held the current task back since its last sample. */
GLOBAL count_delays(void)
{
	struct counters *totals = array_at(&counters, 0);
	struct task_struct *task = task_is_typed() ? bpf_get_current_task_btf() : current_task();
	struct cfs_rq *queue;

	if (!totals)
		return 0;
	if (bpf_core_field_exists(task->sched_info.run_delay))
		totals->queued +=
			advance_of(bpf_get_current_pid_tgid(),
				   TASK_FIELD(task, sched_info.run_delay) >> COARSE_SHIFT);
	if (!kernel_throttles())
		return 0;
	queue = TASK_FIELD(task, se.cfs_rq);
	totals->throttled += advance_of((__u64)BPF_CORE_READ(task, se.cfs_rq),
					time_throttled(queue, task_is_typed()));
	return 0;
}
