/* The kernel's notices of new files and cgroups. */
#pragma once

#include "resolve/raw_profile.h"

/* Takes @fd and @root. */
struct error *notice_file(struct binaries *binaries, struct cursor record, int fd, int root);
/* Gives its id. */
uint64_t notice_cgroup(struct cursor record, char path[PATH_MAX]);
