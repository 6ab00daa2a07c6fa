/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Counts a finished sample. A stack's frames go to userspace once; after that only its id does. */
#pragma once

#include "core/state.h"

INLINE bool send_stack(struct stack *stack, __u32 sample_epoch)
{
	__u64 size = offsetof(struct stack, frames) + stack->depth * sizeof(struct frame);
	__u64 *sent = seen_slot(stack->id), mark = interval_mark(stack->id, sample_epoch);

	if (!sent || *sent == mark)
		return true;
	stack->record_type = RECORD_STACK;
	opaque(size);
	if (size > sizeof(*stack) || bpf_ringbuf_output(&ring, stack, size, wake_flag(false)))
		return false;
	*sent = mark;
	return true;
}

/* The way out when the map is full. It wakes userspace, which then drains early. */
INLINE bool send_sample(const struct sample_key *key, const struct count *one)
{
	struct sample_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);

	if (!record)
		return false;
	record->type = RECORD_SAMPLE;
	record->unused = 0;
	record->weight = one->weight;
	record->events = one->events;
	bpf_probe_read_kernel(&record->key, sizeof(*key), key);
	bpf_ringbuf_submit(record, wake_flag(true));
	return true;
}

INLINE bool increment(void *counts, const struct sample_key *key, const struct count *one)
{
	struct count *count = bpf_map_lookup_elem(counts, key);

	if (!count)
		return false;
	__sync_fetch_and_add(&count->samples, 1);
	__sync_fetch_and_add(&count->weight, one->weight);
	if (!settings.source)
		return true;
	__sync_fetch_and_add(&count->events, one->events);
	__sync_fetch_and_add(&count->squares[0], one->squares[0]);
	if (one->squares[1])
		__sync_fetch_and_add(&count->squares[1], one->squares[1]);
	return true;
}

INLINE bool count_in(void *counts, struct scratch *scratch, struct counters *totals)
{
	const struct sample_key *key = &scratch->key;
	const struct count *one = &scratch->one;

	scratch->one = count_of_one(scratch->weight, scratch->events);
	if (increment(counts, key, one))
		return true;
	if (key->stack && !send_stack(&scratch->walk.stack, scratch->epoch))
		return false;
	if (!bpf_map_update_elem(counts, key, one, BPF_NOEXIST)) {
		__sync_fetch_and_add(&totals->keys, 1);
		return true;
	}
	/* Another CPU may just have added it. */
	return increment(counts, key, one) || send_sample(key, one);
}

/* Before the walk, so that one which userspace finishes has it too. */
INLINE void note_slice(struct sample_key *key)
{
	if (settings.slice_ns)
		key->slice = (bpf_ktime_get_ns() - controls.first_slice_start) / settings.slice_ns;
}

INLINE void fill_key(struct scratch *scratch, enum stop stop)
{
	const struct stack *stack = &scratch->walk.stack;

	scratch->key.stack = stack->depth > 1 ? stack->id : 0;
	scratch->key.leaf = stack->depth ? stack->frames[0] : (struct frame){ FILE_NONE, 0 };
	scratch->key.stop = stop;
	scratch->key.deferred = false;
}

INLINE void count_sample(struct scratch *scratch, struct counters *totals, enum stop stop)
{
	bool counted;

	fill_key(scratch, stop);
	/* Userspace flips the epoch, waits for running programs, and drains the other map. */
	if (scratch->epoch & EPOCH_MAP)
		counted = count_in(&counts_odd, scratch, totals);
	else
		counted = count_in(&counts_even, scratch, totals);
	if (!counted)
		__sync_fetch_and_add(&totals->lost_ring, 1);
}
