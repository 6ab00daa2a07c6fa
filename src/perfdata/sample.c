#include "perfdata/sample.h"

/* Newer than some systems' headers. */
#define FORMAT_LOST (1U << 4)
#define BRANCH_HAS_INDEX (1U << 17)
#define BRANCH_HAS_COUNTERS (1U << 19)

#define WORD sizeof(uint64_t)

static uint64_t words_in(uint64_t flags)
{
	return (uint64_t)__builtin_popcountll(flags);
}

static uint64_t word_if(struct cursor *from, uint64_t present)
{
	return present ? cursor_u64(from) : 0;
}

static inline struct cursor words(struct cursor *from, uint64_t count, uint64_t each)
{
	return cursor_slice(from, MIN(count, UINT32_MAX) * each * WORD);
}

/* A word for each bit of @fields. */
static inline void skip_fields(struct cursor *from, uint64_t fields)
{
	cursor_bytes(from, words_in(fields) * WORD);
}

static uint64_t word_from_end(struct cursor body, uint64_t back)
{
	body = cursor_at(&body, body.size - back * WORD);
	return cursor_u64(&body);
}

/* perf sees to it that all events have their id in one place. Its own records have an id of 0. */
static const uint32_t *event_of(const struct perf_header *header, struct cursor body,
				bool is_sample)
{
	static const uint32_t first;
	uint64_t type = header->events.len ? header->events.at->attr.sample_type : 0, id = 0;

	if (header->events.len <= 1)
		return header->events.len ? &first : NULL;
	if (type & PERF_SAMPLE_IDENTIFIER) {
		id = is_sample ? cursor_u64(&body) : word_from_end(body, 1);
	} else if ((type & PERF_SAMPLE_ID) && is_sample) {
		skip_fields(&body, type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					   PERF_SAMPLE_ADDR));
		id = cursor_u64(&body);
	} else if (type & PERF_SAMPLE_ID) {
		id = word_from_end(body,
				   1 + words_in(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)));
	}
	return id ? dict_get(&header->ids, &id, sizeof(id)) : &first;
}

uint64_t perf_record_time(const struct perf_header *header, const struct perf_record *record)
{
	struct cursor body = record->body;
	const uint32_t *event = event_of(header, body, record->type == PERF_RECORD_SAMPLE);
	const struct perf_event_attr *attr = event ? &header->events.at[*event].attr : NULL;

	if (!attr || !(attr->sample_type & PERF_SAMPLE_TIME))
		return 0;
	if (record->type == PERF_RECORD_SAMPLE) {
		skip_fields(&body, attr->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP |
							PERF_SAMPLE_TID));
		return cursor_u64(&body);
	}
	if (!attr->sample_id_all)
		return 0;
	return word_from_end(
		body, 1 + words_in(attr->sample_type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
							PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)));
}

static struct cursor read_counters(struct cursor *from, uint64_t format)
{
	uint64_t times = words_in(
		format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	uint64_t each = 1 + words_in(format & (PERF_FORMAT_ID | FORMAT_LOST));
	uint64_t count = word_if(from, format & PERF_FORMAT_GROUP);
	struct cursor counters;

	words(from, times + (format & PERF_FORMAT_GROUP ? 0 : each), 1);
	counters = words(from, count, each);
	return format & PERF_FORMAT_ID ? counters : cursor_over(NULL, 0);
}

bool perf_next_counter(const struct perf_header *header, struct perf_sample *sample, uint64_t *id,
		       uint64_t *value)
{
	*value = cursor_u64(&sample->counters);
	*id = cursor_u64(&sample->counters);
	word_if(&sample->counters, header->events.at[sample->event].attr.read_format & FORMAT_LOST);
	return !sample->counters.overrun;
}

static void skip_branches(struct cursor *from, uint64_t flags)
{
	uint64_t count = cursor_u64(from);

	word_if(from, flags & BRANCH_HAS_INDEX);
	words(from, count, flags & BRANCH_HAS_COUNTERS ? 4 : 3);
}

static struct cursor read_stack(struct cursor *from)
{
	struct cursor room = cursor_block(from);

	return room.size ? cursor_slice(&room, cursor_u64(from)) : room;
}

bool perf_sample_read(const struct perf_header *header, struct cursor body,
		      struct perf_sample *sample)
{
	const uint32_t *event = event_of(header, body, true);
	const struct perf_event_attr *attr = event ? &header->events.at[*event].attr : NULL;
	uint64_t type = attr ? attr->sample_type : 0, ids;

	if (!attr)
		return false;
	*sample = (struct perf_sample){ .event = *event };
	sample->counters = sample->chain = sample->regs = sample->stack = cursor_over(NULL, 0);
	word_if(&body, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = word_if(&body, type & PERF_SAMPLE_IP);
	ids = word_if(&body, type & PERF_SAMPLE_TID);
	sample->pid = (uint32_t)ids;
	sample->tid = ids >> 32;
	sample->time = word_if(&body, type & PERF_SAMPLE_TIME);
	skip_fields(&body, type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
				   PERF_SAMPLE_CPU));
	sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(&body) :
			 attr->freq		   ? 0 :
						     attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		sample->counters = read_counters(&body, attr->read_format);
	sample->chain = words(&body, word_if(&body, type & PERF_SAMPLE_CALLCHAIN), 1);
	if (type & PERF_SAMPLE_RAW)
		cursor_bytes(&body, cursor_u32(&body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&body, attr->branch_sample_type);
	sample->abi = word_if(&body, type & PERF_SAMPLE_REGS_USER);
	sample->regs = words(&body, sample->abi ? words_in(attr->sample_regs_user) : 0, 1);
	if (type & PERF_SAMPLE_STACK_USER)
		sample->stack = read_stack(&body);
	word_if(&body, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
	skip_fields(&body, type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
	if (word_if(&body, type & PERF_SAMPLE_REGS_INTR))
		skip_fields(&body, attr->sample_regs_intr);
	word_if(&body, type & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = word_if(&body, type & PERF_SAMPLE_CGROUP);
	return !body.overrun && !sample->stack.overrun;
}
