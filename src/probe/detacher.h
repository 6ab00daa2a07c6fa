/* Closes the descriptors of probes in the background, as each close waits for grace periods. */
#pragma once

#include <pthread.h>

#include "probe/attach.h"

#define DETACHER_THREADS 8

/* All zeroes is one that has not started. */
struct detacher {
	pthread_t threads[DETACHER_THREADS];
	size_t started;
	int pipe[2];
};

/* Takes all of @links, and frees it. Where no thread can be had, they are closed at once. */
void detach(struct detacher *detacher, fd_vec *links);
/* Waits until all are closed. */
void detacher_finish(struct detacher *detacher);
