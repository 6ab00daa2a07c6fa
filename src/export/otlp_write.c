#include "export/otlp_write.h"

#include <ctype.h>

#include "base/text.h"
#include "format/protobuf.h"
#include "profile/units.h"
#include "stacktally.h"

#define SCHEMA_URL "https://opentelemetry.io/schemas/1.44.0"

/* clang-format off */
enum { REQUEST_RESOURCE = 1, REQUEST_DICTIONARY };
enum table { MAPPINGS = 1, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLES_END };
enum { GROUP_HEAD = 1, GROUP_MEMBER, GROUP_SCHEMA }; /* both ResourceProfiles and ScopeProfiles */
enum { RESOURCE_ATTRIBUTE = 1 };
enum { SCOPE_NAME = 1, SCOPE_VERSION };
enum { PROFILE_TYPE = 1, PROFILE_SAMPLE, PROFILE_TIME, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_VALUES = 4 };
enum { STACK_LOCATIONS = 1 };
enum { MAPPING_LIMIT = 2, MAPPING_PATH = 4, MAPPING_ATTRIBUTES };
enum { LOCATION_MAPPING = 1, LOCATION_ADDRESS, LOCATION_LINE, LOCATION_ATTRIBUTES };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 1, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_FIRST_LINE };
enum { LINK_TRACE = 1, LINK_SPAN };
enum { PAIR_KEY = 1, PAIR_VALUE }; /* both KeyValue and KeyValueAndUnit */
enum { VALUE_TEXT = 1, VALUE_INTEGER = 3 };

/* Our labels under the names of the semantic conventions. Any other keeps its key. */
static const struct convention {
	const char *key, *name;
	bool always, of_resource, integer;
} conventions[] = {
	{ "service", "service.name", true, true, false },
	{ "process", "process.executable.name", true, true, false },
	{ "container", "container.id", true, true, false },
	{ "container_name", "container.name", true, true, false },
	{ "pod", "k8s.pod.uid", true, true, false },
	{ "pod_name", "k8s.pod.name", true, true, false },
	{ "namespace", "k8s.namespace.name", true, true, false },
	{ "unit", "systemd.unit", true, true, false },
	{ "host", "host.name", false, true, false },
	{ "cgroup", "process.linux.cgroup", false, true, false },
	{ "pid", "process.pid", false, true, true },
	{ "tid", "thread.id", false, false, true },
	{ "thread", "thread.name", false, false, false },
};

/* A dump does not say which runtime a frame is of, but its source file's name mostly does. */
static const char *const languages[][2] = {
	{ ".py", "cpython" }, { ".java", "jvm" }, { ".kt", "jvm" }, { ".scala", "jvm" },
	{ ".js", "v8js" }, { ".mjs", "v8js" }, { ".cjs", "v8js" }, { ".ts", "v8js" },
	{ ".php", "php" }, { ".rb", "ruby" }, { ".pl", "perl" }, { ".pm", "perl" },
	{ ".cs", "dotnet" }, { ".erl", "beam" }, { ".ex", "beam" },
};
/* clang-format on */

/* An attribute of the resource that is being written. */
struct shared {
	const char *name;
	uint32_t index;
};

struct writer {
	const struct profile *profile;
	struct dict
		tables[TABLES_END]; /* of entries as they are sent, so that each is there once */
	uint32_t *locations, *functions, *mappings, *strings; /* their indices, or 0 */
	uint32_t native_type, kernel_type, *file_types;	      /* frame_type() plus one, or 0 */
	VEC(struct shared) shared;
	struct buffer text;
	bool counts; /* the values are numbers of samples, and not their weights */
	bool failed;
};

static void writer_free(struct writer *writer)
{
	for (size_t table = 0; table < TABLES_END; table++)
		dict_free(&writer->tables[table]);
	free(writer->locations);
	free(writer->functions);
	free(writer->mappings);
	free(writer->strings);
	free(writer->file_types);
	vec_free(&writer->shared);
	vec_free(&writer->text);
}

