#include "runtime/dotnet/metadata.h"

#define ROOT_MAGIC 0x424a5342 /* "BSJB" */
#define ROOT_BYTES 512
#define MAX_ROWS (1U << 24)

/* A column is a table's number, for an index into that, or one of these. 0 ends a row. */
enum column {
	/* An index into one of several tables, whose lowest bits say which. */
	TYPE_OR_REF = METADATA_TABLES,
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	HAS_MARSHAL,
	HAS_SECURITY,
	MEMBER_PARENT,
	HAS_SEMANTICS,
	METHOD_OR_REF,
	FORWARDED,
	IMPLEMENTATION,
	ATTRIBUTE_TYPE,
	SCOPE,
	TYPE_OR_METHOD,
	/* An index into a heap, in the order of the bits that make them wide. */
	STRING,
	GUID,
	BLOB,
	U16,
	U32,
};

/* The table of modules has one row, so it makes no index wide and is left out. */
static const struct {
	uint8_t bits, tables[22];
} choices[STRING] = {
	[TYPE_OR_REF] = { 2, { 0x02, 0x01, 0x1b } },
	[HAS_CONSTANT] = { 2, { 0x04, 0x08, 0x17 } },
	[HAS_ATTRIBUTE] = { 5, { 0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x0e, 0x17, 0x14, 0x11,
				 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b } },
	[HAS_MARSHAL] = { 1, { 0x04, 0x08 } },
	[HAS_SECURITY] = { 2, { 0x02, 0x06, 0x20 } },
	[MEMBER_PARENT] = { 3, { 0x02, 0x01, 0x1a, 0x06, 0x1b } },
	[HAS_SEMANTICS] = { 1, { 0x14, 0x17 } },
	[METHOD_OR_REF] = { 1, { 0x06, 0x0a } },
	[FORWARDED] = { 1, { 0x04, 0x06 } },
	[IMPLEMENTATION] = { 2, { 0x26, 0x23, 0x27 } },
	[ATTRIBUTE_TYPE] = { 3, { 0x06, 0x0a } },
	[SCOPE] = { 2, { 0x1a, 0x23, 0x01 } },
	[TYPE_OR_METHOD] = { 1, { 0x02, 0x06 } },
};

/*
 * From section II.22. A table lies behind those before it, so each is needed up to the last that
 * is read. Compilers write none of those that are missing.
 */
static const uint8_t columns[METADATA_TABLES][METADATA_COLUMNS] = {
	[METADATA_MODULE] = { U16, STRING, GUID, GUID, GUID },
	[METADATA_TYPE_REF] = { SCOPE, STRING, STRING },
	[METADATA_TYPE] = { U32, STRING, STRING, TYPE_OR_REF, 0x04, METADATA_METHOD },
	[0x04] = { U16, STRING, BLOB }, /* Field */
	[METADATA_METHOD] = { U32, U16, U16, STRING, BLOB, 0x08 },
	[0x08] = { U16, U16, STRING },					  /* Param */
	[0x09] = { METADATA_TYPE, TYPE_OR_REF },			  /* InterfaceImpl */
	[0x0a] = { MEMBER_PARENT, STRING, BLOB },			  /* MemberRef */
	[0x0b] = { U16, HAS_CONSTANT, BLOB },				  /* Constant */
	[0x0c] = { HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB },		  /* CustomAttribute */
	[0x0d] = { HAS_MARSHAL, BLOB },					  /* FieldMarshal */
	[0x0e] = { U16, HAS_SECURITY, BLOB },				  /* DeclSecurity */
	[0x0f] = { U16, U32, METADATA_TYPE },				  /* ClassLayout */
	[0x10] = { U32, 0x04 },						  /* FieldLayout */
	[0x11] = { BLOB },						  /* StandAloneSig */
	[0x12] = { METADATA_TYPE, 0x14 },				  /* EventMap */
	[0x14] = { U16, STRING, TYPE_OR_REF },				  /* Event */
	[0x15] = { METADATA_TYPE, 0x17 },				  /* PropertyMap */
	[0x17] = { U16, STRING, BLOB },					  /* Property */
	[0x18] = { U16, METADATA_METHOD, HAS_SEMANTICS },		  /* MethodSemantics */
	[0x19] = { METADATA_TYPE, METHOD_OR_REF, METHOD_OR_REF },	  /* MethodImpl */
	[0x1a] = { STRING },						  /* ModuleRef */
	[0x1b] = { BLOB },						  /* TypeSpec */
	[0x1c] = { U16, FORWARDED, STRING, 0x1a },			  /* ImplMap */
	[0x1d] = { U32, 0x04 },						  /* FieldRVA */
	[0x20] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING },  /* Assembly */
	[0x23] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB }, /* AssemblyRef */
	[0x26] = { U32, STRING, BLOB },					  /* File */
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION },		  /* ExportedType */
	[0x28] = { U32, U32, STRING, IMPLEMENTATION },			  /* ManifestResource */
	[METADATA_NESTING] = { METADATA_TYPE, METADATA_TYPE },
	[METADATA_GENERIC_PARAMETER] = { U16, U16, TYPE_OR_METHOD, STRING },
	[METADATA_DOCUMENT] = { BLOB, GUID, BLOB, GUID },
	[METADATA_LINES] = { METADATA_DOCUMENT, BLOB },
};

