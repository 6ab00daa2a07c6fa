#include "perfdata/stream.h"

#include <dirent.h>
#include <inttypes.h>
#include <zstd.h>

#include "base/text.h"
#include "perfdata/sample.h"

#define MAX_RECORD UINT16_MAX
#define MAX_QUEUED (512 * MIB)
#define MAX_EXPANDED (256 * MIB) /* from one compressed record */
#define EXPAND_STEP (256 * KIB)
#define PART_STEP (64 * KIB) /* of records, before the next part gets its turn */

struct queued {
	uint64_t time;
	struct perf_place place;
	size_t at, size;
};

/* A file of records. */
struct source {
	struct input *input;
	uint64_t end;	 /* UINT64_MAX if they go on to the file's */
	uint64_t newest; /* of their times so far */
	bool finished;

	ZSTD_DCtx *decoder;
	struct buffer expanded; /* a record may begin in one compressed block and end in the next */
};

/* What perf record --threads has taken from one CPU's buffer. */
struct part {
	struct source source;
	struct input input;
	char path[];
};

/*
 * perf empties each CPU's buffer in turn and then ends a round. What is older than the newest
 * record of the round before can no longer be overtaken.
 */
struct stream {
	struct source whole;
	VEC(struct part *) parts;
	struct perf_header *header;
	perf_record_fn *deliver;
	void *context;

	struct buffer bytes, spare;
	VEC(struct queued) queue;
	uint64_t safe;
};

static void source_free(struct source *source)
{
	vec_free(&source->expanded);
	ZSTD_freeDCtx(source->decoder);
}

static void stream_free(struct stream *stream)
{
	vec_free(&stream->bytes);
	vec_free(&stream->spare);
	vec_free(&stream->queue);
	source_free(&stream->whole);
	vec_each(part, &stream->parts) {
		source_free(&(*part)->source);
		input_close(&(*part)->input);
		free(*part);
	}
	vec_free(&stream->parts);
}

static struct perf_place place_in(const struct source *source)
{
	return (struct perf_place){ source->input->name, source->input->offset };
}

struct error *perf_corrupt(struct perf_place place, const char *what)
{
	return error_new("%s: at byte %" PRIu64 ": %s; head -c %" PRIu64
			 " keeps what comes before it",
			 place.file, place.offset, what, place.offset);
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
			TRY(stream->deliver(stream->context, &record, item->place));
		}
	}
	stream->queue.len = kept;
	stream->bytes = stream->spare;
	stream->spare = old;
	return stream->bytes.failed ? error_nomem() : NULL;
}

static struct error *end_round(struct stream *stream, uint64_t newest)
{
	uint64_t safe = stream->safe;

	stream->safe = newest;
	return flush(stream, safe);
}

