/*
 * Stacks as words, leaf first, that go into a raw profile as raw frames and come out as words
 * again:
 *
 *	f  lib:f  rt:f	a function of the program, of a library, of the interpreter's binary
 *	rt:f<g  rt:?	f inlined into g; a function with no symbol
 *	k:f  py:f	a function of the kernel; an interpreted one
 *	f+2		another place in f
 *	jit:1000	generated code, by its address
 *	rt2:f  @rt2	a function of another interpreter's binary; the start of that one's frames
 *	|3		the end of a run of interpreted frames, whose anchor is in frame 3
 *
 * The parser's answers are put into the cache of names, so no worker and no file is needed.
 */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "abi/abi.h"
#include "resolve/raw_profile.h"
#include "unit.h"
#include "unwind/replay.h"

#define APP (FILE_REAL | 1)
#define LIBRARY (FILE_REAL | 2)
#define INTERPRETER (FILE_REAL | 3)
#define OTHER_INTERPRETER (FILE_REAL | 4)
#define KERNEL_TEXT UINT64_C(0xffffffff81000000)
#define FUNCTION_BYTES 16
#define FIRST_LINE 10

static struct {
	struct dict functions; /* their words, numbered */
	struct binaries binaries;
	struct processes processes;
	struct runtime_source runtimes;
	struct raw_profile raw;
	uint64_t period;
	struct buffer warnings;
	/* What named() found last. */
	struct profile profile;
	uint64_t stops[STOP_COUNT];
	struct buffer text;
} world;

static inline void keep_warning(const char *message)
{
	buffer_printf(&world.warnings, "%s\n", message);
}

static inline struct binary *add_binary(uint64_t id, const char *path)
{
	struct mapped_file mapped = { .id = id };
	struct binary *binary;

	snprintf(mapped.path, sizeof(mapped.path), "%s", path);
	binary = binaries_enter(&world.binaries, id, &mapped);
	binary->state = BINARY_LOADED;
	return binary;
}

static inline int world_set_up(void **state)
{
	static const struct naming_options options;

	(void)state;
	memset(&world, 0, sizeof(world));
	world.binaries = (struct binaries){ .options = &options,
					    .warn = keep_warning,
					    .files = DICT_OF(struct binary),
					    .names.max_bytes = 64 * MIB };
	name_cache_expire(&world.binaries.names, now_ns());
	add_binary(APP, "");
	add_binary(LIBRARY, "lib:");
	add_binary(INTERPRETER, "rt:")->runtime = add_binary(OTHER_INTERPRETER, "rt2:")->runtime =
		(struct runtime_info){ .kind = RUNTIME_PYTHON, .walkable = true };
	processes_init(&world.processes, &world.binaries);
	world.runtimes = (struct runtime_source){ .processes = &world.processes, .walked = true };
	world.period = 1;
	raw_profile_init(&world.raw);
	profile_init(&world.profile);
	return 0;
}

static inline int world_tear_down(void **state)
{
	(void)state;
	raw_profile_free(&world.raw);
	profile_free(&world.profile);
	processes_free(&world.processes);
	binaries_free(&world.binaries);
	dict_free(&world.functions);
	vec_free(&world.warnings);
	vec_free(&world.text);
	return 0;
}

/* In the form of the parser's answer. All places in a function get one address. */
static inline void name_frame(struct frame frame, uint64_t start, const char *names)
{
	autovec struct buffer answer = { 0 };
	char copy[128], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", strcmp(names, "?") ? names : "");
	buffer_u64(&answer, start);
	buffer_u64(&answer, start);
	buffer_u64(&answer, 1 + !!strchr(copy, '<'));
	for (const char *name; (name = strsep(&rest, "<"));) {
		buffer_cstring(&answer, name);
		buffer_cstring(&answer, name);
		buffer_cstring(&answer, "");
		buffer_u64(&answer, 0);
		buffer_u64(&answer, 0);
	}
	name_cache_put(&world.binaries.names, &frame, buffer_cursor(&answer));
}

