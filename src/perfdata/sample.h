/* The fields of the kernel's records, which each event's attributes lay out. */
#pragma once

#include "perfdata/header.h"

#define CONTEXT_USER_DEFERRED ((uint64_t)-640) /* in a chain; a cookie follows */

/* A field that the event does not record is 0, or empty. */
struct perf_sample {
	uint32_t event; /* an index into the header's */
	uint32_t pid, tid;
	uint64_t ip, time, period, cgroup;
	struct cursor counters; /* of a group that its leader samples, for perf_next_counter() */
	struct cursor chain;
	uint64_t abi;
	struct cursor regs, stack;
};

/* False if it is malformed. */
must_check bool perf_sample_read(const struct perf_header *header, struct cursor body,
				 struct perf_sample *sample);
/* When any of the kernel's records happened, or 0. */
uint64_t perf_record_time(const struct perf_header *header, const struct perf_record *record);
/* Takes the next of @sample->counters. */
must_check bool perf_next_counter(const struct perf_header *header, struct perf_sample *sample,
				  uint64_t *id, uint64_t *value);
