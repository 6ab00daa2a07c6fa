/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Time off the CPU. A wait's stack is walked as the thread leaves; its beginning and its end go
 * through the ring, and userspace keeps the open ones. All this runs under the run queue's lock,
 * so where waits are frequent only one in N is walked, and that one counts N times.
 *
 * Interrupts are off here and the sampler is an interrupt, so the two can share their scratch
 * space.
 */
#pragma once

#include "core/count.h"
#include "core/labels.h"
#include "core/stack.h"

#define WAIT_WINDOW_SHIFT 27 /* 134 ms */
#define WALKS_PER_SITE 32    /* in a window */
#define WAIT_SITES 1024
#define RAN_SHIFT 10
#define MAX_TOLD_APART 64 /* the weight up to which a site's callers are told apart */
#define TELLING_TIME ((1U << WAIT_WINDOW_SHIFT) / 32) /* that a CPU may spend on it in a window */
#define WHOLE_WALK 1024 /* the unit in which a CPU's demand is counted */

/* What has been counted in this window and in the one before. */
struct rate {
	__u32 window, now, before;
};

struct wait_rates {
	struct rate cpu, telling, sites[WAIT_SITES];
};

ARRAY_MAP(wait_rates, BPF_MAP_TYPE_PERCPU_ARRAY, struct wait_rates, 1);
/* By the task's address, since execve can change its id. */
HASH_MAP(waiters, __u64, struct waiter, 1);

INLINE __u32 task_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((struct task_struct___before_5_14 *)task)->state;
}

/* Roughly in microseconds. It wraps after 73 minutes. */
INLINE __u32 time_run(struct task_struct *task)
{
	return task->se.sum_exec_runtime >> RAN_SHIFT;
}

INLINE __u32 add_to_rate(struct rate *rate, __u32 window, __u32 amount)
{
	if (rate->window != window)
		*rate = (struct rate){ window, 0, rate->window + 1 == window ? rate->now : 0 };
	rate->now += amount;
	return rate->now > rate->before ? rate->now : rate->before;
}

/* Of @scratch->task, from the saved registers. */
INLINE enum stop take_waiting_stack(struct scratch *scratch, bool may_defer)
{
	forget_regs(&scratch->regs);
	return take_stack(may_defer);
}

INLINE __u32 weigh_site(struct wait_rates *rates, __u32 window, __u64 site)
{
	opaque(site);
	return 1 + add_to_rate(&rates->sites[site % WAIT_SITES], window, 1) / WALKS_PER_SITE;
}

INLINE __u64 call_site(struct task_struct *task)
{
	struct scratch *scratch;

	/* The helper's pointer needs no second helper to read through. */
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
		return hash_call_site((void *)bpf_task_pt_regs(task));
	scratch = get_scratch();
	return scratch && read_saved_regs(task->stack + user_regs_offset, &scratch->regs) ?
		       hash_call_site(&scratch->regs) :
		       0;
}

/*
 * N is chosen for the thread and the place of its system call, so that a busy loop does not thin
 * out the rare waits beside it, and only then for the CPU. One place in libc serves many callers:
 * while it is affordable, a walk that sends nothing tells them apart.
 */
INLINE __u32 choose_weight(struct task_struct *task, __u64 now, __u32 budget)
{
	struct wait_rates *rates = array_at(&wait_rates, 0);
	__u32 window = now >> WAIT_WINDOW_SHIFT, weight;
	struct scratch *scratch;

	if (!rates)
		return 1;
	weight = weigh_site(rates, window, hash_mix(task->pid, call_site(task)));
	if (settings.user_frames && weight > 1 && weight <= MAX_TOLD_APART &&
	    (rates->telling.window != window ||
	     rates->telling.now < TELLING_TIME / WALKS_PER_CPU * budget) &&
	    (scratch = get_scratch())) {
		scratch->epoch = afresh(controls.epoch);
		take_kernel_stack(scratch, NULL, false);
		scratch->task = current_task();
		label_waiter();
		take_waiting_stack(scratch, false);
		weight = weigh_site(rates, window, hash_mix(task->pid, scratch->walk.stack.id));
		add_to_rate(&rates->telling, window, bpf_ktime_get_ns() - now);
	}
	return weight *
	       (1 + add_to_rate(&rates->cpu, window, WHOLE_WALK / weight) / (budget * WHOLE_WALK));
}

INLINE bool send_wait(__u32 type, struct scratch *scratch, const struct waiter *waiter, __u64 now)
{
	struct wait_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);

	if (!record)
		return false;
	/* Member by member: clang would build the whole on the stack, where there is no room. */
	record->type = type;
	record->unused = 0;
	record->waiter_key = (__u64)scratch->task;
	record->now = now;
	record->waiter = *waiter;
	bpf_probe_read_kernel(&record->key, sizeof(record->key), &scratch->key);
	bpf_ringbuf_submit(record, wake_flag(false));
	return true;
}

/* The last quarter of the ring is kept for the ends. */
INLINE bool ring_takes_waits(void)
{
	return ring_used() <= settings.ring_size / 4 * 3;
}

/* With WALK_ON, the key is a deferred one, with the id under which userspace will file the stack.
 */