static inline struct frame frame_of(const char *word)
{
	size_t len = strcspn(word, "+");
	uint64_t within = strtoull(word + len, NULL, 10), number, start;
	const char *name;
	struct frame frame;

	if (*word == '|')
		return (struct frame){ FILE_RUN_END, strtoull(word + 1, NULL, 10) };
	if (*word == '@')
		return (struct frame){ FILE_RUNTIME, OTHER_INTERPRETER };
	if (starts_with(word, "jit:"))
		return (struct frame){ FILE_JIT, strtoull(word + 4, NULL, 16) };
	number = dict_add(&world.functions, word, len);
	start = FUNCTION_BYTES * (number + 1);
	if (starts_with(word, "py:"))
		return (struct frame){ FILE_INTERPRETED | number, within };
	if (starts_with(word, "k:"))
		return (struct frame){ FILE_KERNEL, KERNEL_TEXT + start + within };
	frame = (struct frame){ starts_with(word, "rt:")  ? INTERPRETER :
				starts_with(word, "rt2:") ? OTHER_INTERPRETER :
				starts_with(word, "lib:") ? LIBRARY :
							    APP,
				start + within };
	name = dict_key(&world.functions, number);
	name_frame(frame, start, frame.file == APP ? name : strchr(name, ':') + 1);
	return frame;
}

/* Borrowed until the next call. */
static inline const struct stack *stack_of(const char *words)
{
	static struct stack stack;
	bool native = true;
	char word[128];

	stack.depth = 0;
	stack.id = 1;
	for (int len; sscanf(words, "%127s%n", word, &len) == 1; words += len) {
		struct frame frame = frame_of(word);

		if (native && (file_is_interpreted(frame.file) || file_is_marker(frame.file))) {
			stack_push(&stack, FILE_RUNTIME, INTERPRETER);
			native = false;
		}
		stack_push(&stack, frame.file, frame.offset);
	}
	return &stack;
}

/* Each instruction, of two bytes, has the line after that of the last. */
static inline void send_function(struct raw_profile *raw, uint64_t id, const char *name,
				 const char *file)
{
	static struct function_record record;
	int len =
		snprintf((char *)record.data, sizeof(record.data), "%s%s\2\1\2\1\2\1", name, file);

	record.kind = RUNTIME_PYTHON;
	record.id = id;
	record.format = 10;
	record.first_line = FIRST_LINE;
	memcpy(record.sizes, (__u16[]){ strlen(name), strlen(file), 6 }, sizeof(record.sizes));
	record.widths[0] = record.widths[1] = 1;
	raw_profile_add_function(
		raw, cursor_over(&record, offsetof(struct function_record, data) + len));
}

static inline void send_functions(struct raw_profile *raw, const struct stack *stack)
{
	for (const struct frame *frame = stack->frames; frame < stack->frames + stack->depth;
	     frame++)
		if (file_is_interpreted(frame->file))
			send_function(
				raw, frame->file,
				(const char *)dict_key(&world.functions, (uint32_t)frame->file) +
					strlen("py:"),
				"app.py");
}

/* Tells @raw what the kernel side would of a new stack, and gives the key that counts it. */
static inline struct sample_key key_in(struct raw_profile *raw, const char *words, enum stop stop)
{
	struct sample_key key = { .task = { .pid = 7, .tid = 7, .process = "app", .thread = "app" },
				  .stop = stop };
	const struct stack *stack = stack_of(words);

	send_functions(raw, stack);
	raw_profile_add_walk(raw, stack, &key);
	return key;
}

static inline struct sample_key key_of(const char *words)
{
	return key_in(&world.raw, words, STOP_COMPLETE);
}

static inline void count_in(struct raw_profile *raw, struct sample_key key, uint64_t samples)
{
	raw_profile_add_count(raw, &key, (struct amount){ .count = samples, .weight = samples });
}

