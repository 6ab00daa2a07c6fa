/* The processes, threads and cgroups that were asked for. */
#pragma once

#include "sampler/rules.h"

struct target {
	enum {
		TARGET_IS_PROCESS,
		TARGET_IS_THREAD,
		TARGET_IS_CGROUP
	} kind;
	uint32_t pid;
	int folder;	  /* in /proc or the cgroup tree; no reuse of a number or name changes it */
	int pidfd;	  /* of a process, else -1 */
	const char *path; /* of a cgroup that was given by its path, else NULL */
};

struct targets {
	VEC(struct target) all;
	uint32_t cgroups;
	bool any; /* were given */
	struct cgroup_layout layout;
	struct rules rules;
};

/* Finds them. Call targets_free() in any case. */
struct error *targets_open(struct targets *targets, const struct sampler_settings *settings,
			   struct containers *containers);
void targets_free(struct targets *targets);
/* Tells the kernel side of them, and of the command. */
struct error *targets_install(struct targets *targets, const struct program *program,
			      pid_t command);
/* Appends the processes that they have now. */
struct error *targets_processes(const struct targets *targets, u32_vec *pids);
/*
 * Takes up a cgroup that was made anew at a target's path, as a restarted service's is, and once
 * no other target is left, the children that the kernel side has been following.
 */
struct error *targets_refresh(struct targets *targets, const struct program *program);
/* Also true if there never were any, or if more may come by a rule. */
bool targets_remain(const struct targets *targets);
/* Whether the process @pid is a target by its id, or descends from one. */
bool targets_follow(const struct program *program, uint32_t pid);
