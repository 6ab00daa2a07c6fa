#include "binary/stubs.h"

#include "binary/architecture.h"

#define MAX_JUMP_STUB 16

/* The name of what a relocation fills a GOT slot with, or NULL. */
static const char *relocated_name(const struct symbols *symbols, const struct image *image,
				  const GElf_Shdr *table, const GElf_Rela *relocation)
{
	const struct architecture *known = architecture_of(image->header.e_machine);
	Elf_Scn *linked = elf_getscn(image->elf, table->sh_link);
	uint32_t type = GELF_R_TYPE(relocation->r_info);
	GElf_Shdr header;
	GElf_Sym entry;

	if (type == known->irelative) {
		const struct symbol *resolver = symbols_find(symbols, relocation->r_addend);

		return resolver && resolver->name ? symbol_name(symbols, resolver) : NULL;
	}
	if ((type != known->jump_slot && type != known->glob_dat) ||
	    !gelf_getshdr(linked, &header) ||
	    !gelf_getsym(elf_getdata(linked, NULL), (int)GELF_R_SYM(relocation->r_info), &entry))
		return NULL;
	return elf_strptr(image->elf, header.sh_link, entry.st_name);
}

/* Maps the address of each GOT slot to the place of its stub's name in @names. */
static void name_slots(const struct symbols *symbols, const struct image *image, struct dict *slots,
		       struct buffer *names)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		Elf_Data *data = header.sh_type == SHT_RELA ? elf_getdata(section, NULL) : NULL;
		GElf_Rela relocation;

		for (int i = 0; data && i < INT32_MAX && gelf_getrela(data, i, &relocation); i++) {
			const char *name = relocated_name(symbols, image, &header, &relocation);
			size_t *at = name && *name ? dict_put(slots, &relocation.r_offset,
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

static void name_stubs(struct symbols *symbols, const struct architecture *architecture,
		       struct section plt, const struct dict *slots, const char *names)
{
	for (; cursor_left(&plt.bytes); cursor_bytes(&plt.bytes, architecture->shape(plt).size)) {
		struct plt_stub stub = architecture->stub(plt);
		const size_t *name =
			stub.slot ? dict_get(slots, &stub.slot, sizeof(stub.slot)) : NULL;

		if (name)
			symbols_add(symbols, stub.start, stub.size, names + *name, RANK_RUNTIME);
	}
}

void stubs_name_plt(struct symbols *symbols, struct image *image)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	scoped(dict_free) struct dict slots = DICT_OF(size_t);
	autovec struct buffer names = { 0 };

	name_slots(symbols, image, &slots, &names);
	symbols->names.failed |= slots.failed || names.failed;
	for (size_t i = 0; i < COUNT_OF(sections) && !names.failed; i++)
		name_stubs(symbols, architecture_of(image->header.e_machine),
			   image_section(image, sections[i]), &slots, names.at);
}

uint64_t stubs_own_target(const struct image *image, uint64_t address)
{
	struct plt_stub stub =
		architecture_of(image->header.e_machine)->stub(image_loaded_at(image, address));
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		Elf_Data *data = header.sh_type == SHT_RELA ? elf_getdata(section, NULL) : NULL;
		GElf_Rela relocation;
		GElf_Sym symbol;

		for (int i = 0;
		     stub.slot && data && i < INT32_MAX && gelf_getrela(data, i, &relocation); i++)
			if (relocation.r_offset == stub.slot &&
			    gelf_getsym(elf_getdata(elf_getscn(image->elf, header.sh_link), NULL),
					(int)GELF_R_SYM(relocation.r_info), &symbol))
				return symbol.st_shndx && GELF_ST_TYPE(symbol.st_info) == STT_FUNC ?
					       symbol.st_value :
					       0;
	}
	return 0;
}

void stubs_name_jump_targets(struct symbols *symbols, const struct image *image)
{
	const struct architecture *architecture = architecture_of(image->header.e_machine);

	vec_each(symbol, &symbols->sorted) {
		struct cursor code = image_loaded_at(image, symbol->start).bytes;
		autofree char *name = NULL;
		const struct symbol *target;
		struct instruction_shape is;

		if (!symbol->name || symbol->size > MAX_JUMP_STUB)
			continue;
		do {
			is = architecture->shape(
				(struct section){ code, symbol->start + code.pos });
			cursor_bytes(&code, is.size);
		} while (is.plain && !code.overrun && code.pos < symbol->size);
		target = is.flow == FLOW_JUMP ? symbols_find(symbols, is.target) : NULL;
		if (!target || target->name)
			continue;
		name = strdup(symbol_name(symbols, symbol)); /* adding may move the names */
		if (name)
			symbols_add(symbols, target->start, target->size, name, RANK_EXPORTED);
		symbols->names.failed |= !name;
	}
}
