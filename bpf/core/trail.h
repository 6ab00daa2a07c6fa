/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What recent walks from probes have read. bpf/sources/repeats.h spares the next by that. */
#pragma once

#include "abi/probe.h"
#include "core/state.h"

#define TRAILS 32
#define TRAIL_WORDS 54
#define NO_TRAIL TRAILS

struct trail {
	__u64 mark;	 /* of all else that the walk depends on */
	__u64 until;	 /* 0 if it cannot be repeated */
	__u64 fp, third; /* as the walk began */
	__u32 count, consulted;
	struct sample_key key;
	struct {
		__u64 address, value;
	} words[TRAIL_WORDS];
};

struct trails {
	__u32 laying; /* the present walk's, or NO_TRAIL */
	__u32 turn;
	__u64 mark, pc;
	struct trail all[TRAILS];
};

_Static_assert(sizeof(struct trails) <= TRAILS_BYTES, "they must fit");

/* A run with probes makes its values large enough. */
ARRAY_MAP(trails, BPF_MAP_TYPE_PERCPU_ARRAY, __u64, 1);

/* The other sources have the kernel's frames too, and held blocks are not counted by their key. */
INLINE bool lays_trails(void)
{
	return (settings.source == PROBE_SYSCALL || settings.source >= PROBE_UPROBE) &&
	       settings.weight != WEIGH_HELD && settings.user_frames;
}

INLINE struct trail *trail_at(struct trails *recent, __u64 index)
{
	opaque(index);
	return recent ? &recent->all[index % TRAILS] : NULL;
}

INLINE struct trail *present_trail(void)
{
	struct trails *recent = lays_trails() ? own_entry(&trails) : NULL;

	return recent && recent->laying != NO_TRAIL ? trail_at(recent, recent->laying) : NULL;
}

/* Of a walk that depends on more than its trail can hold. */
INLINE void spoil_trail(void)
{
	struct trail *trail = present_trail();

	if (trail)
		trail->count = TRAIL_WORDS + 1;
}

GLOBAL extend_trail(__u64 address)
{
	struct trail *trail = present_trail();
	__u64 count;

	if (!trail)
		return 0;
	count = trail->count++;
	opaque(count);
	if (count < TRAIL_WORDS)
		trail->words[count].address = address;
	return 0;
}