INLINE bool send_beginning(struct scratch *scratch, const struct waiter *waiter, enum stop stop)
{
	if (stop != WALK_ON) {
		fill_key(scratch, stop);
		if (scratch->key.stack && !send_stack(&scratch->walk.stack, scratch->epoch))
			return false;
	}
	return send_wait(RECORD_WAIT_BEGUN, scratch, waiter, 0);
}

INLINE void walk_wait(void *context, struct scratch *scratch, struct waiter *waiter)
{
	enum stop stop;

	take_kernel_stack(scratch, context, false);
	scratch->key.stack = hash_mix(waiter->since, (__u64)scratch->task) | 1;
	scratch->key.leaf = (struct frame){ FILE_NONE, 0 };
	scratch->key.stop = 0;
	scratch->key.waiting = scratch->key.deferred = true;
	stop = take_waiting_stack(scratch, true);
	if (!send_beginning(scratch, waiter, stop))
		return;
	/* A walk without tables may have passed an interpreter unawares. */
	waiter->state = stop == WALK_ON || stop == STOP_NO_TABLE ? WAIT_PROVISIONAL : WAIT_WALKED;
}

INLINE struct waiter *find_waiter(__u64 task)
{
	return bpf_map_lookup_elem(&waiters, &task);
}

INLINE struct waiter *find_or_add_waiter(__u64 task)
{
	struct waiter *waiter = find_waiter(task);

	if (waiter)
		return waiter;
	bpf_map_update_elem(&waiters, &task, &(struct waiter){ 0 }, BPF_NOEXIST);
	return find_waiter(task);
}

/* Of @scratch->task: a global function can be given no pointer. */
GLOBAL send_end(__u64 since, __u64 now)
{
	struct counters *totals = array_at(&counters, 0);
	struct scratch *scratch = get_scratch();
	struct waiter *waiter = scratch ? find_waiter((__u64)scratch->task) : NULL, ended;

	if (!totals || !waiter)
		return 0;
	ended = *waiter;
	ended.since = since;
	/* Without a beginning, which a scan may still be sending, the time is the thread's. */
	scratch->epoch = afresh(controls.epoch);
	label_waiter();
	if (send_wait(RECORD_WAIT_ENDED, scratch, &ended, now)) {
		totals->waited += wait_value(&ended, now) / 1000;
	} else {
		totals->lost_ends++;
		totals->lost_waiting += wait_value(&ended, now) / 1000;
	}
	return 0;
}

/*
 * Some kernels skip the tracepoint now and then. A return that was not seen is noticed at the
 * thread's next switch, and lies as far back as the thread has run since.
 */
INLINE void end_wait(struct task_struct *task, struct waiter *waiter, __u64 now)
{
	__u64 since = waiter ? waiter->since : 0;
	struct scratch *scratch;

	if (!since)
		return;
	afresh(waiter->since) = 0;
	now = now ? now : bpf_ktime_get_ns();
	now -= (__u64)(time_run(task) - waiter->ran) << RAN_SHIFT;
	now = (__s64)(now - since) > 0 ? now : since;
	if (afresh(waiter->state) == WAIT_UNWALKED &&
	    (now - since < controls.min_block || (!waiter->weight && now - since <= waiter->limit)))
		return;
	scratch = get_scratch();
	if (!scratch)
		return;
	scratch->task = task;
	send_end(since, now);
}

/* @now is 0 until the clock has been read. */
INLINE void begin_wait(void *context, struct task_struct *task, bool preempted, __u64 *now)
{
	__u64 pid_tgid = (__u64)task->tgid << 32 | (__u32)task->pid, address = (__u64)task;
	__u32 state = task_state(task), budget = afresh(controls.walks_per_cpu), weight;
	struct counters *totals;
	struct scratch *scratch;
	struct waiter *waiter;

	if (!preempted && (state & TASK_DEAD)) {
		end_wait(task, find_waiter(address), 0);
		bpf_map_delete_elem(&waiters, &address);
		return;
	}
	if (!pid_tgid || !budget || (!settings.wall && (preempted || !state)) ||
	    !is_target(pid_tgid) || !is_ours(task))
		return;
	totals = array_at(&counters, 0);
	waiter = find_or_add_waiter(address);
	if (!totals)
		return;
	if (!waiter) {
		totals->untracked++;
		return;
	}
	*now = bpf_ktime_get_ns();
	end_wait(task, waiter, *now);
	weight = choose_weight(task, *now, budget);
	*waiter = (struct waiter){ .since = *now,
				   .limit = (1U << WAIT_WINDOW_SHIFT) / weight,
				   .ran = time_run(task) };
	totals->waits++;
	if (weight > 1 && (__u32)hash_mix(settings.seed, *now) % weight)
		return;
	waiter->weight = weight;
	scratch = get_scratch();
	if (scratch && ring_takes_waits()) {
		scratch->epoch = afresh(controls.epoch);
		scratch->task = current_task();
		label_waiter();
		walk_wait(context, scratch, waiter);
	}
	totals->walked += waiter->state == WAIT_WALKED;
	if (settings.timed)
		totals->nanoseconds += bpf_ktime_get_ns() - *now;
}

SEC("tp_btf/sched_switch")
int tally_switch(__u64 *context)
{
	__u64 now = 0;

	begin_wait(context, (struct task_struct *)context[1], (bool)context[0], &now);
	end_wait((struct task_struct *)context[2], find_waiter(context[2]), now);
	return 0;
}
