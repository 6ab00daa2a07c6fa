/* Walks that the kernel could not finish for want of a table, waiting for that table. */
#pragma once

#include "abi/abi.h"
#include "resolve/raw_profile.h"
#include "unwind/replay.h"

struct waiting_walk {
	struct buffer record;	   /* a struct deferred_record with the words of all its parts */
	struct buffer interpreted; /* the start of a struct interpreted, or empty */
	uint64_t file, since;
	struct raw_profile *raw; /* of the interval that it was sampled in */
	struct amount amount;
};

struct deferred {
	const struct binaries *binaries;
	uint64_t loads; /* theirs, at the last look */
	VEC(struct waiting_walk) waiting;
	VEC(struct waiting_walk) parts; /* for each CPU, the one that is being put together */
	size_t bytes, max_bytes;
	uint64_t finished;
	struct replay replay;
	struct interpreted found;
};

/* Finishes the walk now if it can, and else keeps a copy. */
struct error *deferred_add(struct deferred *deferred, struct cursor record, struct raw_profile *raw,
			   struct amount amount);
/* Keeps the interpreted frames of the walk that the same CPU will send next. */
struct error *deferred_add_interpreted(struct deferred *deferred, struct cursor record);
/* Goes on with the walks whose table has come. Those from before @expired_before wait no more. */
void deferred_resume(struct deferred *deferred, uint64_t expired_before);
bool deferred_waits_for(const struct deferred *deferred, const struct raw_profile *raw);
/* The same, for a file that a parser is at work on. */
bool deferred_waits_for_load(const struct deferred *deferred, const struct raw_profile *raw);
void deferred_free(struct deferred *deferred);
