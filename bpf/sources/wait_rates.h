/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which waits are walked. A walk runs under the run queue's lock, so where waits are frequent only
 * one in N is, and that one counts N times.
 */
#pragma once

#include "core/delays.h"
#include "core/regs.h"

/* Its stack does not add to that of a walk. Unlike a global function it can take pointers. */
#define BESIDE_WALK static __noinline

#define WAIT_WINDOW_SHIFT 27 /* 134 ms */
#define WALKS_PER_SITE 32    /* in a window */
#define WALKS_IF_BUSY 32 /* a CPU's budget, where walks would take their time from the targets */
#define BUSY_FROM ((1U << (WAIT_WINDOW_SHIFT - COARSE_SHIFT)) / 3) /* coarse time in a window */
#define BUSY_WAITS 128 /* in a window; fewer cost little, and are better kept exact */
#define BUSY_WINDOWS 4
#define WAIT_SITES 1024
#define LONG_WALKS 16	  /* times a CPU's budget, for the waits that are likely to be long */
#define MAX_TOLD_APART 64 /* the weight up to which a site's callers are told apart */
#define TELLING_TIME ((1U << WAIT_WINDOW_SHIFT) / 32) /* that a CPU may spend on it in a window */
#define CLOCKS_AGREE_FOR 500000			      /* ns */
#define WHOLE_WALK 1024 /* the unit in which a CPU's demand is counted */

/* What has been counted in this window and in the one before. */
struct rate {
	__u32 window, now, before;
};

/* The kernel's monotonic clock and the scheduler's, as they last were together. */
struct clock_pair {
	__u64 monotonic, scheduler;
};

/* When a tracepoint was hit. It is 0 until somebody asks. */
struct moment {
	__u64 time;
	bool exact;
};

struct wait_rates {
	/* Of the present switch, whose program has no stack to spare. */
	struct moment now;
	__u64 since, until; /* of a wait that has ended */
	__u32 weight;
	bool is_busy;

	struct clock_pair clocks;
	struct rate cpu, waits, busy, telling, long_waits, wakers, sites[WAIT_SITES];
};

ARRAY_MAP(wait_rates, BPF_MAP_TYPE_PERCPU_ARRAY, struct wait_rates, 1);

INLINE __u32 time_run(struct task_struct *task)
{
	return task->se.sum_exec_runtime >> COARSE_SHIFT;
}

INLINE __u64 exact_time(struct moment *now)
{
	if (!now->exact) {
		now->time = bpf_ktime_get_ns();
		now->exact = true;
	}
	return now->time;
}

/*
 * Reading the clock is the largest cost of a wait that is not walked. The scheduler has just read
 * its own for @task's queue, which can be microseconds behind: good enough for such a wait.
 */
INLINE __u64 rough_time(struct moment *now, struct wait_rates *rates, struct task_struct *task)
{
	struct clock_pair *pair = &rates->clocks;
	__u64 clock;

	if (now->time)
		return now->time;
	if (!bpf_core_field_exists(task->se.cfs_rq))
		return exact_time(now);
	clock = task->se.cfs_rq->rq->clock;
	/* One that has not moved may be as coarse as the tick. The CPUs' clocks run together. */
	if (clock - pair->scheduler - 1 < CLOCKS_AGREE_FOR)
		return now->time = pair->monotonic + clock - pair->scheduler;
	pair->monotonic = exact_time(now);
	pair->scheduler = clock;
	return now->time;
}

INLINE __u32 add_to_rate(struct rate *rate, __u32 window, __u32 amount)
{
	if (rate->window != window)
		*rate = (struct rate){ window, 0, rate->window + 1 == window ? rate->now : 0 };
	rate->now += amount;
	return rate->now > rate->before ? rate->now : rate->before;
}

INLINE __u32 count_in_window(struct rate *rate, __u32 window)
{
	add_to_rate(rate, window, 1);
	return rate->now;
}

INLINE __u32 weigh_site(struct wait_rates *rates, __u32 window, __u64 site)
{
	opaque(site);
	return 1 + add_to_rate(&rates->sites[site % WAIT_SITES], window, 1) / WALKS_PER_SITE;
}

/* Whether the targets that wait on this CPU also keep it busy. Counts @task's latest run. */
INLINE bool cpu_is_busy(struct wait_rates *rates, struct task_struct *task,
			const struct waiter *waiter, __u64 now)
{
	__u32 ran = waiter->ran ? time_run(task) - waiter->ran : 0;
	bool often = add_to_rate(&rates->waits, now >> WAIT_WINDOW_SHIFT, 1) >= BUSY_WAITS;

	return add_to_rate(&rates->busy, now >> WAIT_WINDOW_SHIFT, ran) >= BUSY_FROM && often;
}

/*
 * A wait counts for at most a window too much. Under a busy CPU's budget that would put ordinary
 * waits beyond their limit, with no stack, so there it may be a few.
 */
INLINE __u32 limit_for(__u32 weight, bool busy)
{
	if (busy && weight > BUSY_WINDOWS)
		weight =
			weight / BUSY_WINDOWS > BUSY_WINDOWS ? weight / BUSY_WINDOWS : BUSY_WINDOWS;
	return (1U << WAIT_WINDOW_SHIFT) / weight;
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
INLINE bool may_tell_apart(const struct wait_rates *rates)
{
	return settings.user_frames && !rates->is_busy && rates->weight > 1 &&
	       rates->weight <= MAX_TOLD_APART &&
	       (rates->telling.window != (__u32)(rates->now.time >> WAIT_WINDOW_SHIFT) ||
		rates->telling.now < TELLING_TIME / WALKS_PER_CPU * controls.walks_per_cpu);
}

BESIDE_WALK void weigh_caller(struct wait_rates *rates, const struct scratch *scratch)
{
	__u32 window = rates->now.time >> WAIT_WINDOW_SHIFT, thread = bpf_get_current_pid_tgid();

	rates->weight = weigh_site(rates, window, hash_mix(thread, scratch->walk.stack.id));
	add_to_rate(&rates->telling, window, bpf_ktime_get_ns() - rates->now.time);
}

/*
 * A wait that outlasts its limit needs a stack anyway, which no scan of thousands of threads finds
 * in time. So the CPU's factor spares the threads whose waits come near that limit, for as long as
 * userspace keeps up.
 */
INLINE __u32 weigh_for_cpu(struct wait_rates *rates, const struct waiter *waiter)
{
	__u32 window = rates->now.time >> WAIT_WINDOW_SHIFT, weight = rates->weight;
	__u32 budget, demand, more;
	bool busy = rates->is_busy;

	budget = afresh(controls.walks_per_cpu) ?: 1;
	if (busy && budget > WALKS_IF_BUSY)
		budget = WALKS_IF_BUSY;
	demand = add_to_rate(&rates->cpu, window, WHOLE_WALK / weight) / WHOLE_WALK;
	if (demand < budget)
		return weight;
	more = 1 + demand / budget;
	if (waiter->typical >= limit_for(more, busy) / 4 && ring_used() <= settings.ring_size / 4 &&
	    count_in_window(&rates->long_waits, window) <= LONG_WALKS * controls.walks_per_cpu)
		return weight;
	return weight * more;
}
