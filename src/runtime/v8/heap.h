/* Reads the objects in V8's heap. What is no object, or cannot be read, has only zeroes. */
#pragma once

#include "base/buffer.h"
#include "runtime/memory.h"
#include "runtime/v8/layout.h"

#define V8_ARRAY_HEADER 16

struct heap {
	struct memory_cache *cache;
	const struct v8_layout *layout;
	uint64_t base; /* what the loader has added to the binary's addresses */
};

/* Of any memory. */
uint64_t heap_uint(const struct heap *heap, uint64_t address, size_t size);
uint64_t heap_field(const struct heap *heap, uint64_t object, uint64_t offset);
bool heap_is(const struct heap *heap, uint64_t object, enum v8_type type);
/* @object, or the one that it stands for, whichever is of that @type. Otherwise 0. */
uint64_t heap_unwrap(const struct heap *heap, uint64_t object, enum v8_type type);
uint32_t heap_length(const struct heap *heap, uint64_t array);
/* 0 beyond its end. */
uint64_t heap_element(const struct heap *heap, uint64_t array, uint64_t index);
/* Copies the contents of an array of bytes, if they are not too many. */
struct cursor heap_bytes(const struct heap *heap, uint64_t array, struct buffer *copy);

static inline int32_t small_integer(uint64_t word)
{
	return (int32_t)(word >> 32);
}

/* Is given a string's pieces in order. Their characters have @width bytes. */
typedef void characters_fn(void *context, struct cursor characters, size_t width);

/* Where a string is that the collector has moved, and has yet to update the pointers to. */
uint64_t heap_follow_move(const struct heap *heap, uint64_t string);
/* 0 if it is no string. */
uint32_t heap_string_length(const struct heap *heap, uint64_t string);
/* Goes through its first @count characters. False if some of them cannot be read. */
bool heap_string_each(const struct heap *heap, uint64_t string, uint32_t count, characters_fn *use,
		      void *context);
/* Appends it as UTF-8, cut to a length that suits a name. What is no string is empty. */
bool heap_text(const struct heap *heap, uint64_t string, struct buffer *text);

/* What is worked out once for a process. Its first word tells what it is. */
struct kept_key {
	uint64_t what, address, check;
};

enum {
	KEPT_FUNCTION = 1,
	KEPT_LINES,
	KEPT_WASM_NAMES,
	KEPT_WASM_MODULES,
};

/* They are aligned, and borrowed for this reading. With none, @overrun is set. */
struct cursor heap_recall(const struct heap *heap, struct kept_key key);
struct cursor heap_keep(const struct heap *heap, struct kept_key key, const struct buffer *bytes);
