/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Python's GIL and Java's monitors wait with a timeout, and try again. Whoever ends the last try is
 * the waker of them all. But the GIL's holder is asked to let go, and on another CPU it can be
 * quicker than the next try. That then sleeps only on the mutex beside its condition, or not at
 * all.
 */
#pragma once

#include "sources/waits.h"

#define RETRY_WITHIN 1000      /* of coarse CPU time */
#define HANDOVER_WITHIN 200000 /* ns */
#define CONDITION_BYTES 4      /* between the two futexes that a condition takes by turns */
#define LOCK_BYTES 192
#define TIMEOUT_SLOTS 256

/* In its process's slot, the address of the task whose wait on a futex has timed out last. */
__u64 latest_timeouts[TIMEOUT_SLOTS] = { 0 };

INLINE __u64 timeout_slot(struct task_struct *task)
{
	__u64 process = (__u32)task->tgid;

	opaque(process);
	return process % TIMEOUT_SLOTS;
}

INLINE bool is_in_futex(struct task_struct *task)
{
	return saved_call_number(BPF_CORE_READ(task, stack) + user_regs_offset) == NR_FUTEX;
}

/* The low half of the address that @task waits on, or 0. It overwrites the registers. */
GLOBAL futex_of(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct scratch *scratch = get_scratch();

	if (!scratch || !is_in_futex(task) ||
	    !read_saved_regs(BPF_CORE_READ(task, stack) + user_regs_offset, &scratch->regs))
		return 0;
	return (int)argument_of(&scratch->regs, 1);
}

/* From the futex that @waiter has timed out on. */
INLINE __u32 distance_to(const struct waiter *waiter, __u32 futex)
{
	return futex > waiter->retry_futex ? futex - waiter->retry_futex :
					     waiter->retry_futex - futex;
}

INLINE bool is_retrying(const struct waiter *waiter, __u32 ran)
{
	return waiter->retry_site && ran - waiter->retry_ran < RETRY_WITHIN;
}

/* For a @task that is being woken. Gives the flags for the record. */
INLINE __u32 follow_retries(struct task_struct *task, struct waiter *waiter, bool counts)
{
	__u32 site, futex, distance, flags = 0;

	if (!counts && !waiter->retry_site)
		return 0;
	futex = futex_of(as_number((__u64)task));
	site = futex ? (__u32)hash_mix(0, call_site(task)) | 1 : 0;
	distance = distance_to(waiter, futex);
	if (site && is_retrying(waiter, time_run(task)) &&
	    (site == waiter->retry_site || (distance > CONDITION_BYTES && distance < LOCK_BYTES)))
		flags = WAKER_RETRIED;
	if (site && (counts || flags) && !is_in_futex(current_task())) {
		flags |= WAKER_TIMED_OUT;
		latest_timeouts[timeout_slot(task)] = (__u64)task;
	}
	waiter->retry_site = flags & WAKER_TIMED_OUT ? site : 0;
	waiter->retry_futex = futex;
	waiter->retry_ran = time_run(task);
	return flags;
}

/*
 * Whether the current task, which is going to sleep, does so on the lock that the task at @address
 * has just timed out on, and has let go of it. True only once for a timeout.
 */
GLOBAL takes_over(__u64 address)
{
	struct task_struct *successor = (struct task_struct *)address, *task = current_task();
	struct waiter *waiter = find_waiter(address), *own;
	__u32 distance;
	__u64 since;

	if (!waiter || successor == task ||
	    !is_retrying(waiter, BPF_CORE_READ(successor, se.sum_exec_runtime) >> COARSE_SHIFT) ||
	    BPF_CORE_READ(successor, tgid) != BPF_CORE_READ(task, tgid))
		return false;
	/* One that is trying again itself has held nothing. */
	own = find_waiter((__u64)task);
	distance = distance_to(waiter, futex_of((__u64)task));
	if (distance >= LOCK_BYTES ||
	    (own && is_retrying(own, BPF_CORE_READ(task, se.sum_exec_runtime) >> COARSE_SHIFT)))
		return false;
	since = afresh(waiter->since);
	if (since && distance_to(waiter, futex_of(address)) < LOCK_BYTES) {
		/* It sleeps there again, or still waits for a CPU and this has only joined it. */
		if (!waiter->woken || distance <= CONDITION_BYTES)
			return false;
	} else if (since && (__s64)(bpf_ktime_get_ns() - since) > HANDOVER_WITHIN) {
		return false;
	}
	waiter->retry_site = 0;
	return true;
}
