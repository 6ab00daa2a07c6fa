/*
 * Since Linux 6.19 a sample's chain may end in a cookie. Its user frames are taken when the thread
 * leaves the kernel, and come in a record of their own, which serves all samples with that cookie.
 */
#pragma once

#include "perfdata/sample.h"
#include "perfdata/tasks.h"

/* A sample that is to be counted, with the names that its task had at the time. */
struct taken_sample {
	struct perf_sample sample;
	struct task_key task;
	unsigned int mode;
};

typedef struct error *taken_sample_fn(void *context, const struct taken_sample *taken);

/* All zeroes but for the first two. */
struct chains {
	taken_sample_fn *deliver;
	void *context;
	struct dict threads;
	struct buffer joined;
	uint64_t unanswered; /* samples that were delivered without their user frames */
};

/* Delivers the sample at once, unless it has to wait for its user frames. */
struct error *chains_take_sample(struct chains *chains, const struct taken_sample *taken);
/* Takes a RECORD_CALLCHAIN_DEFERRED. If that is too short, @body overruns. */
struct error *chains_take_record(struct chains *chains, struct cursor *body);
/* Delivers those that still wait. */
struct error *chains_finish(struct chains *chains);
void chains_free(struct chains *chains);
