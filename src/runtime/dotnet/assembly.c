#include "runtime/dotnet/assembly.h"

#include <libdeflate.h>

#define HEADER_BYTES 1024
#define PE_OFFSET_AT 0x3c
#define PE_MAGIC 0x4550
#define PE32_PLUS 0x20b
#define SECTION_BYTES 40
#define DEBUG_DIRECTORY 6
#define CLR_DIRECTORY 14
#define CLR_METADATA_AT 8
#define MAX_DEBUG_ENTRIES 16
#define EMBEDDED_PDB 17
#define PDB_MAGIC 0x4244504d /* "MPDB" */
#define MAX_PDB_BYTES (4 * MIB)
#define IMAGE_MAPPED 1 /* by sections; otherwise it lies in memory as in its file */

struct pe {
	struct memory_cache *cache;
	struct assembly_image image;
	struct cursor directories, sections;
	uint32_t stamp;
};

struct debug_entry {
	uint32_t flags, stamp, version, type, size, address, offset;
};

static bool read_headers(struct pe *pe, struct cursor bytes)
{
	struct cursor head = cursor_at(&bytes, cursor_u32_at(&bytes, PE_OFFSET_AT / 4)), optional;
	uint16_t sections, optional_bytes;

	if (cursor_u32(&head) != PE_MAGIC)
		return false;
	cursor_u16(&head);
	sections = cursor_u16(&head);
	pe->stamp = cursor_u32(&head);
	cursor_u64(&head);
	optional_bytes = cursor_u16(&head);
	cursor_u16(&head);
	optional = cursor_slice(&head, optional_bytes);
	cursor_bytes(&optional, cursor_u16(&optional) == PE32_PLUS ? 110 : 94);
	pe->directories = cursor_slice(&optional, cursor_left(&optional));
	pe->sections = cursor_slice(&head, (uint64_t)sections * SECTION_BYTES);
	return !head.overrun && !optional.overrun;
}

/* Of a relative virtual address, or 0. */
static uint64_t address_of(const struct pe *pe, uint32_t relative)
{
	if (pe->image.flags & IMAGE_MAPPED)
		return relative ? pe->image.base + relative : 0;
	for (struct cursor rest = pe->sections; cursor_left(&rest);) {
		struct cursor section = cursor_slice(&rest, SECTION_BYTES);
		uint32_t into = relative - cursor_u32_at(&section, 3);

		if (into < cursor_u32_at(&section, 4))
			return pe->image.base + cursor_u32_at(&section, 5) + into;
	}
	return 0;
}

static uint64_t directory(const struct pe *pe, uint64_t number)
{
	return address_of(pe, cursor_u32_at(&pe->directories, 2 * number));
}

/* The PDB is kept as a key, which lives as long as the assembly's entry. */
static struct cursor inflate_pdb(const struct pe *pe, const struct debug_entry *entry)
{
	autofree void *packed = entry->size <= MAX_PDB_BYTES ? malloc(entry->size + 1) : NULL;
	struct cursor bytes = memory_cursor(pe->cache->memory, address_of(pe, entry->address),
					    packed, packed ? entry->size : 0);
	uint32_t magic = cursor_u32(&bytes), size = cursor_u32(&bytes), id = DICT_NONE;
	autofree void *plain =
		magic == PDB_MAGIC && size <= MAX_PDB_BYTES ? malloc(size + 1) : NULL;
	struct libdeflate_decompressor *inflater = plain ? libdeflate_alloc_decompressor() : NULL;

	if (inflater && !libdeflate_deflate_decompress(inflater, bytes.data + bytes.pos,
						       cursor_left(&bytes), plain, size, NULL))
		id = dict_add(pe->cache->kept, plain, size);
	libdeflate_free_decompressor(inflater);
	return cursor_over(id == DICT_NONE ? NULL : dict_key(pe->cache->kept, id), size);
}

static bool open_pdb(const struct pe *pe, struct metadata *pdb)
{
	struct debug_entry entries[MAX_DEBUG_ENTRIES], entry;
	size_t size = cursor_u32_at(&pe->directories, 2 * DEBUG_DIRECTORY + 1);
	struct cursor rest = memory_cached(pe->cache, directory(pe, DEBUG_DIRECTORY), entries,
					   MIN(size, sizeof(entries)));

	while (cursor_left(&rest) && !pdb->copy.size) {
		cursor_read(&rest, &entry, sizeof(entry));
		if (entry.type == EMBEDDED_PDB)
			pdb->copy = inflate_pdb(pe, &entry);
	}
	return pdb->copy.size && metadata_open(pdb, 0);
}

static void open_assembly(const struct pe *pe, struct assembly *assembly)
{
	uint32_t root =
		memory_uint(pe->cache->memory, directory(pe, CLR_DIRECTORY) + CLR_METADATA_AT, 4);

	assembly->has_metadata = metadata_open(&assembly->metadata, address_of(pe, root));
	assembly->has_lines = assembly->has_metadata && open_pdb(pe, &assembly->pdb);
}

const struct assembly *assembly_read(struct memory_cache *cache, struct assembly_image image)
{
	struct pe pe = { .cache = cache, .image = image };
	uint8_t headers[HEADER_BYTES];
	struct assembly *assembly;
	uint64_t key[2];

	if (!read_headers(&pe, memory_cached(cache, image.base, headers, sizeof(headers))))
		return NULL;
	/* Another may be loaded where one was unloaded. */
	key[0] = image.base;
	key[1] = (uint64_t)pe.stamp << 32 | image.size;
	cache->kept->value_size = sizeof(*assembly);
	assembly = dict_put(cache->kept, key, sizeof(key));
	if (!assembly)
		return NULL;
	assembly->metadata.cache = cache;
	if (!assembly->has_metadata)
		open_assembly(&pe, assembly);
	return assembly->has_metadata ? assembly : NULL;
}