static struct convention convention_of(const char *key)
{
	for (size_t i = 0; i < COUNT_OF(conventions); i++)
		if (!strcmp(conventions[i].key, key))
			return conventions[i];
	return (struct convention){ .key = key, .name = key };
}

bool otlp_choose_labels(sent_label_vec *labels, const string_vec *group_by)
{
	bool done = true;

	for (size_t i = 0; i < COUNT_OF(conventions); i++)
		if (conventions[i].always)
			done &= sent_label_add(labels,
					       (struct sent_label){ conventions[i].key, "", true });
	vec_each(key, group_by)
		if (strcmp(*key, "host") != 0)
			done &= sent_label_add(
				labels,
				(struct sent_label){ *key, "", convention_of(*key).of_resource });
	return done;
}

/* Empties @entry. */
static uint32_t index_of(struct writer *writer, enum table table, struct buffer *entry)
{
	uint32_t index = dict_add(&writer->tables[table], entry->len ? entry->at : "", entry->len);

	writer->failed |= entry->failed || index == DICT_NONE;
	entry->len = 0;
	return index;
}

/* Protobuf's strings must be UTF-8. */
static void put_text(struct writer *writer, struct buffer *to, uint64_t field, const char *text)
{
	text_clean(&writer->text, text);
	protobuf_message(to, field, &writer->text);
}

static void put_string_index(struct writer *writer, struct buffer *to, uint64_t field,
			     const char *text)
{
	text_clean(&writer->text, text);
	protobuf_number(to, field, index_of(writer, STRINGS, &writer->text));
}

static void put_string(struct writer *writer, struct buffer *to, uint64_t field, uint32_t id)
{
	if (id && !writer->strings[id]) {
		text_clean(&writer->text, profile_string(writer->profile, id));
		writer->strings[id] = index_of(writer, STRINGS, &writer->text);
	}
	protobuf_number(to, field, writer->strings[id]);
}

static void put_value(struct writer *writer, struct buffer *pair, const char *text, bool integer)
{
	autovec struct buffer value = { 0 };
	uint64_t number;

	if (integer && parse_number(text, INT64_MAX, &number)) {
		/* As one of several kinds, it is written even if it is 0. */
		buffer_uleb(&value, VALUE_INTEGER << 3 | WIRE_VARINT);
		buffer_uleb(&value, number);
	} else {
		put_text(writer, &value, VALUE_TEXT, text);
	}
	protobuf_message(pair, PAIR_VALUE, &value);
}

static uint32_t attribute_index(struct writer *writer, const char *key, const char *value)
{
	struct convention convention = convention_of(key);
	autovec struct buffer pair = { 0 };

	put_string_index(writer, &pair, PAIR_KEY, convention.name);
	put_value(writer, &pair, value, convention.integer);
	return index_of(writer, ATTRIBUTES, &pair);
}

/* A packed field of one number. */
static void put_packed(struct buffer *to, uint64_t field, uint64_t number)
{
	autovec struct buffer packed = { 0 };

	buffer_uleb(&packed, number);
	protobuf_message(to, field, &packed);
}

static uint32_t mapping_index(struct writer *writer, uint32_t object)
{
	const char *build_id = profile_build_id(writer->profile, object);
	autovec struct buffer mapping = { 0 };

	if (!object || writer->mappings[object])
		return writer->mappings[object];
	protobuf_number(&mapping, MAPPING_LIMIT, UINT64_MAX);
	put_string_index(writer, &mapping, MAPPING_PATH,
			 profile_object_path(writer->profile, object));
	if (*build_id)
		put_packed(&mapping, MAPPING_ATTRIBUTES,
			   attribute_index(writer, "process.executable.build_id.gnu", build_id));
	return writer->mappings[object] = index_of(writer, MAPPINGS, &mapping);
}

