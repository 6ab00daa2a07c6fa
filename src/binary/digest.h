/*
 * What is kept to name a binary's frames, even once the file has gone. DWARF and very large symbol
 * tables are too dear to copy: they are read at the end, through a descriptor held until then.
 */
#pragma once

#include "binary/debug_file.h"
#include "binary/symbols.h"

struct digest {
	struct debug_link link;
	uint64_t fingerprint; /* of the binary if it is to be read again, else 0 */
	bool has_own_symbols,
		has_debug_symbols; /* @symbols has those of the binary; of its debug file */
	struct cursor code;	   /* the executable segments, as struct segment */
	struct symbols symbols;
};

void digest_write(const struct digest *digest, struct buffer *out);
/* Borrows from @in. Free @digest->symbols in any case. */
must_check bool digest_read(struct digest *digest, struct cursor in);
/* The ELF address of a file offset; the offset itself if no segment has it. */
uint64_t digest_address(const struct digest *digest, uint64_t offset);
