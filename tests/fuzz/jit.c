/* Perf maps and jitdumps, read in two parts as a file that grows is. */
#include "fuzz.h"
#include "runtime/jit/jit_map.h"
#include "runtime/jit/v8.h"

static void look_up_each(struct jit_map *map, struct cursor entries)
{
	autovec struct buffer function = { 0 }, file = { 0 };

	while (cursor_left(&entries)) {
		struct jit_entry entry;
		uint32_t name, line;
		const char *full;

		cursor_read(&entries, &entry, sizeof(entry));
		full = cursor_string(&entries);
		assert(!entries.overrun && strlen(full) <= MAX_JIT_NAME);
		v8_split_name(full, &function, &file, &line);
		name = jit_map_find(map, entry.start, (struct time_span){ entry.time, entry.time });
		assert(name == DICT_NONE || name < dict_count(&map->names));
	}
}

static void read_growing(struct cursor input, enum jit_format format)
{
	scoped(jit_map_free) struct jit_map map = { 0 };
	struct jit_reading reading = { .position.format = format };

	for (uint64_t halves = 1; halves <= 2; halves++) {
		autovec struct buffer entries = { 0 };
		size_t size = input.size * halves / 2;

		jit_file_read(cursor_over(input.data, size), &reading, &entries);
		assert(reading.position.offset <= size);
		if (!jit_map_add(&map, buffer_cursor(&entries),
				 (struct time_span){ halves * SECOND, (halves + 1) * SECOND },
				 reading.restarted) ||
		    !jit_map_prune(&map, halves * SECOND))
			abort();
		look_up_each(&map, buffer_cursor(&entries));
	}
}

void fuzz_perf_map(struct cursor input)
{
	read_growing(input, JIT_PERF_MAP);
}

void fuzz_jitdump(struct cursor input)
{
	read_growing(input, JIT_DUMP);
}
