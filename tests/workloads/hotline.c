/* hotline SECONDS: in work(), one line takes nine times as long as another. */
#include "burn.h"

static FRAME void work(double seconds)
{
	while (cpu_seconds() < seconds) {
		SPIN(100000); /* the warm line */
		SPIN(900000); /* the hot line */
	}
}

FRAME int main(int argc, char **argv)
{
	work(seconds_from(argc, argv, 1));
	return 0;
}
