/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* When a waiting thread was woken, and by whom. Interrupts are off in both tracepoints. */
#pragma once

#include "sources/waits.h"

/* This one comes once the thread is in its queue, and so never before it has left its CPU. */
SEC("tp_btf/sched_wakeup")
int tally_wakeup(__u64 *context)
{
	struct waiter *waiter = find_waiter(context[0]);

	if (waiter && waiter->since && !waiter->woken)
		note_runnable((struct task_struct *)context[0], waiter, bpf_ktime_get_ns());
	return 0;
}

/* Gives the wait's start if it will count, and a walk is affordable; else 0. */
INLINE __u64 wait_for_waker(struct waiter *waiter)
{
	__u64 since = waiter ? afresh(waiter->since) : 0, now;
	struct wait_rates *rates;

	if (!since || waiter->woken)
		return 0;
	now = bpf_ktime_get_ns();
	if (!waiter->weight && now - since <= waiter->limit)
		return 0;
	rates = array_at(&wait_rates, 0);
	if (!rates || now - since < controls.min_block || !ring_takes_waits())
		return 0;
	return count_in_window(&rates->wakers, now >> WAIT_WINDOW_SHIFT) <=
			       2 * LONG_WALKS * controls.walks_per_cpu ?
		       since :
		       0;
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
	return scratch->key.task.pid ||
	       ((settings.pid_targets || settings.cgroup_targets) &&
		is_target(bpf_get_current_pid_tgid()));
}

GLOBAL send_waker(__u64 waiter_key, __u64 since, int stop)
{
	struct scratch *scratch = get_scratch();
	const struct waiter woken = { .since = since };

	if (scratch && send_frames(scratch, stop))
		send_wait(RECORD_WAKER, scratch, waiter_key, &woken, bpf_ktime_get_ns());
	return 0;
}

/*
 * This one runs in the waker, or in an interrupt on top of any task. Userspace tells which by the
 * kernel's frames, so those are always taken.
 */
SEC("tp_btf/sched_waking")
int tally_waking(__u64 *context)
{
	__u64 since = wait_for_waker(find_waiter(context[0])), task;
	struct scratch *scratch = get_scratch();
	long size;

	/* A task that wakes itself has interrupts on, and has not waited. */
	if (!since || !scratch || context[0] == (__u64)current_task())
		return 0;
	size = bpf_get_stack(context, scratch->kernel, sizeof(scratch->kernel), 0);
	if (size <= 0 || size >= (long)sizeof(scratch->kernel))
		return 0;
	scratch->kernel_depth = (__u64)size / 8;
	scratch->kernel_whole = true;
	task = as_number(context[0]);
	prepare_deferred_key(scratch, ~since, task);
	send_waker(task, since,
		   label_waker() ? take_waiting_stack(scratch, true) :
				   take_only_kernel_frames(scratch));
	return 0;
}
