/*
 * JOB_INDEX. It names each address at which the answer may change just as JOB_NAME would, so the
 * two cannot differ.
 */
#include <malloc.h>

#include "base/io.h"
#include "binary/go_source.h"
#include "binary/index.h"
#include "binary/namer.h"

/* Beyond these, an index would take more time and disk than it is likely to save. */
#define MAX_DWARF (48 * MIB)
#define MAX_BOUNDS (4 << 20)
#define MAX_CODE (512 * MIB)

#define PIECE_PLACES 16384
#define MAX_DWARF_PIECES 16 /* for each of which every unit is asked again */

struct piece {
	VEC(struct index_row) rows;
	struct dict frames; /* of struct index_frame */
	struct dict
		spelled; /* the three pointers of a named_frame to its place in @strings, plus 1 */
	struct buffer strings;
};

static void piece_free(struct piece *piece)
{
	vec_free(&piece->rows);
	dict_free(&piece->frames);
	dict_free(&piece->spelled);
	vec_free(&piece->strings);
}

static uint32_t spell(struct piece *piece, const struct named_frame *frame)
{
	const char *key[] = { frame->symbol, frame->folder, frame->file };
	uint32_t *place = dict_put(&piece->spelled, key, sizeof(key));

	if (place && !*place) {
		*place = piece->strings.len + 1;
		named_frame_spell(frame, &piece->strings);
	}
	return place ? *place - 1 : 0;
}

static bool add_row(struct piece *piece, struct namer *namer, const struct source_place *place)
{
	const struct symbol *symbol = namer_describe(namer, place);
	struct index_row row = { place->address - namer->source.places.at->address, DICT_NONE, 0 };

	for (size_t i = namer->frames.len; i--;) {
		const struct named_frame *named = &namer->frames.at[i];
		const struct index_frame frame = { spell(piece, named), named->first_line,
						   row.frame + 1, row.line,
						   symbol ? symbol->start : NO_FUNCTION };

		row.frame = dict_add(&piece->frames, &frame, sizeof(frame));
		row.line = named->line;
	}
	if (piece->rows.len && vec_last(&piece->rows)->frame == row.frame &&
	    vec_last(&piece->rows)->line == row.line)
		return true;
	return piece->strings.len < MAX_SANDBOX_OUTPUT && vec_push(&piece->rows, row);
}

/* Of the source's places. */
static bool write_piece(struct namer *namer, struct index_range range, int output)
{
	scoped(piece_free) struct piece piece = { .spelled = DICT_OF(uint32_t) };
	autovec struct buffer frames = { 0 };

	namer_locate(namer);
	vec_each(place, &namer->source.places)
		if (!add_row(&piece, namer, place))
			return false;
	for (uint32_t id = 0; id < dict_count(&piece.frames); id++)
		buffer_add(&frames, dict_key(&piece.frames, id), sizeof(struct index_frame));
	return !namer_failed(namer) && !piece.frames.failed && !piece.spelled.failed &&
	       !piece.strings.failed && !frames.failed &&
	       write_all(output, &range, sizeof(range)) &&
	       write_block(output, piece.rows.at, piece.rows.len * sizeof(*piece.rows.at)) &&
	       write_block(output, frames.at, frames.len) &&
	       write_block(output, piece.strings.at, piece.strings.len);
}

static bool write_segment(struct namer *namer, const struct bounds *bounds, struct segment segment,
			  int output)
{
	uint64_t most = MAX(PIECE_PLACES, namer->has_dwarf ? bounds->count / MAX_DWARF_PIECES : 0);
	uint64_t at = segment.address, end = at + segment.size;

	while (at < end) {
		struct index_range range = { at - segment.address + segment.offset, 0, at };

		source_clear(&namer->source);
		for (; at < end && namer->source.places.len < most; at = bounds_next(bounds, at))
			if (!vec_push(&namer->source.places,
				      (struct source_place){ .address = at }))
				return false;
		range.size = MIN(at, end) - range.address;
		if (!write_piece(namer, range, output))
			return false;
	}
	return true;
}

static bool next_segment(struct cursor *code, struct segment *segment)
{
	cursor_read(code, segment, sizeof(*segment));
	return !code->overrun;
}

/* False if the binary is not worth an index, or cannot have one. */
static bool find_bounds(struct namer *namer, struct bounds *bounds)
{
	uint64_t end = 0;
	struct segment segment;

	bounds->start = UINT64_MAX;
	for (struct cursor code = namer->symfile.code; next_segment(&code, &segment);) {
		if (segment.address >= NO_FUNCTION || segment.size > NO_FUNCTION - segment.address)
			return false;
		bounds->start = MIN(bounds->start, segment.address);
		end = MAX(end, segment.address + segment.size);
	}
	if (end <= bounds->start || end - bounds->start > MAX_CODE ||
	    (namer->has_dwarf && image_dwarf_size(&namer->debug.image) > MAX_DWARF))
		return false;
	namer_read_symbols(namer);
	malloc_trim(0);
	bounds->size = end - bounds->start;
	bounds->bits = calloc(bounds->size / 64 + 1, sizeof(*bounds->bits));
	if (!bounds->bits)
		return false;
	vec_each(symbol, &namer->symfile.symbols.sorted) {
		bounds_add(bounds, symbol->start);
		bounds_add(bounds, symbol->start + symbol->size);
	}
	if (namer->has_go)
		go_source_bounds(&namer->binary, namer->source.names_only, bounds);
	return (!namer->has_dwarf || source_bounds(&namer->source, &namer->debug.image, bounds)) &&
	       bounds->count <= MAX_BOUNDS;
}

static void bounds_free(struct bounds *bounds)
{
	free(bounds->bits);
}

static uint64_t stamp_of(const struct debug_file *file)
{
	return file->image.elf ? image_fingerprint(&file->image) : 0;
}

bool parser_index(const struct parser *parser, struct cursor input, int output)
{
	scoped(namer_free) struct namer namer = { 0 };
	scoped(bounds_free) struct bounds bounds = { 0 };
	uint64_t known = cursor_u64(&input), stamp;
	struct cursor symfile = cursor_block(&input);
	struct segment segment;

	if (input.overrun || !symfile_read(&namer.symfile, symfile))
		return false;
	if (!namer_find_files(&namer, parser))
		return true;
	stamp = (stamp_of(&namer.debug) + 2 * stamp_of(&namer.shared)) << 1 | 1;
	if (stamp == known)
		return true;
	if (!write_all(output, &stamp, sizeof(stamp)) ||
	    !write_block(output, symfile.data, symfile.size))
		return false;
	if (!find_bounds(&namer, &bounds))
		return true;
	for (struct cursor code = namer.symfile.code; next_segment(&code, &segment);)
		if (!write_segment(&namer, &bounds, segment, output))
			return false;
	return true;
}
