/* Perf maps and jitdumps, read in two parts as a file that grows is. */
#include "fuzz.h"
#include "runtime/jit/jit_file.h"

static void look_up_each(struct code_map *map, struct cursor entries)
{
	while (cursor_left(&entries)) {
		struct code_entry entry;
		struct cursor frames;

		cursor_read(&entries, &entry, sizeof(entry));
		frames = cursor_block(&entries);
		assert(!entries.overrun && frames.size <= 2 * MAX_JIT_NAME + 64);
		frames = code_map_find(map, entry.start,
				       (struct time_span){ entry.time, entry.time });
		assert(!frames.size || (*code_frame_read(&frames).name && !frames.overrun));
	}
}

static void read_growing(struct cursor input, enum jit_format format)
{
	scoped(code_map_free) struct code_map map = { 0 };
	struct jit_position position = { .format = format };
	struct process_state state = { 0 };

	for (uint64_t halves = 1; halves <= 2; halves++) {
		autovec struct buffer entries = { 0 };
		size_t size = input.size * halves / 2;

		jit_file_read(cursor_over(input.data, size), &position, &state, &entries);
		assert(position.offset <= size);
		if (!code_map_add(&map, buffer_cursor(&entries),
				  (struct time_span){ halves * SECOND, (halves + 1) * SECOND },
				  state.repeats) ||
		    !code_map_prune(&map, halves * SECOND))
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
