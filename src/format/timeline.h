/* A dump folder as a table, a line for each interval. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

struct timeline {
	FILE *out;
	const string_vec *keys; /* of the groups */
	int host_width;		/* 0 to leave out that column */
	bool has_head;
};

/* Does nothing the second time. @profile, which may be NULL, gives the unit. */
struct error *timeline_head(struct timeline *timeline, const struct profile *profile,
			    uint64_t start);
/* With the head, if it is the first. */
struct error *timeline_row(struct timeline *timeline, const struct profile *profile, uint64_t start,
			   const char *host);
