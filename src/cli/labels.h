/* The label keys that --group-by and --where name. */
#pragma once

#include "cli/options.h"

#define LABEL_KEYS                                                                           \
	"process, service, pid, thread, tid, unit, cgroup, container, container_name, pod, " \
	"pod_name, namespace, host or state"

/* Each must be one of ours, or one that some of the @count profiles has, unless all are empty. */
struct error *labels_check(const struct options *options, const struct profile *profiles,
			   size_t count);
/* For inputs that are not kept: makes @seen stand for @profile too, in labels_check(). */
struct error *labels_note(struct profile *seen, const struct profile *profile);
