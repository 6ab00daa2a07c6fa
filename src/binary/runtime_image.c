#include "binary/runtime_image.h"

#include "runtime/runtime.h"

struct shown {
	struct runtime_binary binary;
	struct image *image;
	const struct unwind_builder *builder;
};

static bool find_symbol(const struct runtime_binary *binary, const char *name,
			struct file_range *addresses)
{
	struct image *image = ((const struct shown *)binary)->image;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		struct cursor names;
		Elf_Data *data;
		GElf_Sym entry;

		if (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB)
			continue;
		names = image_contents(image, elf_getscn(image->elf, header.sh_link)).bytes;
		if (!memmem(names.data, names.size, name, strlen(name) + 1))
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 1; data && i < INT32_MAX && gelf_getsym(data, i, &entry); i++) {
			struct cursor at = cursor_at(&names, entry.st_name);

			if (entry.st_shndx == SHN_UNDEF || strcmp(cursor_string(&at), name) != 0)
				continue;
			*addresses = (struct file_range){ entry.st_value,
							  entry.st_value + entry.st_size };
			return true;
		}
	}
	return false;
}

static uint64_t find_slot(const struct runtime_binary *binary, const char *name)
{
	struct image *image = ((const struct shown *)binary)->image;
	GElf_Shdr header, linked;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		Elf_Scn *symbols = elf_getscn(image->elf, header.sh_link);
		GElf_Rela entry;
		GElf_Sym symbol;

		if (header.sh_type != SHT_RELA || !gelf_getshdr(symbols, &linked))
			continue;
		for (int i = 0;
		     i < INT32_MAX && gelf_getrela(elf_getdata(section, NULL), i, &entry); i++) {
			const char *found =
				GELF_R_TYPE(entry.r_info) == ARCH_GOT_RELOC &&
						gelf_getsym(elf_getdata(symbols, NULL),
							    (int)GELF_R_SYM(entry.r_info),
							    &symbol) ?
					elf_strptr(image->elf, linked.sh_link, symbol.st_name) :
					NULL;

			if (found && !strcmp(found, name))
				return entry.r_offset;
		}
	}
	return 0;
}

static struct cursor find_bytes(const struct runtime_binary *binary, uint64_t address)
{
	return image_loaded_at(((const struct shown *)binary)->image, address).bytes;
}

static struct cursor find_text(const struct runtime_binary *binary, const char *text)
{
	struct cursor bytes = image_section(((const struct shown *)binary)->image, ".rodata").bytes;
	const uint8_t *found = memmem(bytes.data, bytes.size, text, strlen(text));

	return cursor_at(&bytes, found ? found - bytes.data + strlen(text) : bytes.size);
}

static struct file_range offsets_of(const struct image *image, uint64_t start, uint64_t end)
{
	vec_each(segment, &image->code)
		if (start - segment->address < segment->size)
			return (struct file_range){ start - segment->address + segment->offset,
						    end - segment->address + segment->offset };
	return (struct file_range){ 0 };
}

static void find_parts(const struct runtime_binary *binary, struct file_range function,
		       struct file_range parts[2])
{
	const struct shown *shown = (const struct shown *)binary;
	struct section code = image_loaded_at(shown->image, function.start);
	const struct unwind_function *cold;

	code.bytes = cursor_slice(&code.bytes, function.end - function.start);
	cold = infer_cold_part(shown->builder, code);
	parts[0] = offsets_of(shown->image, function.start, function.end);
	if (cold)
		parts[1] = offsets_of(shown->image, cold->start, cold->end);
}

void runtime_of_image(struct image *image, const struct unwind_builder *builder,
		      struct runtime_info *info)
{
	const struct shown shown = { { find_symbol, find_slot, find_bytes, find_text, find_parts },
				     image,
				     builder };

	runtime_recognise(&shown.binary, info);
	for (size_t i = 0; info->kind && i < MIN(image->code.len, RUNTIME_SEGMENTS); i++) {
		const struct segment *segment = &image->code.at[i];

		info->segments[i].end = segment->offset + segment->size;
		info->segments[i].shift = segment->address - segment->offset;
	}
}
