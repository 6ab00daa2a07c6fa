/*
 * herd THREADS SPINS: each thread sleeps 25 and 75 ms by turns, and spins in between. It prints a
 * line when they are all there.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

static pthread_barrier_t start;
static unsigned long spins;

static FRAME void short_wait(void)
{
	usleep(25000);
	SPIN(spins);
}

static FRAME void long_wait(void)
{
	usleep(75000);
	SPIN(spins);
}

static void *run(void *unused)
{
	pthread_barrier_wait(&start);
	for (;;) {
		short_wait();
		long_wait();
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_attr_t small;
	unsigned long threads;
	pthread_t thread;

	if (argc != 3 || pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 65536))
		return 2;
	threads = strtoul(argv[1], NULL, 10);
	spins = strtoul(argv[2], NULL, 10);
	if (pthread_barrier_init(&start, NULL, threads + 1))
		return 1;
	while (threads--)
		if (pthread_create(&thread, &small, run, NULL))
			return 1;
	if (puts("ready") < 0 || fflush(stdout))
		return 1;
	pthread_barrier_wait(&start);
	for (;;)
		pause();
}
