/* Reads pprof's protobuf. Its messages come in any order, so each kind gets a pass of its own. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/format.h"
#include "format/pprof.h"
#include "profile/chance.h"
#include "profile/events.h"
#include "profile/units.h"

#define MAX_PPROF (1024 * MIB)
#define MAX_LABELS 1024
#define NO_COLUMN SIZE_MAX

struct field {
	uint64_t number, value;
	struct cursor bytes;
	bool is_bytes;
};

/* The numbers of a message by field; the last of each counts. */
struct numbers {
	uint64_t of[PROFILE_FIELDS];
};

struct value_type {
	const char *name, *unit;
};

struct known_mapping {
	uint32_t object;
	uint64_t bias;
};

/* What a sample says of its amount. */
struct values {
	uint64_t weight, count, partner, taken;
	double squares;
};

struct reader {
	struct profile *profile;
	struct cursor file;
	const char *trouble; /* the first, with the message that it was in */
	size_t trouble_at;

	u32_vec strings;
	VEC(struct value_type) types;
	struct value_type period_type;
	struct dict mappings, functions, locations; /* by the file's ids */
	size_t weights, counts;			    /* columns of the samples */
	size_t partners; /* the column of the weights' objects or hits, or of the objects' bytes */
	uint64_t period; /* as the file has it */
	const char *program; /* another profiler's main mapping stands for the process */

	struct buffer text;
	VEC(struct profile_line) lines;
	u32_vec stack;
	string_vec pairs;
};

static void reader_free(struct reader *reader)
{
	vec_free(&reader->strings);
	vec_free(&reader->types);
	dict_free(&reader->mappings);
	dict_free(&reader->functions);
	dict_free(&reader->locations);
	vec_free(&reader->text);
	vec_free(&reader->lines);
	vec_free(&reader->stack);
	vec_free(&reader->pairs);
}

/* False at the end of @message, which has overrun if it is malformed. */
static bool next_field(struct cursor *message, struct field *field)
{
	uint64_t tag;

	if (!cursor_left(message))
		return false;
	tag = cursor_uleb(message);
	*field = (struct field){ .number = tag >> 3, .is_bytes = (tag & 7) == WIRE_BYTES };
	if ((tag & 7) == WIRE_VARINT)
		field->value = cursor_uleb(message);
	else if (field->is_bytes)
		field->bytes = cursor_slice(message, cursor_uleb(message));
	else if ((tag & 7) == WIRE_64 || (tag & 7) == WIRE_32)
		field->value = cursor_uint(message, (tag & 7) == WIRE_64 ? 8 : 4);
	else
		cursor_fail(message);
	if (!field->number)
		cursor_fail(message);
	return !message->overrun;
}

static void complain(struct reader *reader, bool wrong, const char *trouble)
{
	if (wrong && !reader->trouble)
		reader->trouble = trouble;
}

static struct numbers numbers_of(struct reader *reader, struct cursor message)
{
	struct numbers numbers = { 0 };

	for (struct field field; next_field(&message, &field);)
		if (field.number < PROFILE_FIELDS)
			numbers.of[field.number] = field.value;
	complain(reader, message.overrun, "a field is malformed");
	return numbers;
}

static const char *string_at(struct reader *reader, uint64_t index)
{
	complain(reader, index >= reader->strings.len, "a string is not in the table");
	return index < reader->strings.len ?
		       profile_string(reader->profile, reader->strings.at[index]) :
		       "";
}

/* The value of a new id, or NULL. */
static void *define(struct reader *reader, struct dict *table, uint64_t id)
{
	complain(reader, !id || dict_get(table, &id, sizeof(id)), "an id is 0, or used twice");
	reader->profile->failed |= !dict_put(table, &id, sizeof(id));
	return dict_get(table, &id, sizeof(id));
}

static const void *refer(struct reader *reader, const struct dict *table, uint64_t id)
{
	static const struct known_mapping nothing;
	const void *value = dict_get(table, &id, sizeof(id));

	complain(reader, !value, "an id refers to nothing");
	return value ? value : &nothing;
}

