/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reads a runtime's objects of one kind, frame after frame. A read costs much the same whatever its
 * size, and the objects of one source file mostly lie together. So once two have been close to each
 * other, a whole block is read. Nothing outlives its walk, since the heap changes.
 */
#pragma once

#include "unwind/generated.h"

#define NEARBY_BLOCK 2048ULL /* it is aligned, and so within the object's own page */
#define NEARBY_OBJECT 256ULL /* the largest */

struct nearby {
	__u64 start, size; /* of what @bytes holds */
	__u64 at;	   /* the last object's place in that */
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
		bool close = at + NEARBY_BLOCK < near->size + 2 * NEARBY_BLOCK;

		near->at = at = close ? address % NEARBY_BLOCK : 0;
		near->start = address - at;
		near->size = size = close && at + size < NEARBY_BLOCK ? NEARBY_BLOCK : at + size;
		opaque(size);
		if (size > sizeof(near->bytes) ||
		    !walk_read_memory(walk, near->bytes, size, near->start)) {
			nearby_forget(near);
			return NULL;
		}
	} else {
		near->at = at;
	}
	return nearby_last(near);
}
