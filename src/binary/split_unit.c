#include "binary/split_unit.h"

#include <stdio.h>

#define MAX_COLUMNS 16

static const struct {
	const char *name, *split_name;
	uint32_t column; /* its DW_SECT_* in a package's index, or 0 */
} part_kinds[SPLIT_PARTS] = {
	[PART_INFO] = { ".debug_info", ".debug_info.dwo", 1 },
	[PART_ABBREV] = { ".debug_abbrev", ".debug_abbrev.dwo", 3 },
	[PART_STR] = { ".debug_str", ".debug_str.dwo", 0 },
	[PART_STR_OFFSETS] = { ".debug_str_offsets", ".debug_str_offsets.dwo", 6 },
	[PART_ADDR] = { ".debug_addr", NULL, 0 },
	[PART_RANGES] = { ".debug_rnglists", ".debug_rnglists.dwo", 8 },
};

static struct cursor rest_from(struct cursor bytes, uint64_t offset)
{
	cursor_bytes(&bytes, offset);
	return cursor_slice(&bytes, cursor_left(&bytes));
}

static uint64_t own_offset(Dwarf_Die *die, unsigned int name, size_t size)
{
	Dwarf_Attribute attribute;
	uint64_t offset;

	return dwarf_attr(die, name, &attribute) && attribute_offset(attribute, size, &offset) ?
		       offset :
		       0;
}

bool skeleton_read(struct skeleton *skeleton, struct image *image, Dwarf_Die *unit)
{
	uint16_t version;
	uint8_t size;
	bool gnu;

	*skeleton = (struct skeleton){ .folder = die_string(unit, DW_AT_comp_dir) };
	if (dwarf_cu_info(unit->cu, &version, NULL, NULL, NULL, &skeleton->id, NULL, &size))
		return false;
	gnu = version < 5;
	skeleton->name = die_string(unit, gnu ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);
	if (!skeleton->name || !skeleton->id)
		return false;
	if (dwarf_lowpc(unit, &skeleton->base))
		skeleton->base = 0;
	skeleton->addresses =
		rest_from(image_section(image, ".debug_addr").bytes,
			  own_offset(unit, gnu ? DW_AT_GNU_addr_base : DW_AT_addr_base, size));
	skeleton->ranges =
		rest_from(image_section(image, gnu ? ".debug_ranges" : ".debug_rnglists").bytes,
			  own_offset(unit, DW_AT_GNU_ranges_base, size));
	return true;
}

bool image_is_package(struct image *image)
{
	return image_section(image, ".debug_cu_index").bytes.size;
}

/* The index's hash table has open addressing. Rows count from 1. */
static uint32_t find_row(const struct cursor *ids, const struct cursor *rows, uint64_t id)
{
	uint64_t slots = rows->size / 4, slot = id, step = id >> 32 | 1;

	for (uint64_t tries = 0; tries < slots; tries++, slot += step) {
		struct cursor found = cursor_at(ids, 8 * (slot & (slots - 1)));
		uint32_t row = cursor_u32_at(rows, slot & (slots - 1));

		if (!row || cursor_u64(&found) == id)
			return row;
	}
	return 0;
}

/* Cuts a package's sections down to one unit's shares. GNU's version 2 has no range lists. */
static bool take_shares(struct cursor *parts, struct cursor index, uint64_t id)
{
	uint64_t version = cursor_u32(&index), columns = cursor_u32(&index),
		 units = cursor_u32(&index), slots = cursor_u32(&index);
	struct cursor ids = cursor_slice(&index, 8 * slots), rows = cursor_slice(&index, 4 * slots);
	/* The columns' kinds, a row of offsets for each unit, and then a row of sizes for each. */
	struct cursor table = rest_from(index, 0);
	uint64_t row = find_row(&ids, &rows, id);

	if ((version != 2 && version != 5) || !row || row > units || columns > MAX_COLUMNS)
		return false;
	for (size_t i = 0; i < SPLIT_PARTS; i++) {
		uint64_t column = 0;

		if (!part_kinds[i].column)
			continue;
		while (column < columns && cursor_u32_at(&table, column) != part_kinds[i].column)
			column++;
		if (column == columns || (i == PART_RANGES && version == 2)) {
			parts[i] = cursor_over(NULL, 0);
			continue;
		}
		cursor_bytes(&parts[i], cursor_u32_at(&table, row * columns + column));
		parts[i] = cursor_slice(&parts[i],
					cursor_u32_at(&table, (units + row) * columns + column));
	}
	return true;
}

