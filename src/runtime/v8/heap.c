#include "runtime/v8/heap.h"

#include "base/text.h"

#define MAP_TYPE 12
#define WRAPPED 8
#define ARRAY_LENGTH 8
#define MAX_ARRAY_BYTES (4 * MIB)

/* A string's type says how it is stored. */
#define FIRST_NON_STRING 128
#define SHAPE_MASK 7
#define ONE_BYTE 8
#define UNCACHED 16
#define STRING_LENGTH 12
#define STRING_FIRST 16 /* its characters, or the string that has them */
#define STRING_SECOND 24
#define MAX_STRING_DEPTH 64
#define MAX_TEXT 1024
#define REPLACEMENT 0xfffd
#define PIECE_BYTES 16384

enum shape {
	SEQUENTIAL,
	JOINED,
	EXTERNAL,
	SLICED,
	THIN = 5,
};

uint64_t heap_uint(const struct heap *heap, uint64_t address, size_t size)
{
	uint64_t word;
	struct cursor bytes = memory_cached(heap->cache, address, &word, MIN(size, sizeof(word)));

	return cursor_uint(&bytes, size);
}

uint64_t heap_field(const struct heap *heap, uint64_t object, uint64_t offset)
{
	return v8_is_object(object) ? heap_uint(heap, object - 1 + offset, 8) : 0;
}

/* An object that has been moved has its new address for a map, and so no type. */
static uint32_t type_of(const struct heap *heap, uint64_t object)
{
	uint64_t map = heap_field(heap, object, 0);

	return v8_is_object(heap_field(heap, map, 0)) ? heap_uint(heap, map - 1 + MAP_TYPE, 2) :
							UINT32_MAX;
}

bool heap_is(const struct heap *heap, uint64_t object, enum v8_type type)
{
	return heap->layout->types[type] && type_of(heap, object) == heap->layout->types[type];
}

uint64_t heap_unwrap(const struct heap *heap, uint64_t object, enum v8_type type)
{
	if (!heap_is(heap, object, type))
		object = heap_field(heap, object, WRAPPED);
	return heap_is(heap, object, type) ? object : 0;
}

uint32_t heap_length(const struct heap *heap, uint64_t array)
{
	return small_integer(heap_field(heap, array, ARRAY_LENGTH));
}

uint64_t heap_element(const struct heap *heap, uint64_t array, uint64_t index)
{
	return index < heap_length(heap, array) ?
		       heap_field(heap, array, V8_ARRAY_HEADER + 8 * index) :
		       0;
}

struct cursor heap_bytes(const struct heap *heap, uint64_t array, struct buffer *copy)
{
	uint32_t size = heap_length(heap, array);

	if (!size || size > MAX_ARRAY_BYTES || !vec_reserve(copy, size))
		return cursor_over(NULL, 0);
	return memory_cached(heap->cache, array - 1 + V8_ARRAY_HEADER, copy->at, size);
}

/* The old copy can outlast the new one, whose place another string then takes. */
uint64_t heap_follow_move(const struct heap *heap, uint64_t string)
{
	uint64_t map = heap_field(heap, string, 0);

	return map && !v8_is_object(map) &&
			       heap_field(heap, map + 1, V8_STRING_HEAD) ==
				       heap_field(heap, string, V8_STRING_HEAD) ?
		       map + 1 :
		       string;
}

uint32_t heap_string_length(const struct heap *heap, uint64_t string)
{
	string = heap_follow_move(heap, string);
	return type_of(heap, string) < FIRST_NON_STRING ?
		       heap_uint(heap, string - 1 + STRING_LENGTH, 4) :
		       0;
}

struct string_reader {
	const struct heap *heap;
	characters_fn *use;
	void *context;
	uint8_t piece[PIECE_BYTES];
};

