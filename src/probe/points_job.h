/* The input and the output of a JOB_POINTS, as binary/job.h describes them. */
#pragma once

#include "probe/points.h"

void points_ask(const struct point_query *query, struct buffer *input);
/* Fills @points, which begins as all zeroes, for a binary of any @machine. */
struct error *points_read(struct cursor output, const char *path, const struct point_query *query,
			  struct points *points, uint16_t *machine);