static struct error *take_record(struct stream *stream, struct source *source,
				 const struct perf_record *record)
{
	const size_t head = sizeof(struct perf_event_header);
	uint64_t time;

	if (record->type == RECORD_FINISHED_ROUND)
		return stream->parts.len ? NULL : end_round(stream, source->newest);
	if (record->type > RECORD_LAST_KNOWN ||
	    (record->type > RECORD_CALLCHAIN_DEFERRED && record->type < RECORD_HEADER_ATTR)) {
		stream->header->unknown_records++;
		stream->header->unknown_type = record->type;
		return NULL;
	}
	if (record->type >= RECORD_HEADER_ATTR)
		return perf_header_take(stream->header, *record) ?
			       NULL :
			       perf_corrupt(place_in(source), "a part of its header is malformed");
	time = perf_record_time(stream->header, record);
	if (!time || time == UINT64_MAX)
		return stream->deliver(stream->context, record, place_in(source));
	source->newest = MAX(source->newest, time);
	stream->header->last_time = MAX(stream->header->last_time, time);
	if (!stream->header->first_time || time < stream->header->first_time)
		stream->header->first_time = time;
	if (!vec_push(&stream->queue, (struct queued){ time, place_in(source), stream->bytes.len,
						       head + record->body.size }))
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

static struct error *take_expanded(struct stream *stream, struct source *source)
{
	struct cursor records = buffer_cursor(&source->expanded);

	for (struct perf_record record; perf_record_next(&records, &record);)
		TRY(take_record(stream, source, &record));
	if (cursor_left(&records) > MAX_RECORD)
		return perf_corrupt(place_in(source), "a compressed record has an impossible size");
	source->expanded.len = cursor_left(&records);
	memmove(source->expanded.at, records.data + records.pos, source->expanded.len);
	return NULL;
}

static struct error *expand(struct stream *stream, struct source *source, struct perf_record record)
{
	struct cursor block =
		record.type == RECORD_COMPRESSED ? record.body : cursor_block(&record.body);
	ZSTD_inBuffer from = { block.data, block.size, 0 };
	ZSTD_outBuffer to;
	size_t total = 0;

	if (!source->decoder)
		source->decoder = ZSTD_createDCtx();
	do {
		if (!source->decoder || !vec_reserve(&source->expanded, EXPAND_STEP))
			return error_nomem();
		to = (ZSTD_outBuffer){ source->expanded.at + source->expanded.len, EXPAND_STEP, 0 };
		if (block.overrun ||
		    ZSTD_isError(ZSTD_decompressStream(source->decoder, &to, &from)))
			return perf_corrupt(place_in(source), "its compressed data is corrupt");
		total += to.pos;
		if (total > MAX_EXPANDED)
			return perf_corrupt(place_in(source),
					    "one record expands past the limit of 256 MiB");
		source->expanded.len += to.pos;
		TRY(take_expanded(stream, source));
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

static struct error *read_record(struct stream *stream, struct source *source)
{
	struct input *input = source->input;
	struct cursor ahead = input_peek(input, MAX_RECORD), sized = cursor_at(&ahead, 6);
	bool has_end = source->end != UINT64_MAX, *cut = &stream->header->cut;
	struct perf_record record;

	if (input->offset >= source->end) {
		source->finished = true;
	} else if (!perf_record_next(&ahead, &record)) {
		if (cursor_u16(&sized) < sizeof(struct perf_event_header) && !sized.overrun &&
		    has_end)
			return perf_corrupt(place_in(source), "a record has an impossible size");
		*cut |= ahead.size || has_end;
		source->finished = true;
	} else {
		if (record.type == RECORD_COMPRESSED || record.type == RECORD_COMPRESSED_PADDED)
			TRY(expand(stream, source, record));
		else
			TRY(take_record(stream, source, &record));
		*cut |= !input_skip(input, ahead.pos + trailer_of(record));
	}
	*cut |= source->finished && source->expanded.len;
	return source->finished ? input_check(input) : NULL;
}

static void close_folder(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

static struct error *open_part(struct stream *stream, const char *name)
{
	size_t size = strlen(stream->header->folder) + strlen(name) + 1;
	struct part *part = calloc(1, sizeof(*part) + size);

	if (!part || !vec_push(&stream->parts, part)) {
		free(part);
		return error_nomem();
	}
	snprintf(part->path, size, "%s%s", stream->header->folder, name);
	part->source = (struct source){ .input = &part->input, .end = UINT64_MAX };
	return input_open(&part->input, part->path);
}

/* They are numbered from 0, so their count tells their names. */
static struct error *open_parts(struct stream *stream)
{
	const char *path = stream->header->folder, prefix[] = PERF_FOLDER_FILE ".";
	scoped(close_folder) DIR *folder = *path ? opendir(path) : NULL;
	char name[sizeof(prefix) + 20];
	uint64_t count = 0, number;

	if (*path && !folder)
		return error_hint(error_os(errno, "list %s", path),
				  "run as its owner, or with sudo");
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		count += starts_with(entry->d_name, prefix) &&
			 parse_number(entry->d_name + strlen(prefix), UINT32_MAX, &number);
	if (!count)
		return error_new("%s is only the head of a recording made with --threads; give the "
				 "whole folder that perf wrote",
				 stream->whole.input->name);
	for (number = 0; number < count; number++) {
		snprintf(name, sizeof(name), "%s%" PRIu64, prefix, number);
		TRY(open_part(stream, name));
	}
	return NULL;
}

/* The part that is furthest behind, or NULL when all are finished. */
static struct source *last_part(const struct stream *stream)
{
	struct source *last = NULL;

	vec_each(part, &stream->parts)
		if (!(*part)->source.finished && (!last || (*part)->source.newest < last->newest))
			last = &(*part)->source;
	return last;
}

/* Parts have no rounds. But each is in order of time, so the one furthest behind tells the same. */
static struct error *read_parts(struct stream *stream)
{
	size_t turns = 0;

	for (struct source *source; (source = last_part(stream));) {
		size_t before;

		if (++turns % stream->parts.len == 0)
			TRY(end_round(stream, source->newest));
		before = stream->bytes.len;
		while (!source->finished && stream->bytes.len - before < PART_STEP)
			TRY(read_record(stream, source));
	}
	return NULL;
}

struct error *perf_stream_read(struct input *input, struct perf_header *header,
			       perf_record_fn *deliver, void *context)
{
	scoped(stream_free) struct stream stream = { .whole = { input, .end = header->data_end },
						     .header = header,
						     .deliver = deliver,
						     .context = context };

	if (header->in_parts)
		TRY(open_parts(&stream));
	while (!stream.whole.finished)
		TRY(read_record(&stream, &stream.whole));
	TRY(read_parts(&stream));
	return flush(&stream, UINT64_MAX);
}
