/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Samples of a perf event: a timer, or a counter that has overflowed. */
#pragma once

#include "core/count.h"
#include "core/delays.h"
#include "core/labels.h"
#include "core/prefetch.h"
#include "core/stack.h"

INLINE bool is_spare_tick(struct counters *totals)
{
	__u64 fired = totals->fired++;

	return fired % DETUNED_TICKS ==
	       hash_mix(settings.seed, fired / DETUNED_TICKS) % DETUNED_TICKS;
}

SEC("perf_event")
int tally_sample(struct bpf_perf_event_data *context)
{
	struct counters *totals = array_at(&counters, 0);
	__u64 pid_tgid = bpf_get_current_pid_tgid();
	struct task_struct *task = current_task();
	struct scratch *scratch;
	__u64 began = 0;
	enum stop stop;

	if (!totals || (settings.detuned && is_spare_tick(totals)))
		return 0;
	totals->ticks++;
	if (!pid_tgid && !settings.idle) {
		totals->idle++;
		return 0;
	}
	if (pid_tgid && !is_target(pid_tgid))
		return 0;
	scratch = get_scratch();
	if (!scratch)
		return 0;
	if (settings.timed)
		began = bpf_ktime_get_ns();
	begin_part(PART_PREFETCH);
	prefetch_scratch(scratch);
	prefetch_task();
	begin_part(PART_LABELS);
	scratch->epoch = afresh(controls.epoch);
	if (!label_task(scratch, task, pid_tgid)) {
		totals->foreign++;
		return 0;
	}
	totals->samples++;
	if (pid_tgid && !settings.wall)
		count_delays();

	copy_regs(&scratch->regs, &context->regs);
	scratch->key.waiting = scratch->key.deferred = false;
	note_slice(&scratch->key);
	scratch->weight = settings.adaptive ? context->sample_period : 1;
	begin_part(PART_KERNEL);
	take_kernel_stack(scratch, regs_are_user(&scratch->regs) ? NULL : context, false);
	stop = take_stack(true);
	begin_part(PART_COUNT);
	if (stop != WALK_ON)
		count_sample(scratch, totals, stop);
	begin_part(PARTS);
	if (settings.timed)
		totals->nanoseconds += bpf_ktime_get_ns() - began;
	return 0;
}