static uint32_t function_index(struct writer *writer, uint32_t id)
{
	const struct profile_function *function = profile_function(writer->profile, id);
	autovec struct buffer entry = { 0 };

	if (writer->functions[id])
		return writer->functions[id];
	put_string(writer, &entry, FUNCTION_NAME, function->name);
	put_string(writer, &entry, FUNCTION_SYSTEM_NAME, function->system_name);
	put_string(writer, &entry, FUNCTION_FILE, function->file);
	protobuf_number(&entry, FUNCTION_FIRST_LINE, function->first_line);
	return writer->functions[id] = index_of(writer, FUNCTIONS, &entry);
}

/* NULL if it is not known. */
static const char *language_of(const char *file)
{
	for (size_t i = 0; i < COUNT_OF(languages); i++)
		if (ends_with(file, languages[i][0]))
			return languages[i][1];
	return NULL;
}

/* The index of the attribute, or 0 if it is not known. */
static uint32_t frame_type(struct writer *writer, const struct profile_location *place)
{
	uint32_t file = profile_function(writer->profile, place->lines->function)->file;
	uint32_t *known = place->kind == FRAME_USER   ? &writer->native_type :
			  place->kind == FRAME_KERNEL ? &writer->kernel_type :
							&writer->file_types[file];
	const char *type;

	if (*known)
		return *known - 1;
	type = place->kind == FRAME_USER   ? "native" :
	       place->kind == FRAME_KERNEL ? "kernel" :
					     language_of(profile_string(writer->profile, file));
	*known = 1 + (type ? attribute_index(writer, "profile.frame.type", type) : 0);
	return *known - 1;
}

static uint32_t location_index(struct writer *writer, uint32_t id)
{
	size_t count;
	const struct profile_location *place = profile_location(writer->profile, id, &count);
	autovec struct buffer entry = { 0 }, line = { 0 };
	uint32_t type;

	protobuf_number(&entry, LOCATION_MAPPING, mapping_index(writer, place->object));
	protobuf_number(&entry, LOCATION_ADDRESS, place->address);
	for (size_t i = 0; i < count; i++) {
		protobuf_number(&line, LINE_FUNCTION,
				function_index(writer, place->lines[i].function));
		protobuf_number(&line, LINE_NUMBER, place->lines[i].line);
		protobuf_message(&entry, LOCATION_LINE, &line);
	}
	type = frame_type(writer, place);
	if (type)
		put_packed(&entry, LOCATION_ATTRIBUTES, type);
	return index_of(writer, LOCATIONS, &entry);
}

static uint32_t stack_index(struct writer *writer, uint32_t id)
{
	autovec struct buffer entry = { 0 }, packed = { 0 };
	size_t depth;

	for (const uint32_t *at = profile_stack(writer->profile, id, &depth); depth--; at++) {
		if (!writer->locations[*at])
			writer->locations[*at] = location_index(writer, *at);
		buffer_uleb(&packed, writer->locations[*at]);
	}
	if (packed.len || packed.failed)
		protobuf_message(&entry, STACK_LOCATIONS, &packed);
	return index_of(writer, STACKS, &entry);
}

/*
 * Pyroscope cannot read a resource that a Collector has relayed. It would take two pods or hosts
 * for replicas and keep one, so each sample repeats those attributes that it has no value for.
 */
static void put_attributes(struct writer *writer, struct buffer *packed, uint32_t set)
{
	const struct profile *profile = writer->profile;
	scoped(dict_free) struct dict own = { 0 };
	size_t count;

	for (const struct profile_label *label = profile_labels(profile, set, &count); count--;
	     label++) {
		const char *key = profile_string(profile, label->key);
		struct convention convention = convention_of(key);

		if (convention.of_resource)
			continue;
		dict_add(&own, convention.name, strlen(convention.name));
		buffer_uleb(packed,
			    attribute_index(writer, key, profile_string(profile, label->value)));
	}
	vec_each(shared, &writer->shared)
		if (dict_find(&own, shared->name, strlen(shared->name)) == DICT_NONE)
			buffer_uleb(packed, shared->index);
	writer->failed |= own.failed;
}

