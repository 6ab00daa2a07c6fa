/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A probe is mostly hit from the same few places. A native walk follows from its first registers,
 * the mappings, and the words that it reads. While those are what they were for a recent walk, that
 * one's key counts again, at half the cost.
 */
#pragma once

#include "core/count.h"
#include "core/stack.h"

#define TRAIL_WAYS 4
/* It bounds how late we see what is not compared: a file's ctime, and the process's name. */
#define TRAIL_NS 10000000

/* Sets the mark and the first registers of the walk to come. False if it can have no trail. */
GLOBAL mark_trail(void)
{
	struct trails *recent = own_entry(&trails);
	struct scratch *scratch = get_scratch();
	__u64 name[2], changes = 0, mark;
	struct task_struct *task;
	struct mm_struct *mm;

	if (!scratch || !recent)
		return false;
	recent->laying = NO_TRAIL;
	task = walked_task(scratch);
	mm = TASK_FIELD(task, mm);
	scratch->found.mm = mm; /* read back, it is a number that may be hashed */
	if (!mm || scratch->hit.stack_gone || !count_changes(mm, &changes) ||
	    !find_user_regs(task, &scratch->regs) || regs_are_32_bit(&scratch->regs))
		return false;
	number_regs(&scratch->walk.regs, &scratch->regs);
	bpf_get_current_comm(name, sizeof(name));
	/* Three chains, which the processor works on at once. */
	mark = hash_mix(hash_mix(settings.seed + scratch->hit.site, scratch->regs.ip),
			scratch->regs.sp);
	mark += hash_mix(hash_mix(bpf_get_current_pid_tgid(), name[0]), name[1]);
	mark += hash_mix(hash_mix((__u64)afresh(scratch->found.mm) + changes,
				  (__u64)BPF_CORE_READ(current_task(), cgroups)),
			 (__u64)scratch->epoch << 32 | afresh(controls.files_version));
	recent->mark = mark;
	recent->pc = scratch->regs.ip;
	scratch->window_address = NO_WINDOW;
	return true;
}

GLOBAL stack_holds(__u64 address, __u64 expected)
{
	struct scratch *scratch = get_scratch();
	__u64 value;

	return scratch && read_stack(scratch, address, &value) && value == expected;
}

GLOBAL trail_holds(__u32 index)
{
	struct trail *trail = trail_at(own_entry(&trails), index);
	struct scratch *scratch = get_scratch();

	if (!scratch || !trail ||
	    (trail->consulted >> REG_FP & 1 && trail->fp != scratch->walk.regs.at[REG_FP]) ||
	    (trail->consulted >> REG_THIRD & 1 && trail->third != scratch->walk.regs.at[REG_THIRD]))
		return false;
	for (__u32 i = 0; i < TRAIL_WORDS && i < afresh(trail->count); i++)
		if (!stack_holds(trail->words[i].address, trail->words[i].value))
			return false;
	return true;
}

GLOBAL count_again(__u32 index)
{
	struct trail *trail = trail_at(own_entry(&trails), index);
	struct scratch *scratch = get_scratch();
	struct count one;

	if (!scratch || !trail)
		return false;
	note_slice(&trail->key);
	one = count_of_one(scratch->weight, scratch->events);
	return scratch->epoch & EPOCH_MAP ? increment(&counts_odd, &trail->key, &one) :
					    increment(&counts_even, &trail->key, &one);
}

/* True if the hit has been counted. Otherwise its walk may lay a trail. */
GLOBAL repeat_walk(__u64 now)
{
	struct trails *recent = own_entry(&trails);
	struct scratch *scratch = get_scratch();
	struct trail *trail;
	__u32 first, spare;

	if (!scratch || !recent || !mark_trail())
		return false;
	first = recent->mark % (TRAILS / TRAIL_WAYS) * TRAIL_WAYS;
	spare = first + recent->turn % TRAIL_WAYS;
	for (__u32 way = 0; way < TRAIL_WAYS; way++) {
		trail = trail_at(recent, first + way);
		if (!trail || trail->until < now)
			spare = first + way;
		else if (trail->mark == recent->mark && trail_holds(first + way) &&
			 count_again(first + way))
			return true;
	}
	recent->turn++;
	recent->laying = spare;
	trail = trail_at(recent, spare);
	if (trail) {
		trail->until = trail->count = 0;
		trail->fp = scratch->walk.regs.at[REG_FP];
		trail->third = scratch->walk.regs.at[REG_THIRD];
	}
	return false;
}

/* The walk has noted only where it has read, which takes less of the verifier's stack. */
GLOBAL fill_word(__u64 index)
{
	struct scratch *scratch = get_scratch();
	struct trail *trail = present_trail();

	if (!scratch || !trail)
		return false;
	opaque(index);
	return index < TRAIL_WORDS &&
	       read_stack(scratch, trail->words[index].address, &trail->words[index].value);
}

/* After a whole walk has been counted. What a runtime adds to it is on no trail. */
GLOBAL keep_trail(__u64 now)
{
	const __u32 compared = 1U << REG_SP | 1U << REG_FP | 1U << REG_THIRD;
	struct trails *recent = own_entry(&trails);
	struct scratch *scratch = get_scratch();
	struct trail *trail = present_trail();

	if (!scratch || !recent || !trail || trail->count > TRAIL_WORDS || scratch->met.count ||
	    scratch->met.generated || scratch->new_file_count || scratch->regs.ip != recent->pc ||
	    (scratch->walk.consulted & ~compared))
		return 0;
	for (__u32 i = 0; i < TRAIL_WORDS && i < afresh(trail->count); i++)
		if (!fill_word(i))
			return 0;
	bpf_probe_read_kernel(&trail->key, sizeof(trail->key), &scratch->key);
	trail->consulted = scratch->walk.consulted;
	trail->mark = recent->mark;
	trail->until = now + TRAIL_NS;
	return 0;
}
