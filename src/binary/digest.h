/* All that is needed to name a binary's frames once the file itself has gone. */
#pragma once

#include "binary/debug_file.h"
#include "binary/symbols.h"

struct digest {
	struct debug_link link;
	uint64_t fingerprint;	/* of the binary if it has DWARF of its own, else 0 */
	bool has_debug_symbols; /* those of a separate file are in @symbols already */
	struct cursor code;	/* the executable segments, as struct segment */
	struct symbols symbols;
};

void digest_write(const struct digest *digest, struct buffer *out);
/* Borrows from @in. Free @digest->symbols in any case. */
must_check bool digest_read(struct digest *digest, struct cursor in);
/* The ELF address of a file offset; the offset itself if no segment has it. */
uint64_t digest_address(const struct digest *digest, uint64_t offset);
