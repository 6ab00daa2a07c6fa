/* What top takes from stored profiles and from source files. */
#pragma once

#include "cli/options.h"

/* Sets @profile to the sum of top's operands, filtered. */
struct error *browse_load(struct options *options, struct profile *profile);
/* Fails if an option is for the other use of top: sampling, or browsing. */
struct error *browse_check(const struct options *options);
/* The board's list(). @context is a struct options. */
struct error *browse_list(void *context, const struct profile *profile, const struct row *row,
			  bool code, struct buffer *text);
