/*
 * gaps SECONDS: reads the clock in a loop, 25 frames deep, and prints the nanoseconds that
 * interrupts took from it. A longer gap is another task's or the hypervisor's, and is left out.
 */
#include <stdio.h>

#include "burn.h"

#define SHORTEST_GAP 500
#define LONGEST_GAP 300000

static inline long long nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static FRAME long long watch(long long duration)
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

/* Each is another function: recursion would flatter a walker. */
#define LINK(name, next)                                \
	static FRAME long long name(long long duration) \
	{                                               \
		return next(duration);                  \
	}
#define THREE(name, next) LINK(name##_3, next) LINK(name##_2, name##_3) LINK(name, name##_2)

/* clang-format off */
THREE(f, watch) THREE(e, f) THREE(d, e) THREE(c, d) THREE(b, c) THREE(a, b)
	/* clang-format on */

	/* It measures once for each line that it reads. */
	FRAME int main(int argc, char **argv)
{
	while (getchar() != EOF)
		if (printf("%lld\n", a((long long)(seconds_from(argc, argv, 1) * 1e9))) < 0 ||
		    fflush(stdout))
			return 1;
	return 0;
}
