/* The entries of bpftrace's maps. Those of one map with stacks among its keys become samples. */
#pragma once

#include "format/format.h"

#define NO_COUNT UINT64_MAX /* the value is a histogram, or something else that cannot be added */

/* All zeroes but for the first two. */
struct maps {
	const struct input *input;
	struct profile *profile;
	struct dict names;
	VEC(struct map_entry) entries;
	struct buffer postponed; /* entries that need a later one to tell their stacks apart */
	bool all_read;
	u32_vec stack;
	struct buffer texts[3];
};

/* @text has the keys as bpftrace prints them: between commas, and a stack with a line for each
 * frame. */
struct error *maps_add(struct maps *maps, const char *name, const char *text, uint64_t count);
struct error *maps_finish(struct maps *maps, const struct read_options *options);
void maps_free(struct maps *maps);
