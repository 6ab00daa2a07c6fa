/* The readers of perf maps, jitdump and CPython's line tables, and the map of generated code. */
#include "runtime/jit/jit_file.h"
#include "runtime/jit/v8.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"
#include "unit.h"

struct jit_reading {
	struct jit_position position;
	struct process_state state;
};

static const struct time_span at_the_end = { UINT64_MAX, UINT64_MAX };

static void read_into(struct code_map *map, struct jit_reading *reading, struct cursor file,
		      struct time_span written)
{
	autovec struct buffer entries = { 0 };

	jit_file_read(file, &reading->position, &reading->state, &entries);
	assert_true(code_map_add(map, buffer_cursor(&entries), written, reading->state.repeats));
}

static void read_text(struct code_map *map, struct jit_reading *reading, const char *text,
		      uint64_t earliest, uint64_t latest)
{
	reading->position.format = JIT_PERF_MAP;
	read_into(map, reading, cursor_over(text, strlen(text)),
		  (struct time_span){ earliest, latest });
}

static const char *name_at(struct code_map *map, uint64_t address, struct time_span sampled)
{
	struct cursor frames = code_map_find(map, address, sampled);

	return code_frame_read(&frames).name;
}

TEST(perf_map_is_read_as_it_grows)
{
	scoped(code_map_free) struct code_map map = { 0 };
	struct jit_reading reading = { 0 };

	read_text(&map, &reading, "0x1000 0x10 a b;c\n2000 1F hal", 0, 10);
	assert_string_equal(name_at(&map, 0x100f, at_the_end), "a b;c");
	assert_string_equal(name_at(&map, 0x1010, at_the_end), "");
	assert_string_equal(name_at(&map, 0x2000, at_the_end), "");
	read_text(&map, &reading, "0x1000 0x10 a b;c\n2000 1F half\n", 10, 20);
	assert_false(reading.state.repeats);
	assert_int_equal(map.codes.len, 2);
	assert_string_equal(name_at(&map, 0x201e, at_the_end), "half");
	read_text(&map, &reading, "2000 1F half\n1000 8 written anew and longer\r\n", 20, 30);
	assert_string_equal(name_at(&map, 0x1000, at_the_end), "written anew and longer");
	assert_true(reading.state.repeats);
	assert_int_equal(map.codes.len, 3);
	assert_int_equal(reading.state.malformed, 0);
}

TEST(malformed_lines_are_counted)
{
	scoped(code_map_free) struct code_map map = { 0 };
	struct jit_reading reading = { 0 };

	read_text(&map, &reading,
		  "\n10\n10 10\n10 10 \ng 1 a\n-1 1 a\n 1 a\n11111111111111111 1 a\n"
		  "ffffffffffffffff 2 a\n0 ffffffffff a\n30 1 good\n",
		  0, 1);
	assert_int_equal(reading.state.malformed, 10);
	assert_int_equal(map.codes.len, 1);
}

TEST(replaced_code_is_named_by_time)
{
	scoped(code_map_free) struct code_map map = { 0 };
	struct jit_reading reading = { 0 };

	read_text(&map, &reading, "100 100 old\n", 5, 10);
	read_text(&map, &reading, "100 100 old\n180 100 new\n", 50, 60);
	assert_string_equal(name_at(&map, 0x190, (struct time_span){ 1, 2 }), "old");
	assert_string_equal(name_at(&map, 0x190, (struct time_span){ 20, 49 }), "old");
	assert_string_equal(name_at(&map, 0x190, (struct time_span){ 52, 55 }), "");
	assert_string_equal(name_at(&map, 0x190, (struct time_span){ 61, 70 }), "new");
}

TEST(pruning_bounds_a_map_that_is_rewritten)
{
	scoped(code_map_free) struct code_map map = { 0 };
	autovec struct buffer text = { 0 };
	struct jit_reading reading = { 0 };

	for (unsigned int round = 0; round < 200; round++) {
		for (unsigned int i = 0; i < 100; i++)
			buffer_printf(&text, "%x 10 f%u\n", 16 * i, round);
		read_text(&map, &reading, buffer_string(&text), round, round);
		assert_true(code_map_prune(&map, round));
		assert_in_range(map.codes.len, 100, 4200);
	}
	assert_string_equal(name_at(&map, 0x25, at_the_end), "f199");
}

static void add_words(struct buffer *out, const uint64_t *words, size_t count)
{
	buffer_add(out, words, 8 * count);
}

