/* The memory of an Erlang VM, in which frames are named. */
#include "fuzz.h"
#include "runtime/beam/names.h"
#include "runtime/code_map.h"

#define MEMORY_START 0x10000

/*
 * The input is the memory from MEMORY_START. It begins with a block with the layout, and a block
 * of frames: u64 address, and the struct beam_range from which the walker would take its check.
 */
void fuzz_beam(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(cursor_over(NULL, 0));
	struct process_state state = { .runtime.kind = RUNTIME_BEAM }, fresh;
	const struct beam_layout *layout = (const void *)state.runtime.layout;
	struct memory_cache cache = { .memory = file.fd };
	struct cursor given = cursor_block(&input), wanted = cursor_block(&input);

	assert(pwrite(file.fd, input.data, input.size, MEMORY_START) == (ssize_t)input.size);
	cursor_read(&given, state.runtime.layout, MIN(given.size, sizeof(*layout)));
	fresh = state;
	beam_runtime.attach(&fresh, file.fd);
	while (cursor_left(&wanted)) {
		autovec struct buffer frames = { 0 };
		uint64_t address = cursor_u64(&wanted), first;
		struct beam_range module;
		uint32_t check;

		cursor_read(&wanted, &module, sizeof(module));
		first = memory_u64(file.fd, module.start + layout->functions);
		check = beam_check(module, memory_u64(file.fd, first + BEAM_FUNCTION_NAME));
		beam_name_code(&state, &cache, generated_frame(address, check, 0), &frames);
		for (struct cursor rest = buffer_cursor(&frames); cursor_left(&rest);)
			assert(*code_frame_read(&rest).name && !rest.overrun);
	}
	dict_free(&cache.lines);
}
