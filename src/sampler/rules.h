/*
 * Targets that are described and not listed, so that later matches are targets too. The kernel side
 * matches names and users itself. For units, pods and containers it follows our verdict on a
 * cgroup.
 */
#pragma once

#include "host/cgroup.h"
#include "host/containers.h"
#include "program/program.h"
#include "sampler/sampler.h"

/* A cgroup whose names have yet to turn up. */
struct open_case {
	uint64_t id;
	char *path;
};

struct rules {
	const struct sampler_settings *settings;
	const struct cgroup_layout *layout;
	struct containers *containers;
	struct target_rules kernel;
	uint32_t users, matchers;
	string_vec container_names;
	VEC(struct open_case) open;
};

/* The caller has set the first three members. Call rules_free() in any case. */
struct error *rules_open(struct rules *rules);
void rules_free(struct rules *rules);
/* Takes it for a container's name if a running one has that, and says so in @taken. */
struct error *rules_add_container(struct rules *rules, const char *name, bool *taken);

static inline bool rules_judge_cgroups(const struct rules *rules)
{
	return rules->container_names.len ||
	       (rules->settings && (rules->settings->units.len || rules->settings->pods.len));
}

static inline bool rules_exist(const struct rules *rules)
{
	return rules->users || rules->matchers || rules_judge_cgroups(rules);
}

/* Tells the kernel side of them, and of the verdicts on the cgroups that there are. */
struct error *rules_install(struct rules *rules, const struct program *program);
/* For each cgroup that the kernel side tells of. */
struct error *rules_judge(struct rules *rules, const struct program *program, uint64_t id,
			  const char *path);
/* Takes up the open cases. */
struct error *rules_refresh(struct rules *rules, const struct program *program);
bool rules_want_cgroup(const struct rules *rules, const char *path);
bool rules_want_process(const struct rules *rules, uint32_t pid);
/* Appends the processes that match now. */
struct error *rules_processes(const struct rules *rules, u32_vec *pids);
