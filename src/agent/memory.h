/* What --max-memory is where nobody has set it. */
#pragma once

#include "base/util.h"

#define LEAST_MEMORY (32 * MIB)

struct host_memory {
	uint64_t cpus, ram;
	uint64_t limit; /* of our cgroup, or UINT64_MAX */
};

struct host_memory memory_of_host(void);
/* The lowest memory.max of the cgroup @path under @mount and of those above it, or UINT64_MAX. */
uint64_t memory_limit_of(const char *mount, const char *path);
uint64_t memory_default(struct host_memory host);
