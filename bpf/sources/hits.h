/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What all probes share. An entry program decides whether a hit is walked, and tail-calls the
 * program that walks it. As in entries.h, the first half may call no function.
 */
#pragma once

#include "abi/probe.h"
#include "core/labels.h"
#include "sources/repeats.h"

#define WALK_NS (1000000000ULL / HITS_PER_SECOND)
#define WALKS_PER_DOUBLING 256
#define MAX_DOUBLINGS 48
#define MAX_THINNING (1U << 24)
#define BLOCKS_UNTHINNED 8192
#define BLOCKS_PER_DOUBLING 2048
#define SMALL_BLOCK 16ULL

ARRAY_MAP(probe_program, BPF_MAP_TYPE_PROG_ARRAY, __u32, 1);
ARRAY_MAP(probe_sites, BPF_MAP_TYPE_ARRAY, struct probe_site, 1);
/* When each CPU will have earned the walks that it has made. */
ARRAY_MAP(probe_budgets, BPF_MAP_TYPE_PERCPU_ARRAY, __u64, 1);
HASH_MAP(blocks, struct block_key, struct block, 1);

#define add_to(counter, amount) ((void)__sync_fetch_and_add(&(counter), amount))

INLINE void count_skipped(void)
{
	struct counters *totals = array_at(&counters, 0);

	if (totals)
		add_to(totals->skipped, 1);
}

/* Only a new program needs userspace at once. */
INLINE void tell_change(struct task_struct *task, __u64 start, __u64 end)
{
	struct process_change change = { RECORD_CHANGE,
					 visible_pid(BPF_CORE_READ(task, group_leader)), start, end,
					 bpf_ktime_get_ns() };

	if (bpf_ringbuf_output(&ring, &change, sizeof(change), wake_flag(!start)))
		count_skipped();
}

INLINE __u32 site_number(void *context)
{
	return settings.cookies ? bpf_get_attach_cookie(context) : 0;
}

/* Of the function that a uprobe is hit in, which is as it was at its entry. */
INLINE __u64 function_entry(struct pt_regs *context)
{
	return context->ip -
	       (settings.cookies ? bpf_get_attach_cookie(context) >> COOKIE_LEAD_SHIFT : 0);
}

/* A value below zero, such as a call's error, weighs nothing. */
INLINE __u64 read_value(const struct probe_site *site, const void *context)
{
	__u32 spare = 64 - 8 * site->size;
	__u64 value = site->constant;

	if (site->place != VALUE_CONSTANT)
		bpf_probe_read_kernel(&value, sizeof(value), context + site->offset);
	if (site->place == VALUE_IN_MEMORY) {
		const void *address = (const void *)(value + site->constant);
		__u64 size = site->size;

		opaque(size);
		if (size > sizeof(value) || bpf_probe_read_user(&value, size, address))
			return 0;
	}
	value <<= spare;
	return site->is_signed && (__s64)value < 0 ? 0 : value >> spare;
}

/* Whether the current task's hits are wanted. */
INLINE bool is_probed(void)
{
	__u64 pid_tgid = bpf_get_current_pid_tgid();
	struct counters *totals;

	if (!afresh(controls.probing) || (pid_tgid && !is_target(pid_tgid)))
		return false;
	totals = array_at(&counters, 0);
	if (!totals)
		return false;
	if (!pid_tgid && !settings.idle)
		add_to(totals->idle, is_whole_host());
	else if (pid_tgid && !is_ours(current_task()))
		add_to(totals->foreign, 1);
	else
		return true;
	return false;
}

/* The weight from which every hit is walked. It doubles until the walks are within the budget. */
INLINE __u64 threshold(__u64 owed)
{
	__u64 at_once = settings.weight >= WEIGH_ALLOCATED ? ALLOCATIONS_AT_ONCE : HITS_AT_ONCE;
	__u64 walks = owed / WALK_NS, live = afresh(controls.live_blocks), doublings = 0, result;

	if (walks > at_once)
		doublings = (walks - at_once) / WALKS_PER_DOUBLING;
	result = 1ULL << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
	if (live > BLOCKS_UNTHINNED) {
		live = SMALL_BLOCK << (live - BLOCKS_UNTHINNED) / BLOCKS_PER_DOUBLING;
		result = live > result ? live : result;
	}
	return result > settings.least_weight ? result : settings.least_weight;
}

