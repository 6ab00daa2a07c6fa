/*
 * One unit of split DWARF, out of a .dwo or a .dwp. libdw would open the first itself, which a
 * parser cannot, and reads the second only from 0.191. So it is shown the unit's share of each
 * section, with the skeleton's addresses, as an ELF file of their own.
 */
#pragma once

#include "binary/die.h"
#include "binary/image.h"

enum split_part {
	PART_INFO,
	PART_ABBREV,
	PART_STR,
	PART_STR_OFFSETS,
	PART_ADDR,
	PART_RANGES,
	SPLIT_PARTS,
};

/* What the linked file has of a unit. */
struct skeleton {
	uint64_t id;
	const char *folder, *name; /* of its .dwo; @folder may be NULL */
	uint64_t base;		   /* the address that ranges count from */
	struct cursor addresses;   /* from its first on */
	struct cursor ranges;	   /* for a unit that has none of its own */
};

/* It points into itself and into the image that it came from. */
struct split_unit {
	Dwarf_Die die;
	Dwarf *dwarf;
	Elf *elf;
	struct cursor parts[SPLIT_PARTS];
	uint64_t id, base;
	uint16_t version;
	uint8_t address_size, offset_size;
	struct {
		Elf64_Ehdr header;
		Elf64_Shdr sections[SPLIT_PARTS + 2];
		char names[128];
	} file;
};

/* False unless @unit, of the linked file @image, is a skeleton. */
must_check bool skeleton_read(struct skeleton *skeleton, struct image *image, Dwarf_Die *unit);

bool image_is_package(struct image *image);
/* False unless @image has the unit with the skeleton's id. An id of 0 takes a .dwo's first. */
must_check bool split_unit_open(struct split_unit *unit, struct image *image,
				const struct skeleton *skeleton);
void split_unit_close(struct split_unit *unit);

/* As dwarf_ranges(), for a DIE of @unit. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t next,
			    Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);
