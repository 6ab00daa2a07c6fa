/* Reads the next dumps of a selection on other threads, while the caller merges the last. */
#pragma once

#include <pthread.h>

#include "load/selection.h"

#define MAX_READERS 3 /* more would only wait for the merge */
#define AHEAD_SLOTS 8

struct ahead_slot {
	struct profile profile;
	bool done, good;
};

struct ahead {
	const selection *files;
	struct read_options reading;
	pthread_t threads[MAX_READERS];
	size_t thread_count;

	pthread_mutex_t lock; /* of the rest */
	pthread_cond_t changed;
	struct ahead_slot slots[AHEAD_SLOTS];
	size_t claimed, taken; /* how many files have been begun, and given to the caller */
	bool stopping;
};

/* Where no thread can be had, the caller reads them all. */
void ahead_start(struct ahead *ahead, const selection *files, struct read_options reading);
/*
 * Call it once for each file, in order. False if the caller must read that file itself: it is no
 * dump, or there is something to say of it. Else the zeroed @profile is set.
 */
bool ahead_take(struct ahead *ahead, struct profile *profile);
void ahead_stop(struct ahead *ahead);
