/* What a run tells of itself: a few lines for the user, and the JSON of --stats. */
#pragma once

#include <stdio.h>

#include "profile/units.h"
#include "sampler/sampler.h"

struct unnamed_object {
	uint64_t samples;
	uint32_t object;
};

struct summary {
	const struct sampler_stats *stats;
	const struct event *event;
	const struct probe_spec *probe;
	const struct profile *profile;
	uint64_t written, filtered;
	char total[SPELT_SIZE];		    /* what the samples of probes come to, or "" */
	uint64_t unnamed;		    /* samples whose leaf has no name */
	VEC(struct unnamed_object) objects; /* where those are, most first */
};

/* Counts what has no name. Call it before the filters, and free @objects in any case. */
struct error *summary_take(struct summary *summary);
void summary_print(const struct summary *summary);
struct error *summary_write_json(const struct summary *summary, FILE *out);
