/* Every command's options, from one table that drives both parsing and help. */
#pragma once

#include "agent/agent.h"
#include "remote/link.h"
#include "top/rows.h"

/* The strings are borrowed from the command line, or from @config_lines. */
struct options {
	bool help, verbose, json;
	uint64_t given[3]; /* a bit for each row of the table that the command line has used */
	char **operands;   /* ends with NULL */

	uint64_t duration, frequency, count;
	const char *event, *weight;
	bool alloc, leaks;
	bool user, kernel, whole_host;
	struct sampler_settings sampler;
	struct agent_settings agent;
	const char *config;
	VEC(char *) config_lines;

	const char *since, *until;
	char *ranges[2]; /* of a diff's two sides, as SINCE..UNTIL */
	bool timeline, spikes;
	enum root_kind root;

	string_vec outputs;
	const struct format *format; /* the last that was given; all are in @agent */
	const char *stats;
	bool grouped; /* --group-by was given */
	struct write_options write;
	struct filter filter;

	struct top_settings top;
	bool browsing; /* top's operands are profiles, and no command */
	uint64_t live; /* top's interval, or 0 for another command */

	struct remote_settings remote;
	struct buffer for_server, filters_given; /* options, each as "--NAME=VALUE" and a NUL */
	int wire; /* where a command that is served sends its results, or 0 */
	bool slices;

	bool by_share;
	enum measure measure;
	const char *by;
	double fail_above; /* negative if it was not given */
};

enum command_bit {
	FOR_RECORD = 1,
	FOR_CHECK = 2,
	FOR_REPORT = 4,
	FOR_DIFF = 8,
	FOR_TOP = 16,
	FOR_HELPERS = 32,
	FOR_LIST = 64,
	/* Marks of an option, beside its commands. */
	ON_SERVER = 256, /* with --host it is applied there */
	IS_FILTER = 512, /* and so is this, for --timeline */
};

struct command {
	const char *name, *operands, *summary, *examples;
	enum command_bit bit;
	bool options_first; /* the first operand ends the options */
	int (*run)(struct options *options);
};

/* @args follow the command's name, and may be reordered. Call options_free() in any case. */
struct error *options_parse(struct options *options, const struct command *command, char **args);
void options_free(struct options *options);
/* Whether the command line chooses processes or CPUs, other than by a command. */
bool options_name_targets(const struct options *options);
void options_help(FILE *out, const struct command *command);

int record_run(struct options *options);
int check_run(struct options *options);
int list_run(struct options *options);
int report_run(struct options *options);
int diff_run(struct options *options);
int top_run(struct options *options);
/* In serve.c: the command "serve", and top's sampling on this host. */
int serve_run(void);
int serve_locally(void *options);
int manual_run(struct options *options);
int completion_run(struct options *options);

extern const struct command commands[]; /* ends with a NULL name */
/* NULL if there is none. */
const struct command *command_named(const char *name);
