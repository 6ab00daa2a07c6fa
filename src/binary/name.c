/* JOB_NAME: file offsets to functions, inline frames and lines. */
#include "binary/demangle.h"
#include "binary/digest.h"
#include "binary/parser.h"
#include "binary/source.h"

struct namer {
	struct digest digest;
	struct debug_file debug, shared;
	struct source source;
};

static void namer_free(struct namer *namer)
{
	source_free(&namer->source);
	debug_file_close(&namer->shared);
	debug_file_close(&namer->debug);
	symbols_free(&namer->digest.symbols);
}

static bool open_own_dwarf(struct namer *namer, const struct parser *parser)
{
	struct debug_file *debug = &namer->debug;

	debug->found_at.place = PLACE_BINARY;
	if (image_open(&debug->image, parser->open(parser, &debug->found_at)) &&
	    image_fingerprint(&debug->image) == namer->digest.fingerprint)
		return true;
	image_close(&debug->image);
	return false;
}

static void read_debug_files(struct namer *namer, const struct parser *parser)
{
	struct digest *digest = &namer->digest;
	bool wants_dwarf = !parser->options->no_inline;

	if (!wants_dwarf && (digest->fingerprint || digest->has_debug_symbols))
		return;
	if (!digest->fingerprint || !open_own_dwarf(namer, parser)) {
		if (!debug_file_find(parser, &digest->link, true, &namer->debug))
			return;
		if (!digest->has_debug_symbols) {
			symbols_add_image(&digest->symbols, &namer->debug.image);
			symbols_settle(&digest->symbols);
		}
	}
	if (wants_dwarf && image_has_dwarf(&namer->debug.image))
		source_locate(&namer->source, &namer->debug.image,
			      debug_file_find_shared(parser, &namer->debug, &namer->shared) ?
				      &namer->shared.image :
				      NULL);
}

static void write_frame(struct buffer *out, const char *name, const char *folder, const char *file,
			uint32_t line)
{
	demangle(out, name);
	buffer_byte(out, '\0');
	buffer_cstring(out, name);
	/* With a relative folder, as reproducible builds have, DWARF 5 paths include it already. */
	if (file && *file != '/' && folder && *folder == '/')
		buffer_printf(out, "%s/", folder);
	buffer_cstring(out, file ? file : "");
	buffer_u64(out, line);
}

static void write_place(const struct namer *namer, const struct source_place *place,
			struct buffer *out)
{
	const struct symbols *symbols = &namer->digest.symbols;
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
	buffer_u64(out, count);
	for (scope = innermost; scope && scope->outer; scope = &scopes[scope->outer - 1]) {
		if (scope->name)
			write_frame(out, scope->name, place->folder, file, line);
		file = scope->call_file;
		line = scope->call_line;
	}
	/* The symbol table has the better choice of aliases, and is the same with or without DWARF.
	 */
	write_frame(out, !*name && scope && scope->name ? scope->name : name, place->folder, file,
		    line);
}

bool parser_name(const struct parser *parser, struct cursor input, struct buffer *out)
{
	scoped(namer_free) struct namer namer = { 0 };
	struct cursor digest = cursor_block(&input), offsets = cursor_block(&input);

	if (input.overrun || !digest_read(&namer.digest, digest))
		return false;
	while (cursor_left(&offsets)) {
		uint64_t address = digest_address(&namer.digest, cursor_u64(&offsets));

		if (!vec_push(&namer.source.places, (struct source_place){ .address = address }))
			return false;
	}
	read_debug_files(&namer, parser);
	vec_each(place, &namer.source.places)
		write_place(&namer, place, out);
	return !namer.source.failed && !namer.digest.symbols.names.failed;
}
