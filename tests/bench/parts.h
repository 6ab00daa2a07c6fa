/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Included before the BPF program, this times the parts of a sample for parts.py. No timer can
 * sample that program, since it runs with interrupts off.
 */
#pragma once

#include "core/state.h"

#undef begin_part

enum part {
	PART_PREFETCH,
	PART_LABELS,
	PART_KERNEL,
	PART_NATIVE,
	PART_RUNTIME,
	PART_COPY,
	PART_COUNT,
	PARTS, /* ends the sample */
};

struct part_times {
	__u64 samples, ns[PARTS];
};

struct stopwatch {
	__u64 part, since;
	struct part_times times;
};

ARRAY_MAP(stopwatches, BPF_MAP_TYPE_PERCPU_ARRAY, struct stopwatch, 1);
HASH_MAP(part_times, char[16], struct part_times, 1024); /* by the process's name */

INLINE enum part part_of(__u32 step)
{
	if (step == STEP_BEGIN || step == STEP_NATIVE)
		return PART_NATIVE;
	if (step == STEP_BEGIN_COPY || step == STEP_COPY || step == STEP_ANNOUNCE)
		return PART_COPY;
	return PART_RUNTIME;
}

INLINE void add_times(const void *name, const struct part_times *times)
{
	struct part_times *sum = bpf_map_lookup_elem(&part_times, name);

	if (!sum) {
		bpf_map_update_elem(&part_times, name, times, BPF_NOEXIST);
		return;
	}
	__sync_fetch_and_add(&sum->samples, 1);
	for (int part = 0; part < PARTS; part++)
		__sync_fetch_and_add(&sum->ns[part], times->ns[part]);
}

GLOBAL begin_part(__u32 part)
{
	struct stopwatch *watch = array_at(&stopwatches, 0);
	struct scratch *scratch = get_scratch();
	__u64 now, ended;

	if (!watch || !scratch || (part == watch->part && part != PART_PREFETCH))
		return 0;
	now = bpf_ktime_get_ns();
	ended = watch->part;
	opaque(ended);
	if (part == PART_PREFETCH)
		watch->times = (struct part_times){ .samples = 1 };
	else if (ended < PARTS)
		watch->times.ns[ended] += now - watch->since;
	watch->part = part;
	watch->since = now;
	if (part == PARTS)
		add_times(&scratch->key.task.process, &watch->times);
	return 0;
}
