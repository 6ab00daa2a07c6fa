/* A dump folder as a table, a line for each interval. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* @profile, the first or NULL, gives the unit. @host_width is 0 to leave out that column. */
void timeline_head(FILE *out, const struct profile *profile, uint64_t start, int host_width);
struct error *timeline_row(FILE *out, const struct profile *profile, uint64_t start,
			   const char *host, int host_width);
