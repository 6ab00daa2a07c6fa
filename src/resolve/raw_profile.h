/* An interval's samples while their frames are still raw. Names are given once, at the end. */
#pragma once

#include "abi/abi.h"
#include "profile/states.h"
#include "resolve/interleave.h"
#include "resolve/labels.h"
#include "resolve/sites.h"

struct raw_profile {
	struct dict frames;  /* struct frame */
	struct dict callers; /* a stack's id to a struct callers */
	u32_vec caller_frames;
	struct dict tasks;     /* struct task_key */
	struct dict cgroups;   /* a cgroup's id to its path, which is owned */
	struct dict counts;    /* struct entry to a struct tally */
	struct dict wakers;    /* struct entry */
	struct dict functions; /* an interpreted function's id to a buffer with its record */
	struct dict processes; /* the ids of those that have samples in generated code */
	struct launches launches;
	uint32_t last_task;
	uint32_t first_slice; /* as the keys count them */
	uint32_t merged;      /* how many counts were left by raw_profile_merge_slots() */
	size_t function_bytes;
	uint64_t samples;
	bool marks_waits;  /* with a leaf of their own, as they stand beside time on the CPU */
	bool hides_kernel; /* a waker's kernel frames only serve to tell interrupts apart */
	bool failed;
};

void raw_profile_init(struct raw_profile *raw);
void raw_profile_free(struct raw_profile *raw);

/* These may come in any order. Lack of memory shows in raw_profile_check(). */
void raw_profile_add_stack(struct raw_profile *raw, uint64_t id, struct cursor frames);
void raw_profile_add_cgroup(struct raw_profile *raw, uint64_t id, const char *path);
void raw_profile_add_count(struct raw_profile *raw, const struct sample_key *key,
			   struct amount amount);
/* A part of a wait. @waker may be NULL. */
void raw_profile_add_wait(struct raw_profile *raw, const struct sample_key *key,
			  enum thread_state state, const struct sample_key *waker,
			  struct amount amount);
/* As raw_profile_add_count() for many, and faster. */
void raw_profile_add_counts(struct raw_profile *raw, const struct sample_key *keys,
			    const struct amount *amounts, size_t count);
/* @record is a struct function_record. */
void raw_profile_add_function(struct raw_profile *raw, struct cursor record);
/* Adds the stack of a walk that was made in userspace, and makes @key refer to it. */
void raw_profile_add_walk(struct raw_profile *raw, const struct stack *stack,
			  struct sample_key *key);
/* The stack of the deferred keys that have @deferred_id for theirs. */
void raw_profile_add_deferred(struct raw_profile *raw, uint64_t deferred_id,
			      const struct stack *stack, enum stop stop);
/* Copies what @key refers to, for a wait that lasts into the next interval. */
void raw_profile_carry(struct raw_profile *to, const struct raw_profile *from,
		       const struct sample_key *key);
/*
 * Samples in generated code are kept apart by their slot of time. If there are many, this merges
 * those whose names have turned out the same, so that memory follows stacks and not time.
 */
void raw_profile_merge_slots(struct raw_profile *raw, struct processes *processes);
typedef bool cgroup_test_fn(const void *context, const char *path);
/* Drops the samples that were taken on trial, unless their cgroup is @wanted. */
void raw_profile_end_trials(struct raw_profile *raw, cgroup_test_fn *wanted, const void *context);
struct error *raw_profile_check(const struct raw_profile *raw);
size_t raw_profile_bytes(const struct raw_profile *raw);

/* A raw profile on its way to a named one. The caller sets the first group of members. */
struct resolver {
	struct raw_profile *raw;
	struct binaries *binaries;
	struct kernel_source kernel;
	struct runtime_source runtimes;
	const char *host;
	struct containers *containers; /* as in struct label_source */
	struct profile *profile;       /* gets the samples, but for those that found no memory */
	uint64_t *stops;	       /* counts them by the end of their walk */

	enum {
		READING_PROCESSES,
		NAMING_FRAMES,
		RESOLVED
	} stage;
	uint64_t since; /* its first turn */
	uint32_t *locations;
	struct sites sites;
};

/* Does what it can without waiting. Until it is RESOLVED, the caller keeps the jobs going. */
struct error *resolver_advance(struct resolver *resolver);
/* Advances it to the end, for a caller who has nothing else to do. */
struct error *resolver_finish(struct resolver *resolver);
void resolver_free(struct resolver *resolver);