static void write_dump(struct buffer *dump)
{
	add_words(dump, (uint64_t[]){ 0x14a695444, 40, 0, 0, 0 }, 5);
	add_words(dump, (uint64_t[]){ 61ULL << 32, 10, 0, 0x100, 0x100, 2, 0 }, 7);
	buffer_add(dump, "fn\0\x90\xc3", 5);
	add_words(dump, (uint64_t[]){ 24ULL << 32 | 99, 15, 0 }, 3);
	add_words(dump, (uint64_t[]){ 64ULL << 32 | 1, 20, 0, 0x500, 0x100, 0x500, 2, 0 }, 8);
}

TEST(jitdump_is_read_from_any_cut)
{
	autovec struct buffer dump = { 0 };

	write_dump(&dump);
	for (size_t cut = 0; cut <= dump.len; cut++) {
		scoped(code_map_free) struct code_map map = { 0 };
		struct jit_reading reading = { .position.format = JIT_DUMP };

		read_into(&map, &reading, cursor_over(dump.at, cut), (struct time_span){ 0, 50 });
		read_into(&map, &reading, buffer_cursor(&dump), (struct time_span){ 50, 60 });
		assert_int_equal(reading.state.malformed, 0);
		assert_int_equal(map.codes.len, 2);
		assert_string_equal(name_at(&map, 0x501, (struct time_span){ 30, 40 }), "fn");
	}
}

TEST(damaged_files_are_read_within_bounds)
{
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		scoped(code_map_free) struct code_map map = { 0 };
		struct jit_reading reading = { .position.format =
						       round % 2 ? JIT_DUMP : JIT_PERF_MAP };
		autovec struct buffer file = { 0 };

		if (round % 2)
			write_dump(&file);
		else
			buffer_text(&file, "100 20 a\n0x500 0x2 JS:*f /a.js:1:2\n");
		for (int i = 0; i < 3; i++)
			file.at[next_random(&seed) % file.len] = (char)next_random(&seed);
		read_into(&map, &reading, buffer_cursor(&file), (struct time_span){ 0, 50 });
		assert_in_range(reading.position.offset, 0, file.len);
		assert_in_range(strlen(name_at(&map, 0x100, at_the_end)), 0, file.len);
		assert_in_range(
			python_runtime.line(9 + round % 3, buffer_cursor(&file), 1, round % 300), 0,
			INT32_MAX);
	}
}

TEST(tiers_of_v8_have_one_name)
{
	static const struct {
		const char *full, *name, *file;
		uint32_t line;
	} cases[] = {
		{ "JS:~parse /app/a.js:7:12", "parse", "/app/a.js", 7 },
		{ "JS:*'parse /app/a.js:7:12", "parse", "/app/a.js", 7 },
		{ "LazyCompile:^get size /my app/a.js:3", "get size", "/my app/a.js", 3 },
		{ "JS:+ node:internal/main:1:1", "(anonymous main:1)", "node:internal/main", 1 },
		{ "JS:*f file:///a b.mjs:2:3", "f", "file:///a b.mjs", 2 },
		{ "JS:o*loop /app/a.js:9:1", "loop", "/app/a.js", 9 },
		{ "JS:o+ /app/a.js:1:1", "(anonymous a.js:1)", "/app/a.js", 1 },
		{ "JS:", "(anonymous :0)", "", 0 },
	};
	autovec struct buffer name = { 0 }, file = { 0 };
	uint32_t line;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(v8_split_name(cases[i].full, &name, &file, &line));
		assert_string_equal(buffer_string(&name), cases[i].name);
		assert_string_equal(buffer_string(&file), cases[i].file);
		assert_int_equal(line, cases[i].line);
	}
	assert_false(v8_split_name("long Busy.fib(int)", &name, &file, &line));
}