static void read_string(struct reader *reader, struct cursor bytes)
{
	complain(reader, bytes.size > MAX_LINE, "a string is longer than the limit of 16 MiB");
	complain(reader, bytes.size && !reader->strings.len, "the first string is not empty");
	reader->text.len = 0;
	while (cursor_left(&bytes) && !reader->trouble) {
		char byte = (char)cursor_u8(&bytes);

		if (byte)
			buffer_byte(&reader->text, byte);
		else
			buffer_text(&reader->text, "\\x00");
	}
	reader->profile->failed |=
		!vec_push(&reader->strings,
			  profile_add_string(reader->profile, buffer_string(&reader->text))) ||
		reader->text.failed;
}

static struct value_type type_of(struct reader *reader, struct cursor message)
{
	struct numbers type = numbers_of(reader, message);

	return (struct value_type){ string_at(reader, type.of[TYPE_NAME]),
				    string_at(reader, type.of[TYPE_UNIT]) };
}

static void read_sample_type(struct reader *reader, struct cursor message)
{
	reader->profile->failed |= !vec_push(&reader->types, type_of(reader, message));
}

static void read_period_type(struct reader *reader, struct cursor message)
{
	reader->period_type = type_of(reader, message);
}

static void read_mapping(struct reader *reader, struct cursor message)
{
	struct numbers mapping = numbers_of(reader, message);
	struct known_mapping *known = define(reader, &reader->mappings, mapping.of[MAPPING_ID]);
	const char *path = string_at(reader, mapping.of[MAPPING_PATH]);
	uint64_t bias = mapping.of[MAPPING_START] - mapping.of[MAPPING_OFFSET];
	bool by_offset = bias || mapping.of[MAPPING_LIMIT] != LIMIT_OF_OWN_ADDRESSES;

	if (dict_count(&reader->mappings) == 1 && bias && *path != '[')
		reader->program = base_name(path);
	if (known)
		*known = (struct known_mapping){
			profile_add_object(reader->profile, path,
					   string_at(reader, mapping.of[MAPPING_BUILD_ID]),
					   by_offset),
			bias
		};
}

static void read_function(struct reader *reader, struct cursor message)
{
	struct numbers function = numbers_of(reader, message);
	uint32_t *known = define(reader, &reader->functions, function.of[FUNCTION_ID]);
	const char *name = string_at(reader, function.of[FUNCTION_NAME]);
	const char *system_name = string_at(reader, function.of[FUNCTION_SYSTEM_NAME]);

	if (known)
		*known = profile_add_function(reader->profile, *name ? name : system_name,
					      *system_name ? system_name : name,
					      string_at(reader, function.of[FUNCTION_FILE]),
					      function.of[FUNCTION_FIRST_LINE]);
}

static void read_location(struct reader *reader, struct cursor message)
{
	struct profile *profile = reader->profile;
	struct numbers location = numbers_of(reader, message);
	uint32_t *known = define(reader, &reader->locations, location.of[LOCATION_ID]);
	struct profile_location place = { .address = location.of[LOCATION_ADDRESS] };
	bool runtime = false;
	const char *path;

	if (location.of[LOCATION_MAPPING]) {
		const struct known_mapping *mapping =
			refer(reader, &reader->mappings, location.of[LOCATION_MAPPING]);

		place.object = mapping->object;
		place.address -= mapping->bias;
	}
	path = profile_object_path(profile, place.object);
	reader->lines.len = 0;
	for (struct field field; next_field(&message, &field) && !reader->trouble;) {
		struct numbers line;
		const uint32_t *function;

		runtime |= field.number == LOCATION_IS_RUNTIME && field.value;
		if (field.number != LOCATION_LINE)
			continue;
		line = numbers_of(reader, field.bytes);
		function = refer(reader, &reader->functions, line.of[LINE_FUNCTION]);
		profile->failed |= !vec_push(
			&reader->lines, (struct profile_line){ *function, line.of[LINE_NUMBER] });
	}
	if (!reader->lines.len)
		profile->failed |= !vec_push(
			&reader->lines,
			(struct profile_line){
				profile_add_placeholder(profile, path, place.address, ""), 0 });
	if (!known || reader->trouble || profile->failed)
		return;
	place.kind = frame_kind_of(
		profile_function_name(profile, vec_last(&reader->lines)->function), path);
	if (runtime)
		place.kind = FRAME_RUNTIME;
	*known = profile_add_location(profile, &place, reader->lines.at, reader->lines.len);
}

