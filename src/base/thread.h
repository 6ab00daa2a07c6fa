#pragma once

#include <pthread.h>
#include <sys/types.h>

/*
 * Starts a thread that takes no signals, with a stack of the usual size whatever the caller's is.
 * Gives 0, or the error's number.
 */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Such a thread works between these two. Outside them it takes no lock, and allocates nothing. */
void thread_work_begin(void);
void thread_work_end(void);
/* fork(), at a moment when no thread is at work, so that the child finds no lock taken. */
pid_t thread_safe_fork(void);
