/* What a perf.data says of itself: its events, its host, and the build ids of its binaries. */
#pragma once

#include <linux/perf_event.h>

#include "base/dict.h"
#include "base/input.h"
#include "binary/image.h"

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SWAPPED "2ELIFREP"
#define KERNEL_PATH "[kernel.kallsyms]"
#define PERF_FOLDER_FILE "data"
#define MAX_EVENTS 4096

/* The kernel's newest record, and those that perf adds. */
enum {
	RECORD_CALLCHAIN_DEFERRED = 22,
	RECORD_HEADER_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID,
	RECORD_FINISHED_ROUND,
	RECORD_ID_INDEX,
	RECORD_AUXTRACE = 71,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED,
	RECORD_COMPRESSED_PADDED = 83,
	RECORD_LAST_KNOWN = 86,
};

struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct cursor body;
};

struct recorded_event {
	struct perf_event_attr attr;
	char name[128];
};

struct perf_header {
	VEC(struct recorded_event) events;
	struct dict ids;       /* a sample's id to an index into @events */
	struct dict cpu_wide;  /* the ids that count a CPU, and no task */
	struct dict build_ids; /* a path to a build_id_text */
	char host[65], release[65], machine[65];
	char folder[PATH_MAX]; /* that perf made for --kcore or --threads, with its slash; or "" */
	bool in_parts;	       /* the records go on in the folder's data.N */
	uint64_t data_end;     /* in the stream; UINT64_MAX if the records go on to its end */
	uint64_t written;      /* the file's mtime, or 0 */
	uint64_t first_time, last_time; /* of the records so far, on perf's clock */
	bool cut;			/* something is missing at the end */
	bool has_trace;			/* of the processor, which is not decoded */
	uint64_t unknown_records;
	uint32_t unknown_type; /* the last one's */
};

static inline bool perf_has_lbr_stacks(const struct perf_event_attr *attr)
{
	return (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
	       (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

/* Leaves @input at the first record. Call perf_header_free() in any case. */
struct error *perf_header_read(struct perf_header *header, struct input *input);
/* In a pipe the header comes as records. False if this one is malformed; others are ignored. */
must_check bool perf_header_take(struct perf_header *header, struct perf_record record);
void perf_header_free(struct perf_header *header);
/* False if @from has no whole record, or one too small for its own header. */
must_check bool perf_record_next(struct cursor *from, struct perf_record *record);
