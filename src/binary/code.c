/* JOB_CODE: the instructions of the functions that addresses are in. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/dict.h"
#include "binary/architecture.h"
#include "binary/demangle.h"
#include "binary/symfile.h"

#define MAX_FUNCTION (4 * MIB)

struct lister {
	struct image binary;
	struct debug_file debug;
	struct buffer loaded, for_naming, functions, instructions;
	struct symfile symfile;
	const struct architecture *architecture;
	csh capstone;
	cs_insn *instruction;
	uint64_t reach;
	u64_vec named, sampled;
	struct dict listed; /* the starts of functions */
};

static void lister_free(struct lister *lister)
{
	if (lister->instruction)
		cs_free(lister->instruction, 1);
	if (lister->capstone)
		cs_close(&lister->capstone);
	symbols_free(&lister->symfile.symbols);
	debug_file_close(&lister->debug);
	image_close(&lister->binary);
	vec_free(&lister->loaded);
	vec_free(&lister->for_naming);
	vec_free(&lister->functions);
	vec_free(&lister->instructions);
	vec_free(&lister->named);
	vec_free(&lister->sampled);
	dict_free(&lister->listed);
}

static bool read_addresses(struct cursor block, u64_vec *addresses)
{
	while (cursor_left(&block))
		if (!vec_push(addresses, cursor_u64(&block)))
			return false;
	return !block.overrun;
}

/* A debug file keeps the binary's section headers, with nothing behind them. */
static bool has_code(const struct image *image)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));)
		if (header.sh_flags & SHF_EXECINSTR)
			return header.sh_type != SHT_NOBITS;
	return true;
}

static bool start_capstone(struct lister *lister)
{
	const struct architecture *found = architecture_of(lister->binary.header.e_machine);

	lister->architecture = found;
	return found && !cs_open(found->arch, found->mode, &lister->capstone) &&
	       !cs_option(lister->capstone, CS_OPT_SYNTAX, found->syntax) &&
	       (lister->instruction = cs_malloc(lister->capstone));
}

/* Loading it as the sampler did gives functions the same bounds, also those with no symbol. */
static bool load(struct lister *lister, const struct parser *parser)
{
	struct symfile *symfile = &lister->symfile;
	struct cursor loaded;

	if (!parser_load(parser, &lister->loaded))
		return false;
	loaded = buffer_cursor(&lister->loaded);
	cursor_u64(&loaded);
	cursor_string(&loaded);
	cursor_string(&loaded);
	cursor_block(&loaded);
	if (!symfile_read(symfile, cursor_block(&loaded)))
		return false;
	/* With no segments in its symfile, a binary's offsets are taken for addresses. */
	symfile->code = cursor_over(NULL, 0);
	symfile_write(symfile, &lister->for_naming);
	if (!symfile->has_own_symbols)
		symbols_add_image(&symfile->symbols, &lister->binary);
	if (!symfile->has_debug_symbols && !image_has_dwarf(&lister->binary) &&
	    debug_file_find(parser, &symfile->link, true, &lister->debug))
		symbols_add_image(&symfile->symbols, &lister->debug.image);
	symbols_settle(&symfile->symbols);
	return !lister->for_naming.failed && !symfile->symbols.names.failed;
}

static bool is_within_reach(const struct lister *lister, uint64_t address)
{
	return any_between(&lister->sampled, address - MIN(address, lister->reach),
			   address + lister->reach);
}

static void write_text(struct lister *lister, struct section code, uint64_t callee)
{
	const struct symbols *symbols = &lister->symfile.symbols;
	const struct symbol *symbol = callee ? symbols_find(symbols, callee) : NULL;
	const cs_insn *instruction = lister->instruction;
	struct buffer *out = &lister->instructions;
	const uint8_t *bytes = code.bytes.data;
	size_t left = code.bytes.size;

	if (cs_disasm_iter(lister->capstone, &bytes, &left, &code.address, lister->instruction) &&
	    !left) {
		buffer_printf(out, *instruction->op_str ? "%-7s %s" : "%s%s", instruction->mnemonic,
			      instruction->op_str);
	} else {
		buffer_text(out, ".byte  ");
		while (cursor_left(&code.bytes))
			buffer_printf(out, " %02x", cursor_u8(&code.bytes));
	}
	if (symbol && symbol->name) {
		buffer_text(out, " <");
		demangle(out, symbol_name(symbols, symbol));
		if (callee != symbol->start)
			buffer_printf(out, "+0x%" PRIx64, callee - symbol->start);
		buffer_byte(out, '>');
	}
	buffer_byte(out, '\0');
}

