/* The files in which a JIT compiler names its code: perf maps and jitdump. The parser reads them.
 */
#pragma once

#include "base/buffer.h"

#define MAX_JIT_NAME 4096
#define MAX_JIT_ENTRIES (1U << 20) /* of one process */

enum jit_format {
	JIT_NO_FILE,
	JIT_PERF_MAP,
	JIT_DUMP,
};

/* How far a file has been read. */
struct jit_position {
	uint64_t format, inode, offset;
	uint64_t check; /* a hash of the bytes before @offset, to notice that it was written anew */
};

/* What precedes the entries. */
struct jit_reading {
	struct jit_position position;
	uint64_t malformed; /* lines or records */
	uint32_t restarted; /* a flag: the file was read from its start */
	uint32_t too_large; /* a flag: there are no entries */
};

/* An entry, which its name and a NUL follow. Code that has moved has no name but its old place. */
struct jit_entry {
	uint64_t start, size;
	uint64_t time; /* on the monotonic clock, or 0 */
	uint64_t moved_from;
};

/* Appends the entries that are complete after @reading->position, and moves that past them. */
void jit_file_read(struct cursor file, struct jit_reading *reading, struct buffer *entries);
