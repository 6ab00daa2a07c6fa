/*
 * Loads the tables of what is about to be sampled, so that the first walks need no copy of their
 * stack, which is dearer and reaches only so deep. Whatever is missed loads at first sight.
 */
#pragma once

#include "catalogue/binaries.h"
#include "sampler/targets.h"

struct error *preload(struct binaries *binaries, const struct targets *targets,
		      const struct sampler_settings *settings);
