/* A binary's symbols and debug information, and the frames that they give an address. */
#pragma once

#include "binary/source.h"
#include "binary/symfile.h"

/* All zeroes at first. The caller reads the symfile, and fills in the source's places. */
struct namer {
	struct symfile symfile;
	struct debug_file debug, shared;
	struct image binary; /* unless it stands in for its debug file */
	struct source source;
	bool has_dwarf, has_go; /* which of the two is to be read */
	VEC(struct named_frame) frames;
};

/* Its strings last until the source is cleared. */
struct named_frame {
	const char *symbol, *folder, *file; /* the last two as in struct source_place */
	uint32_t line, first_line;
};

/* False if the binary is needed, and cannot be had as it was. The rest works even so. */
bool namer_find_files(struct namer *namer, const struct parser *parser);
void namer_read_symbols(struct namer *namer);
void namer_locate(struct namer *namer);
/* Sets @namer->frames, innermost first. Gives the symbol that covers the place, or NULL. */
const struct symbol *namer_describe(struct namer *namer, const struct source_place *place);
/* The name, the linker's name and the source file, as JOB_NAME's output has them. */
void named_frame_spell(const struct named_frame *frame, struct buffer *out);
bool namer_failed(const struct namer *namer);
void namer_free(struct namer *namer);
