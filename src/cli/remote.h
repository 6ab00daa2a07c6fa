/* What the commands that take --host share. */
#pragma once

#include "cli/options.h"

/* Has the server, or without --host a child, run @command with those of @options that are its. */
struct error *remote_open(struct link *link, struct options *options, const char *command,
			  bool slices);
/* Prints a line of the other side's. The context is the host's name, or NULL. */
void remote_say(void *context, const char *line);
/* record or report, with --host. */
int remote_run(struct options *options, const char *command);