static void read_label(struct reader *reader, struct cursor message)
{
	struct profile *profile = reader->profile;
	struct numbers label = numbers_of(reader, message);
	const char *value = string_at(reader, label.of[LABEL_TEXT]);
	char number[24];

	if (!label.of[LABEL_TEXT] && (label.of[LABEL_NUMBER] || label.of[LABEL_UNIT])) {
		snprintf(number, sizeof(number), "%" PRId64, (int64_t)label.of[LABEL_NUMBER]);
		value = profile_string(profile, profile_add_string(profile, number));
	}
	complain(reader, reader->pairs.len >= 2 * MAX_LABELS,
		 "a sample has more than the limit of 1024 labels");
	profile->failed |= !vec_push(&reader->pairs, string_at(reader, label.of[LABEL_KEY])) ||
			   !vec_push(&reader->pairs, value);
}

/* A repeated number comes packed, or in a field of its own. */
static bool next_number(struct reader *reader, struct field *field, uint64_t *value)
{
	if (!field->is_bytes) {
		*value = field->value;
		return field->is_bytes = true;
	}
	if (!cursor_left(&field->bytes))
		return false;
	*value = cursor_uleb(&field->bytes);
	complain(reader, field->bytes.overrun, "a number is malformed");
	return !reader->trouble;
}

static void add_frames(struct reader *reader, struct field *field, size_t *depth)
{
	for (uint64_t id; next_number(reader, field, &id);) {
		uint32_t location = *(const uint32_t *)refer(reader, &reader->locations, id);
		size_t lines = 0;

		if (!reader->trouble)
			profile_location(reader->profile, location, &lines);
		*depth += lines;
		complain(reader, *depth > MAX_DEPTH,
			 "a stack is deeper than the limit of 65536 frames");
		reader->profile->failed |= !vec_push(&reader->stack, location);
	}
}

static struct amount unsampled_amount(const struct reader *reader, struct values values)
{
	const struct profile *profile = reader->profile;
	bool of_events = profile_unit_is(profile, "count");
	double weight = (double)values.weight;
	struct amount amount = { values.taken, values.weight,
				 of_events ? values.weight : values.partner, 0 };

	/* The squares are those of the last column. */
	if (reader->weights + 1 == reader->types.len && values.squares > 0)
		amount.squares = fmin(values.squares, weight * weight);
	if (profile_is_waits(profile))
		return (struct amount){ values.weight, values.weight, values.taken,
					amount.squares };
	if (!amount.count && amount.weight && amount.events && profile_is_heap(profile)) {
		amount.count = heap_samples(
			amount.events, of_events ? values.partner : values.weight, reader->period);
		/* Go gives each size of object a sample of its own. */
		amount.squares = weight * weight / (double)amount.count;
	}
	if (!amount.count && amount.weight)
		amount.count = MAX(amount.events, 1);
	if (profile->imported && !profile_is_heap(profile))
		amount.events = 0;
	return amount;
}

/* With a count of 0 if the sample is to be left out. */
static struct amount amount_of(const struct reader *reader, struct values values)
{
	uint64_t period = reader->profile->period;

	if (reader->profile->unsampled)
		return unsampled_amount(reader, values);
	if (!values.count)
		values.count = MAX((values.weight + period / 2) / period, 1);
	return (struct amount){ .count = values.weight ? values.count : 0,
				.weight = values.weight };
}

