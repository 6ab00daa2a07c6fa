/* One binary of a listing, on its way through the worker. */
#pragma once

#include "annotate/annotate.h"
#include "binary/jobs.h"

struct subject {
	struct listing *listing;
	const struct annotate_options *options;
	struct jobs *jobs;
	uint32_t object;
	const char *path, *build_id;
	u32_vec frames;	  /* that want source or code */
	uint32_t pids[3]; /* of processes that ran it, under whose roots it may be */
	bool foreign_host;

	size_t tried;	     /* candidates */
	const char *trouble; /* why it is not found, so far */

	/* Once it is found. */
	bool found;
	uint32_t owner;
	uint64_t built;
	struct dict files; /* the clean paths that its own DWARF has */
};

/* Looks for the binary, takes its code, and goes on to subject_read_sources(). */
struct error *subject_find(struct subject *subject);
/* Takes @root, which is the binary's, or -1 for ours. */
struct error *subject_read_sources(struct subject *subject, int root);

/* Takes JOB_CODE's @output after its flags. False, with nothing taken, if it is of another file. */
bool subject_take_code(struct subject *subject, struct cursor output);
/* Whether @file, which was found for the view's @path, may be that file. */
bool subject_is_like(const struct subject *subject, const char *path,
		     const struct listed_file *file);