/*
 * How many hits this one stands for, or 0 if it is not walked. One in N counts N times, and N does
 * not depend on the draw, so every sum is unbiased.
 */
INLINE __u64 thin(__u64 weight)
{
	__u64 *paid = array_at(&probe_budgets, 0), now = bpf_ktime_get_ns(), until, events;
	struct counters *totals = array_at(&counters, 0);

	if (!paid || !totals || *paid == CPU_LEFT_OUT)
		return 0;
	add_to(totals->hits, 1);
	until = *paid > now ? *paid : now;
	events = threshold(until - now) / (weight ? weight : 1);
	events = events < MAX_THINNING ? events : MAX_THINNING;
	if (events > 1 && bpf_get_prandom_u32() * events >> 32)
		return 0;
	*paid = until + WALK_NS;
	return events ? events : 1;
}

/* Linux 5.10 has no compare-and-swap. Whoever preempts us in between sees two claims, and yields.
 */
INLINE struct scratch *claim_scratch(void)
{
	struct slots *slots = array_at(&scratch_slots, 0);

	for (__u32 slot = 0; slots && slot < SCRATCH_SLOTS && slot < settings.slots; slot++) {
		add_to(slots->claims[slot], 1);
		if (afresh(slots->claims[slot]) == 1) {
			slots->owners[slot] = bpf_get_current_pid_tgid();
			if (slot)
				add_to(controls.slots_beyond_first, 1);
			return array_at(&scratches, slot);
		}
		add_to(slots->claims[slot], -1);
	}
	return NULL;
}

/* NULL unless the hit is to be walked. Then the caller may add to it, and calls walk_hit(). */
INLINE struct hit *begin_hit(__u64 weight, __u32 site)
{
	__u64 events = thin(weight);
	struct scratch *scratch = events ? claim_scratch() : NULL;

	if (scratch) {
		scratch->weight = weight * events;
		scratch->events = events;
		scratch->hit = (struct hit){ .site = site };
		return &scratch->hit;
	}
	if (events)
		count_skipped();
	return NULL;
}

INLINE void walk_hit(void *context, const struct hit *hit)
{
	if (hit)
		bpf_tail_call(context, &probe_program, 0);
}

/* With frame pointers, a function that has just been entered hides its caller. */
INLINE void take_entry_stack(struct scratch *scratch, struct pt_regs *context)
{
	__u64 caller = caller_at_entry(context), pc = context->ip;

	take_kernel_stack(scratch, context, false);
	if (scratch->kernel_depth < 2 || scratch->kernel[1] == caller)
		return;
	take_kernel_stack_below(scratch, context, pc);
	scratch->kernel[1] = caller;
}

/* The second half. */

/* Makes a function that returns, or has returned, look as it did when it was entered. */
INLINE void rewind_call(struct scratch *scratch)
{
	struct hit *hit = &scratch->hit;

	if (hit->returned) {
		hit->return_address = scratch->regs.ip;
		hit->return_slot = undo_return(&scratch->regs);
	}
	scratch->regs.ip = hit->function;
}

GLOBAL keep_block(int stop)
{
	struct counters *totals = array_at(&counters, 0);
	struct scratch *scratch = get_scratch();
	struct block_key key = { .process = bpf_get_current_pid_tgid() >> 32 };
	struct block block;

	if (!scratch || !totals)
		return 0;
	if (stop != WALK_ON)
		fill_key(scratch, stop);
	key.address = scratch->hit.block;
	bpf_probe_read_kernel(&block.key, sizeof(block.key), &scratch->key);
	block.events = scratch->events;
	block.size = scratch->weight / block.events;
	block.since = bpf_ktime_get_ns();
	key.mapped = scratch->hit.maps ? block.since : 0;
	/* A block that is there already has been freed unseen. */
	if (!bpf_map_delete_elem(&blocks, &key))
		add_to(controls.live_blocks, -1);
	if (stop != WALK_ON && scratch->key.stack &&
	    !send_stack(&scratch->walk.stack, scratch->epoch))
		add_to(totals->lost_ring, 1);
	else if (bpf_map_update_elem(&blocks, &key, &block, BPF_NOEXIST))
		add_to(totals->skipped, 1);
	else
		add_to(controls.live_blocks, 1);
	return 0;
}

