/* The kernel's records in a perf.data, decompressed and put in order of time. */
#pragma once

#include "perfdata/header.h"

/* @offset is where the record, or the compressed block with its end, is in the input. */
typedef struct error *perf_record_fn(void *context, const struct perf_record *record,
				     uint64_t offset);

/* Adds to @header what the stream has of it, and sets its @cut if the stream ends early. */
struct error *perf_stream_read(struct input *input, struct perf_header *header,
			       perf_record_fn *deliver, void *context);
makes_error struct error *perf_corrupt(const struct input *input, uint64_t offset,
				       const char *what);
