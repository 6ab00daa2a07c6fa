/* relay SECONDS [PROGRAM ARG...]: burns in a function called NAME, then becomes PROGRAM. */
#include <unistd.h>

#include "burn.h"

#ifndef NAME
#define NAME relay_work
#endif

static FRAME void NAME(double seconds)
{
	BURN(seconds);
}

FRAME int main(int argc, char **argv)
{
	NAME(seconds_from(argc, argv, 1));
	return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
