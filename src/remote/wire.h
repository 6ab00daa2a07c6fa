/*
 * What passes between a stacktally that shows and one that samples, on the same host or through
 * ssh.
 *
 * The serving side writes WIRE_GREETING and then frames: two little-endian u64, the kind and the
 * length, and that many bytes. The other side writes frames too. Unknown kinds are skipped, so the
 * greeting changes only if an old side could misread a new one.
 */
#pragma once

#include "format/in_memory.h"

#define WIRE_GREETING_START "stacktally wire "
#define WIRE_GREETING WIRE_GREETING_START "1\n"
#define MAX_FRAME (1024 * MIB)
#define PING_INTERVAL (5 * SECOND)
#define MAX_SILENCE (60 * SECOND)

enum frame_type {
	/* To the serving side. */
	WIRE_COMMAND, /* a command line: strings that each end with a NUL */
	WIRE_SLICES,  /* before that: a report is to label its samples with their time */
	WIRE_PING,
	WIRE_STOP, /* as Ctrl-C */
	/* From it. */
	WIRE_STARTED, /* sampling has begun */
	WIRE_PROFILE, /* pprof */
	WIRE_STATS,   /* what --stats writes */
	WIRE_TEXT,    /* for standard output */
	WIRE_END,     /* a u64: the exit status */
};

struct wire_frame {
	uint64_t type;
	struct cursor bytes;
};

/* Bytes that have come and are not yet taken. All zeroes is empty, and autovec frees it. */
struct wire_reader {
	struct buffer data;
	size_t taken;
};

struct error *wire_send(int fd, enum frame_type type, const void *bytes, size_t len);
/* Sends what @write puts into a stream. */
struct error *wire_send_written(int fd, enum frame_type type, stream_fn *write, const void *what);
struct error *wire_send_profile(int fd, const struct profile *profile);

/* Reads once. False at the end of the stream, on an error, and past MAX_FRAME. */
bool wire_fill(struct wire_reader *reader, int fd);
/* False until a whole frame has come. Its bytes are valid until the next wire_fill(). */
bool wire_next(struct wire_reader *reader, struct wire_frame *frame);
