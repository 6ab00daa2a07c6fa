/* The formats that a profile can be written in. docs/formats.md describes them. */
#pragma once

#include <stdio.h>

#include "profile/view.h"

struct write_options {
	struct view_options view;
};

/* A writer leaves errors of @out itself to the caller, who finds them in ferror(). */
typedef struct error *write_fn(FILE *out, const struct profile *profile,
			       const struct write_options *options);

struct format {
	const char *name;
	const char *patterns[3]; /* of file names; the first is "*" and the usual ending */
	write_fn *write;
};

extern const struct format formats[]; /* ends with a NULL name */

/* Both give NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

write_fn folded_write, callgrind_write;
