/* Kernel addresses to names, by /proc/kallsyms. */
#pragma once

#include "resolve/sites.h"

/* Frames stay unnamed if the symbols are missing or hidden. */
struct error *kernel_resolve(const struct kernel_source *source, struct site_run run,
			     struct profile *profile);
