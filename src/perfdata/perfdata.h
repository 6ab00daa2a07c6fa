/* Reads perf.data, without perf. */
#pragma once

#include "base/input.h"
#include "binary/job.h"
#include "profile/profile.h"

/* The file to read of a folder that perf record has made, or NULL if @folder is none. */
const char *perfdata_in_folder(int folder);
bool perfdata_detect(struct cursor head);
/*
 * Adds the samples of @event, or of the first if that is NULL, to a new @profile. Unless @slice is
 * 0 it gets slices of that length, if all samples have a time and the slices are not too many. It
 * forks.
 */
struct error *perfdata_read(struct input *input, const char *event, uint64_t slice,
			    const struct naming_options *options, warn_fn *warn,
			    struct profile *profile);
