/* What a cgroup's path says of the container and the systemd unit in it. */
#pragma once

#include <limits.h>

#include "base/util.h"

/* Each member is "" or 0 if the path does not have it. */
struct container {
	char id[65];
	char pod[37];		 /* the uid that Kubernetes gave the pod */
	char unit[NAME_MAX + 1]; /* the innermost, which is never a slice */
	uid_t user;		 /* whose slice it is in, as a rootless container is */
};

void container_from_cgroup(const char *path, struct container *container);
/* Whether it ends as the name of a unit with processes does. */
bool unit_has_type(const char *name);
/* False if the @len bytes at @name, a part of a cgroup's path, are no unit. */
bool unit_of_folder(const char *name, size_t len, char unit[NAME_MAX + 1]);
