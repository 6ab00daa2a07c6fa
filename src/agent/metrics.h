/* The agent's counters in Prometheus's text form, as node_exporter's textfile collector takes. */
#pragma once

#include "agent/store.h"
#include "export/push.h"
#include "sampler/sampler.h"

struct metrics {
	struct sampler_stats stats;
	struct sampler_usage usage;
	const struct store *store;
	const pusher_vec *pushers;
	uint64_t unnamed, filtered, frequency, early_dumps, exec_failures, max_memory;
};

struct error *metrics_write(const char *path, const struct metrics *metrics);
