/* Keeps or drops a profile's samples. */
#pragma once

#include "profile/pattern.h"
#include "profile/view.h"

struct condition {
	const char *key, *glob;
};

/* All zeroes keeps everything. */
struct filter {
	VEC(struct condition) where; /* each key must match one of its globs */
	pattern_vec focus;	     /* some frame must match one of these */
	pattern_vec ignore;	     /* and none any of these */
	uint64_t min_count, top;     /* of the stacks as they are grouped; 0 is no limit */
};

struct error *filter_apply(const struct filter *filter, const struct view_options *grouping,
			   struct profile *profile);
void filter_free(struct filter *filter);
