/* caller MODE N: makes known numbers of calls from known places. */
#define _SDT_HAS_SEMAPHORES 1

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>

#include "burn.h"
#include "gate.h"

#define THREADS 8

__attribute__((section(".probes"))) volatile unsigned short shop_sold_semaphore,
	shop_bought_semaphore;

static int null;
static long rounds;

static FRAME long cheap(long first, long size)
{
	return first + size;
}

static FRAME void cheap_write(long size)
{
	static const char bytes[64];

	if (write(null, bytes, size) != size)
		abort();
}

static FRAME void often(void)
{
	cheap(0, 1);
	cheap_write(1);
	if (shop_sold_semaphore)
		STAP_PROBE2(shop, sold, 0, 3);
}

static FRAME void seldom(void)
{
	volatile int on_stack = 3000;
	long in_register = rounds % 7 + 3;

	cheap(0, 50);
	cheap_write(50);
	if (shop_bought_semaphore)
		STAP_PROBE2(shop, bought, on_stack, in_register);
}

static FRAME void *split(void *unused)
{
	for (long i = 0; i < rounds; i++)
		(i % 100 ? often : seldom)();
	return unused;
}

static FRAME void threads(void)
{
	pthread_t all[THREADS];

	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&all[i], NULL, split, NULL))
			abort();
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

/* The child waits until it has been given its probes. */
static FRAME void forks(void)
{
	if (!fork()) {
		gate();
		split(NULL);
		_exit(0);
	}
	wait(NULL);
}

static FRAME void flood(void)
{
	for (long i = 0; i < rounds; i++)
		if (i % 4)
			often();
		else
			seldom();
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static FRAME void timed_inner(void)
{
	usleep(3000);
}

static FRAME void timed_outer(void)
{
	usleep(1000);
	timed_inner();
}

/* It ends with a jump into another binary. */
__attribute__((noipa)) int leaper(void)
{
	return usleep(2000);
}

__attribute__((noipa)) void spin(volatile long *turns)
{
	while (--*turns > 0)
		continue;
}

/* Prints the microseconds that the calls of timed_outer() took. */
static FRAME void naps(void)
{
	double took = 0;

	for (long i = 0; i < rounds; i++) {
		double began = seconds();

		timed_outer();
		took += seconds() - began;
	}
	fprintf(stderr, "took %.0f\n", took * 1e6 + 1);
}

FRAME int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	null = open("/dev/null", O_WRONLY);
	rounds = strtol(argv[2], NULL, 10);
	gate();
	if (!strcmp(argv[1], "split"))
		split(NULL);
	else if (!strcmp(argv[1], "threads"))
		threads();
	else if (!strcmp(argv[1], "forks"))
		forks();
	else if (!strcmp(argv[1], "flood"))
		flood();
	else
		naps();
	gate();
	return 0;
}
