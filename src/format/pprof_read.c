/* Reads pprof's protobuf. Its messages come in any order, so each kind gets a pass of its own. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/format.h"
#include "format/pprof.h"
#include "profile/chance.h"
#include "profile/events.h"
#include "profile/slices.h"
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

struct known {
	uint32_t id;	      /* the profile's */
	uint32_t lines;	      /* of a location */
	enum frame_kind kind; /* as far as a function's name or a mapping's path tells */
	uint64_t bias;	      /* of a mapping */
};

/* What a sample says of its amount. */
struct values {
	uint64_t weight, count, partner, taken;
	double squares;
};

/* What the file's ids stand for. Most files count 1, 2, 3..., and those need no hashing. */
struct id_table {
	VEC(struct known) counted;
	struct dict others; /* to struct known */
};

/* From the first field of one number to the end of the last. */
struct extent {
	size_t start, end;
};

struct reader {
	struct profile *profile;
	struct cursor file;
	const char *trouble; /* the first, with the message that it was in */
	size_t trouble_at;

	u32_vec strings;
	VEC(struct value_type) types;
	struct value_type period_type;
	struct extent extents[PROFILE_FIELDS];
	struct id_table mappings, functions, locations;
	struct dict
		label_sets; /* a sample's labels as they are encoded, to the set's id plus one */
	size_t weights, counts; /* columns of the samples */
	size_t partners; /* the column of the weights' objects or hits, or of the objects' bytes */
	uint64_t period; /* as the file has it */
	const char *program; /* another profiler's main mapping stands for the process */

	struct buffer text;
	VEC(struct profile_line) lines;
	u32_vec stack;
	string_vec pairs;
};

static void id_table_free(struct id_table *table)
{
	vec_free(&table->counted);
	dict_free(&table->others);
}

static void reader_free(struct reader *reader)
{
	vec_free(&reader->strings);
	vec_free(&reader->types);
	id_table_free(&reader->mappings);
	id_table_free(&reader->functions);
	id_table_free(&reader->locations);
	dict_free(&reader->label_sets);
	vec_free(&reader->text);
	vec_free(&reader->lines);
	vec_free(&reader->stack);
	vec_free(&reader->pairs);
}

/* Nearly all numbers have one byte or two. */
static inline __attribute__((always_inline)) uint64_t next_varint(struct cursor *from)
{
	struct cursor ahead = *from;
	uint64_t low = cursor_u8(&ahead), high = low < 0x80 ? 0 : cursor_u8(&ahead);

	if (high >= 0x80 || ahead.overrun)
		return cursor_uleb(from);
	from->pos = ahead.pos;
	return (low & 0x7f) | high << 7;
}

/* False at the end of @message, which has overrun if it is malformed. */
static inline __attribute__((always_inline)) bool next_field(struct cursor *message,
							     struct field *field)
{
	uint64_t tag;

	if (!cursor_left(message))
		return false;
	tag = next_varint(message);
	*field = (struct field){ .number = tag >> 3, .is_bytes = (tag & 7) == WIRE_BYTES };
	if ((tag & 7) == WIRE_VARINT)
		field->value = next_varint(message);
	else if (field->is_bytes)
		field->bytes = cursor_slice(message, next_varint(message));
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

static uint32_t string_id(struct reader *reader, uint64_t index)
{
	complain(reader, index >= reader->strings.len, "a string is not in the table");
	return index < reader->strings.len ? reader->strings.at[index] : 0;
}

static const char *string_at(struct reader *reader, uint64_t index)
{
	return profile_string(reader->profile, string_id(reader, index));
}

static inline const struct known *look_up(const struct id_table *table, uint64_t id)
{
	return id - 1 < table->counted.len ? &table->counted.at[id - 1] :
					     dict_get(&table->others, &id, sizeof(id));
}

/* The value of a new id, until the next is defined; or NULL. */
static struct known *define(struct reader *reader, struct id_table *table, uint64_t id)
{
	struct known *known;