static inline void count(struct sample_key key, uint64_t samples)
{
	count_in(&world.raw, key, samples);
}

static inline void read_kernel_symbols(struct kernel_symbols *symbols)
{
	autovec struct buffer text = { 0 };
	FILE *file;

	buffer_printf(&text, "%" PRIx64 " T _stext\n%" PRIx64 " T _etext\n", KERNEL_TEXT,
		      KERNEL_TEXT + MIB);
	for (uint64_t id = 0; id < dict_count(&world.functions); id++) {
		const char *word = dict_key(&world.functions, id);

		if (starts_with(word, "k:"))
			buffer_printf(&text, "%" PRIx64 " T %s\n",
				      KERNEL_TEXT + FUNCTION_BYTES * (id + 1), word + 2);
	}
	file = fmemopen(text.at, text.len, "r");
	assert_true(kernel_symbols_read(symbols, file));
	fclose(file);
}

static inline void print_location(struct buffer *out, uint32_t id)
{
	const struct profile *profile = &world.profile;
	size_t lines;
	const struct profile_location *location = profile_location(profile, id, &lines);
	const char *path = profile_string(profile, profile_object(profile, location->object)->path);

	buffer_text(out, location->kind == FRAME_KERNEL	 ? "k:" :
			 location->kind == FRAME_RUNTIME ? "py:" :
			 location->kind == FRAME_JIT	 ? "jit:" :
							   path);
	for (size_t i = 0; i < lines; i++) {
		const char *name = profile_string(
			profile, profile_function(profile, location->lines[i].function)->name);

		buffer_printf(out, "%s%s", i ? "<" : "", strstr(name, "+0x") ? "?" : name);
	}
	if (location->kind == FRAME_RUNTIME && location->lines->line > FIRST_LINE + 1)
		buffer_printf(out, "+%u", 2 * (location->lines->line - FIRST_LINE - 1));
	buffer_byte(out, ' ');
}

static inline int compare_texts(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* "WORDS = COUNT" for each sample, sorted, with commas between. Borrowed until the next call. */
static inline const char *named_in(struct raw_profile *raw)
{
	scoped(kernel_symbols_free) struct kernel_symbols symbols = { 0 };
	const struct kernel_source kernel = { .watch = &(struct kernel_watch){ 0 },
					      .symbols = &symbols };
	struct profile *profile = &world.profile;
	scoped(resolver_free) struct resolver resolver = { .raw = raw,
							   .binaries = &world.binaries,
							   .kernel = kernel,
							   .runtimes = world.runtimes,
							   .host = "web1",
							   .profile = profile,
							   .stops = world.stops };
	autovec VEC(char *) lines = { 0 };

	read_kernel_symbols(&symbols);
	profile_free(profile);
	profile_init(profile);
	profile->period = world.period;
	memset(world.stops, 0, sizeof(world.stops));
	assert_ok(resolver_finish(&resolver));
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		struct buffer line = { 0 };
		size_t depth;
		const uint32_t *stack =
			profile_stack(profile, profile_sample(profile, id)->stack, &depth);

		for (size_t i = 0; i < depth; i++)
			print_location(&line, stack[i]);
		buffer_printf(&line, "= %" PRIu64, profile_amount(profile, id)->count);
		buffer_byte(&line, '\0');
		assert_true(vec_push(&lines, line.at));
	}
	vec_sort(&lines, compare_texts);
	world.text.len = 0;
	vec_each(line, &lines) {
		buffer_printf(&world.text, "%s%s", line == lines.at ? "" : ", ", *line);
		free(*line);
	}
	return buffer_string(&world.text);
}

/* Ends the interval, and begins another. */
static inline const char *named(void)
{
	const char *text = named_in(&world.raw);

	raw_profile_free(&world.raw);
	raw_profile_init(&world.raw);
	return text;
}

#define assert_named(expected) assert_string_equal(named(), expected)
