/* Chooses the rate that keeps the profiler's own CPU time within a share of one CPU. */
#pragma once

#include "base/util.h"

struct pace {
	double limit; /* 0 for none */
	uint64_t highest, frequency;
	uint64_t since, cpu_since; /* when @frequency was chosen, and the CPU time up to then */
};

/* Whether the limit is passed by so much that the interval should not be waited out. */
bool pace_is_urgent(const struct pace *pace, uint64_t now, uint64_t cpu_ns);
/* Sets @frequency for the next interval. */
void pace_adjust(struct pace *pace, uint64_t now, uint64_t cpu_ns);
