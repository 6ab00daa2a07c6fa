/* Protobuf's wire format. A packed field is a message of nothing but buffer_uleb()'s numbers. */
#pragma once

#include "base/buffer.h"

#define WIRE_VARINT 0
#define WIRE_64 1
#define WIRE_BYTES 2
#define WIRE_32 5

/* 0 is every field's default, and is left out. */
static inline void protobuf_number(struct buffer *to, uint64_t field, uint64_t value)
{
	if (value) {
		buffer_uleb(to, field << 3 | WIRE_VARINT);
		buffer_uleb(to, value);
	}
}

/* What precedes the @len bytes of a message or a string. */
static inline void protobuf_head(struct buffer *to, uint64_t field, size_t len)
{
	buffer_uleb(to, field << 3 | WIRE_BYTES);
	buffer_uleb(to, len);
}

/* Of those bytes and their head. */
static inline size_t protobuf_size(uint64_t field, size_t len)
{
	size_t size = 2 + len;

	for (field >>= 4; field; field >>= 7)
		size++;
	while (len >>= 7)
		size++;
	return size;
}

/* A message or a string. Empties @from. */
static inline void protobuf_message(struct buffer *to, uint64_t field, struct buffer *from)
{
	protobuf_head(to, field, from->len);
	buffer_add(to, from->at, from->len);
	to->failed |= from->failed;
	from->len = 0;
}
