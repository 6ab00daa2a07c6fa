/*
 * The thread that serves the ring. It only queues records and, for a new file, gets hold of the
 * file before its process can end. Nothing that it does can wait for a file system.
 */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/error.h"

struct intake {
	struct ring_buffer *ring;
	int ready, stop; /* eventfds: records are queued; the thread is to end */
	pthread_t thread;
	bool running;
	pthread_mutex_t lock; /* guards the ring's consumer and what follows */
	struct buffer queue;
	size_t turn_limit;
	size_t max_queued; /* past this the ring is left to fill, and the kernel side counts the
			      loss */
};

/* The handler owns @fd and @root, which are O_PATH or -1. @record is aligned to 8 bytes. */
typedef struct error *record_fn(void *context, struct cursor record, int fd, int root);

/* Call intake_free() in any case. */
struct error *intake_start(struct intake *intake, int ring, size_t max_queued);
/* Hands over every record that the kernel has committed so far. */
struct error *intake_collect(struct intake *intake, record_fn *handle, void *context);
void intake_free(struct intake *intake);
