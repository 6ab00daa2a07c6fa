/*
 * ticker HERTZ COUNT: spins until a timer of that rate has interrupted it COUNT times.
 *
 * A guest on a busy host sees time pass in which it got no tick. Its own timer misses the same
 * ticks as a profiler's, so at the same rate at least COUNT / 2 samples fall on this program.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

static volatile sig_atomic_t ticks;

static void count(int number)
{
	(void)number;
	ticks++;
}

int main(int argc, char **argv)
{
	struct timeval period = { 0 };
	long wanted;

	if (argc != 3)
		return 2;
	period.tv_usec = 1000000 / strtol(argv[1], NULL, 10);
	wanted = strtol(argv[2], NULL, 10);
	if (signal(SIGALRM, count) == SIG_ERR ||
	    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL))
		return 1;
	while (ticks < wanted)
		continue;
	return 0;
}