static struct cursor fetch(const struct metadata *metadata, uint64_t address, void *to, size_t size)
{
	struct cursor bytes = cursor_at(&metadata->copy, address);

	if (!metadata->copy.size)
		return memory_cached(metadata->cache, address, to, size);
	size = MIN(size, cursor_left(&bytes));
	cursor_read(&bytes, to, size);
	return cursor_over(to, size);
}

static uint8_t width_of(const struct metadata *metadata, uint8_t wide_heaps, uint8_t column)
{
	bool wide = column == U32;

	if (column < METADATA_TABLES)
		wide = metadata->tables[column].rows >> 16;
	else if (column < STRING)
		for (const uint8_t *table = choices[column].tables; *table; table++)
			wide |= metadata->tables[*table].rows >> (16 - choices[column].bits) != 0;
	else if (column < U16)
		wide = wide_heaps >> (column - STRING) & 1;
	return wide ? 4 : 2;
}

static bool place_tables(struct metadata *metadata, uint64_t address)
{
	uint8_t bytes[24 + 4 * METADATA_TABLES], wide_heaps;
	struct cursor head = fetch(metadata, address, bytes, sizeof(bytes));
	uint64_t present;
	bool known = true;

	cursor_bytes(&head, 6);
	wide_heaps = cursor_u16(&head);
	present = cursor_u64(&head);
	cursor_u64(&head);
	for (size_t i = 0; i < METADATA_TABLES; i++)
		metadata->tables[i].rows = present >> i & 1 ? cursor_u32(&head) % MAX_ROWS : 0;
	address += head.pos;
	for (size_t i = 0; i < METADATA_TABLES; i++) {
		uint8_t *offsets = metadata->tables[i].offsets, size = 0;

		for (size_t column = 0; column < METADATA_COLUMNS && columns[i][column]; column++)
			offsets[column + 1] = size +=
				width_of(metadata, wide_heaps, columns[i][column]);
		metadata->tables[i].start = address;
		metadata->tables[i].row_bytes = size;
		address += (uint64_t)size * metadata->tables[i].rows;
		known &= size || !metadata->tables[i].rows ||
			 (i > METADATA_GENERIC_PARAMETER && i < METADATA_DOCUMENT) ||
			 i > METADATA_LINES;
	}
	return known && wide_heaps < 8 && !head.overrun;
}

bool metadata_open(struct metadata *metadata, uint64_t root)
{
	uint8_t bytes[ROOT_BYTES];
	struct cursor head = fetch(metadata, root, bytes, sizeof(bytes));
	uint64_t tables = 0;

	if (cursor_u32(&head) != ROOT_MAGIC)
		return false;
	cursor_u64(&head);
	cursor_bytes(&head, cursor_u32(&head) + 2ULL); /* a version, and flags */
	for (uint16_t streams = cursor_u16(&head); streams && !head.overrun; streams--) {
		uint64_t start = root + (uint32_t)cursor_u64(&head);
		const char *name = cursor_string(&head);

		cursor_bytes(&head, -head.pos % 4);
		if (!strcmp(name, "#~"))
			tables = start;
		else if (!strcmp(name, "#Strings"))
			metadata->strings = start;
		else if (!strcmp(name, "#Blob"))
			metadata->blobs = start;
	}
	return !head.overrun && tables && metadata->blobs && place_tables(metadata, tables);
}

uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
		       unsigned int column)
{
	const uint8_t *offsets = metadata->tables[table].offsets;
	uint64_t start = metadata->tables[table].start + offsets[column];
	size_t width = offsets[column + 1] - offsets[column];
	struct cursor cell;
	uint32_t room;

	if (!row || row > metadata->tables[table].rows)
		return 0;
	cell = fetch(metadata, start + (row - 1ULL) * metadata->tables[table].row_bytes, &room,
		     width);
	return cursor_uint(&cell, width);
}

uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table,
			 unsigned int column, uint32_t value)
{
	uint32_t low = 0, high = metadata->tables[table].rows;

	while (low < high) {
		uint32_t middle = (low + high + 1) / 2;

		if (metadata_cell(metadata, table, middle, column) <= value)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

char *metadata_string(const struct metadata *metadata, uint32_t index, char *to, size_t size)
{
	to[fetch(metadata, metadata->strings + index, to, size - 1).size] = '\0';
	return to;
}

struct cursor metadata_blob(const struct metadata *metadata, uint32_t index, void *to, size_t size)
{
	uint32_t room;
	struct cursor head = fetch(metadata, metadata->blobs + index, &room, sizeof(room));
	size_t length = blob_unsigned(&head);

	return fetch(metadata, metadata->blobs + index + head.pos, to, MIN(size, length));
}

/* Big-endian, in 7, 14 or 29 bits. */
uint32_t blob_unsigned(struct cursor *blob)
{
	uint32_t value = cursor_u8(blob);
	int more = value < 0x80 ? 0 : value < 0xc0 ? 1 : 3;

	for (value &= more ? 0x3f : 0x7f; more; more--)
		value = value << 8 | cursor_u8(blob);
	return value;
}

/* The sign has been rotated into the lowest bit. */
int32_t blob_signed(struct cursor *blob)
{
	size_t start = blob->pos;
	int32_t value = (int32_t)blob_unsigned(blob);
	int bits = blob->pos - start == 1 ? 6 : blob->pos - start == 2 ? 13 : 28;

	return value / 2 - (value % 2 << bits);
}
