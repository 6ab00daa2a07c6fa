/* The names that the kubelet and the container engines have written into their files. */
#pragma once

#include "base/cursor.h"

#define CONTAINER_NAME_SIZE 256

/* Each is "" while it is not known. The functions below fill in only those. */
struct container_names {
	char namespace[CONTAINER_NAME_SIZE], pod[CONTAINER_NAME_SIZE];
	char container[CONTAINER_NAME_SIZE];
};

/* These two take the name of an entry, which may be another's. */
/* In /var/log/pods: NAMESPACE_POD_UID */
void names_from_pod_folder(const char *entry, const char *uid, struct container_names *names);
/* In /var/log/containers: POD_NAMESPACE_CONTAINER-ID.log */
void names_from_log_link(const char *entry, const char *id, struct container_names *names);

/* A file that is malformed or half written gives nothing. */
/* An OCI bundle's config.json, or Docker's config.v2.json. */
void names_from_config(struct cursor json, struct container_names *names);
/* The list of containers that Podman keeps. */
void names_from_storage(struct cursor json, const char *id, struct container_names *names);

/* Where an engine was told to keep its state; false if the file does not say. */
must_check bool folder_from_daemon_json(struct cursor json, char *folder, size_t size);
must_check bool folder_from_storage_conf(struct cursor toml, char *folder, size_t size);
