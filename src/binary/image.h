/* One ELF file, mapped. A file that shrinks meanwhile raises SIGBUS, which ends only the parser. */
#pragma once

#include <gelf.h>

#include "unwind/infer.h"

#define MAX_BUILD_ID 64

typedef char build_id_text[2 * MAX_BUILD_ID + 1];

struct image {
	Elf *elf; /* NULL if it is not open */
	int fd;
	GElf_Ehdr header;
	struct cursor bytes;
	segment_vec code;	/* the executable segments */
	build_id_text build_id; /* in hex, or "" */
	bool damaged;		/* its headers point outside it */
	VEC(char *) blocks;	/* sections that were decompressed here */
};

/* Takes @fd, which may be -1. False if it is not ELF. Call image_close() in any case. */
must_check bool image_open(struct image *image, int fd);
/* The same for bytes that outlive the image. */
must_check bool image_open_memory(struct image *image, char *bytes, size_t size);
void image_close(struct image *image);

/* The section after @section, or the first; NULL after the last. */
Elf_Scn *image_next_section(const struct image *image, Elf_Scn *section, GElf_Shdr *header);
const char *image_section_name(const struct image *image, const GElf_Shdr *header);
/* Whether the section has contents and is called @name, or that in its .zdebug form. */
bool section_is_named(const struct image *image, const GElf_Shdr *header, const char *name);
/* Makes libelf, and so libdw, give @bytes for the contents of @section. They are borrowed. */
must_check bool section_replace(Elf_Scn *section, struct cursor bytes);
/* The contents, decompressed. All of these are empty for what is missing or broken. */
struct section image_contents(struct image *image, Elf_Scn *section);
struct section image_section(struct image *image, const char *name);
struct section image_segment(const struct image *image, uint32_t type);
/* From @address to the end of the segment that loads it. */
struct section image_loaded_at(const struct image *image, uint64_t address);
struct section image_eh_frame(struct image *image);
/* Where in the file the byte is that is loaded at @address, or 0. */
uint64_t image_offset(const struct image *image, uint64_t address);

/* The machine code, in order of address. */
must_check bool image_code(const struct image *image, section_vec *code);
bool image_has_dwarf(const struct image *image);
/* Of its .debug_info, once that is decompressed. */
uint64_t image_dwarf_size(const struct image *image);
/* Tells this file from what might be written over it. */
uint64_t image_fingerprint(const struct image *image);
/* The most that so many compressed bytes may become. More is taken for a bomb. */
uint64_t expansion_limit(size_t packed);
/* Fills an empty build_id_text from ELF notes, if they have one. */
void notes_build_id(struct cursor notes, size_t alignment, char *build_id);
