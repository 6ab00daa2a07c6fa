#include "binary/index.h"

struct piece {
	struct index_range range;
	struct cursor rows, frames, strings;
};

static bool find_piece(struct cursor pieces, uint64_t offset, struct piece *piece)
{
	for (int i = 0; i < MAX_INDEX_PIECES && cursor_left(&pieces); i++) {
		cursor_read(&pieces, &piece->range, sizeof(piece->range));
		piece->rows = cursor_block(&pieces);
		piece->frames = cursor_block(&pieces);
		piece->strings = cursor_block(&pieces);
		if (offset - piece->range.offset < piece->range.size)
			return !pieces.overrun;
	}
	return false;
}

static bool read_element(const struct cursor *array, uint64_t number, void *element, size_t size)
{
	struct cursor at = cursor_at(array, number * size);

	cursor_read(&at, element, size);
	return !at.overrun;
}

static bool find_row(const struct cursor *rows, uint64_t from, struct index_row *row)
{
	size_t low = 0, high = rows->size / sizeof(*row);

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (read_element(rows, middle, row, sizeof(*row)) && row->from <= from)
			low = middle;
		else
			high = middle;
	}
	return read_element(rows, low, row, sizeof(*row));
}

static bool copy_strings(struct cursor strings, size_t limit, struct buffer *out)
{
	strings = cursor_slice(&strings, MIN(cursor_left(&strings), limit - MIN(limit, out->len)));
	for (int i = 0; i < 3; i++)
		buffer_cstring(out, cursor_string(&strings));
	return !strings.overrun && !out->failed;
}

bool index_answer(struct cursor pieces, uint64_t offset, size_t limit, struct buffer *out)
{
	struct index_frame frame;
	struct index_row row;
	struct piece piece;
	uint64_t address, count = 0;
	size_t count_at;

	if (!find_piece(pieces, offset, &piece) ||
	    !find_row(&piece.rows, offset - piece.range.offset, &row) ||
	    !read_element(&piece.frames, row.frame, &frame, sizeof(frame)))
		return false;
	address = offset - piece.range.offset + piece.range.address;
	buffer_u64(out, address);
	buffer_u64(out, frame.start == NO_FUNCTION ? address : frame.start);
	count_at = out->len;
	buffer_u64(out, 0);
	for (;;) {
		if (!copy_strings(cursor_at(&piece.strings, frame.strings), limit, out))
			return false;
		buffer_u64(out, row.line);
		buffer_u64(out, frame.first_line);
		count++;
		if (!frame.caller)
			break;
		/* A caller is written before its callees, so there is no cycle. */
		if (frame.caller > row.frame)
			return false;
		row = (struct index_row){ .frame = frame.caller - 1, .line = frame.call_line };
		read_element(&piece.frames, row.frame, &frame, sizeof(frame));
	}
	memcpy(out->at + count_at, &count, sizeof(count));
	return !out->failed;
}
