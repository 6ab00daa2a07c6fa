/* Reads perf.data, without perf. */
#pragma once

#include "base/input.h"
#include "binary/job.h"
#include "profile/profile.h"

/* The file to read of a folder that perf record has made, or NULL if @folder is none. */
const char *perfdata_in_folder(int folder);
bool perfdata_detect(struct cursor head);
/* Adds the samples of @event, or of the first if that is NULL, to a new @profile. It forks. */
struct error *perfdata_read(struct input *input, const char *event,
			    const struct naming_options *options, warn_fn *warn,
			    struct profile *profile);
