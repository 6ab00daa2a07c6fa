/* An interval's samples while their frames are still raw. Names are given once, at the end. */
#pragma once

#include "resolve/sites.h"
#include "unwind/sample.h"

struct ledger {
	struct table frames;  /* struct frame */
	struct table callers; /* a stack's id to a struct callers */
	u32_vec caller_frames;
	struct table tasks;   /* struct task_key */
	struct table cgroups; /* a cgroup's id to its path, which is owned */
	struct table counts;  /* struct entry to a struct amount, with the weight in periods */
	uint64_t samples;
	bool failed;
};

void ledger_init(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* These may come in any order. Lack of memory shows in ledger_check(). */
void ledger_add_stack(struct ledger *ledger, uint64_t id, struct cursor frames);
void ledger_add_cgroup(struct ledger *ledger, uint64_t id, const char *path);
void ledger_add_count(struct ledger *ledger, const struct sample_key *key, struct amount amount);
/* Both of those, for a walk that was made in userspace. */
void ledger_add_walk(struct ledger *ledger, const struct stack *stack, const struct task_key *task,
		     enum stop stop, struct amount amount);
struct error *ledger_check(const struct ledger *ledger);
size_t ledger_bytes(const struct ledger *ledger);

/* Adds the samples to @profile, and to @stops by the end of their walk. */
struct error *ledger_resolve(struct ledger *ledger, struct binaries *binaries,
			     const struct kernel_source *kernel, const char *host,
			     struct profile *profile, uint64_t stops[STOP_COUNT]);
