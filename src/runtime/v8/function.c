#include "runtime/v8/function.h"

#include "runtime/jit/v8.h"

#define SCRIPT_SOURCE 8
#define SCRIPT_LINE_OFFSET 24
#define DEBUG_INFO_SCRIPT 24
#define WHOLE_SCRIPT 0 /* the number of its literal */
#define MAX_SOURCE_LENGTH (64 * MIB)
#define MAX_LINES (1U << 20)
#define MAX_READINGS 5

/* A ScopeInfo is words: flags, two counts, and then whatever those say. */
#define SCOPE_FLAGS 0
#define SCOPE_LOCAL_COUNT 2
#define SCOPE_FIXED 3 /* in later versions its start and end come next, and not last */
#define SCOPE_HAS_CLASS_VARIABLE (1U << 10)
#define SCOPE_HAS_NAME (3U << 12)
#define SCOPE_HAS_INFERRED_NAME (1U << 14)
#define MAX_INLINE_LOCALS 75 /* with as many, their names are one table */

/* What is kept of a function. Its name and its file follow. */
struct function_head {
	struct kept_key lines;
	int32_t start, line_offset;
};

static uint32_t literal_id(const struct heap *heap, uint64_t shared)
{
	return heap_uint(heap, shared - 1 + heap->layout->shared_literal_id, 4);
}

uint32_t v8_check_of(const struct heap *heap, uint64_t shared)
{
	const struct v8_layout *layout = heap->layout;
	uint64_t script = heap_field(heap, shared, layout->shared_script);

	if (!heap_is(heap, shared, V8_SHARED_INFO))
		return 0;
	return v8_function_check(
		literal_id(heap, shared),
		layout->unique_ids ? heap_uint(heap, shared + 3 + layout->shared_literal_id, 4) :
				     heap_field(heap, script, V8_SCRIPT_ID) >> 32);
}

struct line_counter {
	struct buffer starts; /* of each line but the first */
	uint32_t position;
	bool after_return;
};

static void count_lines(void *context, struct cursor characters, size_t width)
{
	struct line_counter *counter = context;

	while (cursor_left(&characters) && counter->starts.len < MAX_LINES * sizeof(uint32_t)) {
		uint32_t code = width == 1 ? cursor_u8(&characters) : cursor_u16(&characters);

		counter->position++;
		if (code == '\n' && counter->after_return)
			counter->starts.len -= MIN(counter->starts.len, sizeof(uint32_t));
		if (code == '\n' || code == '\r' || (code | 1) == 0x2029)
			buffer_add(&counter->starts, &counter->position, sizeof(uint32_t));
		counter->after_return = code == '\r';
	}
}

/*
 * V8 has a table of its own only for the scripts that a stack trace has passed. A source that
 * cannot be read may only have been moved, so it has no lines unless this is among the @last tries.
 */
static bool keep_lines(const struct heap *heap, uint64_t script, struct kept_key key, bool last)
{
	uint64_t source = heap_field(heap, script, SCRIPT_SOURCE);
	uint32_t length = heap_string_length(heap, source);
	struct line_counter counter = { 0 };
	bool read = length && length <= MAX_SOURCE_LENGTH &&
		    heap_string_each(heap, source, length, count_lines, &counter) &&
		    memory_u64(heap->cache->memory, script - 1 + SCRIPT_SOURCE) == source;

	/* The last number is where what is known ends. */
	counter.starts.len *= read;
	counter.position *= read;
	buffer_add(&counter.starts, &counter.position, sizeof(uint32_t));
	if (read || last)
		heap_keep(heap, key, &counter.starts);
	vec_free(&counter.starts);
	return read || last;
}

/* 0 if it is not known. */
static uint32_t line_at(const struct heap *heap, const struct function_head *head, int32_t position)
{
	struct cursor starts = heap_recall(heap, head->lines);
	size_t count = starts.size / sizeof(uint32_t), before = 0;

	for (size_t after = count; before < after;) {
		size_t middle = (before + after) / 2;

		if (cursor_u32_at(&starts, middle) <= (uint32_t)MAX(position, 0))
			before = middle + 1;
		else
			after = middle;
	}
	return before < count ? MAX((int64_t)before + 1 + head->line_offset, 0) : 0;
}

static uint64_t scope_word(const struct heap *heap, uint64_t scope, uint64_t index)
{
	return heap_field(heap, scope, 8 + 8 * index);
}

