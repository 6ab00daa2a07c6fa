/* Writes pprof's gzipped protobuf, with only what the samples use. */
#include "format/pprof.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/text.h"
#include "format/format.h"
#include "profile/merge.h"
#include "profile/slices.h"
#include "profile/units.h"

#define FLUSH_AT (256 * KIB)
#define GZIP_WRAPPED (16 + MAX_WBITS)
#define ZIP_LEVEL 3

struct mapping_use {
	uint32_t id;
	uint32_t locations;
	bool has_lines;
};

/* The arrays give the id in the file, or 0 for what is not there yet. */
struct writer {
	FILE *out;
	const struct profile *profile;
	const char *events_type; /* of the column before the weights, or NULL */
	z_stream zip;
	struct buffer pending, message, part, text;
	struct dict strings;
	uint32_t *string_ids, *functions, *locations;
	struct mapping_use *mappings;
	uint32_t function_count, mapping_count;
	u32_vec used; /* the locations, in the order of their ids in the file */
};

static void writer_free(struct writer *writer)
{
	deflateEnd(&writer->zip);
	vec_free(&writer->pending);
	vec_free(&writer->message);
	vec_free(&writer->part);
	vec_free(&writer->text);
	dict_free(&writer->strings);
	free(writer->string_ids);
	free(writer->functions);
	free(writer->locations);
	free(writer->mappings);
	vec_free(&writer->used);
}

static void flush(struct writer *writer, int how)
{
	uint8_t zipped[64 * KIB];

	writer->zip.next_in = (const uint8_t *)writer->pending.at;
	writer->zip.avail_in = writer->pending.len;
	do {
		writer->zip.next_out = zipped;
		writer->zip.avail_out = sizeof(zipped);
		writer->pending.failed |= deflate(&writer->zip, how) == Z_STREAM_ERROR;
		fwrite(zipped, 1, sizeof(zipped) - writer->zip.avail_out, writer->out);
	} while (!writer->zip.avail_out);
	writer->pending.len = 0;
}

static void end_message(struct writer *writer, uint64_t field)
{
	protobuf_message(&writer->pending, field, &writer->message);
	if (writer->pending.len >= FLUSH_AT)
		flush(writer, Z_NO_FLUSH);
}

/* Consumers refuse strings that are not UTF-8. */
static uint32_t text_id(struct writer *writer, const char *text)
{
	writer->text.len = 0;
	text_clean(&writer->text, text);
	return dict_add(&writer->strings, writer->text.at, writer->text.len);
}

static uint32_t string_id(struct writer *writer, uint32_t id)
{
	if (id && !writer->string_ids[id])
		writer->string_ids[id] = text_id(writer, profile_string(writer->profile, id));
	return writer->string_ids[id];
}

static void put_type(struct writer *writer, uint64_t field, const char *name, const char *unit)
{
	protobuf_number(&writer->message, TYPE_NAME, text_id(writer, name));
	protobuf_number(&writer->message, TYPE_UNIT, text_id(writer, unit));
	end_message(writer, field);
}

static const char *events_type_of(const struct profile *profile)
{
	const char *type = profile_string(profile, profile->type);

	if (!unit_of(profile) || profile_unit_is(profile, "count") ||
	    (profile->imported && !profile_total(profile).events))
		return NULL;
	if (!profile_is_heap(profile))
		return HITS_TYPE;
	return starts_with(type, "alloc") ? "alloc_objects" : "inuse_objects";
}

static void put_figure(struct writer *writer, const char *comment, uint64_t figure)
{
	char text[64];

	snprintf(text, sizeof(text), "%s%" PRIu64, comment, figure);
	if (figure)
		protobuf_number(&writer->pending, PROFILE_COMMENT, text_id(writer, text));
}