static void write_headers(struct split_unit *unit)
{
	Elf64_Shdr *sections = unit->file.sections;
	char *names = unit->file.names;
	size_t used = 1;

	unit->file.header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(typeof(unit->file), sections),
		.e_shentsize = sizeof(*sections),
		.e_shnum = SPLIT_PARTS + 2,
		.e_shstrndx = SPLIT_PARTS + 1,
	};
	for (size_t i = 0; i < SPLIT_PARTS; i++) {
		sections[i + 1] = (Elf64_Shdr){ .sh_name = used, .sh_type = SHT_PROGBITS };
		used += snprintf(names + used, sizeof(unit->file.names) - used, "%s",
				 part_kinds[i].name) +
			1;
	}
	sections[SPLIT_PARTS + 1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
						  .sh_offset = offsetof(typeof(unit->file), names),
						  .sh_size = used };
}

static bool begin(struct split_unit *unit)
{
	write_headers(unit);
	unit->elf = elf_memory((char *)&unit->file, sizeof(unit->file));
	for (size_t i = 0; i < SPLIT_PARTS; i++)
		if (!section_replace(elf_getscn(unit->elf, i + 1), unit->parts[i]))
			return false;
	unit->dwarf = dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL);
	return unit->dwarf;
}

static bool find_unit(struct split_unit *unit, uint64_t id)
{
	uint8_t type;

	for (Dwarf_CU *at = NULL;
	     !dwarf_get_units(unit->dwarf, at, &at, &unit->version, &type, &unit->die, NULL);)
		if (type == DW_UT_split_compile &&
		    !dwarf_cu_info(at, NULL, NULL, NULL, NULL, &unit->id, &unit->address_size,
				   &unit->offset_size) &&
		    (!id || unit->id == id))
			return true;
	return false;
}

static bool open_in(struct split_unit *unit, const struct cursor *sections, struct cursor index,
		    const struct skeleton *skeleton)
{
	struct cursor *parts = unit->parts;

	*unit = (struct split_unit){ .base = skeleton->base };
	memcpy(parts, sections, sizeof(unit->parts));
	if (index.size && !take_shares(parts, index, skeleton->id))
		return false;
	if (!parts[PART_RANGES].size)
		parts[PART_RANGES] = skeleton->ranges;
	if (begin(unit) && find_unit(unit, skeleton->id))
		return true;
	split_unit_close(unit);
	return false;
}

bool split_unit_open(struct split_unit *unit, struct image *image, const struct skeleton *skeleton)
{
	struct cursor index = image_section(image, ".debug_cu_index").bytes, last;
	struct cursor sections[SPLIT_PARTS] = { [PART_ADDR] = skeleton->addresses };
	GElf_Shdr header;

	for (size_t i = 0; i < SPLIT_PARTS; i++)
		if (part_kinds[i].split_name)
			sections[i] = image_section(image, part_kinds[i].split_name).bytes;
	/* libdw takes it that the last string has an end. */
	last = cursor_at(&sections[PART_STR], sections[PART_STR].size - 1);
	if (cursor_u8(&last))
		return false;
	/* gcc gives each type unit a section of the same name. */
	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		if (!section_is_named(image, &header, part_kinds[PART_INFO].split_name))
			continue;
		sections[PART_INFO] = image_contents(image, section).bytes;
		if (open_in(unit, sections, index, skeleton))
			return true;
	}
	return false;
}