static bool read_flat(struct string_reader *reader, uint64_t address, uint64_t size, size_t width)
{
	struct memory_cache *cache = reader->heap->cache;

	for (size_t len; (len = MIN(size, PIECE_BYTES)); size -= len, address += len) {
		struct cursor piece =
			len <= MAX_TEXT ? memory_cached(cache, address, reader->piece, len) :
					  memory_cursor(cache->memory, address, reader->piece, len);

		if (piece.size != len)
			return false;
		reader->use(reader->context, piece, width);
	}
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): to MAX_STRING_DEPTH */
static bool read_range(struct string_reader *reader, uint64_t pointer, uint64_t from, uint64_t to,
		       int depth)
{
	const struct heap *heap = reader->heap;
	uint64_t string = heap_follow_move(heap, pointer);
	uint32_t type = type_of(heap, string), width = type & ONE_BYTE ? 1 : 2;
	uint64_t first = heap_field(heap, string, STRING_FIRST), second, split;

	if (from >= to)
		return true;
	if (depth++ > MAX_STRING_DEPTH || to > heap_string_length(heap, string))
		return false;
	if ((type & SHAPE_MASK) == SEQUENTIAL)
		return read_flat(reader, string - 1 + STRING_FIRST + from * width,
				 (to - from) * width, width);
	second = heap_field(heap, string, STRING_SECOND);
	switch (type & SHAPE_MASK) {
	case EXTERNAL:
		return !(type & UNCACHED) &&
		       read_flat(reader, second + from * width, (to - from) * width, width);
	case JOINED:
		split = heap_string_length(heap, first);
		return read_range(reader, first, from, MIN(to, split), depth) &&
		       read_range(reader, second, from - MIN(from, split), to - MIN(to, split),
				  depth);
	case SLICED:
		split = (uint32_t)small_integer(second);
		return read_range(reader, first, from + split, to + split, depth);
	case THIN:
		return read_range(reader, first, from, to, depth);
	default:
		return false;
	}
}

bool heap_string_each(const struct heap *heap, uint64_t string, uint32_t count, characters_fn *use,
		      void *context)
{
	struct string_reader reader;

	reader.heap = heap;
	reader.use = use;
	reader.context = context;
	return read_range(&reader, string, 0, count, 0);
}

static void add_text(void *text, struct cursor characters, size_t width)
{
	while (cursor_left(&characters)) {
		uint32_t code = cursor_uint(&characters, width);
		struct cursor ahead = characters;
		uint32_t next = cursor_uint(&ahead, width);

		if (code >> 10 == 0x36 && next >> 10 == 0x37) {
			code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
			characters = ahead;
		}
		text_character(text, !code || code >> 11 == 0x1b ? REPLACEMENT : code);
	}
}

bool heap_text(const struct heap *heap, uint64_t string, struct buffer *text)
{
	if (v8_is_object(string) && type_of(heap, heap_follow_move(heap, string)) == UINT32_MAX)
		return false;
	return heap_string_each(heap, string, MIN(heap_string_length(heap, string), MAX_TEXT),
				add_text, text);
}

/* The bytes are a key too, behind a word that no kept_key begins with. */
struct cursor heap_recall(const struct heap *heap, struct kept_key key)
{
	const struct dict *kept = heap->cache->kept;
	const uint32_t *id = dict_get(kept, &key, sizeof(key));
	struct cursor bytes = id ? cursor_over(dict_key(kept, *id), dict_key_len(kept, *id)) :
				   cursor_over(NULL, 0);

	cursor_u64(&bytes);
	return cursor_slice(&bytes, cursor_left(&bytes));
}

struct cursor heap_keep(const struct heap *heap, struct kept_key key, const struct buffer *bytes)
{
	struct dict *kept = heap->cache->kept;
	autovec struct buffer marked = { 0 };
	uint32_t id, *slot;

	kept->value_size = sizeof(id);
	buffer_u64(&marked, 0);
	buffer_add(&marked, bytes->at, bytes->len);
	id = marked.failed || bytes->failed ? DICT_NONE : dict_add(kept, marked.at, marked.len);
	slot = id == DICT_NONE ? NULL : dict_put(kept, &key, sizeof(key));
	if (slot)
		*slot = id;
	return heap_recall(heap, key);
}
