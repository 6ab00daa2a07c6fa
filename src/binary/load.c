/* JOB_LOAD: a binary to its unwind table and its symfile. */
#include "binary/architecture.h"
#include "binary/fibers.h"
#include "binary/go_image.h"
#include "binary/loose_files.h"
#include "binary/parser.h"
#include "binary/runtime_image.h"
#include "binary/stubs.h"
#include "binary/symfile.h"
#include "unwind/cfi.h"

#define MAX_COPIED_SYMBOLS (4 * MIB)

struct loader {
	struct image binary;
	struct debug_file debug;
	struct unwind_builder builder;
	struct symfile symfile;
	struct runtime_info runtime;
	size_t broken_entries;
};

static void loader_free(struct loader *loader)
{
	symbols_free(&loader->symfile.symbols);
	builder_free(&loader->builder);
	debug_file_close(&loader->debug);
	image_close(&loader->binary);
}

static void add_go(struct loader *loader)
{
	struct go_function function;
	struct go_table table;

	if (!go_find_table(&loader->binary, &table))
		return;
	go_compile(&loader->builder, &table);
	for (uint64_t i = 0; i < table.count; i++)
		if (go_function_at(&table, i, &function) && function.sp_values)
			symbols_add(&loader->symfile.symbols, function.start,
				    function.end - function.start, function.name, RANK_RUNTIME);
}

/* A coroutine's function returns to the first byte of code that nothing ever called. */
static void add_context_entry(struct loader *loader, const section_vec *all)
{
	struct symbols *symbols = &loader->symfile.symbols;
	uint64_t entry = 0;

	vec_each(candidate, &symbols->candidates) {
		struct section code;

		if (strcmp(symbol_name(symbols, &candidate->symbol), "makecontext") != 0)
			continue;
		code = image_loaded_at(&loader->binary, candidate->symbol.start);
		code.bytes = cursor_slice(&code.bytes, candidate->symbol.size);
		entry = infer_context_entry(&loader->builder, all, code);
	}
	/* No instruction of four bytes starts at its last. */
	if (entry && HAS_LINK_REGISTER)
		builder_free_byte(&loader->builder, entry);
	if (!entry || !builder_begin(&loader->builder, entry - 1, entry))
		return;
	builder_row(&loader->builder, entry - 1, &(struct unwind_rule){ .kind = RULE_END });
	builder_seal(&loader->builder);
	symbols_add(symbols, entry - 1, 1, "__start_context", RANK_LOCAL);
}

/*
 * On x86-64 the CFI of glibc's swapcontext() misses that the stack pointer is another context's
 * before that one's return address has been pushed. So this comes before the CFI.
 */
static void add_context_switch(struct loader *loader)
{
	static const char enter[] = "\x48\x8b\xa2\xa0\0\0\0";	 /* mov 0xa0(%rdx), %rsp */
	static const char push[] = "\x48\x8b\x8a\xa8\0\0\0\x51"; /* mov 0xa8(%rdx), %rcx; push */
	const struct unwind_rule plain = plain_rule(REG_SP, 8);
	struct symbols *symbols = &loader->symfile.symbols;
	struct unwind_builder *builder = &loader->builder;

	vec_each(candidate, &symbols->candidates) {
		uint64_t start = candidate->symbol.start;
		const uint8_t *from, *to;
		struct cursor code;

		if (HAS_LINK_REGISTER ||
		    strcmp(symbol_name(symbols, &candidate->symbol), "swapcontext") != 0)
			continue;
		code = image_loaded_at(&loader->binary, start).bytes;
		code = cursor_slice(&code, candidate->symbol.size);
		from = code.size ? memmem(code.data, code.size, enter, sizeof(enter) - 1) : NULL;
		to = from ? memmem(code.data, code.size, push, sizeof(push) - 1) : NULL;
		if (!to || to < from || !builder_begin(builder, start, start + code.size))
			return;
		builder_row(builder, start, &plain);
		builder_row(builder, start + (from - code.data) + sizeof(enter) - 1,
			    &(struct unwind_rule){ .kind = RULE_UNSUPPORTED });
		builder_row(builder, start + (to - code.data) + sizeof(push) - 1, &plain);
		builder_seal(builder);
		return;
	}
}

