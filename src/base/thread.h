#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals. Gives 0, or the error's number. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
