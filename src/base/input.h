/* A file or standard input, read as a stream. It is unzipped, and text is decoded, on the way. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define MAX_LINE (16 * MIB)
#define MAX_UNZIPPED (1024 * MIB)

/* After a failure the stream just ends, and input_check() tells why. */
struct input {
	const char *name; /* for messages; borrowed */
	int fd;
	struct layer *layer; /* the decoder that the bytes come through, or NULL */
	struct buffer data;
	size_t pos;	 /* in @data */
	uint64_t offset; /* of @pos in the stream */
	uint64_t line;	 /* the number of the last one read */
	char newline;
	bool ended;
	struct error *error;
};

/* "-" is standard input. Call input_close() in any case. */
struct error *input_open(struct input *input, const char *path);
void input_close(struct input *input);
/* Gives the error that ended the stream, once. */
struct error *input_check(struct input *input);

/* The bytes ahead: at least @wanted, unless the stream ends. Valid until the next call. */
struct cursor input_peek(struct input *input, size_t wanted);
/* False if the stream ends first. */
bool input_skip(struct input *input, uint64_t len);
/* Makes @input->fd a regular file that holds the stream, if need be a copy. Nothing is read yet. */
struct error *input_make_seekable(struct input *input);

/* From here on UTF-16 is given as UTF-8. */
void input_expect_text(struct input *input);
/* The next line without its end, a BOM or trailing blanks, or NULL. The caller may change it. */
char *input_line(struct input *input, size_t *len);
/* "NAME:LINE: FORMAT" */
makes_error printf_like(2, 3) struct error *input_bad_line(const struct input *input,
							   const char *format, ...);
