/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* When a waiting thread was woken, and by whom. Interrupts are off in both tracepoints. */
#pragma once

#include "sources/waits.h"

#define RETRY_WITHIN 1000 /* of coarse CPU time */

/* This one comes once the thread is in its queue, and so never before it has left its CPU. */
SEC("tp_btf/sched_wakeup")
int tally_wakeup(__u64 *context)
{
	struct waiter *waiter = find_waiter(context[0]);

	if (waiter && waiter->since && !waiter->woken)
		note_runnable((struct task_struct *)context[0], waiter, bpf_ktime_get_ns());
	return 0;
}

INLINE bool is_in_futex(struct task_struct *task)
{
	return saved_call_number(BPF_CORE_READ(task, stack) + user_regs_offset) == NR_FUTEX;
}

/*
 * Python's GIL and Java's monitors wait with a timeout, and try again. Whoever ends the last try is
 * the waker of them all. Gives the flags for the record.
 */
INLINE __u32 follow_retries(struct task_struct *task, struct waiter *waiter, bool counts)
{
	__u32 site, flags = 0;

	if (!counts && !waiter->retry_site)
		return 0;
	site = is_in_futex(task) ? (__u32)hash_mix(0, call_site(task)) | 1 : 0;
	if (site && site == waiter->retry_site && time_run(task) - waiter->retry_ran < RETRY_WITHIN)
		flags = WAKER_RETRIED;
	if (site && (counts || flags) && !is_in_futex(current_task()))
		flags |= WAKER_TIMED_OUT;
	waiter->retry_site = flags & WAKER_TIMED_OUT ? site : 0;
	waiter->retry_ran = time_run(task);
	return flags;
}

/* Whether it will be in the profile. */
INLINE bool wait_counts(const struct waiter *waiter, __u64 since, __u64 now)
{
	return since && !waiter->woken && now - since >= controls.min_block &&
	       (waiter->weight || now - since > waiter->limit);
}

INLINE bool may_walk_waker(__u64 now)
{
	struct wait_rates *rates = array_at(&wait_rates, 0);

	return rates && ring_takes_waits() &&
	       count_in_window(&rates->wakers, now >> WAIT_WINDOW_SHIFT) <=
		       2 * LONG_WALKS * controls.walks_per_cpu;
}

/* Whether its user frames may be looked at. Those of another PID namespace are not ours to see. */
GLOBAL label_waker(void)
{
	struct scratch *scratch = get_scratch();

	if (!scratch)
		return false;
	scratch->epoch = afresh(controls.epoch);
	scratch->task = current_task();
	label_waiter();
	return scratch->key.task.pid || ((settings.pid_targets || settings.cgroup_targets) &&
					 is_target(bpf_get_current_pid_tgid()));
}

GLOBAL send_waker(__u64 waiter_key, __u64 since, __u32 flags, __u32 stop)
{
	struct scratch *scratch = get_scratch();
	const struct waiter woken = { .since = since };

	if (scratch && send_frames(scratch, stop))
		send_wait(RECORD_WAKER, scratch, waiter_key, &woken, bpf_ktime_get_ns(), flags);
	return 0;
}

/*
 * This one runs in the waker, or in an interrupt on top of any task. Userspace tells which by the
 * kernel's frames, so those are always taken.
 */
SEC("tp_btf/sched_waking")
int tally_waking(__u64 *context)
{
	struct waiter *waiter = find_waiter(context[0]);
	struct scratch *scratch = waiter ? get_scratch() : NULL;
	__u64 since, now, task;
	__u32 flags;
	bool counts;
	long size;

	/* A task that wakes itself has interrupts on, and has not waited. */
	if (!scratch || context[0] == (__u64)current_task())
		return 0;
	since = afresh(waiter->since);
	now = bpf_ktime_get_ns();
	counts = wait_counts(waiter, since, now);
	flags = follow_retries((struct task_struct *)context[0], waiter, counts);
	if ((!counts && flags != WAKER_RETRIED) || !may_walk_waker(now))
		return 0;
	size = bpf_get_stack(context, scratch->kernel, sizeof(scratch->kernel), 0);
	if (size <= 0 || size >= (long)sizeof(scratch->kernel))
		return 0;
	scratch->kernel_depth = (__u64)size / 8;
	scratch->kernel_whole = true;
	task = as_number(context[0]);
	prepare_deferred_key(scratch, ~now, task);
	send_waker(task, counts ? since : 0, flags,
		   label_waker() ? (int)take_waiting_stack(scratch, true) :
				   (int)take_only_kernel_frames(scratch));
	return 0;
}
