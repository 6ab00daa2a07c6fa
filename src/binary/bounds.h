/* The addresses in a stretch of code at which a frame's name, line or callers may change. */
#pragma once

#include "base/util.h"

struct bounds {
	uint64_t start, size;
	uint64_t *bits; /* one for each address; the owner allocates and frees them */
	uint64_t count;
};

static inline void bounds_add(struct bounds *bounds, uint64_t address)
{
	uint64_t at = address - bounds->start, bit = 1ULL << at % 64;

	if (at >= bounds->size)
		return;
	bounds->count += !(bounds->bits[at / 64] & bit);
	bounds->bits[at / 64] |= bit;
}

/* The first after @address, which is within the stretch, or else the end of that. */
static inline uint64_t bounds_next(const struct bounds *bounds, uint64_t address)
{
	for (uint64_t at = address + 1 - bounds->start; at < bounds->size; at = (at | 63) + 1) {
		uint64_t ahead = bounds->bits[at / 64] >> at % 64;

		if (ahead)
			return bounds->start + at + __builtin_ctzll(ahead);
	}
	return bounds->start + bounds->size;
}
