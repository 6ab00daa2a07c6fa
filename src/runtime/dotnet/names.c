/* From a frame to its MethodDesc, and from that to a row in the metadata of an assembly. */
#include "runtime/dotnet/names.h"

#include "runtime/code_map.h"
#include "runtime/dotnet/assembly.h"
#include "runtime/dotnet/code.h"
#include "runtime/dotnet/lines.h"
#include "runtime/dotnet/spelling.h"

#define MAX_STEPS 16384
#define MAX_FUNCLETS 256
#define MAX_PROBES 64
#define NAME_BYTES 256

#define MAP_BUCKETS_AT 16
#define BUCKET_SLOTS 4
#define BUCKET_OVERFLOWED (1ULL << 63) /* in its first value */

/* The first words of a MethodTable. */
struct method_table {
	uint32_t flags, base_size;
	uint16_t more_flags, token, virtuals, interfaces;
	uint64_t parent, module, auxiliary;
	uint64_t shared; /* with a tag: the instantiation whose code it shares */
};

/* Until .NET 9 it ends in optional slots, of which the first two come before the vtable. */
#define EARLIER_SLOTS 0x0f
#define HAS_MODULE_SLOT 0x10
#define VTABLE_CHUNK_SLOTS 8

struct bucket {
	uint64_t keys[BUCKET_SLOTS], values[BUCKET_SLOTS];
};

static inline bool dotnet_read(struct dotnet clr, void *to, __u64 size, __u64 address)
{
	return memory_cached(clr.reader, address, to, size).size == size;
}

static bool find_code(struct dotnet clr, struct frame frame)
{
	enum dotnet_step next;

	*clr.code = (struct dotnet_code){ .address = frame.file % FILE_GENERATED };
	next = dotnet_find_section(clr);
	for (int i = 0; i < MAX_STEPS && next == DOTNET_START; i++)
		next = dotnet_find_start(clr);
	while (next == DOTNET_FUNCTION)
		next = dotnet_find_function(clr);
	return next == DOTNET_FOUND && dotnet_check(clr) == frame.offset >> 32;
}

/* The cache may have some lines from before the code was freed, and some from after. */
static bool is_still_there(struct dotnet clr, int memory, struct frame frame)
{
	struct memory_cache fresh = { .memory = memory };
	bool there;

	clr.reader = &fresh;
	there = find_code(clr, frame);
	dict_free(&fresh.lines);
	return there;
}

/* A HashMap has double hashing. In place of its first bucket is their number. False if unsure. */
static bool look_up(struct dotnet clr, uint64_t buckets, uint64_t key, uint64_t *value)
{
	uint32_t count = dotnet_word(clr, buckets), hash = key >> 2;
	struct bucket bucket;

	*value = 0;
	for (int probe = 0; count > 1 && probe < MAX_PROBES; probe++) {
		if (!dotnet_read(clr, &bucket, sizeof(bucket),
				 buckets + sizeof(bucket) * (hash % count + 1ULL)))
			return false;
		for (size_t i = 0; i < BUCKET_SLOTS; i++)
			if (bucket.keys[i] == key)
				*value = bucket.values[i] << 1;
		if (*value || !(bucket.values[0] & BUCKET_OVERFLOWED))
			return true;
		hash += 1 + ((uint32_t)(key >> 5) + 1) % (count - 1);
	}
	return false;
}

/*
 * The runtime enters a ReadyToRun method into a map before it first runs. Its funclets follow it,
 * unless the image has its cold code apart.
 */
static uint64_t search_entry_points(struct dotnet clr, uint64_t buckets)
{
	const struct dotnet_code *code = clr.code;
	uint32_t most = MIN(code->functions.first, MAX_FUNCLETS);
	uint64_t method = 0;

	if ((uint32_t)dotnet_word(clr, code->compiled + DOTNET_INFO_COLD_PARTS))
		return 0;
	for (uint32_t back = 0; !method && back <= most; back++) {
		uint64_t at = code->functions.at +
			      (code->functions.first - back) * sizeof(struct dotnet_function);

		if (!look_up(clr, buckets, code->base + (uint32_t)dotnet_word(clr, at), &method))
			return 0;
	}
	return method;
}

/* If the map has grown meanwhile, a method may have been missed and taken for a funclet. */
static uint64_t find_precompiled(struct dotnet clr)
{
	uint64_t at = clr.code->compiled + clr.layout->entry_points + MAP_BUCKETS_AT;
	struct memory_cache *cache = clr.reader;

	for (int tries = 0; tries < 2; tries++) {
		uint64_t buckets = dotnet_word(clr, at), method = search_entry_points(clr, buckets);

		if (memory_u64(cache->memory, at) == buckets)
			return method;
		dict_free(&cache->lines);
	}
	return 0;
}

