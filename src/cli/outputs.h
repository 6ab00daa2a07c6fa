/* The files that a command writes its profile to. */
#pragma once

#include "base/outfile.h"
#include "cli/options.h"

struct output {
	struct outfile file;
	const struct format *format;
};

struct outputs {
	/* The caller sets these two. */
	bool of_diff, precious; /* what is precious cannot be made again, and is saved somehow */
	char saved[PATH_MAX];	/* the name that was picked for that, or "" */
	VEC(struct output) all;
	const struct naming_options *naming; /* for finding binaries again */
	uint64_t top;			     /* --top, if it is applied to each output by itself */
	bool of_spikes;			     /* the profile is compared with itself */
	uint64_t since;			     /* how much of its start has been left out */
	bool standard;			     /* one of them is standard output */
};

/*
 * Opens them all, so that a bad one fails before the work. May take over the filter --top. Call
 * outputs_close() in any case.
 */
struct error *outputs_open(struct outputs *outputs, struct options *options);
/* Fails if @file is another name for one of them. */
struct error *outputs_check_apart(const struct outputs *outputs, const struct outfile *file);
/* Writes each, whatever becomes of the others, and prints the errors. Gives the exit status. */
int outputs_write(struct outputs *outputs, const struct profile *profile,
		  const struct write_options *options);
/* Writes the new file @path by itself, and prints nothing. */
struct error *outputs_save(const struct options *options, const struct profile *profile,
			   const char *path);
int outputs_write_diff(struct outputs *outputs, const struct diff *diff,
		       const struct write_options *options);
void outputs_close(struct outputs *outputs);
/* outfile_follow(), with a warning. */
void outputs_follow(struct outfile *file);