static bool compile_rules(struct loader *loader)
{
	struct unwind_builder *builder = &loader->builder;
	struct image *binary = &loader->binary;
	autovec section_vec code = { 0 };
	autovec u64_vec starts = { 0 };

	fibers_add_rules(builder, &loader->symfile.symbols);
	add_context_switch(loader);
	loader->broken_entries = cfi_compile(builder, image_eh_frame(binary), CFI_EH_FRAME);
	fibers_mend_switch(builder, &loader->symfile.symbols, binary);
	add_go(loader);
	cfi_compile(builder, image_section(binary, ".debug_frame"), CFI_DEBUG_FRAME);
	if (loader->debug.image.elf)
		cfi_compile(builder, image_section(&loader->debug.image, ".debug_frame"),
			    CFI_DEBUG_FRAME);
	if (!image_code(binary, &code))
		return false;
	add_context_entry(loader, &code);
	runtime_of_image(binary, builder, &loader->symfile.symbols, &loader->runtime);
	if (!symbols_uncovered(binary, builder, &starts) ||
	    (loader->debug.image.elf && !symbols_uncovered(&loader->debug.image, builder, &starts)))
		return false;
	vec_sort_by_key(&starts);
	infer_rules(builder, &code, &starts, binary->header.e_entry);
	return true;
}

static void settle_symbols(struct loader *loader, bool is_vdso)
{
	struct symbols *symbols = &loader->symfile.symbols;

	vec_each(function, &loader->builder.functions)
		symbols_add(symbols, function->start, function->end - function->start, "",
			    RANK_LOCAL);
	symbols_settle(symbols);
	if (!architecture_of(loader->binary.header.e_machine))
		return;
	if (is_vdso)
		stubs_name_jump_targets(symbols, &loader->binary);
	stubs_name_plt(symbols, &loader->binary);
	symbols_settle(symbols);
}

static uint64_t gather(struct loader *loader, const struct parser *parser)
{
	struct image *binary = &loader->binary;
	struct symfile *symfile = &loader->symfile;
	bool wants_dwarf = !parser->options->no_inline;
	uint64_t flags = LOADED_ELF;

	symfile->link = debug_link_of(binary);
	symfile->code = cursor_over(binary->code.at, binary->code.len * sizeof(struct segment));
	symfile->has_own_symbols = symbols_weight(binary) <= MAX_COPIED_SYMBOLS;
	if (symfile->has_own_symbols)
		symbols_add_image(&symfile->symbols, binary);
	if (!symfile->has_own_symbols ||
	    (wants_dwarf && (image_has_dwarf(binary) || image_is_go(binary)))) {
		symfile->fingerprint = image_fingerprint(binary);
		flags |= LOADED_KEEP_BINARY | LOADED_KEEP_ROOT;
	}
	if (image_has_dwarf(binary))
		return flags | LOADED_DWARF;
	if (!debug_file_find(parser, &symfile->link, false, &loader->debug))
		return flags;
	symfile->has_debug_symbols = symbols_weight(&loader->debug.image) <= MAX_COPIED_SYMBOLS;
	if (symfile->has_debug_symbols)
		symbols_add_image(&symfile->symbols, &loader->debug.image);
	if (loader->debug.found_at.place == PLACE_TARGET_ROOT &&
	    (wants_dwarf || !symfile->has_debug_symbols))
		flags |= LOADED_KEEP_ROOT;
	return flags | LOADED_DWARF;
}

static const char *complaint(const struct loader *loader)
{
	if (loader->binary.damaged)
		return "it is cut short or corrupt";
	if (loader->debug.image.damaged)
		return "its debug file is cut short or corrupt";
	return loader->broken_entries ? "its unwind data is corrupt" : "";
}

bool parser_load(const struct parser *parser, struct buffer *out)
{
	autoclose int fd = parser->open(parser, &(struct file_request){ .place = PLACE_BINARY });
	scoped(loader_free) struct loader loader = { 0 };
	autovec struct buffer table = { 0 }, symfile = { 0 };
	const GElf_Ehdr *header = &loader.binary.header;
	uint64_t flags = 0;

	if (fd < 0)
		return false;
	if (has_elf_magic(fd)) {
		if (!image_open(&loader.binary, take_fd(&fd)))
			return false;
		flags = gather(&loader, parser);
		builder_init(&loader.builder, &loader.binary.code);
		loader.builder.bounds_only = parser->options->no_unwinding;
		if (header->e_machine == ARCH_MACHINE && header->e_ident[EI_CLASS] == ELFCLASS64 &&
		    !compile_rules(&loader))
			return false;
		settle_symbols(&loader, !strcmp(parser->path, VDSO_PATH));
		symfile_write(&loader.symfile, &symfile);
		if ((!loader.builder.bounds_only && !builder_emit(&loader.builder, &table)) ||
		    symfile.failed)
			return false;
	}
	buffer_u64(out, flags);
	buffer_cstring(out, loader.binary.build_id);
	buffer_cstring(out, complaint(&loader));
	buffer_block(out, table.at, table.len);
	buffer_block(out, symfile.at, symfile.len);
	buffer_block(out, &loader.runtime, loader.runtime.kind ? sizeof(loader.runtime) : 0);
	return true;
}
