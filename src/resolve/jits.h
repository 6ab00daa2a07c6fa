/* The processes that run generated code, and their maps, which are read as they grow. */
#pragma once

#include "binary/jit_job.h"
#include "host/clock.h"
#include "resolve/jobs.h"
#include "runtime/jit/jit_map.h"

struct jit_process {
	struct jit_request request; /* the next one */
	struct jit_map map;
	int root, file; /* O_PATH, or -1 */
	uint64_t last_seen, last_used, held_since;
	uint64_t last_read, read_began, pause;
	uint32_t failures;
	bool reading, ended, refused, warned;
};

struct jits {
	struct jobs *jobs;
	warn_fn *warn;
	bool attach;
	struct clock_offsets clocks; /* ours */
	uint64_t max_bytes, bytes;
	struct dict processes;	      /* an id to its struct jit_process */
	uint32_t lacking[LACK_COUNT]; /* the PID of a process that does, or 0 */
	uint32_t warnings;
};

void jits_init(struct jits *jits, struct jobs *jobs, warn_fn *warn);
void jits_free(struct jits *jits);

/* The process @id, of which @who has the PIDs, owner and start, is running. Takes @root. */
struct error *jits_watch(struct jits *jits, uint64_t id, const struct jit_request *who, int root);
/* Starts the readings that are due. */
struct error *jits_poll(struct jits *jits, uint64_t now);
/*
 * Whether the reading of each of @ids' maps has ended, at this call or an earlier one. @idle is 0
 * at the first, and counts those.
 */
bool jits_have_read(const struct jits *jits, const struct dict *ids, uint32_t *idle);
/* Begins to read those maps to their ends. One that is being read already may stop short of it. */
struct error *jits_catch_up(struct jits *jits, const struct dict *ids);
/*
 * The name of @address in samples with the key's @jit, or in any of the @more slots that follow
 * that one; NULL if there is none, or not one for all. Borrowed until the next step.
 */
const char *jits_name(struct jits *jits, uint64_t jit, uint32_t more, uint64_t address);
/* How many slots before @now the key's lies; 0 while its process's map may still change for it. */
uint32_t jits_settled_age(struct jits *jits, uint64_t jit, uint64_t now);

/* Closes the descriptors that were taken before @time. */
void jits_release(struct jits *jits, uint64_t time);
/* After the samples before @named have been named. Idle since @idle, a process is forgotten. */
struct error *jits_evict(struct jits *jits, uint64_t named, uint64_t idle);
