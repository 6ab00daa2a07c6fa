/* What a uprobe's trap costs on this host, which differs tenfold between kernels and processors. */
#pragma once

#include <stdint.h>

#include "abi/probe.h"

/* In nanoseconds; all 0 if they cannot be measured. */
struct trap_costs {
	uint64_t emulated, stepped; /* as the kernel runs the instruction that the probe replaces */
	uint64_t returned;	    /* what a return probe adds to one at the entry */
};

/* It probes code of our own with @program, which must be switched off. */
struct trap_costs trap_costs_measure(int program, uint32_t pmu);