	complain(reader, !id || look_up(table, id), "an id is 0, or used twice");
	if (id - 1 != table->counted.len)
		known = dict_put(&table->others, &id, sizeof(id));
	else
		known = vec_push(&table->counted, (struct known){ 0 }) ? vec_last(&table->counted) :
									 NULL;
	reader->profile->failed |= !known;
	return known;
}

static inline const struct known *refer(struct reader *reader, const struct id_table *table,
					uint64_t id)
{
	static const struct known nothing;
	const struct known *known = look_up(table, id);

	complain(reader, !known, "an id refers to nothing");
	return known ? known : &nothing;
}

static void read_string(struct reader *reader, struct cursor bytes)
{
	complain(reader, bytes.size > MAX_LINE, "a string is longer than the limit of 16 MiB");
	complain(reader, bytes.size && !reader->strings.len, "the first string is not empty");
	reader->text.len = 0;
	while (cursor_left(&bytes) && !reader->trouble) {
		size_t len = strnlen((const char *)bytes.data + bytes.pos, cursor_left(&bytes));

		buffer_add(&reader->text, cursor_bytes(&bytes, len), len);
		if (cursor_bytes(&bytes, 1))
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
	struct known *known = define(reader, &reader->mappings, mapping.of[MAPPING_ID]);
	const char *path = string_at(reader, mapping.of[MAPPING_PATH]);
	uint64_t bias = mapping.of[MAPPING_START] - mapping.of[MAPPING_OFFSET];
	bool by_offset = bias || mapping.of[MAPPING_LIMIT] != LIMIT_OF_OWN_ADDRESSES;

	if (reader->mappings.counted.len + dict_count(&reader->mappings.others) == 1 && bias &&
	    *path != '[')
		reader->program = base_name(path);
	if (known)
		*known = (struct known){ .id = profile_add_object(
						 reader->profile, path,
						 string_at(reader, mapping.of[MAPPING_BUILD_ID]),
						 by_offset),
					 .kind = frame_kind_of("", path),
					 .bias = bias };
}

static void read_function(struct reader *reader, struct cursor message)
{
	struct numbers function = numbers_of(reader, message);
	struct known *known = define(reader, &reader->functions, function.of[FUNCTION_ID]);
	uint32_t name = string_id(reader, function.of[FUNCTION_NAME]);
	uint32_t system_name = string_id(reader, function.of[FUNCTION_SYSTEM_NAME]);

	if (!known)
		return;
	known->id = profile_add_function_by_ids(
		reader->profile,
		(struct profile_function){ name ? name : system_name,
					   system_name ? system_name : name,
					   string_id(reader, function.of[FUNCTION_FILE]),
					   function.of[FUNCTION_FIRST_LINE] });
	known->kind = frame_kind_of(profile_string(reader->profile, name ? name : system_name), "");
}

/* Gives the kind that its function's name implies. */
static enum frame_kind read_frame(struct reader *reader, struct cursor message)
{
	uint64_t function_id = 0, number = 0;
	const struct known *function;

	for (struct field field; next_field(&message, &field);) {
		function_id = field.number == LINE_FUNCTION ? field.value : function_id;
		number = field.number == LINE_NUMBER ? field.value : number;
	}
	complain(reader, message.overrun, "a field is malformed");
	function = refer(reader, &reader->functions, function_id);
	reader->profile->failed |=
		!vec_push(&reader->lines, (struct profile_line){ function->id, number });
	return function->kind;
}

static void read_location(struct reader *reader, struct cursor message)
{
	struct profile *profile = reader->profile;
	struct profile_location place = { 0 };
	uint64_t id = 0, mapping_id = 0;
	struct known *known;
	bool runtime = false;

	reader->lines.len = 0;
	for (struct field field; next_field(&message, &field) && !reader->trouble;) {
		id = field.number == LOCATION_ID ? field.value : id;
		mapping_id = field.number == LOCATION_MAPPING ? field.value : mapping_id;
		place.address = field.number == LOCATION_ADDRESS ? field.value : place.address;
		runtime |= field.number == LOCATION_IS_RUNTIME && field.value;
		if (field.number == LOCATION_LINE)
			place.kind = read_frame(reader, field.bytes);
	}
	complain(reader, message.overrun, "a field is malformed");
	known = define(reader, &reader->locations, id);
	if (mapping_id) {
		const struct known *mapping = refer(reader, &reader->mappings, mapping_id);

		place.object = mapping->id;
		place.address -= mapping->bias;
		place.kind = place.kind == FRAME_MARK ? FRAME_MARK : mapping->kind;
	}
	if (!reader->lines.len)
		profile->failed |= !vec_push(
			&reader->lines,
			(struct profile_line){
				profile_add_placeholder(profile,
							profile_object_path(profile, place.object),
							place.address, ""),
				0 });
	if (!known || reader->trouble || profile->failed)
		return;
	if (runtime)
		place.kind = FRAME_RUNTIME;
	known->id = profile_add_location(profile, &place, reader->lines.at, reader->lines.len);
	known->lines = reader->lines.len;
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
static inline bool next_number(struct reader *reader, struct field *field, uint64_t *value)
{
	if (!field->is_bytes) {
		*value = field->value;
		return field->is_bytes = true;
	}
	if (!cursor_left(&field->bytes))
		return false;
	*value = next_varint(&field->bytes);
	complain(reader, field->bytes.overrun, "a number is malformed");
	return !reader->trouble;
}

static void add_frames(struct reader *reader, struct field *field, size_t *depth)
{
	for (uint64_t id; next_number(reader, field, &id);) {
		const struct known *location = refer(reader, &reader->locations, id);

		*depth += location->lines;
		complain(reader, *depth > MAX_DEPTH,
			 "a stack is deeper than the limit of 65536 frames");
		reader->profile->failed |= !vec_push(&reader->stack, location->id);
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

/* A thread's samples all have the same labels, so each set is decoded once. */
static uint32_t read_labels(struct reader *reader, struct cursor fields)
{
	struct profile *profile = reader->profile;
	uint32_t *known = dict_put(&reader->label_sets, fields.data, fields.size);
	bool has_process = false;

	profile->failed |= !known;
	if (!known || *known)
		return known ? *known - 1 : 0;
	reader->pairs.len = 0;
	for (struct field field; !reader->trouble && next_field(&fields, &field);)
		if (field.number == SAMPLE_LABEL)
			read_label(reader, field.bytes);
	for (size_t i = 0; i < reader->pairs.len; i += 2)
		has_process |= !strcmp(reader->pairs.at[i], "process");
	if (!has_process && reader->program)
		profile->failed |= !vec_push(&reader->pairs, "process") ||
				   !vec_push(&reader->pairs, reader->program);
	*known = profile_add_labels(profile, reader->pairs.at, reader->pairs.len) + 1;
	return *known - 1;
}

static void extend(struct extent *extent, size_t start, size_t end)
{
	*extent = (struct extent){ extent->end ? extent->start : start, end };
}

static void read_sample(struct reader *reader, struct cursor message)
{
	struct profile *profile = reader->profile;
	struct values values = { 0 };
	struct amount amount;
	size_t column = 0, depth = 0, start = 0;
	struct extent labels = { 0 };
	struct cursor fields;
	uint64_t value;

	reader->stack.len = 0;
	for (struct field field; !reader->trouble && next_field(&message, &field);
	     start = message.pos) {
		if (field.number == SAMPLE_LOCATION)
			add_frames(reader, &field, &depth);
		if (field.number == SAMPLE_LABEL)
			extend(&labels, start, message.pos);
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
	fields = cursor_at(&message, labels.start);
	profile_add_sample(profile, profile_add_stack(profile, reader->stack.at, reader->stack.len),
			   read_labels(reader, cursor_slice(&fields, labels.end - labels.start)),
			   amount);
}

/* Finds where each kind of message lies, and gives the outermost numbers. */
static struct numbers survey(struct reader *reader)
{
	struct cursor file = reader->file;
	struct numbers header = { 0 };

	for (struct field field; next_field(&file, &field); reader->trouble_at = file.pos) {
		if (field.number >= PROFILE_FIELDS)
			continue;
		header.of[field.number] = field.value;
		extend(&reader->extents[field.number], reader->trouble_at, file.pos);
	}
	complain(reader, file.overrun, "a field is malformed or cut short");
	return header;
}

/* A part of the file that has all fields of that number, at their own positions. */
static struct cursor fields_of(const struct reader *reader, uint64_t number)
{
	struct cursor part = reader->file;

	if (number >= PROFILE_FIELDS)
		return part;
	part = cursor_slice(&part, reader->extents[number].end);
	return cursor_at(&part, reader->extents[number].start);
}

static void each(struct reader *reader, uint64_t number,
		 void (*read)(struct reader *reader, struct cursor message))
{
	struct cursor file = fields_of(reader, number);

	while (cursor_left(&file) && !reader->trouble && !reader->profile->failed) {
		struct field field;

		reader->trouble_at = file.pos;
		if (next_field(&file, &field) && field.number == number)
			read(reader, field.bytes);
	}
}

/* Gives the length of the slices, or 0. */
static uint64_t read_comments(struct reader *reader)
{
	struct cursor file = fields_of(reader, PROFILE_COMMENT);
	uint64_t index, figure, slice = 0;

	for (struct field field; next_field(&file, &field);) {
		while (field.number == PROFILE_COMMENT && next_number(reader, &field, &index)) {
			const char *comment = string_at(reader, index);

			if (starts_with(comment, LOST_COMMENT) &&
			    parse_number(comment + strlen(LOST_COMMENT), INT64_MAX, &figure))
				reader->profile->lost += figure;
			else if (starts_with(comment, SLICES_COMMENT) &&
				 parse_number(comment + strlen(SLICES_COMMENT), 1000, &figure))
				slice = figure * MILLISECOND;
			else
				profile_add_comment(reader->profile, comment);
		}
	}
	return slice;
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
	struct numbers header = survey(reader);
	uint64_t slice;

	each(reader, PROFILE_STRING, read_string);
	each(reader, PROFILE_SAMPLE_TYPE, read_sample_type);
	each(reader, PROFILE_PERIOD_TYPE, read_period_type);
	complain(reader, !reader->types.len, "it has no sample types");
	if (reader->trouble || profile->failed)
		return NULL;
	TRY(choose_columns(reader, &header, input, wanted));
	profile->start_ns = header.of[PROFILE_TIME] <= INT64_MAX ? header.of[PROFILE_TIME] : 0;
	profile->duration_ns =
		header.of[PROFILE_DURATION] <= INT64_MAX ? header.of[PROFILE_DURATION] : 0;
	slice = read_comments(reader);
	each(reader, PROFILE_MAPPING, read_mapping);
	each(reader, PROFILE_FUNCTION, read_function);
	each(reader, PROFILE_LOCATION, read_location);
	each(reader, PROFILE_SAMPLE, read_sample);
	slices_adopt(profile, slice);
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
						     .mappings.others = DICT_OF(struct known),
						     .functions.others = DICT_OF(struct known),
						     .locations.others = DICT_OF(struct known),
						     .label_sets = DICT_OF(uint32_t) };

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
