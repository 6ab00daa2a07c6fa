/* scattered SECONDS: burns in inlined functions whose code is in pieces, and so has range lists. */
#include "burn.h"

static volatile int never;

INLINE void inner(double seconds)
{
	for (double until = cpu_seconds() + seconds; cpu_seconds() < until;) {
		SPIN(200000); /* the hot line */
		if (__builtin_expect(never, 0))
			exit(never);
	}
}

INLINE void middle(double seconds)
{
	inner(seconds); /* the line of the inner call */
}

static FRAME void outer(double seconds)
{
	middle(seconds); /* the line of the middle call */
	never = 0;
}

FRAME int main(int argc, char **argv)
{
	outer(seconds_from(argc, argv, 1));
	return 0;
}
