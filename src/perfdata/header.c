#include "perfdata/header.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "host/event.h"

#define PIPE_HEADER_SIZE 16
#define FILE_HEADER_SIZE 104
#define MAX_SECTION (64 * MIB)
#define BUILD_ID_BYTES 20
#define MISC_HAS_BUILD_ID_SIZE (1 << 15)
#define UPDATE_NAME 2

enum feature {
	FEATURE_BUILD_IDS = 2,
	FEATURE_HOST,
	FEATURE_RELEASE,
	FEATURE_MACHINE = 6,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_DIRECTORY = 24,
};

struct file_part {
	uint64_t offset, size;
};

bool perf_record_next(struct cursor *from, struct perf_record *record)
{
	struct cursor at = *from;
	uint16_t size;

	record->type = cursor_u32(&at);
	record->misc = cursor_u16(&at);
	size = cursor_u16(&at);
	record->body = cursor_slice(&at, (uint64_t)size - sizeof(struct perf_event_header));
	if (!at.overrun)
		*from = at;
	return !at.overrun;
}

static bool add_event(struct perf_header *header, struct cursor attr, struct cursor ids)
{
	struct recorded_event event = { 0 };
	const char *name;

	cursor_read(&attr, &event.attr, MIN(attr.size, sizeof(event.attr)));
	name = event_name_of(event.attr.type, event.attr.config);
	if (name)
		snprintf(event.name, sizeof(event.name), "%s", name);
	else
		snprintf(event.name, sizeof(event.name), "event-%u-%llx", event.attr.type,
			 event.attr.config);
	while (cursor_left(&ids)) {
		uint64_t id = cursor_u64(&ids);
		uint32_t *index = dict_put(&header->ids, &id, sizeof(id));

		if (!index)
			return false;
		*index = header->events.len;
	}
	return attr.size >= PERF_ATTR_SIZE_VER0 && header->events.len < MAX_EVENTS &&
	       vec_push(&header->events, event);
}

static void read_string(struct cursor *from, char *to, size_t size)
{
	struct cursor text = cursor_slice(from, cursor_u32(from));

	snprintf(to, size, "%s", cursor_string(&text));
}

static bool add_build_id(struct perf_header *header, struct perf_record record)
{
	uint8_t mode = record.misc & PERF_RECORD_MISC_CPUMODE_MASK, id[BUILD_ID_BYTES + 4];
	const char *path;
	char *text;

	cursor_u32(&record.body); /* the machine's pid */
	cursor_read(&record.body, id, sizeof(id));
	path = cursor_string(&record.body);
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return true;
	/* perf names the kernel by its vmlinux, if it has found one. */
	if (mode == PERF_RECORD_MISC_KERNEL && *path == '/' && !strstr(base_name(path), ".ko"))
		path = KERNEL_PATH;
	text = dict_put(&header->build_ids, path, strlen(path));
	if (text)
		text_hex(text, id,
			 record.misc & MISC_HAS_BUILD_ID_SIZE ?
				 MIN(id[BUILD_ID_BYTES], BUILD_ID_BYTES) :
				 BUILD_ID_BYTES);
	return text && !record.body.overrun;
}

static void read_event_names(struct perf_header *header, struct cursor *from)
{
	uint32_t count = cursor_u32(from), attr_size = cursor_u32(from);

	for (uint32_t i = 0; i < MIN(count, header->events.len); i++) {
		uint32_t ids;

		cursor_bytes(from, attr_size);
		ids = cursor_u32(from);
		read_string(from, header->events.at[i].name, sizeof(header->events.at->name));
		cursor_bytes(from, ids * sizeof(uint64_t));
	}
}

static bool read_feature(struct perf_header *header, uint64_t feature, struct cursor from)
{
	char *text = feature == FEATURE_HOST	? header->host :
		     feature == FEATURE_RELEASE ? header->release :
		     feature == FEATURE_MACHINE ? header->machine :
						  NULL;

	if (text)
		read_string(&from, text, sizeof(header->host));
	if (feature == FEATURE_EVENT_NAMES)
		read_event_names(header, &from);
	for (struct perf_record record; feature == FEATURE_BUILD_IDS && cursor_left(&from);)
		if (!perf_record_next(&from, &record) || !add_build_id(header, record))
			return false;
	return !from.overrun;
}

static void rename_event(struct perf_header *header, struct cursor update)
{
	uint64_t what = cursor_u64(&update), id = cursor_u64(&update);
	const uint32_t *index = dict_get(&header->ids, &id, sizeof(id));

	if (what == UPDATE_NAME && index)
		snprintf(header->events.at[*index].name, sizeof(header->events.at->name), "%s",
			 cursor_string(&update));
}

/* Each entry is an id, an index, a CPU and a thread. */
static bool read_id_index(struct perf_header *header, struct cursor index)
{
	for (uint64_t count = cursor_u64(&index); count && !index.overrun; count--) {
		uint64_t entry[4];

		cursor_read(&index, entry, sizeof(entry));
		if ((uint32_t)entry[3] == UINT32_MAX)
			dict_add(&header->cpu_wide, entry, sizeof(*entry));
	}
	return !index.overrun && !header->cpu_wide.failed;
}

