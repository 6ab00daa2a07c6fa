/*
 * ping_pong BATCHES: for each line of input, two threads pass a byte to and fro through pipes. It
 * prints the nanoseconds of a round trip, and of the same system calls made by one thread. Those
 * never switch, and take turns with the trips, so they show how fast the machine was meanwhile.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define BATCH 500

static int there[2], back[2], own[2];

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *answer(void *unused)
{
	char byte;

	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		continue;
	return unused;
}

static double pass(int to, int from, int count)
{
	double start = nanoseconds();
	char byte = 0;

	while (count--)
		if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
			_exit(1);
	return nanoseconds() - start;
}

int main(int argc, char **argv)
{
	long batches = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	pthread_t thread;

	if (batches <= 0 || pipe(there) || pipe(back) || pipe(own) ||
	    pthread_create(&thread, NULL, answer, NULL))
		return 1;
	while (getchar() == '\n') {
		double trips = 0, alone = 0, count = (double)batches * BATCH;

		for (long i = 0; i < batches; i++) {
			trips += pass(there[1], back[0], BATCH);
			alone += pass(own[1], own[0], 2 * BATCH);
		}
		if (printf("%.1f %.1f\n", trips / count, alone / count) < 0 || fflush(stdout))
			return 1;
	}
	return 0;
}
