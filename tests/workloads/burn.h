/* What the test programs share: burning a known amount of CPU time in a known function. */
#pragma once

#include <stdlib.h>
#include <time.h>

#if defined(__clang__)
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif
#define INLINE static inline __attribute__((always_inline))

static inline double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define SPIN(rounds)                                                           \
	for (volatile unsigned int spun = 0; spun < (rounds); spun = spun + 1) \
	continue

/* A macro, so that the time is the caller's own, also to DWARF. */
#define BURN(seconds)                                                          \
	for (double until = cpu_seconds() + (seconds); cpu_seconds() < until;) \
	SPIN(200000)

static inline double seconds_from(int argc, char **argv, int index)
{
	return argc > index ? strtod(argv[index], NULL) : 1;
}
