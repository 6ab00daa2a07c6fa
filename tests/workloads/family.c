/*
 * family SECONDS: prints the id of its second thread and waits for a line. Then its first thread,
 * its second, and a thread and a child that the second starts, each burn that long.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static double seconds;
static pthread_barrier_t go;

static FRAME void *late_thread(void *unused)
{
	prctl(PR_SET_NAME, "late");
	BURN(seconds);
	return unused;
}

static FRAME void late_child(void)
{
	BURN(seconds);
	_exit(0);
}

static FRAME void *second_thread(void *unused)
{
	pthread_t thread;

	prctl(PR_SET_NAME, "second");
	printf("%ld\n", syscall(SYS_gettid));
	fflush(stdout);
	pthread_barrier_wait(&go);
	BURN(seconds);
	if (!fork())
		late_child();
	wait(NULL);
	if (pthread_create(&thread, NULL, late_thread, NULL) || pthread_join(thread, NULL))
		abort();
	return unused;
}

static FRAME void first_thread(void)
{
	BURN(seconds);
}

FRAME int main(int argc, char **argv)
{
	pthread_t thread;

	seconds = seconds_from(argc, argv, 1);
	if (pthread_barrier_init(&go, NULL, 2) ||
	    pthread_create(&thread, NULL, second_thread, NULL))
		abort();
	getchar();
	pthread_barrier_wait(&go);
	first_thread();
	return pthread_join(thread, NULL);
}
