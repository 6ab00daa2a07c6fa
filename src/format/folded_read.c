/* Reads folded stacks. FlameGraph's suffixes give kinds. */
#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "format/folded_waits.h"
#include "format/format.h"
#include "profile/states.h"

#define SUFFIX_LEN 4

struct reader {
	struct input *input;
	struct profile *profile;
	struct dict roots, places; /* text to a label set, and to a location; each id plus one */
	u32_vec stack;
	VEC(struct profile_line) lines;
	struct buffer name;
	bool has_processes; /* first frames are taken for those */
	bool saw_entry;	    /* which bears that out */
	uint64_t stacks, two_columns, rounded;
};

static void reader_free(struct reader *reader)
{
	dict_free(&reader->roots);
	dict_free(&reader->places);
	vec_free(&reader->stack);
	vec_free(&reader->lines);
	vec_free(&reader->name);
}

/* The letter of _[k], _[i] or _[j], or 0. */
static int suffix_of(const char *start, const char *end)
{
	return end - start > SUFFIX_LEN && end[-1] == ']' && end[-3] == '[' && end[-4] == '_' &&
			       strchr("kij", end[-2]) ?
		       end[-2] :
		       0;
}

static const char *frame_start(const char *first, const char *end)
{
	const char *separator = memrchr(first, ';', end - first);

	return separator ? separator + 1 : first;
}

/* One frame, and those that were inlined into it. */
static uint32_t add_place(struct reader *reader, const char *first, const char *end)
{
	struct profile *profile = reader->profile;
	struct profile_location place = { 0 };
	struct profile_line line = { 0 };
	const char *start, *name, *object;
	int suffix;

	reader->lines.len = 0;
	do {
		start = frame_start(first, end);
		suffix = suffix_of(start, end);
		name = text_mend(&reader->name, start, end - start - (suffix ? SUFFIX_LEN : 0));
		line.function = profile_add_function(profile, name, name, "", 0);
		profile->failed |= reader->name.failed || !vec_push(&reader->lines, line);
		end = start - 1;
	} while (start != first);
	object = suffix == 'k' ? KERNEL_OBJECT : suffix == 'j' ? JIT_OBJECT : "";
	place.object = profile_add_object(profile, object, "", false);
	place.kind = frame_kind_of(name, object);
	return profile_add_location(profile, &place, reader->lines.at, reader->lines.len);
}

static uint32_t add_root(struct reader *reader, const char *start, const char *end)
{
	const char *const pair[] = { "process", text_mend(&reader->name, start, end - start) };

	return profile_add_labels(reader->profile, pair, COUNT_OF(pair));
}

static uint32_t look_up(struct reader *reader, struct dict *known, const char *start,
			const char *end,
			uint32_t (*add)(struct reader *, const char *, const char *))
{
	uint32_t *id = dict_put(known, start, end - start);

	reader->profile->failed |= !id;
	if (id && !*id)
		*id = add(reader, start, end) + 1;
	return id ? *id - 1 : 0;
}

static bool begins_with_entry(const char *frames, const char *end)
{
	static const char *const entries[] = {
		TRUNCATED_NAME,	     "_start",	       "clone3",
		"__clone",	     "__clone3",       "ret_from_fork",
		"ret_from_fork_asm", "runtime.goexit",
	};
	size_t len = MIN(strcspn(frames, ";"), (size_t)(end - frames));

	len -= suffix_of(frames, frames + len) ? SUFFIX_LEN : 0;
	for (size_t i = 0; i < COUNT_OF(entries); i++)
		if (strlen(entries[i]) == len && !memcmp(frames, entries[i], len))
			return true;
	return false;
}

