#include "binary/runtime_image.h"

#include "runtime/runtime.h"

struct shown {
	struct runtime_binary binary;
	struct image *image;
	struct symbols *symbols;
	struct section relocations;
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

/* The loader makes the word at @address point to @target, in the same file. */
struct relocation {
	uint64_t address, info, target;
};

static struct relocation next_relocation(struct cursor *relocations)
{
	struct relocation found;

	cursor_read(relocations, &found, sizeof(found));
	return found.info == ARCH_RELATIVE_RELOC ? found : (struct relocation){ 0 };
}

/* Linkers put the relative ones first, in order. Packed ones have their target in place. */
static uint64_t find_pointer(const struct runtime_binary *binary, uint64_t address)
{
	struct cursor all = ((const struct shown *)binary)->relocations.bytes;
	struct cursor in_place = find_bytes(binary, address);
	size_t low = 0, high = all.size / sizeof(struct relocation);

	while (low < high) {
		size_t middle = (low + high) / 2;
		struct cursor at = cursor_at(&all, middle * sizeof(struct relocation));
		struct relocation found = next_relocation(&at);

		if (found.info && found.address == address)
			return found.target;
		if (found.info && found.address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return cursor_u64(&in_place);
}

static uint64_t find_pointer_to(const struct runtime_binary *binary, uint64_t target,
				uint64_t after)
{
	const struct shown *shown = (const struct shown *)binary;
	const struct section sections[] = { binary->constants,
					    image_section(shown->image, ".data.rel.ro") };

	for (struct cursor all = shown->relocations.bytes; cursor_left(&all);) {
		struct relocation found = next_relocation(&all);

		if (found.target == target && found.address > after)
			return found.address;
	}
	for (size_t i = 0; i < COUNT_OF(sections); i++)
		for (struct cursor words = sections[i].bytes; cursor_left(&words);)
			if (cursor_u64(&words) == target &&
			    sections[i].address + words.pos - 8 > after)
				return sections[i].address + words.pos - 8;
	return 0;
}

static void add_symbol(const struct runtime_binary *binary, struct file_range function,
		       const char *name)
{
	symbols_add(((const struct shown *)binary)->symbols, function.start,
		    function.end - function.start, name, RANK_LOCAL);
}

static struct cursor find_text(const struct runtime_binary *binary, const char *text)
{
	struct cursor bytes = binary->constants.bytes;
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
	cold = infer_cold_part(binary->builder, code);
	parts[0] = offsets_of(shown->image, function.start, function.end);
	if (cold)
		parts[1] = offsets_of(shown->image, cold->start, cold->end);
}

void runtime_of_image(struct image *image, struct unwind_builder *builder, struct symbols *symbols,
		      struct runtime_info *info)
{
	const struct shown shown = {
		{ find_symbol, find_slot, find_bytes, find_pointer, find_pointer_to, find_text,
		  find_parts, add_symbol, image_section(image, ".rodata"),
		  image_section(image, ".data"), builder },
		image,
		symbols,
		image_section(image, ".rela.dyn"),
	};

	runtime_recognise(&shown.binary, info);
	for (size_t i = 0; info->kind && i < MIN(image->code.len, RUNTIME_SEGMENTS); i++) {
		const struct segment *segment = &image->code.at[i];

		info->segments[i].end = segment->offset + segment->size;
		info->segments[i].shift = segment->address - segment->offset;
	}
}
