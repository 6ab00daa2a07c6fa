/* Who a sample belongs to, in the names that people use. */
#pragma once

#include "abi/abi.h"
#include "host/containers.h"
#include "profile/profile.h"

/* What the processes of one interval say of themselves. All zeroes is an empty one. */
struct launches {
	struct dict names;     /* each has a letter for its source in front */
	struct dict processes; /* a PID and a launch to the number of a name */
};

/* @record is a struct launch_record. */
void launches_add(struct launches *launches, struct cursor record);
void launches_carry(struct launches *to, const struct launches *from, const struct task_key *task);
size_t launches_bytes(const struct launches *launches);
void launches_free(struct launches *launches);

static inline bool launches_failed(const struct launches *launches)
{
	return launches->names.failed || launches->processes.failed;
}

struct label_source {
	const struct launches *launches;
	struct containers *containers; /* NULL if the samples are another host's or time's */
	const char *host;
};

/* Adds the task's set of labels. @cgroup is a path, and it and @state may be "". */
uint32_t labels_add(struct profile *profile, const struct label_source *source,
		    const struct task_key *task, const char *cgroup, const char *state);