static void put_sample(struct writer *writer, struct buffer *to, uint32_t id)
{
	const struct profile *profile = writer->profile;
	const struct profile_sample *sample = profile_sample(profile, id);
	const struct amount *amount = profile_amount(profile, id);
	autovec struct buffer entry = { 0 }, packed = { 0 };

	protobuf_number(&entry, SAMPLE_STACK, stack_index(writer, sample->stack));
	put_attributes(writer, &packed, sample->labels);
	if (packed.len || packed.failed)
		protobuf_message(&entry, SAMPLE_ATTRIBUTES, &packed);
	put_packed(&entry, SAMPLE_VALUES, writer->counts ? amount->count : amount->weight);
	protobuf_message(to, PROFILE_SAMPLE, &entry);
}

/* Servers make a series' name of the type, so a probe's keeps only letters and digits. */
static void put_type(struct writer *writer, struct buffer *to, uint64_t field, const char *name,
		     const char *unit)
{
	autovec struct buffer type = { 0 };

	for (; *name; name++)
		buffer_byte(&writer->text, isalnum((unsigned char)*name) ? *name : '_');
	protobuf_number(&type, TYPE_NAME, index_of(writer, STRINGS, &writer->text));
	put_string_index(writer, &type, TYPE_UNIT, unit);
	protobuf_message(to, field, &type);
}

/* CPU time and off-CPU time have the types by which Pyroscope, for one, knows them. */
static void put_header(struct writer *writer, struct buffer *to, uint64_t start_ns)
{
	const struct profile *profile = writer->profile;
	const char *type = profile_string(profile, profile->type),
		   *unit = profile_string(profile, profile->unit);

	put_type(writer, to, PROFILE_TYPE, writer->counts ? "samples" : type,
		 writer->counts ? "count" : unit);
	buffer_uleb(to, PROFILE_TIME << 3 | WIRE_64);
	buffer_u64(to, start_ns);
	protobuf_number(to, PROFILE_DURATION, profile->duration_ns);
	if (!strcmp(type, "off_cpu"))
		return;
	put_type(writer, to, PROFILE_PERIOD_TYPE, profile_is_heap(profile) ? "space" : type, unit);
	protobuf_number(to, PROFILE_PERIOD, profile->period);
}

/* Keys must be unique: @seen has those so far, and the first of each stays. */
static void put_resource_attribute(struct writer *writer, struct buffer *to, struct dict *seen,
				   const char *key, const char *value)
{
	struct convention convention = convention_of(key);
	uint32_t known = dict_count(seen);
	autovec struct buffer pair = { 0 };

	if (dict_add(seen, convention.name, strlen(convention.name)) < known)
		return;
	put_text(writer, &pair, PAIR_KEY, convention.name);
	put_value(writer, &pair, value, convention.integer);
	protobuf_message(to, RESOURCE_ATTRIBUTE, &pair);
	writer->failed |=
		seen->failed ||
		!vec_push(&writer->shared,
			  (struct shared){ convention.name, attribute_index(writer, key, value) });
}

static void put_resource(struct writer *writer, struct buffer *to, uint32_t group,
			 const string_vec *given)
{
	const struct profile *profile = writer->profile;
	bool in_pod =
		profile_label(profile, group, "pod") || profile_label(profile, group, "pod_name");
	scoped(dict_free) struct dict seen = { 0 };
	autovec struct buffer resource = { 0 };
	size_t count;

	writer->shared.len = 0;
	for (const struct profile_label *label = profile_labels(profile, group, &count); count--;
	     label++) {
		const char *key = profile_string(profile, label->key);

		if (in_pod && !strcmp(key, "container_name"))
			key = "k8s.container.name";
		put_resource_attribute(writer, &resource, &seen, key,
				       profile_string(profile, label->value));
	}
	for (size_t i = 0; i + 1 < given->len; i += 2)
		put_resource_attribute(writer, &resource, &seen, given->at[i], given->at[i + 1]);
	protobuf_message(to, GROUP_HEAD, &resource);
}

