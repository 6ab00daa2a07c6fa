/* lockstep HERTZ SECONDS: spends the first tenth of each period of the wall clock in brief(). */
#include "burn.h"

static double hertz;

static inline __attribute__((always_inline)) double phase(void)
{
	struct timespec now;
	double periods;

	clock_gettime(CLOCK_MONOTONIC, &now);
	periods = ((double)now.tv_sec + (double)now.tv_nsec / 1e9) * hertz;
	return periods - (double)(long)periods;
}

static FRAME void brief(void)
{
	while (phase() < 0.1)
		continue;
}

static FRAME void rest(void)
{
	while (phase() >= 0.1)
		continue;
}

FRAME int main(int argc, char **argv)
{
	hertz = seconds_from(argc, argv, 1);
	while (cpu_seconds() < seconds_from(argc, argv, 2)) {
		brief();
		rest();
	}
	return 0;
}
