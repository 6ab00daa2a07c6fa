/* The table of options, for the parser and for help. */
#pragma once

#include "cli/options.h"

struct option_spec;

/* @field is the member of struct options that the option sets. @value is NULL for a flag. */
typedef struct error *option_fn(const struct option_spec *spec, void *field, char *value);

struct option_spec {
	const char *name; /* NULL for a heading, which is then @help */
	char letter;
	const char *value; /* what help calls it; NULL for a flag */
	unsigned int commands;
	option_fn *apply;
	size_t offset;
	const char *help;
};

extern const struct option_spec option_table[]; /* ends with a NULL @help */

/* In options.c. The option of @command with that long name, or NULL. */
const struct option_spec *option_named(const struct command *command, const char *name);
/* @value is NULL for a flag, and may be changed. */
struct error *option_apply(struct options *options, const struct option_spec *spec, char *value);
bool option_was_given(const struct options *options, const struct option_spec *spec);
