/* waverer ROUNDS FACTOR: works and waits for random times. FACTOR stretches the waits of fetch. */
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "burn.h"

static double around(double seconds)
{
	return -seconds * log(1 - drand48());
}

static FRAME void work(void)
{
	BURN(around(0.002));
}

static FRAME void fetch(double factor)
{
	usleep((useconds_t)(1e6 * factor * around(0.002)));
}

static FRAME void rest(void)
{
	usleep((useconds_t)(1e6 * around(0.006)));
}

static FRAME void *idle(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	srand48(getpid() ^ time(NULL) << 16);
	if (pthread_create(&thread, NULL, idle, NULL))
		return 1;
	for (int i = (int)seconds_from(argc, argv, 1); i > 0; i--) {
		work();
		fetch(seconds_from(argc, argv, 2));
		rest();
	}
	return 0;
}
