/* How many samples a weight rests on, and so how far chance can have moved it. */
#pragma once

#include "profile/profile.h"

/* What a profile's file has told of its samples. */
enum basis {
	BASIS_COUNTED,
	BASIS_BARE,	    /* counts of no known unit, which are taken for samples */
	BASIS_MICROSECONDS, /* only time, which is taken to be sampled at the default rate */
	BASIS_WEIGHTS,	    /* only weights, and perhaps the events behind them */
};

struct chance {
	uint64_t samples;
	double variance; /* of the weight, if samples come independently of each other */
};

enum basis basis_of(const struct profile *profile);
struct chance chance_of(const struct profile *profile, enum basis basis, struct amount amount);
/* The samples behind a heap profile's estimates, if one was taken for each @period bytes. */
uint64_t heap_samples(uint64_t objects, uint64_t bytes, uint64_t period);
