/* Kernel addresses to names, by /proc/kallsyms. */
#pragma once

#include <stdio.h>

#include "resolve/sites.h"

/* Takes a last look with @watch. Frames stay unnamed if kallsyms is hidden. */
struct error *kernel_resolve(struct kernel_watch *watch, struct site_run run,
			     struct profile *profile);
/* The same with symbols in kallsyms' format from @symbols, which may be NULL. */
struct error *kernel_resolve_from(FILE *symbols, const struct kernel_watch *watch,
				  struct site_run run, struct profile *profile);
