/* Time namespaces. A BPF program reads the host's clocks, and every process those of its own. */
#pragma once

#include "base/util.h"

/* By how many nanoseconds a process's clocks are ahead of the host's. One that is behind wraps. */
struct clock_offsets {
	uint64_t monotonic, boot;
};

/* Zeroes if @pid has gone, or the kernel has no such namespaces. */
struct clock_offsets clock_offsets_of(uint32_t pid);