static void put_header(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	const char *type = profile_string(profile, profile->type),
		   *unit = profile_string(profile, profile->unit);

	text_id(writer, "");
	if (!profile->unsampled)
		put_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
	if (writer->events_type)
		put_type(writer, PROFILE_SAMPLE_TYPE, writer->events_type, "count");
	if (!profile_is_bare(profile))
		put_type(writer, PROFILE_SAMPLE_TYPE, type, unit);
	/* As in Go's own, or pprof and Pyroscope would take it for another kind of profile. */
	if (profile_is_heap(profile))
		put_type(writer, PROFILE_PERIOD_TYPE, "space", "bytes");
	else
		put_type(writer, PROFILE_PERIOD_TYPE, type,
			 profile_is_bare(profile) ? "count" : unit);
	protobuf_number(&writer->pending, PROFILE_IS_COUNTED,
			profile->unsampled && !profile->imported);
	protobuf_number(&writer->pending, PROFILE_PERIOD, profile->period);
	protobuf_number(&writer->pending, PROFILE_TIME, profile->start_ns);
	protobuf_number(&writer->pending, PROFILE_DURATION, profile->duration_ns);
	vec_each(comment, &profile->comments)
		protobuf_number(&writer->pending, PROFILE_COMMENT, string_id(writer, *comment));
	put_figure(writer, LOST_COMMENT, profile->lost);
	put_figure(writer, SLICES_COMMENT, profile->slice_ns / MILLISECOND);
}

static void put_chance(struct writer *writer, const struct amount *amount)
{
	bool waits = profile_is_waits(writer->profile);
	uint64_t bits;

	if (!writer->profile->unsampled || (waits && writer->profile->imported))
		return;
	memcpy(&bits, &amount->squares, sizeof(bits));
	protobuf_number(&writer->message, SAMPLE_TAKEN, waits ? amount->events : amount->count);
	protobuf_number(&writer->message, SAMPLE_SQUARES, bits);
}

/* The time is a number with a unit, so that pprof can select a range of it. */
static void put_label(struct writer *writer, const struct profile_label *label)
{
	const struct profile *profile = writer->profile;
	uint64_t offset;

	protobuf_number(&writer->part, LABEL_KEY, string_id(writer, label->key));
	if (profile->slice_ns && !strcmp(profile_string(profile, label->key), OFFSET_LABEL) &&
	    parse_number(profile_string(profile, label->value), INT64_MAX, &offset)) {
		protobuf_number(&writer->part, LABEL_NUMBER, offset);
		protobuf_number(&writer->part, LABEL_UNIT, text_id(writer, "milliseconds"));
	} else {
		protobuf_number(&writer->part, LABEL_TEXT, string_id(writer, label->value));
	}
	protobuf_message(&writer->message, SAMPLE_LABEL, &writer->part);
}

static void put_sample(struct writer *writer, uint32_t id)
{
	const struct profile *profile = writer->profile;
	const struct profile_sample *sample = profile_sample(profile, id);
	const struct amount *amount = profile_amount(profile, id);
	size_t depth, count;
	const uint32_t *stack = profile_stack(profile, sample->stack, &depth);
	const struct profile_label *label = profile_labels(profile, sample->labels, &count);

	for (; depth--; stack++) {
		if (!writer->locations[*stack]) {
			writer->pending.failed |= !vec_push(&writer->used, *stack);
			writer->locations[*stack] = writer->used.len;
		}
		buffer_uleb(&writer->part, writer->locations[*stack]);
	}
	protobuf_message(&writer->message, SAMPLE_LOCATION, &writer->part);
	if (!profile->unsampled)
		buffer_uleb(&writer->part, amount->count);
	if (writer->events_type)
		buffer_uleb(&writer->part, amount->events);
	if (!profile_is_bare(profile))
		buffer_uleb(&writer->part, amount->weight);
	protobuf_message(&writer->message, SAMPLE_VALUE, &writer->part);
	while (count--)
		put_label(writer, label++);
	put_chance(writer, amount);
	end_message(writer, PROFILE_SAMPLE);
}

static void put_mapping(struct writer *writer, uint32_t id)
{
	const struct profile_object *object = profile_object(writer->profile, id);
	struct mapping_use *use = &writer->mappings[id];
	struct buffer *message = &writer->message;

	if (!id || !use->locations || use->id)
		return;
	use->id = ++writer->mapping_count;
	protobuf_number(message, MAPPING_ID, use->id);
	protobuf_number(message, MAPPING_LIMIT,
			object->by_offset ? LIMIT_OF_OFFSETS : LIMIT_OF_OWN_ADDRESSES);
	protobuf_number(message, MAPPING_PATH, string_id(writer, object->path));
	protobuf_number(message, MAPPING_BUILD_ID, string_id(writer, object->build_id));
	protobuf_number(message, MAPPING_HAS_FUNCTIONS, true);
	for (int field = MAPPING_HAS_FILES; field <= MAPPING_HAS_INLINE; field++)
		protobuf_number(message, field, use->has_lines);
	end_message(writer, PROFILE_MAPPING);
}

