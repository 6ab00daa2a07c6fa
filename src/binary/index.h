/*
 * An index holds what JOB_NAME would answer for every offset of a binary's code. It is made of
 * pieces, so that the parser needs memory for only one. A piece is
 *   struct index_range, block of struct index_row, block of struct index_frame, block of strings
 */
#pragma once

#include "base/buffer.h"

#define MAX_INDEX_PIECES 1024
#define NO_FUNCTION UINT32_MAX

struct index_range {
	uint64_t offset, size; /* in the file */
	uint64_t address;      /* of that offset */
};

/* It holds up to the next. */
struct index_row {
	uint32_t from; /* counted from the piece's start */
	uint32_t frame, line;
};

struct index_frame {
	uint32_t strings; /* where its name, its linker's name and its file begin */
	uint32_t first_line;
	uint32_t caller; /* the frame into which it is inlined, plus one; or 0 */
	uint32_t call_line;
	uint32_t start; /* the address of the symbol, or NO_FUNCTION */
};

/*
 * Appends JOB_NAME's output for @offset. False if no piece has that, if the pieces make no sense,
 * or if @out would grow beyond about @limit.
 */
must_check bool index_answer(struct cursor pieces, uint64_t offset, size_t limit,
			     struct buffer *out);
