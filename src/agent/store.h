/* Finished intervals on their way to the folder. While it cannot be written they wait in memory. */
#pragma once

#include "agent/folder.h"

typedef VEC(const struct format *) format_vec;

struct waiting_dump {
	struct dump_name name;
	uint64_t samples;
	struct buffer pprof; /* the smallest form, from which the others can be made again */
	size_t written;	     /* how many of the formats are in the folder */
};

/* Called just before a file is written, and after it has been. */
struct store_listener {
	void (*coming)(void *context, const struct dump_name *name);
	void (*written)(void *context, const struct dump_name *name);
	void *context;
};

struct store {
	/* The caller sets these, and opens the folder. */
	struct folder folder;
	struct store_listener listener;
	const format_vec *formats;
	const struct write_options *options;
	uint64_t max_waiting_bytes;
	warn_fn *warn;

	VEC(struct waiting_dump) waiting;
	uint64_t waiting_bytes;
	uint64_t dumps, dropped_dumps, dropped_samples, failures;
	uint64_t last_written; /* on the wall clock */
	uint64_t last_failure; /* on the monotonic one */
	uint64_t rescued;      /* dumps that are in the folders that @rescue lists */
	char rescue[2 * PATH_MAX];
	bool failing, pruning_fails;
};

/* Writes it after those that wait, or has it wait too. Fails only for lack of memory. */
struct error *store_add(struct store *store, const struct profile *profile);
/* Writes what waits, if it can. Warns when it first cannot. */
void store_flush(struct store *store);
/* Saves what still waits in spare folders, and counts the rest as dropped. */
void store_finish(struct store *store);
void store_free(struct store *store);
