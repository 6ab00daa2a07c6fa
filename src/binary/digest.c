#include "binary/digest.h"

void digest_write(const struct digest *digest, struct buffer *out)
{
	buffer_cstring(out, digest->link.build_id);
	buffer_cstring(out, digest->link.name);
	buffer_u64(out, digest->link.crc);
	buffer_u64(out, digest->fingerprint);
	buffer_u64(out, digest->has_own_symbols);
	buffer_u64(out, digest->has_debug_symbols);
	buffer_block(out, digest->code.data, digest->code.size);
	symbols_write(&digest->symbols, out);
}

bool digest_read(struct digest *digest, struct cursor in)
{
	digest->link.build_id = cursor_string(&in);
	digest->link.name = cursor_string(&in);
	digest->link.crc = cursor_u64(&in);
	digest->fingerprint = cursor_u64(&in);
	digest->has_own_symbols = cursor_u64(&in);
	digest->has_debug_symbols = cursor_u64(&in);
	digest->code = cursor_block(&in);
	symbols_read(&digest->symbols, &in);
	return !in.overrun && !digest->symbols.names.failed;
}

uint64_t digest_address(const struct digest *digest, uint64_t offset)
{
	for (struct cursor code = digest->code; cursor_left(&code);) {
		struct segment segment;

		cursor_read(&code, &segment, sizeof(segment));
		if (offset - segment.offset < segment.size)
			return offset - segment.offset + segment.address;
	}
	return offset;
}