/* pprof takes the first for the main program: the one with most locations that is no library. */
static void put_mappings(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	uint32_t first = 0;

	for (uint32_t id = 0; id < dict_count(&profile->locations); id++) {
		const struct profile_location *location = profile_location(profile, id, NULL);

		writer->mappings[location->object].locations +=
			writer->locations[id] && location->object;
		writer->mappings[location->object].has_lines |= !!location->lines->line;
	}
	for (uint32_t id = 1; id < dict_count(&profile->objects); id++) {
		const char *path = profile_object_path(profile, id);

		if (*path != '[' && !strstr(base_name(path), ".so") &&
		    writer->mappings[id].locations > writer->mappings[first].locations)
			first = id;
	}
	put_mapping(writer, first);
	for (uint32_t id = 1; id < dict_count(&profile->objects); id++)
		put_mapping(writer, id);
}

static void put_function(struct writer *writer, uint32_t id)
{
	const struct profile_function *function = profile_function(writer->profile, id);
	struct buffer *message = &writer->message;

	if (writer->functions[id])
		return;
	writer->functions[id] = ++writer->function_count;
	protobuf_number(message, FUNCTION_ID, writer->functions[id]);
	protobuf_number(message, FUNCTION_NAME, string_id(writer, function->name));
	/* Where the two are equal, pprof cuts templates and parameters from the name. */
	if (function->system_name != function->name)
		protobuf_number(message, FUNCTION_SYSTEM_NAME,
				string_id(writer, function->system_name));
	protobuf_number(message, FUNCTION_FILE, string_id(writer, function->file));
	protobuf_number(message, FUNCTION_FIRST_LINE, function->first_line);
	end_message(writer, PROFILE_FUNCTION);
}

static void put_location(struct writer *writer, uint32_t id)
{
	size_t count;
	const struct profile_location *location = profile_location(writer->profile, id, &count);

	for (size_t i = 0; i < count; i++)
		put_function(writer, location->lines[i].function);
	protobuf_number(&writer->message, LOCATION_ID, writer->locations[id]);
	protobuf_number(&writer->message, LOCATION_MAPPING, writer->mappings[location->object].id);
	protobuf_number(&writer->message, LOCATION_ADDRESS, location->address);
	protobuf_number(&writer->message, LOCATION_IS_RUNTIME, location->kind == FRAME_RUNTIME);
	for (size_t i = 0; i < count; i++) {
		protobuf_number(&writer->part, LINE_FUNCTION,
				writer->functions[location->lines[i].function]);
		protobuf_number(&writer->part, LINE_NUMBER, location->lines[i].line);
		protobuf_message(&writer->message, LOCATION_LINE, &writer->part);
	}
	end_message(writer, PROFILE_LOCATION);
}

struct error *pprof_write(FILE *out, const struct profile *profile,
			  const struct write_options *options)
{
	scoped(writer_free) struct writer writer = {
		.out = out,
		.profile = profile,
		.events_type = events_type_of(profile),
		.string_ids = calloc(dict_count(&profile->strings) + 1, sizeof(uint32_t)),
		.functions = calloc(dict_count(&profile->functions) + 1, sizeof(uint32_t)),
		.locations = calloc(dict_count(&profile->locations) + 1, sizeof(uint32_t)),
		.mappings = calloc(dict_count(&profile->objects) + 1, sizeof(struct mapping_use)),
	};

	(void)options;
	if (!writer.string_ids || !writer.functions || !writer.locations || !writer.mappings ||
	    deflateInit2(&writer.zip, ZIP_LEVEL, Z_DEFLATED, GZIP_WRAPPED, 8, Z_DEFAULT_STRATEGY) !=
		    Z_OK)
		return error_nomem();
	put_header(&writer);
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++)
		if (profile_amount(profile, id)->count)
			put_sample(&writer, id);
	put_mappings(&writer);
	/* Parca wants ids to run from 1 in the order of the file. */
	vec_each(location, &writer.used)
		put_location(&writer, *location);
	for (uint32_t id = 0; id < dict_count(&writer.strings); id++) {
		buffer_add(&writer.message, dict_key(&writer.strings, id),
			   dict_key_len(&writer.strings, id));
		end_message(&writer, PROFILE_STRING);
	}
	flush(&writer, Z_FINISH);
	return writer.pending.failed || writer.text.failed || writer.strings.failed ?
		       error_nomem() :
		       NULL;
}
