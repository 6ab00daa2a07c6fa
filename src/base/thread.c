#include "base/thread.h"

#include <signal.h>

#include "base/util.h"

#define STACK_BYTES (8 * MIB)

static pthread_rwlock_t working = PTHREAD_RWLOCK_INITIALIZER;
static int guard_error;

static void renew_lock(void)
{
	pthread_rwlock_init(&working, NULL);
}

static void renew_in_children(void)
{
	guard_error = pthread_atfork(NULL, NULL, renew_lock);
}

/* The lock's holders are not in a child, be it ours or one that the library's host has forked. */
static int guard_forks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, renew_in_children);
	return guard_error;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int code = guard_forks();

	if (!code)
		code = pthread_attr_init(&attributes);
	if (code)
		return code;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_attr_setstacksize(&attributes, STACK_BYTES);
	if (!code)
		code = pthread_create(thread, &attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return code;
}

void thread_work_begin(void)
{
	pthread_rwlock_rdlock(&working);
}

void thread_work_end(void)
{
	pthread_rwlock_unlock(&working);
}

pid_t thread_safe_fork(void)
{
	pid_t child;

	errno = guard_forks();
	if (errno)
		return -1;
	pthread_rwlock_wrlock(&working);
	child = fork();
	if (child)
		pthread_rwlock_unlock(&working);
	return child;
}
