/* V8's heap, in which frames of every kind are named. */
#include "fuzz.h"
#include "runtime/runtime.h"
#include "runtime/v8/function.h"

#define HEAP_START 0x10000

/* What the walker would have recorded, so that the names get past their checks. */
static uint32_t check_of(const struct heap *heap, const struct v8_frame *frame)
{
	__u64 line[V8_LINE_WORDS] = { 0 };

	memory_cached(heap->cache, frame->place & -sizeof(line), line, sizeof(line));
	if (frame->kind == V8_WASM)
		return v8_line_check(line);
	if (frame->kind == V8_REGEXP)
		return v8_check(heap_field(heap, frame->object, V8_STRING_HEAD), 0);
	return v8_check_of(heap, frame->object) |
	       (frame->kind == V8_INTERPRETED ? 0 : v8_line_check(line) & V8_LINE_CHECK_MASK);
}

/*
 * The input is the memory from HEAP_START. It begins with a block with the layout, and a block of
 * frames: u64 object, u64 place, u32 kind, and four unused bytes.
 */
void fuzz_v8(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(cursor_over(NULL, 0));
	struct process_state state = { .runtime.kind = RUNTIME_V8 };
	scoped(dict_free) struct dict kept = { 0 };
	struct memory_cache cache = { .memory = file.fd, .kept = &kept };
	const struct heap heap = { &cache, (const void *)state.runtime.layout, 0 };
	struct cursor layout = cursor_block(&input), wanted = cursor_block(&input);

	assert(pwrite(file.fd, input.data, input.size, HEAP_START) == (ssize_t)input.size);
	cursor_read(&layout, state.runtime.layout, MIN(layout.size, sizeof(struct v8_layout)));
	while (cursor_left(&wanted)) {
		autovec struct buffer frames = { 0 };
		struct v8_frame frame;
		struct cursor rest;

		cursor_read(&wanted, &frame, sizeof(frame));
		frame.kind %= V8_WRAPPER + 1;
		frame.check = check_of(&heap, &frame);
		v8_runtime.name_code(&state, &cache, v8_pack(&frame), &frames);
		for (rest = buffer_cursor(&frames); cursor_left(&rest);)
			assert(*code_frame_read(&rest).name && !rest.overrun);
	}
	dict_free(&cache.lines);
}
