#include "binary/go_image.h"

/* In the runtime's moduledata, the table's address comes first and the text's this far after. */
#define MODULE_TEXT_OFFSET 176
#define HEADER_TEXT_OFFSET 24

/* An external linker merges the table of a position-independent program into other data. */
static bool search(struct section data, struct go_table *table, uint64_t *address)
{
	for (; cursor_left(&data.bytes); cursor_bytes(&data.bytes, 8)) {
		struct cursor rest = data.bytes;
		struct go_function first;

		*address = data.address + data.bytes.pos;
		if (go_table_open(table, cursor_slice(&rest, cursor_left(&rest))) &&
		    go_function_at(table, 0, &first))
			return true;
	}
	return false;
}

/* Some linkers leave a pointer's value to its relocation alone. */
uint64_t go_pointer_at(struct image *image, uint64_t place)
{
	struct cursor relocations = image_section(image, ".rela.dyn").bytes;
	struct cursor bytes = image_loaded_at(image, place).bytes;
	uint64_t value = cursor_u64(&bytes);

	while (!value && cursor_left(&relocations)) {
		Elf64_Rela relocation;

		cursor_read(&relocations, &relocation, sizeof(relocation));
		if (relocation.r_offset == place && (relocation.r_info == R_X86_64_RELATIVE ||
						     relocation.r_info == R_AARCH64_RELATIVE))
			value = relocation.r_addend;
	}
	return value;
}

static uint64_t find_text(struct image *image, uint64_t table_address)
{
	uint64_t text = go_pointer_at(image, table_address + HEADER_TEXT_OFFSET);
	struct section module = image_section(image, ".go.module");

	/* From Go 1.26 only the module has it. */
	if (!text && module.bytes.size)
		text = go_pointer_at(image, module.address + MODULE_TEXT_OFFSET);
	return text;
}

/* A module begins with the addresses of its table and of that table's names. */
static bool is_module(struct image *image, const struct go_table *table, uint64_t address)
{
	return go_pointer_at(image, address + 8) == table->address + table->names.pos;
}

uint64_t go_find_module(struct image *image, const struct go_table *table)
{
	static const char *const homes[] = { ".go.module", ".noptrdata", ".data" };
	struct cursor relocations = image_section(image, ".rela.dyn").bytes;

	for (size_t i = 0; i < COUNT_OF(homes); i++) {
		for (struct section data = image_section(image, homes[i]);
		     cursor_left(&data.bytes);) {
			uint64_t address = data.address + data.bytes.pos;

			if (cursor_u64(&data.bytes) == table->address &&
			    is_module(image, table, address))
				return address;
		}
	}
	while (cursor_left(&relocations)) {
		Elf64_Rela relocation;

		cursor_read(&relocations, &relocation, sizeof(relocation));
		if ((uint64_t)relocation.r_addend == table->address &&
		    is_module(image, table, relocation.r_offset))
			return relocation.r_offset;
	}
	return 0;
}

bool image_is_go(struct image *image)
{
	return image_section(image, ".go.buildinfo").bytes.size ||
	       image_section(image, ".gopclntab").bytes.size;
}

bool go_find_table(struct image *image, struct go_table *table)
{
	static const char *const homes[] = { ".gopclntab", ".data.rel.ro.gopclntab",
					     ".data.rel.ro" };
	uint64_t address;

	if (!image_is_go(image))
		return false;
	for (size_t i = 0; i < COUNT_OF(homes); i++) {
		if (!search(image_section(image, homes[i]), table, &address))
			continue;
		table->address = address;
		if (table->version >= 18)
			table->text = find_text(image, address);
		return table->text || table->version < 18;
	}
	return false;
}
