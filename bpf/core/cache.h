/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a CPU keeps from one sample to the next. At 99 Hz the kernel's structures and the tables
 * have left the caches by then, and looking them up again is most of a walk's cost.
 */
#pragma once

#include "core/state.h"

/* False if this kernel does not count the changes to an address space. */
INLINE bool count_changes(struct mm_struct *mm, __u64 *changes)
{
	struct mm_struct___before_6_14 *plain = (void *)mm;
	struct mm_struct___before_6_1 *old = (void *)mm;
	struct mm_struct___counted *new = (void *)mm;

	if (bpf_core_field_exists(new->mm_lock_seq.sequence))
		*changes = BPF_CORE_READ(new, mm_lock_seq.sequence);
	else if (bpf_core_field_exists(plain->mm_lock_seq))
		*changes = BPF_CORE_READ(plain, mm_lock_seq);
	else if (bpf_core_field_exists(old->vmacache_seqnum))
		*changes =
			BPF_CORE_READ(old, vmacache_seqnum) << 20 ^ BPF_CORE_READ(old, map_count);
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

/* Chooses the slot of the task's address space, and empties it unless nothing has changed. */
GLOBAL recall_space(void)
{
	struct scratch *scratch = get_scratch();
	struct task_struct *task, *leader;
	struct cached_space *space;
	__u64 changes = 0, key;
	bool counted;

	if (!scratch)
		return 0;
	task = scratch->task;
	leader = scratch->leader;
	key = hash_mix((__u64)scratch->found.mm, BPF_CORE_READ(leader, start_boottime));
	counted = count_changes(scratch->found.mm, &changes);
	scratch->salt = settings.seed + afresh(controls.files_version);
	scratch->space = key;
	space = cached_space(scratch);
	if (!space)
		return 0;
	key = hash_mix(hash_mix(key, scratch->salt), BPF_CORE_READ(task, self_exec_id));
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

/* The slot for a place in a table, and what it holds above the rule's number if it is right. */
INLINE __u64 *cached_rule(struct scratch *scratch, __u64 offset, __u64 *mark)
{
	struct cpu_cache *cache = own_entry(&cpu_caches);
	__u64 hash = hash_mix(scratch->salt + scratch->walk.mapping.file, offset);

	*mark = hash & ~(__u64)ROW_RULE_MASK;
	opaque(hash);
	return cache ? &cache->rules[hash % CACHED_RULES] : NULL;
}
