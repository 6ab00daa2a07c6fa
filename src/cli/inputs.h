/* What report and diff share: their operands, read as profiles. */
#pragma once

#include "cli/outputs.h"

/* Opens @outputs, so that a bad one fails before the work. */
struct error *inputs_prepare(const struct options *options, struct outputs *outputs);
/* Sets @profile to the sum of @count of the operands. */
struct error *inputs_load(const struct options *options, char *const *paths, size_t count,
			  struct profile *profile);
