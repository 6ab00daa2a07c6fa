/* The folder that one agent keeps its dumps in, and the limits on what it keeps. */
#pragma once

#include "format/dumps.h"

#define DUMP_MODE 0640
#define FOLDER_MODE 0750

struct kept_file {
	struct dump_name name;
	uint64_t bytes;
};

struct folder {
	/* The caller sets these. */
	const char *path;
	char host[MAX_HOST + 1];
	uint64_t keep, max_bytes;

	int fd;			     /* holds the lock; -1 while there is no folder */
	VEC(struct kept_file) files; /* our own, oldest first */
	uint64_t bytes, deleted, last_listed;
	char other_host[MAX_HOST + 1]; /* one that has dumps here too, or "" */
};

/*
 * Makes and locks the folder, unless the open one is still the one at the path. Clears away what a
 * killed agent has left.
 */
struct error *folder_open(struct folder *folder);
void folder_close(struct folder *folder);
/* Whether the path no longer leads to the open folder. */
bool folder_is_gone(const struct folder *folder);
/* Raises the serial of @name until no file, in any format, has it. */
void folder_pick_serial(const struct folder *folder, struct dump_name *name);
/* The file appears whole or not at all, and never over another. */
struct error *folder_write(struct folder *folder, const struct dump_name *name,
			   const struct profile *profile, const struct write_options *options);
/* Deletes our own dumps that are too old or too many, but never the newest. */
struct error *folder_prune(struct folder *folder);
