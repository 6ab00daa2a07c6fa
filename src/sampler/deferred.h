/* Walks that the kernel could not finish, waiting for a table or for a runtime's steps. */
#pragma once

#include "abi/abi.h"
#include "resolve/raw_profile.h"
#include "unwind/replay.h"

struct waiting_walk {
	uint64_t number;
	struct buffer record;	   /* a struct deferred_record with the words of all its parts */
	struct buffer interpreted; /* the start of a struct interpreted, or empty */
	struct buffer answers;	   /* a block of steps.h for each run of generated frames so far */
	uint64_t since;
	uint64_t file, asked; /* what it waits for: a table, or the answer to a question of then */
	struct raw_profile *raw; /* of the interval that it was sampled in */
	struct amount amount;
};

struct deferred {
	const struct binaries *binaries;
	struct processes *processes;
	uint64_t loads, readings; /* theirs, at the last look */
	VEC(struct waiting_walk) waiting;
	VEC(struct waiting_walk) parts; /* for each CPU, the one that is being put together */
	size_t bytes, max_bytes;
	uint64_t begun, finished;
	struct error *error; /* on its way out of a call */
	struct replay replay;
	struct interpreted found;
};

/* Finishes the walk now if it can, and else keeps a copy. */
struct error *deferred_add(struct deferred *deferred, struct cursor record, struct raw_profile *raw,
			   struct amount amount);
/* Keeps the interpreted frames of the walk that the same CPU will send next. */
struct error *deferred_add_interpreted(struct deferred *deferred, struct cursor record);
/* Goes on with the walks that can. Those from before @expired_before wait no more. */
struct error *deferred_resume(struct deferred *deferred, uint64_t expired_before);
bool deferred_waits_for(const struct deferred *deferred, const struct raw_profile *raw);
/* The same, for a file that a parser is at work on. */
bool deferred_waits_for_load(const struct deferred *deferred, const struct raw_profile *raw);
void deferred_free(struct deferred *deferred);
