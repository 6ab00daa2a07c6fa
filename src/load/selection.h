/* The files that a command's inputs stand for: a dump folder is one file for each interval. */
#pragma once

#include "base/moment.h"
#include "format/dumps.h"

struct selected {
	char *path;
	struct dump_name dump; /* has no format unless the file is a dump */
	uint32_t folder;       /* the same number for dumps that lie together */
	bool listed;	       /* found in a folder, not named by the user */
	bool stray;	       /* its folded stacks were read, among dumps in pprof */
	/* Wall time, guessed from the names until it is read; @end is 0 if that fails. */
	uint64_t start, end;
};

typedef struct {
	struct selected *at;
	size_t len, cap;
	struct time_range range;   /* that was asked for */
	struct time_range offsets; /* the part to keep of the one file, from its start */
} selection;

/*
 * Takes the dumps that began within @range, and other files only if that is ALL_TIME. Fails if that
 * leaves none. Call selection_free() in any case.
 */
struct error *selection_make(selection *files, const char *const *paths, size_t count,
			     struct time_range range);
void selection_free(selection *files);
