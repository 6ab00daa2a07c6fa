/*
 * Reads the clock in a loop, and adds up the nanoseconds that interrupts take from it. A longer gap
 * is another task's or the hypervisor's, and is left out.
 */
#pragma once

#include <stdio.h>

#include "burn.h"

#define SHORTEST_GAP 2000
#define LONGEST_GAP 300000

static inline long long nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

INLINE long long watch(long long duration)
{
	long long taken = 0;

	for (long long last = nanoseconds(); duration > 0;) {
		long long gap = nanoseconds() - last;

		last += gap;
		duration -= gap <= LONGEST_GAP ? gap : 0;
		taken += gap >= SHORTEST_GAP && gap <= LONGEST_GAP ? gap : 0;
	}
	return taken;
}

/* Measures once for each line that it reads. */
static __attribute__((unused)) FRAME int answer(double seconds)
{
	while (getchar() != EOF)
		if (printf("%lld\n", watch((long long)(seconds * 1e9))) < 0 || fflush(stdout))
			return 1;
	return 0;
}
