/*
 * The waits that have begun and not ended. Their time goes to the raw profile in microseconds. All
 * moments are on the kernel side's clock.
 */
#pragma once

#include "abi/abi.h"
#include "resolve/raw_profile.h"

typedef VEC(struct sample_key) key_vec;

struct waits {
	int waiters; /* the kernel side's map */
	uint64_t min_block;
	uint64_t from;	  /* the interval's start */
	uint64_t until;	  /* the run's end, once that has come; else UINT64_MAX */
	uint64_t charged; /* in all */
	uint64_t ended;	  /* as the kernel side's counter waited, from the ends that have come */
	struct dict open; /* a task to its struct open_wait */
	struct dict timed_out; /* a task to the struct charge that waits for the waker of a retry */
};

void waits_init(struct waits *waits, uint64_t min_block, int waiters);
void waits_free(struct waits *waits);

/* Takes a beginning, a waker or an end. */
struct error *waits_note(struct waits *waits, struct cursor record, struct raw_profile *raw);
/* Charges the open waits up to @time, and lists them in @carried. */
struct error *waits_cut(struct waits *waits, uint64_t time, struct raw_profile *raw,
			key_vec *carried);
/*
 * For when ends were lost: lists the waits that the kernel side no longer has.
 * Those that are still open after the ring has been read are then dropped.
 */
struct error *waits_find_ended(const struct waits *waits, u64_vec *ended);
void waits_drop(struct waits *waits, const u64_vec *ended);