static struct error *add_stack(struct reader *reader, const char *line, const char *end,
			       uint64_t count)
{
	const char *root_end = memchr(line, ';', end - line), *place_end = end;
	const char *first = !reader->has_processes ? line : root_end ? root_end + 1 : NULL;
	struct profile *profile = reader->profile;
	size_t depth = 0;
	uint32_t labels;

	reader->stack.len = 0;
	/* Only a process, or another such frame, can stand before a thread's entry point. */
	if (!reader->saw_entry && root_end)
		reader->saw_entry =
			begins_with_entry(root_end + 1, end) && !begins_with_entry(line, end);
	for (const char *start = NULL; start != first; end = start - (start != first)) {
		start = frame_start(first, end);
		if (++depth > MAX_DEPTH)
			return input_bad_line(
				reader->input,
				"the stack is deeper than the limit of %d frames; cut it short",
				MAX_DEPTH);
		if (suffix_of(start, end) == 'i' && start > first)
			continue;
		profile->failed |= !vec_push(&reader->stack, look_up(reader, &reader->places, start,
								     place_end, add_place));
		place_end = start - (start != first);
	}
	labels = look_up(reader, &reader->roots, line, first ? first - (first != line) : end,
			 add_root);
	profile_add_sample(profile, profile_add_stack(profile, reader->stack.at, reader->stack.len),
			   labels, (struct amount){ .count = count, .weight = count });
	return profile->failed ? error_nomem() : NULL;
}

static char *last_word(const char *line, char *end)
{
	while (end > line && !isblank((unsigned char)end[-1]))
		end--;
	return end;
}

static char *before_blanks(const char *line, char *end)
{
	while (end > line && isblank((unsigned char)end[-1]))
		end--;
	return end;
}

static bool parse_count(struct reader *reader, char *word, uint64_t *count)
{
	char *point = word + strspn(word, DIGITS);
	bool fraction = *point == '.' && !point[1 + strspn(point + 1, DIGITS)], parsed;

	if (!fraction)
		return parse_number(word, INT64_MAX, count);
	*point = '\0';
	parsed = parse_number(word, INT64_MAX, count);
	*point = '.';
	*count += point[1] >= '5';
	reader->rounded += !!point[1 + strspn(point + 1, "0")];
	return parsed;
}

static struct error *read_stack(struct reader *reader, char *line, size_t len)
{
	char *word = last_word(line, line + len), *end = before_blanks(line, word), *before;
	uint64_t count;

	if (word == line || !parse_count(reader, word, &count))
		return input_bad_line(
			reader->input,
			"the line ends in '%.40s', and not in a blank and a count from 0 to 2^63; "
			"%s",
			word,
			reader->stacks ? "mend it, or begin it with #" :
					 "give folded stacks, pprof, perf.data, a .cpuprofile, or "
					 "the text of perf script or bpftrace");
	reader->stacks++;
	if (reader->two_columns + 1 == reader->stacks) {
		before = last_word(line, end);
		reader->two_columns += before > line && before + strspn(before, DIGITS) == end;
	}
	while (line < end && isblank((unsigned char)*line))
		line++;
	return count ? add_stack(reader, line, end, count) : NULL;
}

struct error *folded_read(struct input *input, char *line, const struct read_options *options,
			  struct profile *profile)
{
	scoped(reader_free) struct reader reader = { .input = input,
						     .profile = profile,
						     .has_processes =
							     options->root != ROOT_FUNCTION,
						     .roots = DICT_OF(uint32_t),
						     .places = DICT_OF(uint32_t) };

	for (size_t len = strlen(line); line; line = input_line(input, &len))
		if (len && line[strspn(line, " \t")] != '#')
			TRY(read_stack(&reader, line, len));
	TRY(input_check(input));
	TRY(profile_check(profile));
	if (folded_is_waits(profile))
		profile_add_comment(profile, FOLDED_WAITS_COMMENT);
	if (options->root == ROOT_UNSAID && reader.stacks && !reader.saw_entry)
		profile_add_comment(profile, UNSURE_ROOTS_COMMENT);
	if (reader.rounded)
		warn_with(options->warn,
			  "%s: %" PRIu64
			  " counts with fractions were rounded; scale them up to keep those",
			  input->name, reader.rounded);
	if (reader.stacks > 1 && reader.two_columns == reader.stacks)
		warn_with(options->warn,
			  "%s: every line ends in two numbers, as a diff's do; the first is taken "
			  "for part of a name",
			  input->name);
	return NULL;
}