static void read_sample(struct reader *reader, struct cursor message)
{
	struct profile *profile = reader->profile;
	struct values values = { 0 };
	struct amount amount;
	size_t column = 0, depth = 0;
	bool has_process = false;
	uint64_t value;

	reader->stack.len = reader->pairs.len = 0;
	for (struct field field; !reader->trouble && next_field(&message, &field);) {
		if (field.number == SAMPLE_LOCATION)
			add_frames(reader, &field, &depth);
		if (field.number == SAMPLE_LABEL)
			read_label(reader, field.bytes);
		if (field.number == SAMPLE_TAKEN)
			values.taken = field.value;
		if (field.number == SAMPLE_SQUARES)
			memcpy(&values.squares, &field.value, sizeof(values.squares));
		for (; field.number == SAMPLE_VALUE && next_number(reader, &field, &value);
		     column++) {
			values.weight = column == reader->weights ? value : values.weight;
			values.count = column == reader->counts ? value : values.count;
			values.partner = column == reader->partners ? value : values.partner;
		}
	}
	complain(reader, message.overrun, "a field is malformed");
	complain(reader, column != reader->types.len,
		 "a sample does not have one value for each type");
	complain(reader, (values.count | values.weight | values.partner | values.taken) > INT64_MAX,
		 "a value is negative, as in a difference of profiles");
	amount = amount_of(reader, values);
	if (reader->trouble || !amount.count)
		return;
	for (size_t i = 0; i < reader->pairs.len; i += 2)
		has_process |= !strcmp(reader->pairs.at[i], "process");
	if (!has_process && reader->program)
		profile->failed |= !vec_push(&reader->pairs, "process") ||
				   !vec_push(&reader->pairs, reader->program);
	profile_add_sample(profile, profile_add_stack(profile, reader->stack.at, reader->stack.len),
			   profile_add_labels(profile, reader->pairs.at, reader->pairs.len),
			   amount);
}

static void each(struct reader *reader, uint64_t number,
		 void (*read)(struct reader *reader, struct cursor message))
{
	struct cursor file = reader->file;

	while (cursor_left(&file) && !reader->trouble && !reader->profile->failed) {
		struct field field;

		reader->trouble_at = file.pos;
		if (!next_field(&file, &field))
			complain(reader, true, "a field is malformed or cut short");
		else if (field.number == number)
			read(reader, field.bytes);
	}
}

static void read_comments(struct reader *reader)
{
	struct cursor file = reader->file;
	uint64_t index, lost;

	for (struct field field; next_field(&file, &field);) {
		while (field.number == PROFILE_COMMENT && next_number(reader, &field, &index)) {
			const char *comment = string_at(reader, index);

			if (starts_with(comment, LOST_COMMENT) &&
			    parse_number(comment + strlen(LOST_COMMENT), INT64_MAX, &lost))
				reader->profile->lost += lost;
			else
				profile_add_comment(reader->profile, comment);
		}
	}
}

static size_t column_named(const struct reader *reader, const char *name)
{
	vec_each(type, &reader->types)
		if (!strcmp(type->name, name))
			return type - reader->types.at;
	return NO_COLUMN;
}

/* A column of counts comes before that of their weights, in Go's profiles and in ours. */
static size_t partner_column(const struct reader *reader)
{
	size_t own = reader->weights;

	if (profile_unit_is(reader->profile, "count"))
		return profile_is_heap(reader->profile) ? own + 1 : NO_COLUMN;
	return own && !strcmp(reader->types.at[own - 1].unit, "count") ? own - 1 : NO_COLUMN;
}

static void read_is_counted(struct reader *reader, struct cursor nothing)
{
	(void)nothing;
	reader->profile->imported = false;
}

