/* V8's strings, laid out in this process's own memory. */
#include <fcntl.h>

#include "runtime/code_map.h"
#include "runtime/memory.h"
#include "runtime/v8/layout.h"
#include "runtime/v8/names.h"
#include "unit.h"

#define ONE_BYTE_STRING 8

struct map {
	uint64_t map;
	uint32_t sizes, type;
};

struct string {
	uint64_t map, head;
	char text[8];
};

static struct map map_of_maps, map_of_strings;

static uint64_t pointer_to(const void *object)
{
	return (uint64_t)object + 1;
}

static struct string string_of(const char *text, uint32_t hash)
{
	struct string string = { pointer_to(&map_of_strings), strlen(text) << 32 | hash << 2 | 2,
				 "" };

	map_of_maps.map = pointer_to(&map_of_maps);
	map_of_strings = (struct map){ map_of_maps.map, 0, ONE_BYTE_STRING };
	snprintf(string.text, sizeof(string.text), "%s", text);
	return string;
}

static void assert_regexp(const struct string *source, const char *expected)
{
	autoclose int memory = open("/proc/self/mem", O_RDONLY);
	struct memory_cache cache = { .memory = memory };
	const struct v8_frame frame = { .kind = V8_REGEXP,
					.object = pointer_to(source),
					.check = v8_check(source->head, 0) };
	autovec struct buffer found = { 0 }, wanted = { 0 };
	static const struct process_state process;

	v8_name_code(&process, &cache, v8_pack(&frame), &found);
	dict_free(&cache.lines);
	code_frame_write(&wanted, &(struct code_frame){ expected, "", 0, 0 });
	assert_int_equal(found.len, wanted.len);
	assert_memory_equal(found.at, wanted.at, wanted.len);
}

TEST(moved_source_is_followed_only_while_it_is_there)
{
	static struct string before, after;

	before = after = string_of("a|E1038", 1);
	assert_regexp(&before, "RegExp:a|E1038");
	before.map = (uint64_t)&after;
	assert_regexp(&before, "RegExp:a|E1038");
	after = string_of("a|O1039", 2);
	assert_regexp(&before, "RegExp");
}

RUN_TESTS(T(moved_source_is_followed_only_while_it_is_there))
