/* The cgroup hierarchies, wherever they are mounted. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/vec.h"

struct cgroup_layout {
	char v2[PATH_MAX]; /* the mount point, or "" */
	bool v1;	   /* some v1 hierarchy is mounted */
};

struct error *cgroup_layout(struct cgroup_layout *layout);
/* Opens a v2 cgroup given by its folder, or by its path as /proc/PID/cgroup spells it. */
struct error *cgroup_open(const struct cgroup_layout *layout, const char *name, int *fd);
/* Opens the cgroup of the one container whose id starts with @id. */
struct error *cgroup_open_container(const struct cgroup_layout *layout, const char *id, int *fd);
/* Appends the processes of the cgroup @fd and of its descendants. */
struct error *cgroup_processes(int fd, u32_vec *pids);
bool cgroup_exists(int fd);
/* Whether the CPU controller has us in a cgroup other than its root. */
bool cgroup_shares_cpu(void);
