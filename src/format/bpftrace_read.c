/* Finds the entries of maps in what bpftrace prints, as text or with -f json. */
#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/text.h"
#include "format/bpftrace_maps.h"

#define LOOK_AHEAD 4096

struct reader {
	struct maps maps;
	struct buffer name, keys; /* of the entry; @name is empty between two */
	uint64_t strays;
};

static void reader_free(struct reader *reader)
{
	maps_free(&reader->maps);
	vec_free(&reader->name);
	vec_free(&reader->keys);
}

static struct error *end_entry(struct reader *reader, uint64_t count)
{
	const char *name = buffer_string(&reader->name), *keys = buffer_string(&reader->keys);

	if (reader->name.failed || reader->keys.failed)
		return error_nomem();
	return maps_add(&reader->maps, name, keys, count);
}

/* The length of @NAME in a line that begins with @NAME[, or 0. */
static size_t name_length(const char *line)
{
	size_t len = *line == '@';

	while (len && (isalnum((unsigned char)line[len]) || line[len] == '_'))
		len++;
	return line[len] == '[' ? len : 0;
}

static bool is_greeting(const char *line)
{
	return !fnmatch("Attach[ie]* [0-9]* probe*", line, 0) && !strchr(line, ';');
}

/* The last "]:" of a line of keys. */
static const char *end_of_keys(const char *line)
{
	const char *end = NULL;

	while ((line = strstr(line, "]:")))
		end = line++;
	return end;
}

static struct error *read_line_of_entry(struct reader *reader, const char *line, bool is_frame)
{
	const char *end = is_frame ? NULL : end_of_keys(line);
	uint64_t count;

	if (reader->keys.len > MAX_LINE)
		return input_bad_line(reader->maps.input,
				      "the keys of an entry are longer than the limit of 16 MiB; "
				      "see that each ends in ]:");
	if (!end) {
		buffer_text(&reader->keys, line);
		buffer_byte(&reader->keys, '\n');
		return NULL;
	}
	buffer_add(&reader->keys, line, end - line);
	end += strlen("]:");
	if (!parse_number(end + strspn(end, " \t"), INT64_MAX, &count))
		count = NO_COUNT;
	TRY(end_entry(reader, count));
	reader->name.len = reader->keys.len = 0;
	return NULL;
}

static struct error *read_text(struct reader *reader, const char *line)
{
	size_t len;

	line += strspn(line, " \t");
	if (reader->name.len && name_length(line))
		return input_bad_line(
			reader->maps.input,
			"an entry begins before the last has ended in ]:; mend that one");
	if (reader->name.len)
		return read_line_of_entry(reader, line, *line != ',' && *line != ']');
	line += starts_with(line, "^C") ? 2 : 0; /* copied from a terminal */
	len = name_length(line);
	if (!len) {
		/* Not counted are comments, maps without keys, and the rows of histograms. */
		reader->strays += *line && !strchr("#@[(", *line) && !is_greeting(line);
		return NULL;
	}
	buffer_add(&reader->name, line, len);
	return read_line_of_entry(reader, line + len + 1, false);
}

struct error *bpftrace_read(struct input *input, char *line, const struct read_options *options,
			    struct profile *profile)
{
	scoped(reader_free) struct reader reader = { .maps = { input, .profile = profile } };

	for (size_t len; line; line = input_line(input, &len))
		TRY(read_text(&reader, line));
	TRY(input_check(input));
	if (reader.name.failed)
		return error_nomem();
	/* bpftrace prints the heaviest last, so the rest would mislead. */
	if (reader.name.len)
		return input_bad_line(
			input, "bpftrace's output is cut short within an entry; copy all of it");
	TRY(maps_finish(&reader.maps, options));
	if (reader.strays)
		warn_with(options->warn, "%s: %" PRIu64 " lines that belong to no map are left out",
			  input->name, reader.strays);
	return NULL;
}

/* A folded stack would end in its count, and not in "]: COUNT". */
static bool begins_entry(const char *line)
{
	const char *end = end_of_keys(line);

	return name_length(line) && (ends_with(line, "[") || ends_with(line, ",") ||
				     (end && !end[2 + strspn(end + 2, " \t0123456789")]));
}

bool bpftrace_detect(const char *line, struct cursor ahead)
{
	char text[LOOK_AHEAD] = "", *rest = text;

	if (is_greeting(line) || begins_entry(line))
		return true;
	/* A script may print a title of its own. */
	cursor_read(&ahead, text, MIN(ahead.size, sizeof(text) - 1));
	for (char *next; (next = strsep(&rest, "\r\n")) && rest;) {
		for (size_t len = strlen(next); len && isblank((unsigned char)next[len - 1]);)
			next[--len] = '\0';
		if (begins_entry(next))
			return true;
	}
	return false;
}

/* {"@NAME": {"KEYS": COUNT, ...}, ...} */
static struct error *read_json_maps(struct reader *reader, struct json_scan *scan)
{
	json_open(scan, '{');
	for (const char *key; (key = json_key(scan));) {
		if (*key != '@' || json_peek(scan) != '{') {
			json_skip(scan);
			continue;
		}
		reader->name.len = 0;
		buffer_text(&reader->name, key);
		for (json_open(scan, '{'); (key = json_key(scan));) {
			bool is_count = isdigit((unsigned char)json_peek(scan));

			reader->keys.len = 0;
			buffer_text(&reader->keys, key);
			if (!is_count)
				json_skip(scan);
			TRY(end_entry(reader, is_count ? json_whole(scan) : NO_COUNT));
		}
	}
	return NULL;
}

struct error *bpftrace_read_json(struct json_scan *scan, const struct input *input,
				 const struct read_options *options, struct profile *profile)
{
	scoped(reader_free) struct reader reader = { .maps = { input, .profile = profile } };

	while (json_peek(scan)) {
		json_open(scan, '{');
		for (const char *key; (key = json_key(scan));) {
			if (!strcmp(key, "data") && json_peek(scan) == '{')
				TRY(read_json_maps(&reader, scan));
			else
				json_skip(scan);
		}
	}
	TRY(json_check(scan, input));
	return maps_finish(&reader.maps, options);
}
