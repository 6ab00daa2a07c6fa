/* Decides which uprobes go into one binary. */
#pragma once

#include "probe/attach.h"
#include "probe/points.h"
#include "probe/sites.h"
#include "probe/spec.h"
#include "probe/trap_cost.h"

struct planner {
	const struct probe_spec *spec;
	struct jobs *jobs;
	struct probe_sites *sites;
	warn_fn *warn;
	struct trap_costs costs;
};

struct plan {
	uprobe_vec uprobes;
	uint64_t hit_ns; /* a guess at what the traps of one hit will take */
};

/* As points_find() takes it. */
struct probed_binary {
	int fd;
	const char *path;
	uint32_t pid;
};

/* Both fill an empty @plan. It is an error if @pattern matches nothing. */
struct error *plan_matches(const struct planner *planner, const struct probed_binary *binary,
			   const char *pattern, struct plan *plan);
/* In allocators.c. Most binaries have none. */
struct error *plan_allocators(const struct planner *planner, const struct probed_binary *binary,
			      struct plan *plan);

enum return_way {
	RETURN_UNSEEN,
	RETURN_BY_INSTRUCTIONS,
	RETURN_BY_PROBE,
};

struct probed_call {
	const struct point *point;
	enum probe_entry entry;
	uint32_t site, arguments; /* how many of the first ones @entry reads */
	enum return_way way;
};

/* Adds its uprobes, and to @ns what a call will cost. False when memory runs out. */
must_check bool plan_call(const struct planner *planner, struct probed_call call,
			  uprobe_vec *uprobes, uint64_t *ns);
