/* The slices in which a profile was busier than its usual ups and downs explain. */
#pragma once

#include "base/buffer.h"
#include "profile/diff.h"
#include "profile/peaks.h"

struct spike {
	uint32_t first, end; /* slices */
	uint64_t weight;
};

struct spikes {
	VEC(struct spike) all;	  /* in the order of time */
	struct profile sides[2];  /* the other slices, and those of the spikes; without idle CPUs */
	uint64_t limit, limit_ns; /* a weight in a time, which a single spike has to exceed */
	struct buffer function;	  /* by which they were found; empty if that was the load */
};

/* @profile has LEAST_SLICES_FOR_SPIKES slices or more. Call spikes_free() in any case. */
struct error *spikes_find(struct spikes *spikes, const struct profile *profile);
void spikes_free(struct spikes *spikes);
