/* The queue in front of the worker: a few jobs at a time, each with a deadline. */
#pragma once

#include "base/buffer.h"
#include "binary/readers.h"
#include "binary/worker.h"

struct job;

/* The callback may take descriptors from @fds. */
struct job_result {
	struct job_reply reply;
	struct cursor output;
	int fds[JOB_REPLY_FDS];
};

/* With JOB_LARGE it will be called again. */
typedef struct error *job_done_fn(const struct job *job, struct job_result *result);

/* Such jobs get only a few seconds. */
enum hurry {
	HURRY_LOADS = 1,     /* the user is waiting */
	HURRY_DOWNLOADS = 2, /* the intervals behind them cannot wait */
};

struct job {
	struct job_request request;
	struct buffer input;
	/* If set, it is asked for one more block of input when the job starts. */
	struct cursor (*last_block)(const void *owner, uint64_t id);
	const void *owner;
	int binary, root; /* owned, or -1 */
	bool optional;	  /* waits for all others, and may be dropped unstarted */
	enum hurry hurried_by;
	job_done_fn *done;
	void *context;

	int socket;
	uint64_t started, more_time;
};

typedef VEC(struct job *) job_vec;

struct jobs {
	struct worker worker;
	struct readers readers;	     /* which are waited for like the jobs */
	int query;		     /* borrowed: see JOB_FD_QUERY */
	job_vec waiting[2], running; /* the required, then the optional */
	size_t first_waiting[2];
	size_t most_fast; /* how many may run at once, the slow ones aside */
	enum hurry hurry;
	uint64_t loads_hurried_since;
	uint64_t cpu_ns, restarts; /* at the last jobs_cpu_ns() */
	uint64_t orphans_cpu_ns;   /* of the readers that have died with a worker */
};

/* Forks the worker, so call it before any thread is made. */
struct error *jobs_init(struct jobs *jobs, const struct naming_options *options);
void jobs_free(struct jobs *jobs);

/* Takes what @job owns, also on failure. Once it is added, its callback is sure to be called. */
struct error *jobs_add(struct jobs *jobs, const struct job *job);
/*
 * Starts what can start, and waits until a job ends, one of @fds is readable, or @deadline
 * passes. Calls back for each job that has ended.
 */
struct error *jobs_step(struct jobs *jobs, const int *fds, size_t count, uint64_t deadline);
/* Steps until no job is left or @deadline passes. */
struct error *jobs_finish(struct jobs *jobs, uint64_t deadline);
/* One step, for a caller who has nothing to do until some job ends. */
struct error *jobs_wait(struct jobs *jobs);
/* From now on, a load gets only a few seconds more. */
void jobs_hurry_loads(struct jobs *jobs);
/* Whether a required one of that kind is waiting or running. A reader's is a JOB_PROCESS. */
bool jobs_have(const struct jobs *jobs, enum job_kind kind);
void jobs_drop_optional(struct jobs *jobs);
/* The CPU time of the workers, of the jobs that have ended, and of the readers. */
uint64_t jobs_cpu_ns(struct jobs *jobs);
/* Their callbacks are not called. */
void jobs_cancel(struct jobs *jobs, enum job_kind kind);
