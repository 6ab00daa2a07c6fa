/* Names and lines for a finished profile, from debug files alone. */
#pragma once

#include "binary/job.h"
#include "profile/profile.h"

/* Improves the frames of objects that have a build id. It forks, so have only one thread. */
struct error *profile_rename(struct profile *profile, const struct naming_options *options,
			     warn_fn *warn);
