#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_add(struct buffer *buffer, const void *bytes, size_t len)
{
	if (!vec_reserve(buffer, len)) {
		buffer->failed = true;
	} else if (len) {
		memcpy(buffer->at + buffer->len, bytes, len);
		buffer->len += len;
	}
}

void buffer_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, format);
	len = vasprintf(&text, format, args);
	va_end(args);
	if (len < 0) {
		buffer->failed = true;
		return;
	}
	buffer_add(buffer, text, len);
	free(text);
}

const char *buffer_string(struct buffer *buffer)
{
	buffer_byte(buffer, '\0');
	if (buffer->failed)
		return "";
	buffer->len--;
	return buffer->at;
}

void buffer_u64(struct buffer *buffer, uint64_t value)
{
	buffer_add(buffer, &value, sizeof(value));
}

void buffer_cstring(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text) + 1);
}

void buffer_block(struct buffer *buffer, const void *bytes, size_t len)
{
	buffer_u64(buffer, len);
	buffer_add(buffer, bytes, len);
}