void split_unit_close(struct split_unit *unit)
{
	dwarf_end(take(&unit->dwarf));
	elf_end(take(&unit->elf));
}

static struct cursor find_list(const struct split_unit *unit, Dwarf_Die *die)
{
	struct cursor list = unit->parts[PART_RANGES];
	size_t header_size = unit->offset_size == 8 ? 20 : 12;
	Dwarf_Attribute attribute;
	uint64_t value;

	if (!dwarf_attr(die, DW_AT_ranges, &attribute))
		return cursor_over(NULL, 0);
	if (attribute.form != DW_FORM_rnglistx)
		return attribute_offset(attribute, unit->offset_size, &value) ?
			       cursor_at(&list, value) :
			       cursor_over(NULL, 0);
	if (dwarf_formudata(&attribute, &value))
		return cursor_over(NULL, 0);
	cursor_bytes(&list, header_size + value * unit->offset_size);
	value = cursor_uint(&list, unit->offset_size);
	return list.overrun ? list : cursor_at(&list, header_size + value);
}

static uint64_t read_indexed(const struct split_unit *unit, struct cursor *list)
{
	struct cursor entry =
		cursor_at(&unit->parts[PART_ADDR], cursor_uleb(list) * unit->address_size);
	uint64_t address = cursor_uint(&entry, unit->address_size);

	if (entry.overrun)
		cursor_fail(list);
	return address;
}

/* Before DWARF 5 a list is of pairs, and one that begins with all ones sets the base. */
static bool read_pair(const struct split_unit *unit, struct cursor *list, Dwarf_Addr *base,
		      Dwarf_Addr *start, Dwarf_Addr *end)
{
	for (;;) {
		uint64_t first = cursor_uint(list, unit->address_size),
			 second = cursor_uint(list, unit->address_size);

		if (first != (unit->address_size == 4 ? UINT32_MAX : UINT64_MAX)) {
			*start = *base + first;
			*end = *base + second;
			return first || second;
		}
		*base = second;
	}
}

static bool read_entry(const struct split_unit *unit, struct cursor *list, Dwarf_Addr *base,
		       Dwarf_Addr *start, Dwarf_Addr *end)
{
	for (;;) {
		uint8_t kind = cursor_u8(list);

		switch (kind) {
		case DW_RLE_base_addressx:
			*base = read_indexed(unit, list);
			break;
		case DW_RLE_base_address:
			*base = cursor_uint(list, unit->address_size);
			break;
		case DW_RLE_offset_pair:
			*start = *base + cursor_uleb(list);
			*end = *base + cursor_uleb(list);
			return true;
		case DW_RLE_startx_endx:
		case DW_RLE_startx_length:
			*start = read_indexed(unit, list);
			*end = kind == DW_RLE_startx_endx ? read_indexed(unit, list) :
							    *start + cursor_uleb(list);
			return true;
		case DW_RLE_start_end:
		case DW_RLE_start_length:
			*start = cursor_uint(list, unit->address_size);
			*end = kind == DW_RLE_start_end ? cursor_uint(list, unit->address_size) :
							  *start + cursor_uleb(list);
			return true;
		default:
			return false;
		}
	}
}

/* libdw cannot be told the skeleton's base address, so lists are read here. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t next,
			    Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
	struct cursor list;

	if (!dwarf_hasattr(die, DW_AT_ranges))
		return !next && !dwarf_lowpc(die, start) && !dwarf_highpc(die, end);
	list = next ? cursor_at(&unit->parts[PART_RANGES], next) : find_list(unit, die);
	if (!next)
		*base = unit->base;
	if (!(unit->version < 5 ? read_pair : read_entry)(unit, &list, base, start, end))
		return 0;
	return list.overrun ? 0 : (ptrdiff_t)list.pos;
}
