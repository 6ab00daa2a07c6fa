/* Finished intervals on their way to the folder. While it cannot be written they wait in memory. */
#pragma once

#include "agent/folder.h"

typedef VEC(const struct format *) format_vec;

struct rendering {
	const struct format *format;
	char *bytes;
	size_t len;
};

struct waiting_dump {
	struct dump_name name;
	uint64_t samples;
	VEC(struct rendering) files;
	size_t written; /* how many of them are in the folder */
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
	uint64_t max_waiting_bytes;
	warn_fn *warn;

	VEC(struct waiting_dump) waiting;
	uint64_t waiting_bytes;
	uint64_t dumps, dropped_dumps, dropped_samples, failures;
	uint64_t last_written; /* on the wall clock */
	bool failing, pruning_fails;
};

/* Fails only if the profile cannot be put into one of @wanted. */
struct error *store_add(struct store *store, const struct profile *profile,
			const format_vec *wanted, const struct write_options *options);
/* Writes what waits, if it can. Warns when it first cannot. */
void store_flush(struct store *store);
/* Counts all that still waits as dropped. */
void store_give_up(struct store *store);
void store_free(struct store *store);
