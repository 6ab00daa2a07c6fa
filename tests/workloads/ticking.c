/* Waits that look like others: ticks that time out before a signal comes, and a slow vfork. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "burn.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static atomic_int ticks;

static FRAME void *tick(void *unused)
{
	struct timespec until;

	pthread_mutex_lock(&mutex);
	do {
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec += 20000000;
		until.tv_sec += until.tv_nsec / 1000000000 + (++ticks >= 10 ? 600 : 0);
		until.tv_nsec %= 1000000000;
	} while (pthread_cond_timedwait(&condition, &mutex, &until));
	return unused;
}

static FRAME void spawn(void)
{
	if (!vfork()) {		/* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		usleep(100000); /* NOLINT(clang-analyzer-unix.Vfork) */
		_exit(0);
	}
}

FRAME int main(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, tick, NULL))
		return 1;
	while (ticks < 10)
		usleep(10000);
	spawn();
	pthread_mutex_lock(&mutex);
	pthread_cond_signal(&condition);
	pthread_mutex_unlock(&mutex);
	return pthread_join(thread, NULL);
}
