/* report --spikes */
#pragma once

#include "cli/outputs.h"

/* Says when the spikes were, and writes their diff against the rest. Gives the exit status. */
int spikes_write(struct outputs *outputs, const struct profile *profile,
		 const struct write_options *options);
