#include "binary/namer.h"

#include "binary/demangle.h"
#include "binary/go_image.h"
#include "binary/go_source.h"

void namer_free(struct namer *namer)
{
	source_free(&namer->source);
	vec_free(&namer->frames);
	image_close(&namer->binary);
	debug_file_close(&namer->shared);
	debug_file_close(&namer->debug);
	symbols_free(&namer->symfile.symbols);
}

bool namer_failed(const struct namer *namer)
{
	return namer->source.failed || namer->symfile.symbols.names.failed;
}

static bool open_binary(struct namer *namer, const struct parser *parser)
{
	struct file_request *request = &namer->debug.found_at;
	bool same;

	request->place = PLACE_BINARY;
	same = image_open(&namer->binary, parser->open(parser, request)) &&
	       image_fingerprint(&namer->binary) == namer->symfile.fingerprint;
	if (!same)
		image_close(&namer->binary);
	if (image_has_dwarf(&namer->binary)) {
		namer->debug.image = namer->binary;
		namer->binary = (struct image){ 0 };
	}
	return same;
}

bool namer_find_files(struct namer *namer, const struct parser *parser)
{
	const struct symfile *symfile = &namer->symfile;
	bool wants_dwarf = !parser->options->no_inline;
	bool complete = !symfile->fingerprint || open_binary(namer, parser);

	namer->source.split =
		(struct split_files){ .parser = parser, .linked = &namer->debug.found_at };
	namer->source.names_only = parser->options->names_only;
	if (!namer->debug.image.elf && (wants_dwarf || !symfile->has_debug_symbols) &&
	    !debug_file_find(parser, &symfile->link, true, &namer->debug))
		debug_file_close(&namer->debug);
	namer->has_dwarf = wants_dwarf && image_has_dwarf(&namer->debug.image);
	namer->has_go = wants_dwarf && namer->binary.elf && image_is_go(&namer->binary);
	if (namer->has_dwarf && !debug_file_find_shared(parser, &namer->debug, &namer->shared))
		debug_file_close(&namer->shared);
	return complete;
}

void namer_read_symbols(struct namer *namer)
{
	struct symfile *symfile = &namer->symfile;
	bool is_own = namer->debug.found_at.place == PLACE_BINARY;

	if (namer->binary.elf && !symfile->has_own_symbols)
		symbols_add_image(&symfile->symbols, &namer->binary);
	if (namer->debug.image.elf &&
	    !(is_own ? symfile->has_own_symbols : symfile->has_debug_symbols))
		symbols_add_image(&symfile->symbols, &namer->debug.image);
	if (symfile->symbols.candidates.len)
		symbols_settle(&symfile->symbols);
}

void namer_locate(struct namer *namer)
{
	if (namer->has_dwarf)
		source_locate(&namer->source, &namer->debug.image,
			      namer->shared.image.elf ? &namer->shared.image : NULL);
	if (namer->has_go)
		go_source_locate(&namer->source, &namer->binary);
}

const struct symbol *namer_describe(struct namer *namer, const struct source_place *place)
{
	const struct symbols *symbols = &namer->symfile.symbols;
	const struct symbol *symbol = symbols_find(symbols, place->address);
	const struct scope *scopes = namer->source.scopes.at;
	const struct scope *scope = place->scope ? &scopes[place->scope - 1] : NULL;
	struct named_frame frame = { NULL, place->folder, place->file, place->line, 0 };

	namer->frames.len = 0;
	for (; scope && scope->outer; scope = &scopes[scope->outer - 1]) {
		frame.symbol = scope->name;
		frame.first_line = scope->first_line;
		namer->source.failed |= scope->name && !vec_push(&namer->frames, frame);
		frame.file = scope->call_file;
		frame.line = scope->call_line;
	}
	frame.symbol = symbol ? symbol_name(symbols, symbol) : "";
	frame.first_line = scope ? scope->first_line : 0;
	/* The symbol table has the better choice of aliases, but not the spelling of a lambda. */
	if (scope && scope->name && (!*frame.symbol || strstr(scope->name, "{lambda at line ")))
		frame.symbol = scope->name;
	namer->source.failed |= !vec_push(&namer->frames, frame);
	return symbol;
}

void named_frame_spell(const struct named_frame *frame, struct buffer *out)
{
	demangle(out, frame->symbol);
	buffer_byte(out, '\0');
	buffer_cstring(out, frame->symbol);
	/* With a relative folder, as reproducible builds have, DWARF 5 paths include it already. */
	if (frame->file && *frame->file != '/' && frame->folder && *frame->folder == '/')
		buffer_printf(out, "%s/", frame->folder);
	buffer_cstring(out, frame->file ? frame->file : "");
}