static struct error *choose_columns(struct reader *reader, const struct numbers *header,
				    const char *input, const char *wanted)
{
	struct profile *profile = reader->profile;
	autovec struct buffer list = { 0 };
	struct value_type chosen;
	char type[128];
	bool periodic;

	event_type_name(wanted ? wanted : "", type, sizeof(type));
	reader->counts = column_named(reader, "samples");
	reader->partners = NO_COLUMN;
	reader->weights = column_named(
		reader, wanted ? wanted : string_at(reader, header->of[PROFILE_DEFAULT_TYPE]));
	if (reader->weights == NO_COLUMN && wanted)
		reader->weights = column_named(reader, type);
	if (reader->weights == NO_COLUMN && wanted) {
		vec_each(other, &reader->types)
			buffer_printf(&list, "%s%.200s", list.len ? ", " : "", other->name);
		return error_new("%s has no sample type '%.60s'; choose from %.400s", input, wanted,
				 buffer_string(&list));
	}
	if (reader->weights == NO_COLUMN)
		reader->weights = reader->types.len - 1;
	if (reader->weights == reader->counts)
		return NULL;
	chosen = reader->types.at[reader->weights];
	profile_set_unit(profile, chosen.name, chosen.unit);
	periodic = reader->period_type.unit == chosen.unit &&
		   header->of[PROFILE_PERIOD] - 1 < INT64_MAX;
	profile->unsampled =
		reader->counts == NO_COLUMN && !(periodic && !strcmp(chosen.unit, "nanoseconds") &&
						 header->of[PROFILE_PERIOD] > 1);
	if (periodic && !profile->unsampled)
		profile->period = header->of[PROFILE_PERIOD];
	if (!profile->unsampled)
		return NULL;
	reader->partners = partner_column(reader);
	reader->period = header->of[PROFILE_PERIOD];
	profile->imported = true;
	each(reader, PROFILE_IS_COUNTED, read_is_counted);
	return NULL;
}

static struct error *read_messages(struct reader *reader, const char *input, const char *wanted)
{
	struct profile *profile = reader->profile;
	struct numbers header;

	each(reader, PROFILE_STRING, read_string);
	each(reader, PROFILE_SAMPLE_TYPE, read_sample_type);
	each(reader, PROFILE_PERIOD_TYPE, read_period_type);
	complain(reader, !reader->types.len, "it has no sample types");
	header = numbers_of(reader, reader->file);
	if (reader->trouble || profile->failed)
		return NULL;
	TRY(choose_columns(reader, &header, input, wanted));
	profile->start_ns = header.of[PROFILE_TIME] <= INT64_MAX ? header.of[PROFILE_TIME] : 0;
	profile->duration_ns =
		header.of[PROFILE_DURATION] <= INT64_MAX ? header.of[PROFILE_DURATION] : 0;
	read_comments(reader);
	each(reader, PROFILE_MAPPING, read_mapping);
	each(reader, PROFILE_FUNCTION, read_function);
	each(reader, PROFILE_LOCATION, read_location);
	each(reader, PROFILE_SAMPLE, read_sample);
	if (profile->period == 1 && !profile->failed)
		profile_take_mean_period(profile);
	else if (reader->counts != NO_COLUMN && !profile->failed)
		profile_check_period(profile);
	return NULL;
}

struct error *pprof_read(struct input *input, const struct read_options *options,
			 struct profile *profile)
{
	scoped(reader_free) struct reader reader = { .profile = profile,
						     .file = input_peek(input, MAX_PPROF + 1),
						     .mappings = DICT_OF(struct known_mapping),
						     .functions = DICT_OF(uint32_t),
						     .locations = DICT_OF(uint32_t) };

	TRY(input_check(input));
	if (reader.file.size > MAX_PPROF)
		return error_new("%s is larger than the limit of 1 GiB for pprof; split it",
				 input->name);
	TRY(read_messages(&reader, input->name, options->event));
	TRY(profile_check(profile));
	if (!reader.trouble)
		return NULL;
	return error_new(
		"%s: at byte %zu of its pprof data, %s; get the profile again from what wrote it",
		input->name, reader.trouble_at, reader.trouble);
}

/* Lengths and small numbers are control bytes, which text does not begin with so many of. */
bool pprof_detect(struct cursor head)
{
	uint8_t tag = cursor_u8(&head);
	size_t controls = 0;

	for (size_t i = 0; i < 256 && cursor_left(&head); i++) {
		uint8_t byte = cursor_u8(&head);

		controls += byte && (byte < '\t' || (byte > '\r' && byte < 0x1a));
	}
	return controls > 2 && tag >> 3 && tag >> 3 < PROFILE_FIELDS &&
	       ((tag & 7) == WIRE_VARINT || (tag & 7) == WIRE_BYTES);
}
