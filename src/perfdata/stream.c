#include "perfdata/stream.h"

#include <inttypes.h>
#include <zstd.h>

#include "perfdata/sample.h"

#define MAX_RECORD UINT16_MAX
#define MAX_QUEUED (512 * MIB)
#define MAX_EXPANDED (256 * MIB) /* from one compressed record */
#define EXPAND_STEP (256 * KIB)

struct queued {
	uint64_t time, offset;
	size_t at, size;
};

/*
 * perf empties each CPU's buffer in turn and then ends a round. What is older than the newest
 * record of the round before can no longer be overtaken.
 */
struct stream {
	struct input *input;
	struct perf_header *header;
	perf_record_fn *deliver;
	void *context;

	struct buffer bytes, spare;
	VEC(struct queued) queue;
	uint64_t safe;

	ZSTD_DCtx *decoder;
	struct buffer expanded; /* a record may begin in one compressed block and end in the next */
};

static void stream_free(struct stream *stream)
{
	vec_free(&stream->bytes);
	vec_free(&stream->spare);
	vec_free(&stream->queue);
	vec_free(&stream->expanded);
	ZSTD_freeDCtx(stream->decoder);
}

struct error *perf_corrupt(const struct input *input, uint64_t offset, const char *what)
{
	return error_new("%s: at byte %" PRIu64 ": %s; head -c %" PRIu64
			 " keeps what comes before it",
			 input->name, offset, what, offset);
}

static struct error *flush(struct stream *stream, uint64_t until)
{
	struct buffer old = stream->bytes;
	size_t kept = 0;

	vec_sort_by_key(&stream->queue);
	stream->spare.len = 0;
	vec_each(item, &stream->queue) {
		struct cursor bytes = cursor_over(old.at + item->at, item->size);
		struct perf_record record;

		if (item->time > until) {
			item->at = stream->spare.len;
			buffer_add(&stream->spare, bytes.data, bytes.size);
			stream->queue.at[kept++] = *item;
		} else if (perf_record_next(&bytes, &record)) {
			TRY(stream->deliver(stream->context, &record, item->offset));
		}
	}
	stream->queue.len = kept;
	stream->bytes = stream->spare;
	stream->spare = old;
	return stream->bytes.failed ? error_nomem() : NULL;
}

static struct error *take_record(struct stream *stream, const struct perf_record *record,
				 uint64_t offset)
{
	const size_t head = sizeof(struct perf_event_header);
	uint64_t time;

	if (record->type == RECORD_FINISHED_ROUND) {
		time = stream->safe;
		stream->safe = stream->header->last_time;
		return flush(stream, time);
	}
	if (record->type >= RECORD_HEADER_ATTR)
		return perf_header_take(stream->header, *record) ?
			       NULL :
			       perf_corrupt(stream->input, offset,
					    "a part of its header is malformed");
	time = perf_record_time(stream->header, record);
	if (!time || time == UINT64_MAX)
		return stream->deliver(stream->context, record, offset);
	stream->header->last_time = MAX(stream->header->last_time, time);
	if (!stream->header->first_time || time < stream->header->first_time)
		stream->header->first_time = time;
	if (!vec_push(&stream->queue,
		      (struct queued){ time, offset, stream->bytes.len, head + record->body.size }))
		return error_nomem();
	buffer_add(&stream->bytes, record->body.data - head, head + record->body.size);
	if (stream->bytes.failed)
		return error_nomem();
	if (stream->bytes.len < MAX_QUEUED)
		return NULL;
	/* A round too large to hold: its older half goes first. */
	vec_sort_by_key(&stream->queue);
	return flush(stream, stream->queue.at[stream->queue.len / 2].time);
}

static struct error *take_expanded(struct stream *stream, uint64_t offset)
{
	struct cursor records = buffer_cursor(&stream->expanded);

	for (struct perf_record record; perf_record_next(&records, &record);)
		TRY(take_record(stream, &record, offset));
	if (cursor_left(&records) > MAX_RECORD)
		return perf_corrupt(stream->input, offset,
				    "a compressed record has an impossible size");
	stream->expanded.len = cursor_left(&records);
	memmove(stream->expanded.at, records.data + records.pos, stream->expanded.len);
	return NULL;
}

static struct error *expand(struct stream *stream, struct perf_record record, uint64_t offset)
{
	struct cursor block =
		record.type == RECORD_COMPRESSED ? record.body : cursor_block(&record.body);
	ZSTD_inBuffer from = { block.data, block.size, 0 };
	ZSTD_outBuffer to;
	size_t total = 0;

	if (!stream->decoder)
		stream->decoder = ZSTD_createDCtx();
	do {
		if (!stream->decoder || !vec_reserve(&stream->expanded, EXPAND_STEP))
			return error_nomem();
		to = (ZSTD_outBuffer){ stream->expanded.at + stream->expanded.len, EXPAND_STEP, 0 };
		if (block.overrun ||
		    ZSTD_isError(ZSTD_decompressStream(stream->decoder, &to, &from)))
			return perf_corrupt(stream->input, offset,
					    "its compressed data is corrupt");
		total += to.pos;
		if (total > MAX_EXPANDED)
			return perf_corrupt(stream->input, offset,
					    "one record expands past the limit of 256 MiB");
		stream->expanded.len += to.pos;
		TRY(take_expanded(stream, offset));
	} while (from.pos < from.size || to.pos == to.size);
	return NULL;
}

/* Two kinds of record have data after them that their size leaves out. */
static uint64_t trailer_of(struct perf_record record)
{
	if (record.type == RECORD_TRACING_DATA)
		return cursor_u32(&record.body);
	return record.type == RECORD_AUXTRACE ? MIN(cursor_u64(&record.body), INT64_MAX) : 0;
}

static struct error *read_records(struct stream *stream)
{
	struct input *input = stream->input;
	struct perf_header *header = stream->header;

	while (input->offset < header->data_end) {
		struct cursor ahead = input_peek(input, MAX_RECORD), sized = cursor_at(&ahead, 6);
		struct perf_record record;

		if (!perf_record_next(&ahead, &record)) {
			if (cursor_u16(&sized) < sizeof(struct perf_event_header) &&
			    !sized.overrun && header->data_end != UINT64_MAX)
				return perf_corrupt(input, input->offset,
						    "a record has an impossible size");
			header->cut |= ahead.size || header->data_end != UINT64_MAX;
			break;
		}
		if (record.type == RECORD_COMPRESSED || record.type == RECORD_COMPRESSED_PADDED)
			TRY(expand(stream, record, input->offset));
		else
			TRY(take_record(stream, &record, input->offset));
		header->cut |= !input_skip(input, ahead.pos + trailer_of(record));
	}
	header->cut |= stream->expanded.len > 0;
	return input_check(input);
}

struct error *perf_stream_read(struct input *input, struct perf_header *header,
			       perf_record_fn *deliver, void *context)
{
	scoped(stream_free) struct stream stream = {
		.input = input, .header = header, .deliver = deliver, .context = context
	};

	TRY(read_records(&stream));
	return flush(&stream, UINT64_MAX);
}
