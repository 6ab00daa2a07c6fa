#include "runtime/dotnet/lines.h"

#define MAX_RECORD_BYTES (32 * KIB) /* of one method, in either mapping */
#define DOCUMENT_BYTES 1024

#define HAS_PATCHPOINTS 1
#define HAS_INLINING 2
#define PATCHPOINT_FIXED_BYTES 24 /* from the number of locals to their offsets */
#define IL_PROLOGUE 1 /* after the value for no mapping, and before that of an epilogue */
#define IL_BIAS 3
#define PACKED_SINCE 10
#define PACKED_SOURCE_BITS 2

/* Bits are taken from the lowest of each byte. */
struct bits {
	struct cursor bytes;
	uint64_t held;
	unsigned int count;
};

static uint32_t take_bits(struct bits *bits, unsigned int count)
{
	uint32_t value;

	for (; bits->count < count; bits->count += 8)
		bits->held |= (uint64_t)cursor_u8(&bits->bytes) << bits->count;
	value = bits->held & ((1ULL << count) - 1);
	bits->held >>= count;
	bits->count -= count;
	return value;
}

/* Three bits in each nibble, the highest first. The fourth says that more follow. */
static uint32_t take_number(struct bits *bits)
{
	uint32_t value = 0, nibble;

	do {
		nibble = take_bits(bits, 4);
		value = value << 3 | nibble % 8;
	} while (nibble >= 8);
	return value;
}

static uint32_t u32_at(struct memory_cache *cache, uint64_t address)
{
	uint32_t room;
	struct cursor bytes = memory_cached(cache, address, &room, sizeof(room));

	return cursor_u32(&bytes);
}

/* They follow a byte of flags, what that announces, and their own size and the variables'. */
static struct cursor read_bounds(struct memory_cache *cache, unsigned int major, uint64_t at,
				 void *to)
{
	uint8_t flags = u32_at(cache, at++), locals_at = major >= PACKED_SINCE ? 16 : 8;
	struct bits head = { 0 };
	uint32_t size;

	if (flags & HAS_PATCHPOINTS)
		at += locals_at + PATCHPOINT_FIXED_BYTES + 4ULL * u32_at(cache, at + locals_at);
	if (flags & HAS_INLINING)
		at += 4ULL + u32_at(cache, at);
	head.bytes = memory_cached(cache, at, to, 12);
	size = take_number(&head);
	take_number(&head);
	if (flags > (HAS_PATCHPOINTS | HAS_INLINING) || size > MAX_RECORD_BYTES)
		size = 0;
	return memory_cached(cache, at + head.bytes.pos, to, size);
}

uint32_t dotnet_il_offset(struct memory_cache *cache, unsigned int major, uint64_t debug_info,
			  uint32_t offset)
{
	uint8_t room[MAX_RECORD_BYTES];
	struct bits bits = { .bytes = read_bounds(cache, major, debug_info, room) };
	uint32_t count = take_number(&bits), native = 0, found = DOTNET_NO_IL;
	unsigned int native_bits = 0, il_bits = 0;
	bool packed = major >= PACKED_SINCE;

	if (packed) {
		native_bits = take_number(&bits) % 32 + 1;
		il_bits = take_number(&bits) % 32 + 1;
		take_bits(&bits, bits.count);
	}
	for (; count && !bits.bytes.overrun; count--) {
		uint32_t il;

		take_bits(&bits, packed ? PACKED_SOURCE_BITS : 0);
		native += packed ? take_bits(&bits, native_bits) : take_number(&bits);
		il = packed ? take_bits(&bits, il_bits) : take_number(&bits);
		if (!packed)
			take_number(&bits);
		if (native <= offset && (il >= IL_BIAS || il == IL_PROLOGUE))
			found = il == IL_PROLOGUE ? 0 : il - IL_BIAS;
	}
	/* With a layout that we have mistaken, they would hardly end where they should. */
	return bits.bytes.overrun || cursor_left(&bits.bytes) >= 8 ? DOTNET_NO_IL : found;
}

/* A separator, and the blobs of the path's parts. */
static void add_document(struct buffer *out, const struct metadata *pdb, uint32_t document)
{
	uint8_t list[DOCUMENT_BYTES / 4], part[DOCUMENT_BYTES];
	uint32_t index = metadata_cell(pdb, METADATA_DOCUMENT, document, DOCUMENT_NAME);
	struct cursor parts = metadata_blob(pdb, index, list, sizeof(list));
	char separator = (char)cursor_u8(&parts);

	while (cursor_left(&parts)) {
		buffer_add(out, part,
			   metadata_blob(pdb, blob_unsigned(&parts), part, sizeof(part)).size);
		if (separator && cursor_left(&parts))
			buffer_byte(out, separator);
	}
}

/* A hidden sequence point counts as the one before it. One in another file has no line. */
void dotnet_find_place(const struct metadata *pdb, uint32_t method, uint32_t il,
		       struct dotnet_place *place)
{
	uint8_t room[MAX_RECORD_BYTES];
	struct cursor points = metadata_blob(
		pdb, metadata_cell(pdb, METADATA_LINES, method, LINES_POINTS), room, sizeof(room));
	uint32_t document = metadata_cell(pdb, METADATA_LINES, method, LINES_DOCUMENT);
	uint32_t home = 0, at = 0, line = 0;

	blob_unsigned(&points); /* the signature of its locals */
	if (!document)
		document = blob_unsigned(&points);
	for (bool first = true; cursor_left(&points); first = false) {
		uint32_t step = blob_unsigned(&points), lines;

		if (!step && !first) {
			document = blob_unsigned(&points);
			continue;
		}
		at += step;
		lines = blob_unsigned(&points);
		if (!blob_unsigned(&points) && !lines)
			continue;
		line += home ? (uint32_t)blob_signed(&points) : blob_unsigned(&points);
		blob_unsigned(&points); /* the column */
		if (!home) {
			home = document;
			place->first_line = line;
		} else if (at > il) {
			break;
		}
		place->line = document == home ? line : 0;
	}
	if (il == DOTNET_NO_IL || points.overrun || points.pos == sizeof(room))
		place->line = 0;
	add_document(&place->file, pdb, home);
}
