/* What a cgroup's path says of the container in it. */
#pragma once

/* Each member is "" if the path does not have it. */
struct container {
	char id[65];
	char pod[37]; /* the uid that Kubernetes gave the pod */
};

void container_from_cgroup(const char *path, struct container *container);
