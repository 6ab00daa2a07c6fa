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

/* A message or a string. Empties @from. */
static inline void protobuf_message(struct buffer *to, uint64_t field, struct buffer *from)
{
	buffer_uleb(to, field << 3 | WIRE_BYTES);
	buffer_uleb(to, from->len);
	buffer_add(to, from->at, from->len);
	to->failed |= from->failed;
	from->len = 0;
}
