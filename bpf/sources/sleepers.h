/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Walks threads while they wait: those that did before the run began, those whose wait was not
 * chosen and has turned out long, and those whose tables have come since. This is an iterator over
 * all tasks, in a second copy of the object that has its own scratch space.
 */
#pragma once

#include "sources/waits.h"

#define YOUNGEST_SLEEPER 10000000 /* ns; a younger wait is likely to end during the walk */
#define MAX_SLEEPER_TRIES 100

/* Those of the program that the next scan will run. One that is under way keeps its own. */
__u32 newest_runtimes = 0;

/* A kernel for one CPU has no such field. */
INLINE bool is_on_cpu(struct task_struct *task)
{
	if (bpf_core_field_exists(task->on_cpu))
		return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
	return task->pid == (int)bpf_get_current_pid_tgid();
}

/* With --wall, to wait for a CPU counts too. */
INLINE bool is_waiting(struct task_struct *task)
{
	return task_state(task) || (settings.wall && !is_on_cpu(task));
}

/* A thread without an entry has not left a CPU since the run began. */
INLINE void adopt_sleeper(struct task_struct *task, __u64 address)
{
	__u64 start = controls.asleep_since, born = task->start_time;
	__u64 since = born > start ? born : start;
	struct waiter *waiter;

	if (!start || !is_waiting(task) || (task->flags & PF_EXITING) ||
	    !is_other_target(as_number(address)) ||
	    !add_waiter(as_number(address), since, time_run(task),
			!!(task_state(task) & TASK_STOPPED_OR_TRACED)))
		return;
	waiter = find_waiter(address);
	if (!waiter || waiter->since != since || task_state(task))
		return;
	/* It may have come back just before the entry was there. */
	if (!is_waiting(task))
		waiter->since = 0;
	else if (!waiter->woken)
		note_runnable(task, waiter, since);
}

INLINE enum stop walk_sleeper(struct scratch *scratch, struct task_struct *task)
{
	enum stop stop = STOP_UNREADABLE;

	take_kernel_stack(scratch, task, true);
	for (__u32 i = 0; i < FETCHED_PAGES; i++) {
		struct fetched_page *fetched;
		char *page;

		pages.count = i;
		pages.wanted = 0;
		announce_launch(scratch);
		if (!pages.wanted)
			stop = take_waiting_stack(scratch, false);
		page = (char *)(pages.wanted & ~(PAGE_BYTES - 1));
		fetched = array_at(&fetched_pages, i);
		if (!pages.wanted || !fetched)
			break;
		pages.address[i] = (__u64)page;
		pages.readable[i] = 2 * PAGE_BYTES;
		if (bpf_copy_from_user_task(fetched->bytes, 2 * PAGE_BYTES, page, task, 0))
			pages.readable[i] =
				bpf_copy_from_user_task(fetched->bytes, PAGE_BYTES, page, task, 0) ?
					0 :
					PAGE_BYTES;
	}
	return stop;
}

/* True if a later scan should look at it again. */
GLOBAL report_sleeper(__u64 since, __u32 stop)
{
	struct scratch *scratch = get_scratch();
	struct waiter *waiter = scratch ? find_waiter((__u64)scratch->task) : NULL, begun;
	bool again;

	if (!waiter)
		return false;
	find_cause(false);
	begun = *waiter;
	if (afresh(waiter->since) != since)
		return false;
	again = stop == STOP_NO_TABLE && ++waiter->tries < MAX_SLEEPER_TRIES;
	if (stop == STOP_NO_TABLE && begun.state == WAIT_PROVISIONAL) {
		waiter->state = again ? WAIT_PROVISIONAL : WAIT_WALKED;
		return again;
	}
	/* From here the thread sends an end when it returns, whatever the wait's length. */
	waiter->state = again ? WAIT_PROVISIONAL : WAIT_WALKED;
	scratch->key.waiting = true;
	if (!send_beginning(scratch, &begun, stop)) {
		waiter->state = begun.state;
		return true;
	}
	/* If that end has overtaken the beginning, this one closes the wait, at no length. */
	if (afresh(waiter->since) != since) {
		begun.state = WAIT_WALKED;
		send_wait(RECORD_WAIT_ENDED, scratch, (__u64)scratch->task, &begun, since, 0);
	}
	return again;
}

/* True if a later scan should look at it again. */
INLINE bool visit_sleeper(struct task_struct *task, bool may_fetch)
{
	__u64 address = (__u64)task, now = bpf_ktime_get_ns(), since;
	struct scratch *scratch = get_scratch();
	struct waiter *waiter;
	enum stop stop;

	adopt_sleeper(task, address);
	waiter = find_waiter(address);
	if (!scratch || !waiter || waiter->state == WAIT_WALKED ||
	    (!may_fetch && waiter->state == WAIT_PROVISIONAL))
		return false;
	since = afresh(waiter->since);
	if (!since)
		return false;
	if ((waiter->limit && (__s64)(now - since) < YOUNGEST_SLEEPER) ||
	    ring_used() > settings.ring_size / 4)
		return true;
	/* No interval's marks hold here, as a scan may span two. */
	scratch->epoch = now >> 20;
	scratch->task = (struct task_struct *)address;
	if (!label_waiter())
		return false;
	if (!may_fetch) {
		take_kernel_stack(scratch, task, true);
		stop = take_only_kernel_frames(scratch);
		return report_sleeper(since, settings.user_frames && task->mm ? STOP_NOT_WALKED :
										(int)stop);
	}
	stop = walk_sleeper(scratch, task);
	if (afresh(newest_runtimes) & ~settings.runtimes)
		return true;
	return report_sleeper(since, stop);
}

/* The output is a byte for each thread that is left to a later scan. */
INLINE int visit(struct bpf_iter__task *context, bool may_fetch)
{
	struct task_struct *task = context->task;
	const char mark = 0;

	if (task && visit_sleeper(task, may_fetch))
		bpf_seq_write(context->meta->seq, &mark, sizeof(mark));
	return 0;
}

SEC("iter.s/task")
int tally_sleepers(struct bpf_iter__task *context)
{
	return visit(context, true);
}

/* Before Linux 5.18 nothing can read another task's memory, so this takes only kernel frames. */
SEC("iter/task")
int tally_in_kernel(struct bpf_iter__task *context)
{
	return visit(context, false);
}
