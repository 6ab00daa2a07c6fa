/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* When a waiting thread was woken, and by whom. Interrupts are off in both tracepoints. */
#pragma once

#include "sources/retries.h"

/* This one comes once the thread is in its queue, and so never before it has left its CPU. */
SEC("tp_btf/sched_wakeup")
int tally_wakeup(__u64 *context)
{
	struct task_struct *task = (struct task_struct *)context[0];
	struct waiter *waiter = find_waiter(context[0]);
	struct moment now = { 0 };
	struct wait_rates *rates;

	if (!waiter || !waiter->since || waiter->woken)
		return 0;
	rates = waiter->weight ? NULL : array_at(&wait_rates, 0);
	note_runnable(task, waiter, rates ? rough_time(&now, rates, task) : exact_time(&now));
	return 0;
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
 * The current task is going to sleep. If it has just handed its lock to a thread that was awake, it
 * is that one's waker. The lack of kernel frames tells userspace that no interrupt is involved.
 */
INLINE void note_handover(struct task_struct *task)
{
	__u64 successor = latest_timeouts[timeout_slot(task)];
	struct scratch *scratch;

	if (!successor || !task_state(task) || !takes_over(successor) ||
	    !may_walk_waker(bpf_ktime_get_ns()) || !(scratch = get_scratch()))
		return;
	take_kernel_stack(scratch, NULL, false);
	prepare_deferred_key(scratch, ~bpf_ktime_get_ns(), successor);
	if (label_waker())
		send_waker(successor, 0, WAKER_HANDED_OVER, take_waiting_stack(scratch, true));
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