/* The Module that defines it. In .NET 8 an instantiation's member may be that of an argument. */
static uint64_t module_of(struct dotnet clr, uint64_t type)
{
	struct method_table table;
	uint64_t slot;

	if (!dotnet_read(clr, &table, sizeof(table), type))
		return 0;
	if (clr.layout->major > 8)
		return table.module;
	if (table.shared % 4) {
		type = table.shared & ~3ULL;
		if (!dotnet_read(clr, &table, sizeof(table), type))
			return 0;
	}
	if (!(table.more_flags & HAS_MODULE_SLOT))
		return table.module;
	slot = __builtin_popcount(table.more_flags & EARLIER_SLOTS);
	if (slot >= 2)
		slot += (table.virtuals + VTABLE_CHUNK_SLOTS - 1) / VTABLE_CHUNK_SLOTS;
	return dotnet_word(clr, type + sizeof(table) + 8 * slot);
}

static void write_plain(struct buffer *frames, const char *name)
{
	if (*name)
		code_frame_write(frames, &(struct code_frame){ .name = name, .file = "" });
}

static void write_dynamic(struct dotnet clr, uint64_t method, struct buffer *frames)
{
	uint64_t address = dotnet_word(clr, method + clr.layout->dynamic_name);
	char name[NAME_BYTES];

	name[memory_cached(clr.reader, address, name, sizeof(name) - 1).size] = '\0';
	write_plain(frames, name);
}

/* Without a source, its file is the assembly's. */
static void write_declared(struct dotnet clr, const struct assembly *assembly, uint32_t row,
			   struct buffer *frames)
{
	const struct metadata *metadata = &assembly->metadata;
	const struct dotnet_code *code = clr.code;
	autovec struct buffer name = { 0 };
	struct dotnet_place place = { 0 };
	uint32_t il = DOTNET_NO_IL;
	char module[NAME_BYTES];

	if (assembly->has_lines && code->start)
		il = dotnet_il_offset(clr.reader, clr.layout->major, code->header.debug_info,
				      code->address - code->start);
	if (assembly->has_lines)
		dotnet_find_place(&assembly->pdb, row, il, &place);
	metadata_string(metadata, metadata_cell(metadata, METADATA_MODULE, 1, MODULE_NAME), module,
			sizeof(module));
	if (dotnet_spell_method(&name, metadata, row) && *buffer_string(&name))
		code_frame_write(
			frames,
			&(struct code_frame){ name.at,
					      place.file.len ? buffer_string(&place.file) : module,
					      place.first_line, place.line });
	frames->failed |= name.failed || place.file.failed;
	vec_free(&place.file);
}

static void write_method(struct dotnet clr, uint64_t method, struct buffer *frames)
{
	const uint32_t mask = (1U << DOTNET_TOKEN_BITS) - 1;
	uint64_t chunk = dotnet_chunk(clr, method), module;
	unsigned int kind = clr.code->method.flags & DOTNET_METHOD_KIND;
	const struct assembly *assembly;
	struct assembly_image image;
	uint32_t row;

	if (!chunk || kind == DOTNET_ARRAY_METHOD)
		return;
	if (kind == DOTNET_DYNAMIC_METHOD) {
		write_dynamic(clr, method, frames);
		return;
	}
	row = (dotnet_word(clr, chunk + DOTNET_CHUNK_TOKEN) & mask) << DOTNET_TOKEN_BITS |
	      (clr.code->method.token & mask);
	module = module_of(clr, dotnet_word(clr, chunk));
	if (!dotnet_read(clr, &image, sizeof(image), dotnet_image(clr, module) + DOTNET_IMAGE_BASE))
		return;
	assembly = assembly_read(clr.reader, image);
	if (assembly)
		write_declared(clr, assembly, row, frames);
}

void dotnet_name_code(const struct process_state *state, struct memory_cache *cache,
		      struct frame frame, struct buffer *frames)
{
	struct dotnet_code code;
	const struct dotnet clr = { cache, (const void *)state->runtime.layout, &code };
	size_t before = frames->len;

	if (frame.file % FILE_GENERATED == DOTNET_STUB_CODE) {
		write_plain(frames, "CLR stub");
	} else if (find_code(clr, frame)) {
		write_method(clr, code.start ? code.header.method : find_precompiled(clr), frames);
		if (dotnet_may_be_freed(&code) && !is_still_there(clr, cache->memory, frame))
			frames->len = before;
	}
}
