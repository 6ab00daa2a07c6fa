#include "binary/symfile.h"

void symfile_write(const struct symfile *symfile, struct buffer *out)
{
	buffer_cstring(out, symfile->link.build_id);
	buffer_cstring(out, symfile->link.name);
	buffer_u64(out, symfile->link.crc);
	buffer_u64(out, symfile->fingerprint);
	buffer_u64(out, symfile->has_own_symbols);
	buffer_u64(out, symfile->has_debug_symbols);
	buffer_block(out, symfile->code.data, symfile->code.size);
	symbols_write(&symfile->symbols, out);
}

bool symfile_read(struct symfile *symfile, struct cursor in)
{
	symfile->link.build_id = cursor_string(&in);
	symfile->link.name = cursor_string(&in);
	symfile->link.crc = cursor_u64(&in);
	symfile->fingerprint = cursor_u64(&in);
	symfile->has_own_symbols = cursor_u64(&in);
	symfile->has_debug_symbols = cursor_u64(&in);
	symfile->code = cursor_block(&in);
	symbols_read(&symfile->symbols, &in);
	return !in.overrun && !symfile->symbols.names.failed;
}

uint64_t symfile_address(const struct symfile *symfile, uint64_t offset)
{
	for (struct cursor code = symfile->code; cursor_left(&code);) {
		struct segment segment;

		cursor_read(&code, &segment, sizeof(segment));
		if (offset - segment.offset < segment.size)
			return offset - segment.offset + segment.address;
	}
	return offset;
}
