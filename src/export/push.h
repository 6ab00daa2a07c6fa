/*
 * Pushing is a process of its own, without the power to profile, so that no server can delay
 * sampling. Its queue is on disk: for each dump to be sent, a marker of the same name in the
 * exporter's queue. push_marker.h says what a marker holds.
 */
#pragma once

#include "export/exporter.h"
#include "format/dumps.h"

#define MAX_PUSH_AGE (3600 * SECOND) /* of a dump; Pyroscope refuses an older one */

/* In memory that both processes share. */
struct push_counters {
	uint64_t sent, failures, dropped, waiting;
};

struct pusher {
	/* The caller sets these. */
	const struct exporter *exporter;
	const struct push_settings *settings;
	const string_vec *group_by;
	const char *folder;
	warn_fn *warn;

	struct push_counters *counters;
	pid_t pid; /* 0 if it is not running */
	int socket;
	bool has_work; /* of which it has not been told */
	bool unmarked; /* the dump that is being written could not be queued */
};

typedef VEC(struct pusher) pusher_vec;

/* Call pusher_free() in any case. */
struct error *pusher_start(struct pusher *pusher);
/* Before the dump is written to the open folder @dir, so that no crash leaves it unmarked. */
void pusher_mark(struct pusher *pusher, int dir, const struct dump_name *name);
/* After it has been. Restarts a pusher that has died. */
void pusher_note_written(struct pusher *pusher);
/* Has it send what has been written since the last call. */
void pusher_wake(struct pusher *pusher);
/* Gives it until @deadline to send what waits. The rest is left for the next start. */
void pusher_stop(struct pusher *pusher, uint64_t deadline);
void pusher_free(struct pusher *pusher);

/* In push_queue.c: the process's work. It returns when @socket closes. */
void push_queue_serve(const struct pusher *pusher, int socket);
/* The folder of markers within @dir, or -1. */
int push_queue_open(const struct pusher *pusher, int dir);
