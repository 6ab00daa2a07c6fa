/* The files in which a JIT compiler names its code: perf maps and jitdump. */
#pragma once

#include "runtime/code_map.h"
#include "runtime/runtime.h"

#define MAX_JIT_NAME 4096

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

/* Appends the entries that are complete after @position, moves that on, and tells @state of them.
 */
void jit_file_read(struct cursor file, struct jit_position *position, struct process_state *state,
		   struct buffer *entries);
