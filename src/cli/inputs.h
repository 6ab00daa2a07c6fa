/* What report and diff share: their operands, read as profiles. */
#pragma once

#include "cli/outputs.h"
#include "load/load.h"

/* Opens @outputs, so that a bad one fails before the work. */
struct error *inputs_prepare(struct options *options, struct outputs *outputs);
/* Chooses among the dumps by @since and @until, which may be NULL. Free @files in any case. */
struct error *inputs_select(char *const *paths, size_t count, const char *since, const char *until,
			    selection *files);
/* Whether one of them draws a timeline. */
bool inputs_want_slices(const struct outputs *outputs);
/* How the command line has asked for them to be read. */
struct load_options inputs_loading(const struct options *options);
/* Sets @profile to their sum. Labels that nothing will use may be dropped, which keeps it small. */
struct error *inputs_load(const struct options *options, const struct outputs *outputs,
			  selection *files, struct profile *profile);
/* The same with the labels that @options names, and @more, which is NULL or ends with that. */
struct error *inputs_load_keys(const struct options *options, struct load_options loading,
			       const char *const *more, selection *files, struct profile *profile);
/* Tells the time that the dumps among @files cover, once they are loaded, and the gaps in it. */
void inputs_describe(const char *what, const selection *files);
