/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a CPU keeps from one sample to the next. At 99 Hz the kernel's structures and the tables
 * have left the caches by then, and looking them up again is most of a walk's cost.
 */
#pragma once

#include "core/state.h"

/* False if this kernel does not count the changes to the walked_task()'s address space. */
INLINE bool count_changes(struct mm_struct *mm, __u64 *changes)
{
	struct mm_struct___before_6_14 *plain = (void *)mm;
	struct mm_struct___before_6_1 *old = (void *)mm;
	struct mm_struct___counted *new = (void *)mm;

	if (bpf_core_field_exists(new->mm_lock_seq.sequence))
		*changes = TASK_FIELD(new, mm_lock_seq.sequence);
	else if (bpf_core_field_exists(plain->mm_lock_seq))
		*changes = TASK_FIELD(plain, mm_lock_seq);
	else if (bpf_core_field_exists(old->vmacache_seqnum))
		*changes = TASK_FIELD(old, vmacache_seqnum) << 20 ^ TASK_FIELD(old, map_count);
	else
		return false;
	return true;
}

INLINE struct cached_space *cached_space(struct scratch *scratch)
{
	struct cpu_cache *cache = own_entry(&cpu_caches);
	__u64 slot = scratch->space;

	opaque(slot);
	return cache ? &cache->spaces[slot % CACHED_SPACES] : NULL;
}

/* Most callers are those of the last walk, so their rules can all be on their way at once. */
INLINE void prefetch_space(const struct cached_space *space)
{
	const struct cpu_cache *cache = own_entry(&cpu_caches);

#pragma unroll
	for (int i = 0; i < CACHED_MAPPINGS / 2; i++)
		prefetch(space->mappings[i].changed);
	for (int i = 0; cache && i < RECENT_RULES; i++) {
		__u64 slot = space->recent[i];

		opaque(slot);
		if (slot >= CACHED_RULES)
			break;
		prefetch(cache->rules[slot].mark);
		prefetch(cache->rules[slot].cell.words[3]);
	}
}

/* Chooses the slot of the task's address space, and empties it unless nothing has changed. */
GLOBAL recall_space(void)
{
	struct scratch *scratch = get_scratch();
	struct task_struct *task, *leader;
	struct cached_space *space;
	__u64 changes = 0, key;
	struct mm_struct *mm;
	bool counted;

	if (!scratch)
		return 0;
	task = walked_task(scratch);
	leader = TASK_FIELD(task, group_leader);
	mm = TASK_FIELD(task, mm);
	key = hash_mix((__u64)scratch->found.mm, TASK_FIELD(leader, start_boottime));
	counted = count_changes(mm, &changes);
	scratch->salt = settings.seed + afresh(controls.files_version);
	scratch->space = key;
	space = cached_space(scratch);
	if (!space)
		return 0;
	if (!settings.source)
		prefetch_space(space);
	key = hash_mix(hash_mix(key, scratch->salt), TASK_FIELD(task, self_exec_id));
	key = hash_mix(key, changes);
	if (!counted || space->key != key)
		space->count = 0;
	space->key = key;
	return 0;
}

INLINE const struct cached_mapping *find_cached(const struct cached_space *space, __u64 address)
{
	__u64 i = 0;

	for (; i < CACHED_MAPPINGS && i < afresh(space->count); i++)
		if (address >= space->mappings[i].mapping.start &&
		    address < space->mappings[i].mapping.end)
			return &space->mappings[i];
	return NULL;
}

/* Keeps the mapping that was last found. One that may yet change is kept for this walk alone. */
INLINE void cache_mapping(struct scratch *scratch, struct cached_space *space)
{
	__u64 count = space->count++;

	opaque(count);
	space->mappings[count % CACHED_MAPPINGS] =
		(struct cached_mapping){ scratch->found.mapping, scratch->found.inode,
					 scratch->found.changed, scratch->found.runtime };
	if (!scratch->found.settled)
		space->key = 0;
}

/* The slot for a place in the present table, and the mark that it has if it is right. */
INLINE struct cached_rule *cached_rule(struct scratch *scratch, __u64 offset, __u64 *mark)
{
	struct cpu_cache *cache = own_entry(&cpu_caches);
	__u64 slot, space = scratch->space, step = scratch->walk.steps;

	*mark = hash_mix(scratch->salt + scratch->walk.mapping.file, offset);
	slot = (*mark >> 32) * CACHED_RULES >> 32;
	opaque(slot);
	opaque(space);
	opaque(step);
	if (!cache || slot >= CACHED_RULES)
		return NULL;
	cache->spaces[space % CACHED_SPACES].recent[step % RECENT_RULES] = slot;
	return &cache->rules[slot];
}
