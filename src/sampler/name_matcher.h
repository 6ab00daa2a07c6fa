/* Globs for the names of processes, in the form that the kernel side can match. */
#pragma once

#include "abi/names.h"
#include "base/error.h"

/* Adds @glob to the last of the @count matchers, or to a further one. */
struct error *name_matchers_add(struct name_matcher matchers[MAX_NAME_MATCHERS], uint32_t *count,
				const char *glob);
