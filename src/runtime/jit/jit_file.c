#include "runtime/jit/jit_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/jit/v8.h"

#define MAX_UNREAD_MAP (256 * MIB)
#define MAX_UNREAD_DUMP (2048 * MIB) /* it holds the code too */
#define CHECKED_BYTES 512
#define MAX_CODE_SIZE (1024 * MIB)

#define DUMP_MAGIC 0x4a695444
#define DUMP_HEADER_BYTES 40
#define DUMP_RECORD_BYTES 16
#define DUMP_OWN_CLOCK 1

enum {
	DUMP_LOAD,
	DUMP_MOVE,
};

struct reader {
	struct process_state *state;
	struct buffer *entries;
	struct buffer name, file;
	uint32_t count;
};

static void add(struct reader *reader, struct code_entry entry, const char *name, size_t len)
{
	char full[MAX_JIT_NAME + 1];
	struct code_frame frame = { full, "", 0, 0 };

	if (entry.size > MAX_CODE_SIZE || entry.start + entry.size < entry.start ||
	    (!len && !entry.moved_from) || memchr(name, 0, len)) {
		reader->state->malformed++;
		return;
	}
	if (!entry.size)
		return;
	reader->state->too_large |= ++reader->count > MAX_CODE_ENTRIES;
	*(char *)mempcpy(full, name, MIN(len, MAX_JIT_NAME)) = '\0';
	if (v8_split_name(full, &reader->name, &reader->file, &frame.first_line)) {
		frame.name = buffer_string(&reader->name);
		frame.file = buffer_string(&reader->file);
	}
	code_entry_write(reader->entries, &entry, &frame, !!len);
}

/* A number, with or without 0x, and the space after it. */
static uint64_t read_hex(struct cursor *line)
{
	struct cursor ahead = *line;
	uint64_t value = 0;
	unsigned int count = 0;

	if (cursor_u16(&ahead) == ('0' | 'x' << 8))
		*line = ahead;
	for (uint8_t byte; (byte = cursor_u8(line)) != ' ' || !count; count++) {
		unsigned int digit = byte - '0', letter = (byte | 0x20) - 'a';

		if ((digit > 9 && letter > 5) || count == 16) {
			cursor_fail(line);
			break;
		}
		value = value << 4 | (digit <= 9 ? digit : letter + 10);
	}
	return value;
}

/* START SIZE NAME. A line without its end is still being written. */
static void read_perf_map(struct reader *reader, struct cursor *file)
{
	const uint8_t *end;

	while (!reader->state->too_large &&
	       (end = memchr(file->data + file->pos, '\n', cursor_left(file)))) {
		struct cursor line = cursor_slice(file, end - file->data - file->pos);
		struct code_entry entry = { .start = read_hex(&line) };

		entry.size = read_hex(&line);
		line.size -= cursor_left(&line) && end[-1] == '\r';
		add(reader, entry, (const char *)line.data + line.pos, cursor_left(&line));
		cursor_u8(file);
	}
}

static void read_dump_record(struct reader *reader, uint32_t type, uint64_t time,
			     struct cursor body)
{
	struct code_entry entry = { .time = time };
	const char *name = "";

	if (type != DUMP_LOAD && type != DUMP_MOVE)
		return;
	cursor_bytes(&body, 16); /* the process, the thread, and an address that the next repeats */
	if (type == DUMP_MOVE)
		entry.moved_from = cursor_u64(&body);
	entry.start = cursor_u64(&body);
	entry.size = cursor_u64(&body);
	cursor_u64(&body);
	if (type == DUMP_LOAD)
		name = cursor_string(&body);
	if (body.overrun)
		reader->state->malformed++;
	else
		add(reader, entry, name, strlen(name));
}

static void give_up(struct reader *reader, struct cursor *file)
{
	reader->state->malformed++;
	file->pos = file->size;
}

static void read_dump(struct reader *reader, struct cursor *file)
{
	struct cursor header = cursor_at(file, 0), flags = cursor_at(file, DUMP_HEADER_BYTES - 8);
	uint32_t magic = (uint32_t)cursor_u64(&header), size = cursor_u32(&header);
	bool timed = !(cursor_u64(&flags) & DUMP_OWN_CLOCK);

	if (flags.overrun)
		return;
	if (magic != DUMP_MAGIC || size < DUMP_HEADER_BYTES || size > file->size) {
		give_up(reader, file);
		return;
	}
	file->pos = MAX(file->pos, size);
	while (!reader->state->too_large && cursor_left(file) >= DUMP_RECORD_BYTES) {
		struct cursor record = *file, body;
		uint32_t type = cursor_u32(&record), total = cursor_u32(&record);
		uint64_t time = cursor_u64(&record);

		if (total < DUMP_RECORD_BYTES) {
			give_up(reader, file);
			return;
		}
		body = cursor_slice(&record, total - DUMP_RECORD_BYTES);
		if (record.overrun)
			return;
		read_dump_record(reader, type, timed ? time : 0, body);
		*file = record;
	}
}

static uint64_t check_before(struct cursor file, uint64_t offset)
{
	size_t len = MIN(offset, CHECKED_BYTES);

	return XXH3_64bits(file.data + offset - len, len);
}

void jit_file_read(struct cursor file, struct jit_position *position, struct process_state *state,
		   struct buffer *entries)
{
	struct reader reader = { .state = state, .entries = entries };
	bool dump = position->format == JIT_DUMP;
	size_t before = entries->len;

	if (position->offset > file.size || check_before(file, position->offset) != position->check)
		position->offset = 0;
	state->repeats = !position->offset;
	file.pos = position->offset;
	state->too_large = cursor_left(&file) > (dump ? MAX_UNREAD_DUMP : MAX_UNREAD_MAP);
	if (!state->too_large)
		(dump ? read_dump : read_perf_map)(&reader, &file);
	if (state->too_large)
		entries->len = before;
	position->offset = file.pos;
	position->check = check_before(file, file.pos);
	entries->failed |= reader.name.failed || reader.file.failed;
	vec_free(&reader.name);
	vec_free(&reader.file);
}