static void put_scope(struct writer *writer, struct buffer *to, struct sample_range range)
{
	autovec struct buffer scope = { 0 }, message = { 0 };

	put_text(writer, &message, SCOPE_NAME, "stacktally");
	put_text(writer, &message, SCOPE_VERSION, STACKTALLY_VERSION);
	protobuf_message(&scope, GROUP_HEAD, &message);
	put_header(writer, &message, range.start_ns);
	for (uint32_t id = range.first; id < range.end; id++)
		put_sample(writer, &message, id);
	protobuf_message(&scope, GROUP_MEMBER, &message);
	put_text(writer, &scope, GROUP_SCHEMA, SCHEMA_URL);
	protobuf_message(to, GROUP_MEMBER, &scope);
}

/* Index 0 of each table stands for none. Some decoders want a link's ids whole even then. */
static void begin_tables(struct writer *writer)
{
	static const char zeroes[16];
	autovec struct buffer entry = { 0 };

	buffer_add(&writer->text, zeroes, 16);
	protobuf_message(&entry, LINK_TRACE, &writer->text);
	buffer_add(&writer->text, zeroes, 8);
	protobuf_message(&entry, LINK_SPAN, &writer->text);
	index_of(writer, LINKS, &entry);
	for (enum table table = MAPPINGS; table < TABLES_END; table++)
		if (table != LINKS)
			index_of(writer, table, &entry);
}

/* They are most of a request, so they are measured first and then copied only once. */
static void put_tables(struct writer *writer, struct buffer *to)
{
	size_t size = 0;

	for (enum table table = MAPPINGS; table < TABLES_END; table++)
		for (uint32_t id = 0; id < dict_count(&writer->tables[table]); id++)
			size += protobuf_size(table, dict_key_len(&writer->tables[table], id));
	to->failed |= !vec_reserve(to, protobuf_size(REQUEST_DICTIONARY, size));
	protobuf_head(to, REQUEST_DICTIONARY, size);
	for (enum table table = MAPPINGS; table < TABLES_END; table++) {
		const struct dict *entries = &writer->tables[table];

		for (uint32_t id = 0; id < dict_count(entries); id++) {
			protobuf_head(to, table, dict_key_len(entries, id));
			buffer_add(to, dict_key(entries, id), dict_key_len(entries, id));
		}
	}
}

void otlp_write(struct buffer *body, const struct otlp_source *source, struct sample_range range)
{
	const struct profile *profile = &source->outgoing->profile;
	const uint32_t *groups = source->outgoing->groups.at;
	scoped(writer_free) struct writer writer = {
		.profile = profile,
		.locations = calloc(dict_count(&profile->locations) + 1, sizeof(uint32_t)),
		.functions = calloc(dict_count(&profile->functions) + 1, sizeof(uint32_t)),
		.mappings = calloc(dict_count(&profile->objects) + 1, sizeof(uint32_t)),
		.strings = calloc(dict_count(&profile->strings) + 1, sizeof(uint32_t)),
		.file_types = calloc(dict_count(&profile->strings) + 1, sizeof(uint32_t)),
		.counts = profile_is_cpu_time(profile) && !profile->uneven && !profile->unsampled,
	};
	autovec struct buffer message = { 0 };
	struct sample_range group = range;

	writer.failed = !writer.locations || !writer.functions || !writer.mappings ||
			!writer.strings || !writer.file_types;
	begin_tables(&writer);
	for (; !writer.failed && group.first < range.end; group.first = group.end) {
		group.end = group.first;
		while (group.end < range.end && groups[group.end] == groups[group.first])
			group.end++;
		put_resource(&writer, &message, groups[group.first], source->attributes);
		put_scope(&writer, &message, group);
		put_text(&writer, &message, GROUP_SCHEMA, SCHEMA_URL);
		protobuf_message(body, REQUEST_RESOURCE, &message);
	}
	put_tables(&writer, body);
	body->failed |= writer.failed;
}
