/* The peaks in a series of loads, one for each slice. */
#pragma once

#include "base/util.h"

#define LEAST_SLICES_FOR_SPIKES 40

/* All in samples. */
struct peaks {
	double *load; /* the caller fills it; a peak that has been found is levelled */
	bool *busy;   /* the slices of the peaks */
	uint32_t count;
	double core;	      /* what one adds to a slice, or infinity */
	uint32_t limit_width; /* at least this is asked for, and the next that was tried is given */
	double limit;	      /* what a single peak of that width has to exceed */
};

/* Sets @busy. False if memory runs out. */
bool peaks_find(struct peaks *peaks);
