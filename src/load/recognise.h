/* Tells by its content what an input is, and has it read, or refuses it by name. */
#pragma once

#include "format/format.h"

#define HEAD_BYTES 4096 /* that are looked at */

/* For all but perf.data. Adds to a profile that has just been initialised. */
struct error *recognise_and_read(struct input *input, const struct read_options *options,
				 struct profile *profile);
