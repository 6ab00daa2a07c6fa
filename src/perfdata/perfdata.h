/* Reads perf.data, without perf. */
#pragma once

#include "base/input.h"
#include "binary/job.h"
#include "profile/profile.h"

bool perfdata_detect(struct cursor head);
/* Adds the samples of @event, or of the first if that is NULL, to a new @profile. It forks. */
struct error *perfdata_read(struct input *input, const char *event,
			    const struct naming_options *options, warn_fn *warn,
			    struct profile *profile);
