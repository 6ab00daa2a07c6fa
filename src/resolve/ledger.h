/* An interval's samples while their frames are still raw. Names are given once, at the end. */
#pragma once

#include "resolve/sites.h"
#include "resolve/weave.h"
#include "unwind/sample.h"

struct ledger {
	struct table frames;  /* struct frame */
	struct table callers; /* a stack's id to a struct callers */
	u32_vec caller_frames;
	struct table tasks;	/* struct task_key */
	struct table cgroups;	/* a cgroup's id to its path, which is owned */
	struct table counts;	/* struct entry to a struct tally */
	struct table functions; /* an interpreted function's id to a buffer with its record */
	struct table jits;	/* the ids of the processes that have samples in generated code */
	uint32_t last_task;
	uint32_t merged; /* how many counts were left by ledger_merge_slots() */
	size_t function_bytes;
	uint64_t samples;
	bool marks_waits; /* with a leaf of their own, as they stand beside time on the CPU */
	bool failed;
};

void ledger_init(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* These may come in any order. Lack of memory shows in ledger_check(). */
void ledger_add_stack(struct ledger *ledger, uint64_t id, struct cursor frames);
void ledger_add_cgroup(struct ledger *ledger, uint64_t id, const char *path);
void ledger_add_count(struct ledger *ledger, const struct sample_key *key, struct amount amount);
/* The same for many, and faster. */
void ledger_add_counts(struct ledger *ledger, const struct sample_key *keys,
		       const struct amount *amounts, size_t count);
/* @record is a struct function_record. */
void ledger_add_function(struct ledger *ledger, struct cursor record);
/* Adds the stack of a walk that was made in userspace, and makes @key refer to it. */
void ledger_add_walk(struct ledger *ledger, const struct stack *stack, struct sample_key *key);
/* The stack of the keys that have @ticket for theirs, and WALK_ON for their stop. */
void ledger_redeem(struct ledger *ledger, uint64_t ticket, const struct stack *stack,
		   enum stop stop);
/* Copies what @key refers to, for a wait that lasts into the next interval. */
void ledger_carry(struct ledger *to, const struct ledger *from, const struct sample_key *key);
/*
 * Samples in generated code are kept apart by their slot of time. If there are many, this merges
 * those whose names have turned out the same, so that memory follows stacks and not time.
 */
void ledger_merge_slots(struct ledger *ledger, struct jits *jits, uint64_t now);
struct error *ledger_check(const struct ledger *ledger);
size_t ledger_bytes(const struct ledger *ledger);

/*
 * Adds the samples to @profile, and to @stops by the end of their walk. Those that found no memory
 * are left out.
 */
struct error *ledger_resolve(struct ledger *ledger, struct binaries *binaries,
			     const struct kernel_source *kernel,
			     const struct runtime_source *runtimes, const char *host,
			     struct profile *profile, uint64_t stops[STOP_COUNT]);