/* Without a name of its own it has the one that the parser has inferred, such as "a.b". */
static bool read_scope(const struct heap *heap, uint64_t scope, struct buffer *name, int32_t *start)
{
	uint64_t word = scope_word(heap, scope, SCOPE_FLAGS), flags = word | word >> 32;
	uint64_t locals = scope_word(heap, scope, SCOPE_LOCAL_COUNT) >> 32;
	uint64_t next = heap->layout->scope_first_local + locals +
			(locals < MAX_INLINE_LOCALS ? locals : 1) +
			!!(flags & SCOPE_HAS_CLASS_VARIABLE);
	bool read = heap_is(heap, scope, V8_SCOPE_INFO);

	if (flags & SCOPE_HAS_NAME) {
		read &= heap_text(heap, scope_word(heap, scope, next), name);
		next += 2;
	}
	if ((flags & SCOPE_HAS_INFERRED_NAME) && !name->len)
		read &= heap_text(heap, scope_word(heap, scope, next), name);
	next += !!(flags & SCOPE_HAS_INFERRED_NAME);
	*start = small_integer(scope_word(
		heap, scope, heap->layout->scope_first_local > SCOPE_FIXED ? SCOPE_FIXED : next));
	return read;
}

/* What is evaluated has a name only from a "//# sourceURL" in it. */
static bool read_file(const struct heap *heap, uint64_t script, struct buffer *file)
{
	return heap_text(heap, heap_field(heap, script, V8_SCRIPT_NAME), file) &&
	       (file->len ||
		heap_text(heap, heap_field(heap, script, heap->layout->script_url), file));
}

static bool read_function(const struct heap *heap, uint64_t shared, bool last, struct buffer *out)
{
	uint64_t script = heap_field(heap, shared, heap->layout->shared_script);
	autovec struct buffer name = { 0 }, file = { 0 };
	struct function_head head = { 0 };

	if (heap_is(heap, script, V8_DEBUG_INFO))
		script = heap_field(heap, script, DEBUG_INFO_SCRIPT);
	head.lines =
		(struct kept_key){ KEPT_LINES, script, heap_field(heap, script, V8_SCRIPT_ID) };
	head.line_offset = small_integer(heap_field(heap, script, SCRIPT_LINE_OFFSET));
	if (!heap_is(heap, script, V8_SCRIPT))
		return false;
	if (v8_is_object(heap_field(heap, script, V8_SCRIPT_WASM)))
		buffer_text(&name, V8_JS_TO_WASM_NAME);
	else if (!read_file(heap, script, &file) ||
		 (literal_id(heap, shared) != WHOLE_SCRIPT &&
		  !read_scope(heap, heap_field(heap, shared, heap->layout->shared_scope), &name,
			      &head.start)) ||
		 (heap_recall(heap, head.lines).overrun &&
		  !keep_lines(heap, script, head.lines, last)))
		return false;
	if (!name.len)
		v8_name_anonymous(&name, buffer_string(&file), line_at(heap, &head, head.start));
	buffer_add(out, &head, sizeof(head));
	buffer_cstring(out, buffer_string(&name));
	buffer_cstring(out, buffer_string(&file));
	return !name.failed && !file.failed && !out->failed;
}

/* The collector may move any part of it meanwhile, so two readings afresh must agree. */
static struct cursor keep_function(const struct heap *heap, struct kept_key key)
{
	autovec struct buffer last = { 0 };

	for (int i = 0; i < MAX_READINGS; i++) {
		struct memory_cache cache = { heap->cache->memory, .kept = heap->cache->kept };
		const struct heap afresh = { &cache, heap->layout, heap->base };
		bool is_there = v8_check_of(&afresh, key.address) == key.check;
		autovec struct buffer next = { 0 };
		bool read = is_there &&
			    read_function(&afresh, key.address, i >= MAX_READINGS - 2, &next);

		dict_free(&cache.lines);
		if (!is_there)
			break;
		if (read && last.len && next.len == last.len && !memcmp(next.at, last.at, next.len))
			return heap_keep(heap, key, &next);
		last.len = 0;
		buffer_add(&last, next.at, next.len);
	}
	return heap_recall(heap, key);
}

bool v8_write_function(const struct heap *heap, uint64_t shared, uint32_t check, int32_t position,
		       struct buffer *frames)
{
	const struct kept_key key = { KEPT_FUNCTION, shared, check };
	struct cursor kept = heap_recall(heap, key);
	struct function_head head;
	struct code_frame frame;

	if (kept.overrun && check)
		kept = keep_function(heap, key);
	cursor_read(&kept, &head, sizeof(head));
	frame.name = cursor_string(&kept);
	frame.file = cursor_string(&kept);
	if (kept.overrun)
		return false;
	frame.first_line = line_at(heap, &head, head.start);
	frame.line = position == NO_POSITION ? frame.first_line : line_at(heap, &head, position);
	code_frame_write(frames, &frame);
	return true;
}
