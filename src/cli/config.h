/* --config: a long option's name on each line, with its value after = or a blank. */
#pragma once

#include "cli/options.h"

/* Applies the lines of the file that the command line has not overruled. */
struct error *config_read(struct options *options, const struct command *command);
