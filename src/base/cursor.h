/*
 * The one way to read foreign bytes. A read past the end gives zeroes and sets @overrun, which
 * sticks, so a parser checks once for each record. Integers are little-endian, as the host's are.
 */
#pragma once

#include "base/util.h"

struct cursor {
	const uint8_t *data;
	size_t size, pos;
	bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .data = data ? data : "", .size = data ? size : 0 };
}

static inline size_t cursor_left(const struct cursor *cur)
{
	return cur->size - cur->pos;
}

static inline void cursor_fail(struct cursor *cur)
{
	cur->pos = cur->size;
	cur->overrun = true;
}

/* The next @len bytes, or NULL. */
static inline const void *cursor_bytes(struct cursor *cur, uint64_t len)
{
	if (len > cursor_left(cur)) {
		cursor_fail(cur);
		return NULL;
	}
	cur->pos += len;
	/* An empty cursor may have no data, and C allows no arithmetic on NULL. */
	return (const void *)((uintptr_t)cur->data + cur->pos - len);
}

static inline void cursor_read(struct cursor *cur, void *to, size_t len)
{
	const void *bytes = cursor_bytes(cur, len);

	if (bytes)
		memcpy(to, bytes, len);
	else
		memset(to, 0, len);
}

/* The same bytes, to be read from @pos. */
static inline struct cursor cursor_at(const struct cursor *cur, uint64_t pos)
{
	struct cursor moved = cursor_over(cur->data, cur->size);

	cursor_bytes(&moved, pos);
	return moved;
}

/* The next @len bytes, as a cursor of their own. */
static inline struct cursor cursor_slice(struct cursor *cur, uint64_t len)
{
	struct cursor slice = cursor_over(cursor_bytes(cur, len), len);

	slice.overrun = cur->overrun;
	return slice;
}

/* An unsigned integer of @len bytes, at most 8. */
static inline uint64_t cursor_uint(struct cursor *cur, size_t len)
{
	uint64_t value = 0;

	cursor_read(cur, &value, MIN(len, sizeof(value)));
	return value;
}

static inline uint8_t cursor_u8(struct cursor *cur)
{
	return (uint8_t)cursor_uint(cur, 1);
}

static inline uint16_t cursor_u16(struct cursor *cur)
{
	return (uint16_t)cursor_uint(cur, 2);
}

static inline uint32_t cursor_u32(struct cursor *cur)
{
	return (uint32_t)cursor_uint(cur, 4);
}

static inline uint64_t cursor_u64(struct cursor *cur)
{
	return cursor_uint(cur, 8);
}

/* These read all of @cur as an array, and give 0 past its end. */
static inline uint32_t cursor_u32_at(const struct cursor *cur, uint64_t index)
{
	struct cursor element = cursor_at(cur, index * sizeof(uint32_t));

	return cursor_u32(&element);
}

static inline uint64_t cursor_u64_at(const struct cursor *cur, uint64_t index)
{
	struct cursor element = cursor_at(cur, index * sizeof(uint64_t));

	return cursor_u64(&element);
}

/* A signed integer of 1 to 8 bytes. */
static inline int64_t cursor_int(struct cursor *cur, size_t len)
{
	uint64_t sign = 1ULL << (8 * len - 1);

	return (int64_t)((cursor_uint(cur, len) ^ sign) - sign);
}

static inline uint64_t cursor_leb(struct cursor *cur, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cur);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift < 57)
			value |= ~0ULL << (shift + 7);
		return value;
	}
	cursor_fail(cur);
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cur)
{
	return cursor_leb(cur, false);
}

static inline int64_t cursor_sleb(struct cursor *cur)
{
	return (int64_t)cursor_leb(cur, true);
}

/* A NUL-terminated string; "" if it has no end. */
static inline const char *cursor_string(struct cursor *cur)
{
	const char *text = (const char *)cur->data + cur->pos;

	return cursor_bytes(cur, strnlen(text, cursor_left(cur)) + 1) ? text : "";
}

/* A 64-bit length and that many bytes. */
static inline struct cursor cursor_block(struct cursor *cur)
{
	return cursor_slice(cur, cursor_u64(cur));
}
