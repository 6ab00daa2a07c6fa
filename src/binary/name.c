/* JOB_NAME: file offsets to functions, inline frames and lines. */
#include "binary/demangle.h"
#include "binary/go_image.h"
#include "binary/go_source.h"
#include "binary/parser.h"
#include "binary/source.h"
#include "binary/symfile.h"

struct namer {
	struct symfile symfile;
	struct debug_file debug, shared;
	struct image stripped; /* the binary, if it is a Go program that has no DWARF */
	struct source source;
	u64_vec addresses;
	const struct symbol *last; /* of the place before */
};

static void namer_free(struct namer *namer)
{
	source_free(&namer->source);
	vec_free(&namer->addresses);
	image_close(&namer->stripped);
	debug_file_close(&namer->shared);
	debug_file_close(&namer->debug);
	symbols_free(&namer->symfile.symbols);
}

/* The binary stands in for its debug file if it has DWARF. False if it cannot be had as it was. */
static bool read_binary(struct namer *namer, const struct parser *parser)
{
	struct debug_file *own = &namer->debug;
	struct symfile *symfile = &namer->symfile;
	bool same;

	own->found_at.place = PLACE_BINARY;
	same = image_open(&own->image, parser->open(parser, &own->found_at)) &&
	       image_fingerprint(&own->image) == symfile->fingerprint;
	if (same && !symfile->has_own_symbols)
		symbols_add_image(&symfile->symbols, &own->image);
	if (same && !image_has_dwarf(&own->image) && image_is_go(&own->image)) {
		namer->stripped = own->image;
		own->image = (struct image){ 0 };
	}
	if (!same || !image_has_dwarf(&own->image))
		image_close(&own->image);
	return same;
}

static bool read_files(struct namer *namer, const struct parser *parser)
{
	struct symfile *symfile = &namer->symfile;
	bool wants_dwarf = !parser->options->no_inline;
	bool complete = !symfile->fingerprint || read_binary(namer, parser);

	if (!namer->debug.image.elf && (wants_dwarf || !symfile->has_debug_symbols) &&
	    debug_file_find(parser, &symfile->link, true, &namer->debug) &&
	    !symfile->has_debug_symbols)
		symbols_add_image(&symfile->symbols, &namer->debug.image);
	if (symfile->symbols.candidates.len)
		symbols_settle(&symfile->symbols);
	if (wants_dwarf && image_has_dwarf(&namer->debug.image))
		source_locate(&namer->source, &namer->debug.image,
			      debug_file_find_shared(parser, &namer->debug, &namer->shared) ?
				      &namer->shared.image :
				      NULL);
	if (wants_dwarf && namer->stripped.elf)
		go_source_locate(&namer->source, &namer->stripped);
	return complete;
}

static void write_frame(struct buffer *out, const char *name, const char *folder, const char *file,
			uint32_t line, uint32_t first_line)
{
	demangle(out, name);
	buffer_byte(out, '\0');
	buffer_cstring(out, name);
	/* With a relative folder, as reproducible builds have, DWARF 5 paths include it already. */
	if (file && *file != '/' && folder && *folder == '/')
		buffer_printf(out, "%s/", folder);
	buffer_cstring(out, file ? file : "");
	buffer_u64(out, line);
	buffer_u64(out, first_line);
}

static void write_place(struct namer *namer, const struct source_place *place, struct buffer *out)
{
	const struct symbols *symbols = &namer->symfile.symbols;
	const struct symbol *symbol = symbols_find(symbols, place->address);
	const struct scope *scopes = namer->source.scopes.at, *innermost = NULL, *scope;
	const char *name = symbol ? symbol_name(symbols, symbol) : "", *file = place->file;
	uint32_t line = place->line;
	uint64_t count = 1;

	if (place->scope)
		innermost = &scopes[place->scope - 1];
	for (scope = innermost; scope && scope->outer; scope = &scopes[scope->outer - 1])
		count += !!scope->name;
	buffer_u64(out, place->address);
	buffer_u64(out, symbol ? symbol->start : place->address);
	if (namer->source.names_only && symbol && symbol == namer->last &&
	    place->scope == place[-1].scope) {
		buffer_u64(out, 0);
		return;
	}
	namer->last = symbol;
	buffer_u64(out, count);
	for (scope = innermost; scope && scope->outer; scope = &scopes[scope->outer - 1]) {
		if (scope->name)
			write_frame(out, scope->name, place->folder, file, line, scope->first_line);
		file = scope->call_file;
		line = scope->call_line;
	}
	/* The symbol table has the better choice of aliases, but not the spelling of a lambda. */
	if (scope && scope->name && (!*name || strstr(scope->name, "{lambda at line ")))
		name = scope->name;
	write_frame(out, name, place->folder, file, line, scope ? scope->first_line : 0);
}

bool parser_name(const struct parser *parser, struct cursor input, struct buffer *out)
{
	scoped(namer_free) struct namer namer = { 0 };
	struct cursor symfile = cursor_block(&input), offsets = cursor_block(&input);

	if (input.overrun || !symfile_read(&namer.symfile, symfile))
		return false;
	while (cursor_left(&offsets)) {
		uint64_t address = symfile_address(&namer.symfile, cursor_u64(&offsets));

		if (!vec_push(&namer.source.places, (struct source_place){ .address = address }) ||
		    !vec_push(&namer.addresses, address))
			return false;
	}
	namer.symfile.symbols.wanted = &namer.addresses;
	namer.source.split =
		(struct split_files){ .parser = parser, .linked = &namer.debug.found_at };
	namer.source.names_only = parser->options->names_only;
	buffer_cstring(
		out, read_files(&namer, parser) ? "" : "it was changed or removed during the run");
	vec_each(place, &namer.source.places)
		write_place(&namer, place, out);
	return !namer.source.failed && !namer.symfile.symbols.names.failed;
}
