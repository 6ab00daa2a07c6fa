/* JOB_NAME: file offsets to functions, inline frames and lines. */
#include "binary/namer.h"

static void write_places(struct namer *namer, struct buffer *out)
{
	const struct symbol *last = NULL;

	vec_each(place, &namer->source.places) {
		const struct symbol *symbol = namer_describe(namer, place);

		buffer_u64(out, place->address);
		buffer_u64(out, symbol ? symbol->start : place->address);
		if (namer->source.names_only && symbol && symbol == last &&
		    place->scope == place[-1].scope)
			namer->frames.len = 0;
		last = symbol;
		buffer_u64(out, namer->frames.len);
		vec_each(frame, &namer->frames) {
			named_frame_spell(frame, out);
			buffer_u64(out, frame->line);
			buffer_u64(out, frame->first_line);
		}
	}
}

bool parser_name(const struct parser *parser, struct cursor input, struct buffer *out)
{
	scoped(namer_free) struct namer namer = { 0 };
	struct cursor offsets = cursor_block(&input), symfile = cursor_block(&input);
	autovec u64_vec addresses = { 0 };

	if (input.overrun || !symfile_read(&namer.symfile, symfile))
		return false;
	while (cursor_left(&offsets)) {
		uint64_t address = symfile_address(&namer.symfile, cursor_u64(&offsets));

		if (!vec_push(&namer.source.places, (struct source_place){ .address = address }) ||
		    !vec_push(&addresses, address))
			return false;
	}
	namer.symfile.symbols.wanted = &addresses;
	buffer_cstring(out, namer_find_files(&namer, parser) ?
				    "" :
				    "it was changed or removed during the run");
	namer_read_symbols(&namer);
	namer_locate(&namer);
	write_places(&namer, out);
	return !namer_failed(&namer);
}
