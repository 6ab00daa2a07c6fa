/* The kernel's records in a perf.data and its parts, decompressed and put in order of time. */
#pragma once

#include "perfdata/header.h"

/* Where a record, or the compressed block with its end, is. */
struct perf_place {
	const char *file;
	uint64_t offset;
};

typedef struct error *perf_record_fn(void *context, const struct perf_record *record,
				     struct perf_place place);

/* Adds to @header what the stream has of it, and sets its @cut if the stream ends early. */
struct error *perf_stream_read(struct input *input, struct perf_header *header,
			       perf_record_fn *deliver, void *context);
makes_error struct error *perf_corrupt(struct perf_place place, const char *what);
