/* The kernel's notices of new files and cgroups. */
#pragma once

#include "resolve/raw_profile.h"

/* Takes @fd and @root. */
struct error *notice_file(struct binaries *binaries, struct cursor record, int fd, int root);
void notice_cgroup(struct raw_profile *raw, struct cursor record);
