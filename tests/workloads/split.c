/* split SECONDS: three quarters of the time in heavy(), one quarter in light(). */
#include "burn.h"

#ifndef HEAVY
#define HEAVY heavy
#endif

static FRAME void HEAVY(double seconds)
{
	BURN(seconds);
}

static FRAME void light(double seconds)
{
	BURN(seconds);
}

FRAME int main(int argc, char **argv)
{
	double seconds = seconds_from(argc, argv, 1);

	HEAVY(seconds * 0.75);
	light(seconds * 0.25);
	return 0;
}
