/* paced: calls beat() 100 times, more than 2 ms apart. */
#include <unistd.h>

#include "burn.h"

FRAME void beat(void)
{
	SPIN(10);
}

int main(void)
{
	for (int i = 0; i < 100; i++) {
		beat();
		usleep(2100);
	}
	return 0;
}
