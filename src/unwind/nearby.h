/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reads a runtime's objects of one kind, frame after frame. A read costs much the same whatever its
 * size, and the objects of one source file mostly lie together. So whole blocks are read for as
 * long as that pays. Their bytes do not outlive the walk, since the heap changes.
 */
#pragma once

#include "unwind/generated.h"

#define NEARBY_BLOCK 2048ULL /* it is aligned, and so within the object's own page */
#define NEARBY_OBJECT 256ULL /* the largest */
#define NEARBY_TRUSTED 2

struct nearby {
	__u64 start, size; /* of what @bytes holds */
	__u64 at;	   /* the last object's place in that */
	__u64 trust;	   /* it rises with objects in one block, and falls with each other block */
	__u8 bytes[NEARBY_BLOCK + NEARBY_OBJECT];
};

STEP void nearby_forget(struct nearby *near)
{
	near->start = near->size = 0;
}

/* What nearby_view() has last given. */
STEP const void *nearby_last(const struct nearby *near)
{
	__u64 at = near->at;

	opaque(at);
	return near->bytes + at % NEARBY_BLOCK;
}

/* The @size bytes at @address, until the next call. NULL if they cannot be read. */
STEP const void *nearby_view(struct walk *walk, struct nearby *near, __u64 size, __u64 address)
{
	__u64 at = address - near->start;

	if (at >= NEARBY_BLOCK || at + size > near->size) {
		if ((address ^ near->start) < NEARBY_BLOCK)
			near->trust++;
		else if (near->trust)
			near->trust--;
		near->at = 0;
		if (near->trust >= NEARBY_TRUSTED) {
			near->at = address % NEARBY_BLOCK;
			size = near->at + size > NEARBY_BLOCK ? near->at + size : NEARBY_BLOCK;
		}
		near->start = address - near->at;
		near->size = size;
		opaque(size);
		if (size > sizeof(near->bytes) ||
		    !walk_read_memory(walk, near->bytes, size, near->start)) {
			nearby_forget(near);
			return NULL;
		}
	} else {
		near->at = at;
		near->trust = NEARBY_TRUSTED + 1;
	}
	return nearby_last(near);
}
