#pragma once

#include "base/error.h"
#include "base/vec.h"

#define MAX_CPU 8191

/* The online CPUs among @wanted, or all if that is empty. Warns of those that are offline. */
struct error *cpus_select(const u32_vec *wanted, warn_fn *warn, u32_vec *cpus);
