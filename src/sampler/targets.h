/* The processes, threads and cgroups that were asked for. */
#pragma once

#include "sampler/program.h"
#include "sampler/sampler.h"

struct target {
	enum {
		TARGET_IS_PROCESS,
		TARGET_IS_THREAD,
		TARGET_IS_CGROUP
	} kind;
	uint32_t pid;
	int folder; /* in /proc or the cgroup tree; it stays with the target if its number is reused
		     */
	int pidfd;  /* of a process, else -1 */
};

struct targets {
	VEC(struct target) all;
	uint32_t cgroups;
	bool cgroup_v1; /* the host has such hierarchies */
};

/* Finds them. Call targets_free() in any case. */
struct error *targets_open(struct targets *targets, const struct sampler_settings *settings);
void targets_free(struct targets *targets);
/* Tells the kernel side of them, and of the command. */
struct error *targets_install(const struct targets *targets, const struct program *program,
			      pid_t command);
/* Appends the processes that they have now. */
struct error *targets_processes(const struct targets *targets, u32_vec *pids);
/* Also true if there never were any. */
bool targets_remain(const struct targets *targets);
