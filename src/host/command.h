/* Guesses at the files that a command is about to run. */
#pragma once

#include <limits.h>

#include "base/buffer.h"
#include "base/error.h"

/* The first bytes of the program that @path runs, which for a script is its interpreter. */
struct command {
	char path[PATH_MAX];
	struct buffer head;
};

/* False if there is no such program. Call command_free() in any case. */
must_check bool command_open(struct command *command, const char *path);
/* Where the loader will find a library that it needs, and whose name begins with @prefix. */
must_check bool command_library(const struct command *command, const char *prefix,
				char found[PATH_MAX]);
void command_free(struct command *command);

typedef struct error *command_file_fn(void *context, const char *path);
/* Visits the program that @path runs, and the libraries that it will start with. */
struct error *command_each_file(const char *path, command_file_fn *visit, void *context);