static void write_function(struct lister *lister, const struct symbol *symbol)
{
	struct cursor loaded = image_loaded_at(&lister->binary, symbol->start).bytes;
	struct cursor bytes = cursor_slice(&loaded, MIN(symbol->size, MAX_FUNCTION));
	struct buffer *out = &lister->instructions;

	out->len = 0;
	while (cursor_left(&bytes)) {
		struct section code = { cursor_over(bytes.data + bytes.pos, cursor_left(&bytes)),
					symbol->start + bytes.pos };
		struct instruction_shape shape = lister->architecture->shape(code);
		bool local = shape.target - symbol->start < symbol->size;

		code.bytes = cursor_slice(&bytes, MIN(shape.size, cursor_left(&bytes)));
		if (symbol->size > 8 * lister->reach && !is_within_reach(lister, code.address))
			continue;
		buffer_u64(out, code.address);
		buffer_u64(out, code.bytes.size);
		buffer_u64(out, local ? shape.target : 0);
		write_text(lister, code, local ? 0 : shape.target);
		out->failed |= !vec_push(&lister->named, code.address);
	}
	buffer_u64(&lister->functions, symbol->start);
	buffer_u64(&lister->functions, symbol->size);
	buffer_block(&lister->functions, out->at, out->len);
}

static void write_functions(struct lister *lister)
{
	vec_each(address, &lister->sampled) {
		const struct symbol *symbol = symbols_find(&lister->symfile.symbols, *address);
		uint32_t known = dict_count(&lister->listed);

		if (symbol &&
		    dict_add(&lister->listed, &symbol->start, sizeof(symbol->start)) == known)
			write_function(lister, symbol);
	}
}

static bool write_names(struct lister *lister, const struct parser *parser, struct buffer *out)
{
	u64_vec *named = &lister->named;
	autovec struct buffer query = { 0 };
	size_t distinct = 0;

	vec_sort_by_key(named);
	vec_each(address, named)
		if (!distinct || *address != named->at[distinct - 1])
			named->at[distinct++] = *address;
	buffer_block(&query, named->at, distinct * sizeof(*named->at));
	buffer_block(&query, lister->for_naming.at, lister->for_naming.len);
	return !query.failed && parser_name(parser, buffer_cursor(&query), out);
}

bool parser_code(const struct parser *parser, struct cursor input, struct buffer *out)
{
	scoped(lister_free) struct lister lister = { 0 };
	const char *build_id = cursor_string(&input);
	uint64_t flags = CODE_SAME_BUILD;
	struct stat status;

	lister.reach = cursor_u64(&input);
	if (!read_addresses(cursor_block(&input), &lister.named) ||
	    !read_addresses(cursor_block(&input), &lister.sampled))
		return false;
	if (!image_open(&lister.binary,
			parser->open(parser, &(struct file_request){ .place = PLACE_BINARY })) ||
	    strcmp(build_id, lister.binary.build_id) != 0) {
		buffer_u64(out, 0);
		return true;
	}
	if (fstat(lister.binary.fd, &status) || !load(&lister, parser))
		return false;
	flags |= (has_code(&lister.binary) ? CODE_PRESENT : 0) |
		 (start_capstone(&lister) ? CODE_KNOWN_MACHINE : 0);
	if ((flags & CODE_PRESENT) && (flags & CODE_KNOWN_MACHINE))
		write_functions(&lister);
	buffer_u64(out, flags);
	buffer_u64(out, timespec_ns(status.st_mtim));
	buffer_u64(out, timespec_ns(status.st_ctim));
	buffer_block(out, lister.functions.at, lister.functions.len);
	return !lister.functions.failed && !lister.instructions.failed && !lister.listed.failed &&
	       write_names(&lister, parser, out);
}
