#include "base/thread.h"

#include <signal.h>

#include "base/util.h"

#define STACK_BYTES (8 * MIB)

static pthread_rwlock_t working = PTHREAD_RWLOCK_INITIALIZER;

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int code = pthread_attr_init(&attributes);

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

	pthread_rwlock_wrlock(&working);
	child = fork();
	if (child)
		pthread_rwlock_unlock(&working);
	else /* it has another thread id than the lock's owner */
		pthread_rwlock_init(&working, NULL);
	return child;
}
