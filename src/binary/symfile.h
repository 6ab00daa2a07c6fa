/*
 * What is kept to name a binary's frames, even once the file has gone. DWARF and very large symbol
 * tables are too costly to copy: they are read at the end, through a descriptor held until then.
 */
#pragma once

#include "binary/debug_file.h"
#include "binary/symbols.h"

struct symfile {
	struct debug_link link;
	uint64_t fingerprint;	/* of the binary if it is to be read again, else 0 */
	bool has_own_symbols;	/* @symbols has those of the binary */
	bool has_debug_symbols; /* and those of its debug file */
	struct cursor code;	/* the executable segments, as struct segment */
	struct symbols symbols;
};

void symfile_write(const struct symfile *symfile, struct buffer *out);
/* Borrows from @in. Free @symfile->symbols in any case. */
must_check bool symfile_read(struct symfile *symfile, struct cursor in);
/* The ELF address of a file offset; the offset itself if no segment has it. */
uint64_t symfile_address(const struct symfile *symfile, uint64_t offset);
