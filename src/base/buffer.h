/* Bytes being put together. A failed allocation sticks in @failed: check once, at the end. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

struct buffer {
	char *at;
	size_t len, cap;
	bool failed;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t len);
void buffer_text(struct buffer *buffer, const char *text);
printf_like(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* The contents with a NUL after them; "" after a failure. Borrowed until the next change. */
const char *buffer_string(struct buffer *buffer);

/* These write what cursor_u64(), cursor_string() and cursor_block() read. */
void buffer_u64(struct buffer *buffer, uint64_t value);
void buffer_cstring(struct buffer *buffer, const char *text);
void buffer_block(struct buffer *buffer, const void *bytes, size_t len);

static inline void buffer_byte(struct buffer *buffer, char byte)
{
	if (!vec_push(buffer, byte))
		buffer->failed = true;
}

static inline struct cursor buffer_cursor(const struct buffer *buffer)
{
	return cursor_over(buffer->at, buffer->len);
}

/* What cursor_uleb() reads; protobuf's varint. */
static inline void buffer_uleb(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_byte(buffer, (char)(value | 0x80));
	buffer_byte(buffer, (char)value);
}
