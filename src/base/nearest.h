/* The names that are most like one that was misspelt. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define MAX_NEAREST 5

/* Set @wanted, offer every name, and then call nearest_free(). */
struct nearest {
	const char *wanted;
	struct {
		char *name;
		size_t distance;
	} best[MAX_NEAREST];
	size_t count;
	bool failed; /* memory ran out */
};

void nearest_offer(struct nearest *nearest, const char *name);
/* Appends the best, which are borrowed from @nearest. */
must_check bool nearest_names(const struct nearest *nearest, string_vec *names);
void nearest_free(struct nearest *nearest);
/* Appends "; did you mean A, B or C?" to @error, or "; @otherwise" if there are no @names. */
makes_error struct error *nearest_hint(struct error *error, const string_vec *names,
				       const char *otherwise);
/* The same, with those of @all that are most like @wanted. */
makes_error struct error *nearest_hint_among(struct error *error, const char *wanted,
					     const string_vec *all, const char *otherwise);