TEST(python_line_tables)
{
	struct cursor steps = BYTES(0, 1, 6, 2, 4, 0xff), ranges = BYTES(6, 1, 4, 0x80, 2, 2);
	/* One line on, for two instructions; none; back by 70, for one. */
	struct cursor locations = BYTES(0xd9, 4, 9, 0xf8, 0xe8, 0x4d, 2);

	assert_int_equal(python_runtime.line(9, steps, 10, 4), 11);
	assert_int_equal(python_runtime.line(9, steps, 10, 6), 13);
	assert_int_equal(python_runtime.line(9, steps, 10, 50), 12);
	assert_int_equal(python_runtime.line(10, ranges, 10, 4), 11);
	assert_int_equal(python_runtime.line(10, ranges, 10, 6), 0);
	assert_int_equal(python_runtime.line(10, ranges, 10, 10), 13);
	assert_int_equal(python_runtime.line(11, locations, 100, 2), 101);
	assert_int_equal(python_runtime.line(11, locations, 100, 4), 0);
	assert_int_equal(python_runtime.line(11, locations, 100, 6), 31);
	assert_int_equal(python_runtime.line(11, locations, 100, 8), 0);
}

/* The groups of CPython 3.15's _Py_DebugOffsets, each with its length first. */
/* clang-format off */
static const uint16_t groups_of_3_15[] = {
	3, 0, 912, 936,
	16, 0, 7272, 7264, 7336, 7352, 7400, 7592, 7576, 7584, 16, 7736, 0, 7752, 7744, 7944, 0,
	16, 888, 0, 8, 16, 72, 80, 88, 96, 176, 184, 256, 32, 36, 40, 136, 288,
	1, 0,
	8, 88, 8, 0, 56, 80, 74, 64, 0,
	11, 216, 112, 120, 128, 136, 68, 52, 96, 104, 208, 0,
	2, 16, 8,
	26, 424, 24, 88, 168, 32, 288, 944, 888, 40, 32, 16, 40, 24, 16, 200, 24, 40, 32, 48, 32, 40,
	24, 16, 32, 16, 24,
	8, 40, 16, 32, 64, 32, 16, 40, 56,
};
/* clang-format on */

static uint64_t python_version, debug_offsets[256];

static bool has_any_symbol(const struct runtime_binary *binary, const char *name,
			   struct file_range *addresses)
{
	(void)binary;
	*addresses = (struct file_range){ !strcmp(name, "Py_Version"), 1 };
	return true;
}

static uint64_t has_no_slot(const struct runtime_binary *binary, const char *name)
{
	(void)binary, (void)name;
	return 0;
}

static struct cursor version_or_offsets(const struct runtime_binary *binary, uint64_t address)
{
	(void)binary;
	return address ? cursor_over(&python_version, 4) :
			 cursor_over(debug_offsets, sizeof(debug_offsets));
}

/* Each group but the first has @added more words than in 3.15. */
static struct runtime_info python_with(unsigned int minor, unsigned int added)
{
	const struct runtime_binary binary = { .symbol = has_any_symbol,
					       .slot = has_no_slot,
					       .bytes = version_or_offsets };
	uint64_t *next = debug_offsets + 3;
	struct runtime_info info = { 0 };

	python_version = 0x030000f0 | minor << 16;
	memcpy(debug_offsets, "xdebugpy", 8);
	for (size_t at = 0; at < COUNT_OF(groups_of_3_15); at += 1 + groups_of_3_15[at]) {
		for (size_t i = 1; i <= groups_of_3_15[at]; i++)
			*next++ = groups_of_3_15[at + i];
		for (unsigned int i = 0; at && i < added; i++)
			*next++ = 1000 + i;
	}
	assert_true(python_runtime.recognise(&binary, &info));
	return info;
}

TEST(later_python_is_known_by_its_debug_offsets)
{
	struct python_layout known, later;

	memcpy(&known, python_with(15, 0).layout, sizeof(known));
	/* What is not published is not guessed. */
	assert_int_equal(known.generator_chain, -24);
	known.generator_chain = 0;
	assert_int_equal(known.thread_id, 176);
	assert_int_equal(known.code_instructions, 208);
	assert_int_equal(known.text_ascii, 40);
	for (unsigned int added = 0; added < 4; added++) {
		assert_true(python_with(16, added).walkable);
		memcpy(&later, python_with(16, added).layout, sizeof(later));
		later.minor = known.minor;
		assert_memory_equal(&later, &known, sizeof(known));
	}
	assert_false(python_with(16, 12).walkable);
}

RUN_TESTS(T(later_python_is_known_by_its_debug_offsets), T(perf_map_is_read_as_it_grows),
	  T(malformed_lines_are_counted), T(replaced_code_is_named_by_time),
	  T(pruning_bounds_a_map_that_is_rewritten), T(jitdump_is_read_from_any_cut),
	  T(damaged_files_are_read_within_bounds), T(tiers_of_v8_have_one_name),
	  T(python_line_tables))