GLOBAL count_hit(int stop)
{
	struct counters *totals = array_at(&counters, 0);
	struct scratch *scratch = get_scratch();

	if (scratch && totals && stop != WALK_ON)
		count_sample(scratch, totals, stop);
	return 0;
}

GLOBAL release_scratch(__u64 began)
{
	struct counters *totals = array_at(&counters, 0);
	struct slots *slots = array_at(&scratch_slots, 0);
	__u64 slot = (__u32)held_slot();

	opaque(slot);
	if (!slots || !totals || slot >= SCRATCH_SLOTS)
		return 0;
	add_to(totals->samples, 1);
	add_to(totals->nanoseconds, bpf_ktime_get_ns() - began);
	if (slot)
		add_to(controls.slots_beyond_first, -1);
	slots->owners[slot] = 0;
	add_to(slots->claims[slot], -1);
	return 0;
}

/* Expects the registers and the kernel's frames. */
INLINE void finish_hit(struct scratch *scratch, __u64 began)
{
	int stop;

	scratch->epoch = afresh(controls.epoch);
	if (lays_trails() && repeat_walk(began)) {
		release_scratch(began);
		return;
	}
	scratch->task = current_task();
	label_waiter();
	/* A block's key is kept here, so userspace files a deferred stack under this id. */
	scratch->key.deferred = settings.weight == WEIGH_HELD;
	scratch->key.stack = hash_mix(began, scratch->hit.block) | 1;
	scratch->key.leaf = (struct frame){ FILE_NONE, 0 };
	scratch->key.stop = 0;
	note_slice(&scratch->key);
	stop = take_stack(true);
	if (settings.weight == WEIGH_HELD)
		keep_block(stop);
	else
		count_hit(stop);
	if (lays_trails() && stop == STOP_COMPLETE)
		keep_trail(began);
	release_scratch(began);
}

SEC("kprobe")
int tally_walk_probe(struct pt_regs *context)
{
	struct scratch *scratch = get_scratch();
	__u64 began = bpf_ktime_get_ns();

	if (!scratch)
		return 0;
	if (settings.source >= PROBE_UPROBE) {
		copy_regs(&scratch->regs, context);
		if (settings.source == PROBE_USDT)
			take_kernel_stack_below(scratch, NULL, scratch->hit.site);
		else
			take_kernel_stack(scratch, NULL, false);
		if (scratch->hit.function)
			rewind_call(scratch);
		else
			scratch->regs.ip = function_entry(context);
	} else {
		forget_regs(&scratch->regs);
		if (settings.weight != WEIGH_TIME)
			take_entry_stack(scratch, context);
	}
	finish_hit(scratch, began);
	return 0;
}

/* With 0 the kernel would keep the event from any other tool that listens to it. */
SEC("tracepoint")
int tally_walk_tracepoint(void *context)
{
	struct scratch *scratch = get_scratch();
	__u64 began = bpf_ktime_get_ns();

	if (!scratch)
		return 1;
	forget_regs(&scratch->regs);
	take_kernel_stack_below(scratch, context, scratch->hit.site);
	finish_hit(scratch, began);
	return 1;
}

/* The kernel's frames would be the same for every call. */
SEC("raw_tp")
int tally_walk_syscall(void *context)
{
	struct scratch *scratch = get_scratch();
	__u64 began = bpf_ktime_get_ns();

	(void)context;
	if (!scratch)
		return 0;
	forget_regs(&scratch->regs);
	take_kernel_stack_below(scratch, NULL, scratch->hit.site);
	finish_hit(scratch, began);
	return 0;
}
