/*
 * sleeper CASE [NUMBER]: waits of known lengths in known functions. Each case prints the
 * microseconds that it measured for each of its functions.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

static double wall_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double off_cpu_seconds(void)
{
	return wall_seconds() - cpu_seconds();
}

/* These two have one frame size, so their waits begin at one pc and one stack pointer. */
static FRAME void brief(int microseconds)
{
	usleep(microseconds);
}

static FRAME void lengthy(int microseconds)
{
	usleep(microseconds);
}

/* After the two sums come the sums of the waits' squares. */
static FRAME void alternate(int rounds, int first, int second)
{
	double spent[2] = { 0 }, squares[2] = { 0 }, elapsed[2] = { 0 };

	for (int i = 0; i < rounds; i++) {
		double start = off_cpu_seconds(), began = wall_seconds(), middle, end;

		brief(first);
		elapsed[0] += wall_seconds() - began;
		middle = off_cpu_seconds();
		began = wall_seconds();
		lengthy(second);
		elapsed[1] += wall_seconds() - began;
		end = off_cpu_seconds();
		spent[0] += middle - start;
		spent[1] += end - middle;
		squares[0] += (middle - start) * (middle - start);
		squares[1] += (end - middle) * (end - middle);
	}
	printf("%.0f %.0f %.0f %.0f %.0f %.0f\n", spent[0] * 1e6, spent[1] * 1e6, squares[0] * 1e12,
	       squares[1] * 1e12, elapsed[0] * 1e6, elapsed[1] * 1e6);
}

/* Waits of 20 ms, each after a hundred of 0.1 ms at the same call site. */
static FRAME void seldom(int rounds)
{
	double spent = 0;

	for (int i = 0; i < rounds; i++) {
		double start;

		for (int j = 0; j < 100; j++)
			brief(100);
		start = off_cpu_seconds();
		lengthy(20000);
		spent += off_cpu_seconds() - start;
	}
	printf("%.0f\n", spent * 1e6);
}

static FRAME void held(void)
{
	getchar();
}

/*
 * Waits for a byte, says so, and computes for a second. It prints its time off the CPU in the wait,
 * and in both.
 */
static FRAME void released(void)
{
	double start, middle;

	puts("ready");
	fflush(stdout);
	start = off_cpu_seconds();
	held();
	middle = off_cpu_seconds();
	puts("back");
	fflush(stdout);
	BURN(1);
	printf("%.0f %.0f\n", (middle - start) * 1e6, (off_cpu_seconds() - start) * 1e6);
}

static FRAME void work(void)
{
	BURN(0.05);
}

static FRAME void mixed(int rounds)
{
	double start = wall_seconds();

	for (int i = 0; i < rounds; i++) {
		work();
		lengthy(50000);
	}
	printf("%.0f\n", (wall_seconds() - start) * 1e6);
}

static FRAME void *parked(void *unused)
{
	pause();
	return unused;
}

static FRAME int asleep(int threads)
{
	pthread_t thread;

	for (int i = 1; i < threads; i++)
		if (pthread_create(&thread, NULL, parked, NULL))
			return 1;
	if (puts("") < 0 || fflush(stdout))
		return 1;
	parked(NULL);
	return 0;
}

static int there[2], back[2];

static FRAME void *answer(void *unused)
{
	char byte;

	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		continue;
	return unused;
}

/* Prints the nanoseconds of a round trip. The other thread then waits once more, for long. */
static FRAME int ping_pong(int rounds, int rest)
{
	pthread_t thread;
	char byte = 0;
	double start;

	if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
		return 1;
	start = wall_seconds();
	for (int i = 0; i < rounds; i++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			return 1;
	printf("%.1f\n", (wall_seconds() - start) * 1e9 / rounds);
	lengthy(rest);
	return close(there[1]) || pthread_join(thread, NULL);
}

FRAME int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	int number = (int)seconds_from(argc, argv, 2);

	if (!strcmp(name, "asleep"))
		return asleep(number);
	if (!strcmp(name, "ping_pong") || !strcmp(name, "burst"))
		return ping_pong(number, *name == 'b' ? 2000000 : 0);
	if (!strcmp(name, "naps"))
		alternate(number, 2000, 100000);
	else if (!strcmp(name, "frequent"))
		alternate(number, 50, 500);
	else if (!strcmp(name, "released"))
		released();
	else if (!strcmp(name, "seldom"))
		seldom(number);
	else
		mixed(number);
	return 0;
}
