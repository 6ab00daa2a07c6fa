/* Kernel addresses to names, by /proc/kallsyms. */
#pragma once

#include <stdio.h>

#include "resolve/sites.h"

/* Frames stay unnamed if the symbols are missing or hidden. */
struct error *kernel_resolve(const struct kernel_source *source, struct site_run run,
			     struct profile *profile);
/* The same with symbols from @symbols, which may be NULL. */
struct error *kernel_resolve_from(FILE *symbols, const struct kernel_source *source,
				  struct site_run run, struct profile *profile);
/* The address of the symbol @name in the file @path, or 0. */
uint64_t kernel_symbol_address(const char *path, const char *name);
