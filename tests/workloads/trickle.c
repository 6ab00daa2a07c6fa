/* trickle: a tenth of a CPU in heavy(), for tests that need some samples and mostly wait. */
#include <unistd.h>

#include "burn.h"

static FRAME void heavy(void)
{
	BURN(0.005);
}

FRAME int main(void)
{
	for (int i = 0; i < 20000; i++) {
		heavy();
		usleep(45000);
	}
	return 0;
}