bool perf_header_take(struct perf_header *header, struct perf_record record)
{
	struct cursor *body = &record.body, sized = cursor_at(body, sizeof(uint32_t));
	struct cursor attr;
	uint64_t feature;

	switch (record.type) {
	case RECORD_HEADER_ATTR:
		attr = cursor_slice(body, cursor_u32(&sized));
		return add_event(header, attr, *body);
	case RECORD_BUILD_ID:
		return add_build_id(header, record);
	case RECORD_FEATURE:
		feature = cursor_u64(body);
		return read_feature(header, feature, *body);
	case RECORD_EVENT_UPDATE:
		rename_event(header, *body);
		return true;
	case RECORD_ID_INDEX:
		return read_id_index(header, *body);
	case RECORD_AUXTRACE:
		header->has_trace = true;
		return true;
	default:
		return true;
	}
}

/* Has overrun if the file does not have all of it. */
static struct cursor read_part(int fd, struct file_part part, struct buffer *into)
{
	struct cursor bytes = cursor_over(NULL, 0);

	into->len = 0;
	if (part.size <= MAX_SECTION && part.offset <= INT64_MAX &&
	    vec_reserve(into, part.size + 1) &&
	    pread(fd, into->at, part.size, (off_t)part.offset) == (ssize_t)part.size)
		return cursor_over(into->at, part.size);
	cursor_fail(&bytes);
	return bytes;
}

static struct file_part next_part(struct cursor *from)
{
	struct file_part part;

	cursor_read(from, &part, sizeof(part));
	return part;
}

static bool read_events(struct perf_header *header, int fd, struct file_part part,
			uint64_t entry_size)
{
	autovec struct buffer entries = { 0 }, ids = { 0 };
	struct cursor from = read_part(fd, part, &entries);

	while (cursor_left(&from)) {
		struct cursor attr = cursor_slice(&from, entry_size - sizeof(struct file_part));
		struct cursor own = read_part(fd, next_part(&from), &ids);

		if (own.overrun || !add_event(header, attr, own))
			return false;
	}
	return !from.overrun && header->events.len;
}

/* They follow the records, so they are the first to go when a file is cut. */
static void read_features(struct perf_header *header, int fd, uint64_t present)
{
	autovec struct buffer index = { 0 }, contents = { 0 };
	struct cursor parts =
		read_part(fd,
			  (struct file_part){ header->data_end, __builtin_popcountll(present) *
									sizeof(struct file_part) },
			  &index);

	header->cut |= parts.overrun;
	for (; present && !parts.overrun; present &= present - 1) {
		struct file_part part = next_part(&parts);
		int feature = __builtin_ctzll(present);

		/* Of the others, which can be large, the last byte shows that they are there. */
		if (feature > FEATURE_EVENT_NAMES || feature < FEATURE_BUILD_IDS)
			part = (struct file_part){ part.offset + part.size - !!part.size,
						   !!part.size };
		header->cut |= !read_feature(header, feature, read_part(fd, part, &contents));
	}
}

static struct error *read_file_header(struct perf_header *header, struct input *input)
{
	struct file_part attrs, data;
	uint64_t entry_size, features;
	struct cursor head;
	struct stat status;

	TRY(input_make_seekable(input));
	head = input_peek(input, FILE_HEADER_SIZE);
	cursor_bytes(&head, PIPE_HEADER_SIZE);
	entry_size = cursor_u64(&head);
	attrs = next_part(&head);
	data = next_part(&head);
	next_part(&head);
	features = cursor_u64(&head);
	header->in_parts = features >> FEATURE_DIRECTORY & 1;
	if (head.overrun || !read_events(header, input->fd, attrs, entry_size) ||
	    !input_skip(input, data.offset))
		return error_new(
			"%s: at byte %" PRIu64
			": its list of events is corrupt or cut short; copy the file again",
			input->name, attrs.offset);
	if (!fstat(input->fd, &status))
		header->written = timespec_ns(status.st_mtim);
	/* perf writes the size last, so a run that was killed has none. */
	header->cut = !data.size;
	if (data.size) {
		header->data_end = data.offset + data.size;
		read_features(header, input->fd, features);
	}
	return NULL;
}

struct error *perf_header_read(struct perf_header *header, struct input *input)
{
	struct cursor head = input_peek(input, PIPE_HEADER_SIZE);
	const char *magic = cursor_bytes(&head, strlen(PERF_MAGIC));

	*header = (struct perf_header){ .ids = DICT_OF(uint32_t),
					.build_ids = DICT_OF(build_id_text),
					.data_end = UINT64_MAX };
	if (!magic || memcmp(magic, PERF_MAGIC, strlen(PERF_MAGIC)) != 0)
		return error_new("%s is from a big-endian host, which is not supported; give the "
				 "output of perf script",
				 input->name);
	if (!strcmp(base_name(input->name), PERF_FOLDER_FILE))
		snprintf(header->folder, sizeof(header->folder), "%s%.*s",
			 *input->name == '/' ? "" : "./",
			 (int)(base_name(input->name) - input->name), input->name);
	if (cursor_u64(&head) != PIPE_HEADER_SIZE)
		return read_file_header(header, input);
	input_skip(input, PIPE_HEADER_SIZE);
	return NULL;
}

void perf_header_free(struct perf_header *header)
{
	vec_free(&header->events);
	dict_free(&header->ids);
	dict_free(&header->cpu_wide);
	dict_free(&header->build_ids);
}
