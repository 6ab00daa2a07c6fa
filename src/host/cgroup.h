/* The cgroup hierarchies, wherever they are mounted. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/vec.h"

struct cgroup_layout {
	char v2[PATH_MAX];     /* the mount point, or "" */
	char cpu_v1[PATH_MAX]; /* that of v1's CPU controller, or "" */
	bool v1;	       /* some v1 hierarchy is mounted */
};

struct error *cgroup_layout(struct cgroup_layout *layout);
/* Opens a v2 cgroup given by its folder, or by its path as /proc/PID/cgroup spells it. */
struct error *cgroup_open(const struct cgroup_layout *layout, const char *name, int *fd);
/* Opens the cgroup of the one container whose id starts with @id. */
struct error *cgroup_open_container(const struct cgroup_layout *layout, const char *id, int *fd);
/* Appends the processes of the cgroup @fd and of its descendants. */
struct error *cgroup_processes(int fd, u32_vec *pids);
bool cgroup_exists(int fd);
/* The path of the cgroup that its samples are labelled with, as our cgroup namespace spells it. */
must_check bool cgroup_of_process(uint32_t pid, char path[PATH_MAX]);

typedef struct error *cgroup_fn(void *context, uint64_t id, bool v1, const char *path);
/* Visits those of v2 and of v1's CPU controller, but none whose whole path cannot be seen. */
struct error *cgroup_each(const struct cgroup_layout *layout, cgroup_fn *visit, void *context);

/* What the CPU controller applies to us, in our cgroup or in one above it. */
struct cgroup_cpu {
	bool weight, quota;
};

struct cgroup_cpu cgroup_cpu(void);
