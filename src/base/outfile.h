/* An output file that appears whole or not at all. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

struct outfile {
	const char *path; /* as given, and borrowed; "-" is standard output */
	FILE *stream;
	int dir;	    /* -1 when writing in place: a device, a pipe, standard output */
	char *name;	    /* within @dir */
	char temporary[40]; /* empty while the file has no name */
	bool exclusive;
};

/* Fails now for whatever can be foreseen. Call outfile_close() in any case. */
struct error *outfile_open(struct outfile *file, const char *path);
/* For a new file @name in @dir. If that exists by then, outfile_commit() fails with EEXIST. */
struct error *outfile_create(struct outfile *file, int dir, const char *name, mode_t mode);
/* Before anything is written: if its folder was replaced, moves to the new one and is true. */
bool outfile_follow(struct outfile *file);
/* Whether @name is one that a file has while it is written, where it must have one. */
bool outfile_is_temporary(const char *name);
/* Whether two open ones would spoil each other. */
bool outfile_same(const struct outfile *a, const struct outfile *b);
/* Makes what was written to @stream durable and gives it its name. */
struct error *outfile_commit(struct outfile *file);
/* Drops the file unless it was committed. */
void outfile_close(struct outfile *file);
/* The folders to try for a recording that finds no room in its own; NULL past the last. */
const char *spare_folder(size_t index);
