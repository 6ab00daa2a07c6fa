/* What report and diff share: their operands, read as profiles. */
#pragma once

#include "cli/outputs.h"
#include "load/load.h"

/* Opens @outputs, so that a bad one fails before the work. */
struct error *inputs_prepare(const struct options *options, struct outputs *outputs);
/* Chooses among the dumps by @since and @until, which may be NULL. Free @files in any case. */
struct error *inputs_select(char *const *paths, size_t count, const char *since, const char *until,
			    selection *files);
/* Whether one of them draws a timeline. */
bool inputs_want_slices(const struct outputs *outputs);
/* Sets @profile to their sum. With @slices, samples of dumps are labelled with their time. */
struct error *inputs_load(const struct options *options, selection *files, bool slices,
			  struct profile *profile);
/* Tells the time that the dumps among @files cover, once they are loaded, and the gaps in it. */
void inputs_describe(const char *what, const selection *files);
