/* --kallsyms: a System.map or a copy of kallsyms, moved to where KASLR has put the kernel. */
#pragma once

#include "host/query.h"
#include "profile/profile.h"

/*
 * Sets @fd to a file like /proc/kallsyms for the kernel that has @relocs. Fails if @path is of
 * another build. Unless that kernel is the running one, a module has names only if @path is of the
 * very boot.
 */
struct error *system_map_open(const char *path, const struct kernel_relocs *relocs, bool running,
			      int *fd);
/* For a profile whose kernel frames have no names: notes what system_map_rename() will need. */
void system_map_note(struct profile *profile, const struct kernel_relocs *relocs);
/* Names the kernel frames that have no names. @name is the profile's, for messages. */
struct error *system_map_rename(struct profile *profile, const char *name, const char *path,
				warn_fn *warn);
