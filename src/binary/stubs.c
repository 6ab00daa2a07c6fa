#include "binary/stubs.h"

#include "unwind/x86_decode.h"

#define STUB_SIZE 16
#define MAX_JUMP_STUB 16

/* The name of what a relocation fills a GOT slot with, or NULL. */
static const char *relocated_name(const struct symbols *symbols, const struct image *image,
				  const GElf_Shdr *table, const GElf_Rela *relocation)
{
	Elf_Scn *linked = elf_getscn(image->elf, table->sh_link);
	uint32_t type = GELF_R_TYPE(relocation->r_info);
	GElf_Shdr header;
	GElf_Sym entry;

	if (type == R_X86_64_IRELATIVE) {
		const struct symbol *resolver = symbols_find(symbols, relocation->r_addend);

		return resolver && resolver->name ? symbol_name(symbols, resolver) : NULL;
	}
	if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
	    !gelf_getshdr(linked, &header) ||
	    !gelf_getsym(elf_getdata(linked, NULL), (int)GELF_R_SYM(relocation->r_info), &entry))
		return NULL;
	return elf_strptr(image->elf, header.sh_link, entry.st_name);
}

/* Maps the address of each GOT slot to the place of its stub's name in @names. */
static void name_slots(const struct symbols *symbols, const struct image *image,
		       struct table *slots, struct buffer *names)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		Elf_Data *data = header.sh_type == SHT_RELA ? elf_getdata(section, NULL) : NULL;
		GElf_Rela relocation;

		for (int i = 0; data && i < INT32_MAX && gelf_getrela(data, i, &relocation); i++) {
			const char *name = relocated_name(symbols, image, &header, &relocation);
			size_t *at = name && *name ? table_put(slots, &relocation.r_offset,
							       sizeof(uint64_t)) :
						     NULL;

			if (!at)
				continue;
			*at = names->len;
			buffer_text(names, name);
			buffer_cstring(names, "@plt");
		}
	}
}

static void name_stubs(struct symbols *symbols, struct section plt, const struct table *slots,
		       const char *names)
{
	struct x86_instruction is;

	for (struct cursor *code = &plt.bytes; cursor_left(code); cursor_bytes(code, is.length)) {
		uint64_t address = plt.address + code->pos, slot, start;
		const size_t *name;

		is = x86_decode(*code);
		slot = address + is.length + is.operand;
		name = is.op == X86_JUMP_THROUGH ? table_get(slots, &slot, sizeof(slot)) : NULL;
		/* Stubs that are a bare jump may be packed 8 bytes apart. */
		start = address % 8 ? address - address % STUB_SIZE : address;
		if (name)
			symbols_add(symbols, start, STUB_SIZE - start % STUB_SIZE, names + *name,
				    RANK_RUNTIME);
	}
}

void stubs_name_plt(struct symbols *symbols, struct image *image)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	scoped(table_free) struct table slots = TABLE_OF(size_t);
	autovec struct buffer names = { 0 };

	name_slots(symbols, image, &slots, &names);
	symbols->names.failed |= slots.failed || names.failed;
	for (size_t i = 0; i < COUNT_OF(sections) && !names.failed; i++)
		name_stubs(symbols, image_section(image, sections[i]), &slots, names.at);
}

void stubs_name_jump_targets(struct symbols *symbols, const struct image *image)
{
	vec_each(symbol, &symbols->sorted) {
		struct cursor code = image_loaded_at(image, symbol->start).bytes;
		autofree char *name = NULL;
		const struct symbol *target;
		struct x86_instruction is;

		if (!symbol->name || symbol->size > MAX_JUMP_STUB)
			continue;
		do {
			is = x86_decode(code);
			cursor_bytes(&code, is.length);
		} while (is.op == X86_PLAIN && code.pos < symbol->size);
		target = is.op == X86_JUMP ?
				 symbols_find(symbols, symbol->start + code.pos + is.operand) :
				 NULL;
		if (!target || target->name)
			continue;
		name = strdup(symbol_name(symbols, symbol)); /* adding may move the names */
		if (name)
			symbols_add(symbols, target->start, target->size, name, RANK_EXPORTED);
		symbols->names.failed |= !name;
	}
}
