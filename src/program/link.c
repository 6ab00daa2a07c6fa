#include "program/link.h"

#include <elf.h>
#include <linux/bpf.h>

#include "abi/abi.h"
#include "base/util.h"

#define STAND_IN "walker_left_out" /* in bpf/core/stack.h */
#define WALKER_PREFIX(NAME, name) [RUNTIME_##NAME] = #name "_",

static const char *const walker_prefixes[RUNTIME_KINDS] = { RUNTIMES(WALKER_PREFIX) };

/* Those of one section of code. */
struct relocations {
	Elf64_Shdr *section;
	Elf64_Rel *first, *end;
	char *code;
	const Elf64_Sym *symbols;
	size_t symbol_count;
	const char *names;
};

/* Begins with a zeroed @found. False after the last. */
static bool next_relocations(char *elf, struct relocations *found)
{
	const Elf64_Ehdr *header = (const void *)elf;
	Elf64_Shdr *sections = (void *)(elf + header->e_shoff);

	for (Elf64_Shdr *each = found->section ? found->section + 1 : sections;
	     each < sections + header->e_shnum; each++) {
		const Elf64_Shdr *table = &sections[each->sh_link];

		if (each->sh_type != SHT_REL || !(sections[each->sh_info].sh_flags & SHF_EXECINSTR))
			continue;
		*found = (struct relocations){
			.section = each,
			.first = (void *)(elf + each->sh_offset),
			.end = (void *)(elf + each->sh_offset + each->sh_size),
			.code = elf + sections[each->sh_info].sh_offset,
			.symbols = (const void *)(elf + table->sh_offset),
			.symbol_count = table->sh_size / sizeof(Elf64_Sym),
			.names = elf + sections[table->sh_link].sh_offset,
		};
		return true;
	}
	return false;
}

/* "" unless the symbol is of that @type. */
static const char *name_of(const struct relocations *all, size_t symbol, int type)
{
	const Elf64_Sym *found = &all->symbols[symbol];

	return ELF64_ST_TYPE(found->st_info) == type ? all->names + found->st_name : "";
}

static bool is_left_out(const char *function, uint32_t runtimes)
{
	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++)
		if (starts_with(function, walker_prefixes[kind]))
			return !(runtimes >> kind & 1);
	return false;
}

void link_only_walkers(char *elf, uint32_t runtimes)
{
	size_t stand_in = 0;

	for (struct relocations all = { 0 }; next_relocations(elf, &all);) {
		while (stand_in < all.symbol_count &&
		       strcmp(name_of(&all, stand_in, STT_FUNC), STAND_IN) != 0)
			stand_in++;
		for (Elf64_Rel *each = all.first; each < all.end; each++)
			if (is_left_out(name_of(&all, ELF64_R_SYM(each->r_info), STT_FUNC),
					runtimes))
				each->r_info = ELF64_R_INFO(stand_in, ELF64_R_TYPE(each->r_info));
	}
}

/* Drops the relocations whose instruction @resolve has settled. */
static void resolve_each(char *elf, int type,
			 bool (*resolve)(const void *context, const char *name,
					 struct bpf_insn *instruction),
			 const void *context)
{
	for (struct relocations all = { 0 }; next_relocations(elf, &all);) {
		Elf64_Rel *kept = all.first;

		for (const Elf64_Rel *each = all.first; each < all.end; each++) {
			const char *name = name_of(&all, ELF64_R_SYM(each->r_info), type);

			if (!*name || !resolve(context, name, (void *)(all.code + each->r_offset)))
				*kept++ = *each;
		}
		all.section->sh_size = (kept - all.first) * sizeof(*kept);
	}
}

static bool resolve_call(const void *function, const char *name, struct bpf_insn *call)
{
	if (strcmp(name, function) != 0)
		return false;
	*call = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 };
	return true;
}

void link_zero_for(char *elf, const char *function)
{
	resolve_each(elf, STT_FUNC, resolve_call, function);
}

struct finder {
	int (*find)(const void *context, const char *name);
	const void *context;
};

static bool resolve_map(const void *context, const char *name, struct bpf_insn *load)
{
	const struct finder *finder = context;
	int fd = finder->find(finder->context, name);

	if (fd >= 0) {
		load->src_reg = BPF_PSEUDO_MAP_FD;
		load->imm = fd;
	}
	return fd >= 0;
}

void link_maps(char *elf, int (*find)(const void *context, const char *name), const void *context)
{
	resolve_each(elf, STT_OBJECT, resolve_map, &(struct finder){ find, context });
}
