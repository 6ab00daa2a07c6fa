/* Records whose first member is a uint64_t, ordered by it. */
#pragma once

#include "base/util.h"

/* Stable, and several times as fast as qsort on a large binary's symbols. */
void sort_by_key(void *records, size_t count, size_t size);

/* Of @count sorted records, how many have a key at or below @key. */
static inline size_t count_up_to(const void *records, size_t count, size_t size, uint64_t key)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (*(const uint64_t *)((const char *)records + middle * size) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
