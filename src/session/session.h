/*
 * One run of the profiler: open, start, run, finish, close. Its loop keeps the sampler going, has
 * each interval that has ended named meanwhile, and hands the profiles to a sink.
 */
#pragma once

#include "base/reserve.h"
#include "resolve/system_map.h"
#include "sampler/sampler.h"

/* Where a run's profiles go. Either function may be NULL. They get the session's context. */
struct sink {
	/* In each turn of the loop. It may cut, and may ask for an earlier @wake. */
	struct error *(*poll)(void *context, uint64_t *wake);
	/* Gets them in order, and after an error what is left of them. */
	struct error *(*receive)(void *context, struct profile *profile, bool last);
};

struct session {
	/* The caller sets these. The last profile stays in @profile. */
	struct sampler_settings *settings;
	struct sink sink;
	void *context;

	struct sampler *sampler;
	struct binaries binaries;
	struct processes processes;
	struct kernel_relocs relocs;
	struct kernel_symbols kernel_symbols;
	int system_map;		/* --kallsyms as it applies here, or -1 */
	struct reserve reserve; /* held while it only samples, and spent on naming */
	uint64_t deadline;
	bool finishing;
	struct error *error; /* the first, which ends the run */

	/* The interval that is being named or taken, or NULL. */
	struct interval *interval;
	struct resolver resolver;
	struct profile profile;
	uint64_t counted; /* the samples of the intervals before it */
	char symbols[32], host[HOST_NAME_MAX + 1];
};

/* Fails for all that can be known before sampling; see sampler_open(). Close it in any case. */
struct error *session_open(struct session *session);
/* The run is to last for @duration, or with 0 for ever. */
struct error *session_start(struct session *session, uint64_t duration);
/*
 * Samples until the time is up, an error comes or @goes_on is false, which by default it is once
 * the targets have ended. That is asked a few times a second, and when @fd is readable. @fd may be
 * -1.
 */
void session_run(struct session *session, int fd, bool (*goes_on)(void *context));
/* Names all that is left, also after an error, and gives the first error of the run. */
struct error *session_finish(struct session *session);
void session_close(struct session *session);

/* How many intervals have ended, and have not reached the sink. */
size_t session_backlog(const struct session *session);
/*
 * Intervals queue up only behind downloads, and as far as their memory goes. Where naming lacks CPU
 * time, fewer and longer ones cost less.
 */
bool session_may_cut(const struct session *session);
/* Ends the interval and begins the next, at @frequency unless that is 0. */
struct error *session_cut(struct session *session, uint64_t frequency);

/* In naming.c. Does what it can without waiting, and is true once @profile is that of @interval. */
bool session_name(struct session *session);
