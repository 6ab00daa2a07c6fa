/* A command line with its config file, and all that options demand of each other. */
#pragma once

#include "cli/options.h"

/* @args are as for options_parse(). Call options_free() in any case. */
struct error *arguments_read(struct options *options, const struct command *command, char **args);
/* For a command that samples on this host. It completes @options->sampler too. */
struct error *arguments_for_sampling(struct options *options);
