#include "runtime/beam/names.h"

#include <stdio.h>

#include "base/text.h"
#include "runtime/code_map.h"

#define ATOM_SHIFT 6
#define ATOMS_PER_SEGMENT 1024
#define MAX_FUNCTIONS (1U << 20)
#define MAX_PATH_CHARACTERS 1024
#define MAX_JUMPS 512ULL
#define JUMP_BYTES 6
#define JUMP_NEAR 0xe940 /* the first two of those */
#define JUMP_FAR 0x25ff
#define LINE_BITS 24 /* of a location; the file's number is above them */

/* Offsets, and the tags of terms. */
enum {
	TABLE_SEGMENTS = 120, /* IndexTable */
	ATOM_LENGTH = 24,
	ATOM_NAME = 32,
	BINARY_BITS = 8, /* a small binary's size, or where a large one's bytes are */
	BINARY_BYTES = 16,
	HEADER_LINES = 72, /* BeamCodeHeader */
	LINES_FILES = 0,   /* BeamCodeLineTab */
	LINES_LOCATION_SIZE = 8,
	LINES_LOCATIONS = 16,
	LINES_FUNCTIONS = 24,
	TAG_MASK = 3,
	TAG_LIST = 1,
	POINTER_MASK = 7, /* a literal has a further bit */
	SMALL_SHIFT = 4,
};

static uint64_t read_uint(struct memory_cache *cache, uint64_t address, size_t size)
{
	uint64_t word;
	struct cursor bytes = memory_cached(cache, address, &word, MIN(size, sizeof(word)));

	return cursor_uint(&bytes, size);
}

static uint64_t read_word(struct memory_cache *cache, uint64_t address)
{
	return read_uint(cache, address, 8);
}

bool beam_atom_name(const struct beam_layout *layout, struct memory_cache *cache, uint64_t number,
		    char name[BEAM_ATOM_BYTES])
{
	uint64_t segments = read_word(cache, layout->atoms + TABLE_SEGMENTS);
	uint64_t segment = read_word(cache, segments + number / ATOMS_PER_SEGMENT * 8);
	uint64_t atom = read_word(cache, segment + number % ATOMS_PER_SEGMENT * 8);
	uint64_t size = read_uint(cache, atom + ATOM_LENGTH, 2);
	uint64_t text = read_word(cache, atom + ATOM_NAME);

	if (layout->boxed_atoms) {
		uint64_t binary = text & ~(uint64_t)POINTER_MASK;
		uint64_t bits = read_word(cache, binary + BINARY_BITS);

		text = bits == 8 * size ? binary + BINARY_BYTES : bits & ~(uint64_t)TAG_MASK;
	}
	if (!atom || size >= BEAM_ATOM_BYTES || memory_cached(cache, text, name, size).size != size)
		return false;
	name[size] = '\0';
	return true;
}

bool beam_active_ranges(const struct beam_layout *layout, int memory, struct beam_ranges *ranges)
{
	uint64_t index = memory_uint(memory, layout->code_index, 4);

	return index < BEAM_CODE_INDEXES &&
	       memory_read(memory, ranges, sizeof(*ranges),
			   layout->ranges + index * sizeof(*ranges)) &&
	       ranges->count <= BEAM_MAX_MODULES;
}

/* Of @count ascending words, @stride bytes apart: how many are at most @address. */
static uint64_t count_up_to_address(struct memory_cache *cache, uint64_t words, uint64_t count,
				    uint64_t stride, uint64_t address)
{
	uint64_t low = 0;

	while (low < count) {
		uint64_t middle = low + (count - low) / 2;

		if (read_word(cache, words + middle * stride) <= address)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/* Loading a module replaces the table, so the search may have to be made again. */
static bool find_module(const struct beam_layout *layout, struct memory_cache *cache,
			uint64_t address, struct beam_range *module)
{
	for (int tries = 0; tries < BEAM_CODE_INDEXES; tries++) {
		struct beam_ranges ranges;
		uint64_t count;

		if (!beam_active_ranges(layout, cache->memory, &ranges))
			return false;
		count = count_up_to_address(cache, ranges.modules, ranges.count, sizeof(*module),
					    address);
		if (count &&
		    memory_read(cache->memory, module, sizeof(*module),
				ranges.modules + (count - 1) * sizeof(*module)) &&
		    address >= module->start && address < module->end)
			return true;
		dict_free(&cache->lines);
	}
	return false;
}

/* A path is a list of code points. */
static void read_path(struct memory_cache *cache, uint64_t list, struct buffer *path)
{
	for (int i = 0; i < MAX_PATH_CHARACTERS && (list & TAG_MASK) == TAG_LIST; i++) {
		uint64_t cell = list & ~(uint64_t)POINTER_MASK;
		uint64_t code = read_word(cache, cell) >> SMALL_SHIFT;

		text_character(path, code && code <= 0x10ffff ? code : '?');
		list = read_word(cache, cell + 8);
	}
}

/*
 * Each function has a part of one array of addresses, and beside that lie their locations. Code
 * before a function's first address, or whose location is 0, has the function's file and no line.
 */
static void find_place(struct memory_cache *cache, uint64_t lines, uint64_t function,
		       uint64_t address, struct code_frame *place, struct buffer *path)
{
	uint64_t all = read_word(cache, lines + LINES_FUNCTIONS);
	uint64_t first = read_word(cache, lines + LINES_FUNCTIONS + 8 * function);
	uint64_t end = read_word(cache, lines + LINES_FUNCTIONS + 8 * (function + 1));
	uint64_t size = read_uint(cache, lines + LINES_LOCATION_SIZE, 4);
	uint64_t locations = read_word(cache, lines + LINES_LOCATIONS) + (first - all) / 8 * size;
	uint64_t count, head, here;

	if (!all || first >= end || (size != 2 && size != 4))
		return;
	count = count_up_to_address(cache, first, (end - first) / 8, 8, address);
	head = read_uint(cache, locations, size);
	here = count ? read_uint(cache, locations + (count - 1) * size, size) : 0;
	place->line = here % (1U << LINE_BITS);
	here = here ? here : head;
	place->first_line = head >> LINE_BITS == here >> LINE_BITS ? head % (1U << LINE_BITS) : 0;
	read_path(cache,
		  read_word(cache, read_word(cache, lines + LINES_FILES) + 8 * (here >> LINE_BITS)),
		  path);
}

/* From OTP 26 a module's jumps to the shared stubs come last, and count as its last function. */
static bool is_final_jump(struct memory_cache *cache, uint64_t address, uint64_t end)
{
	if (end - address > MAX_JUMPS * JUMP_BYTES)
		return false;
	for (; address < end; address += JUMP_BYTES)
		if (read_uint(cache, address, 2) != JUMP_NEAR &&
		    read_uint(cache, address, 2) != JUMP_FAR)
			return false;
	return address == end;
}

static bool check_holds(const struct beam_layout *layout, int memory, struct beam_range module,
			struct frame frame)
{
	uint64_t digest = memory_u64(memory, module.start + layout->functions - BEAM_DIGEST_BEFORE);

	return beam_check(module, memory_u64(memory, digest)) == frame.offset >> 32;
}

void beam_name_code(const struct process_state *state, struct memory_cache *cache,
		    struct frame frame, struct buffer *frames)
{
	const struct beam_layout *layout = (const void *)state->runtime.layout;
	char atoms[2][BEAM_ATOM_BYTES], name[2 * BEAM_ATOM_BYTES + 8];
	uint64_t address = frame.file % FILE_GENERATED, table, count, found, end, info;
	struct code_frame place = { .name = name };
	autovec struct buffer path = { 0 };
	struct beam_range module;

	if (address == layout->loop.start) {
		code_frame_write(frames,
				 &(struct code_frame){ .name = "process_main", .file = "" });
		return;
	}
	if (!find_module(layout, cache, address, &module) ||
	    !check_holds(layout, cache->memory, module, frame))
		return;
	table = module.start + layout->functions;
	count = MIN(read_word(cache, module.start), MAX_FUNCTIONS);
	found = count_up_to_address(cache, table, count, 8, address);
	end = read_word(cache, table + 8 * count);
	info = read_word(cache, table + 8 * (found - !!found)) + BEAM_FUNCTION_NAME;
	/* The cache may be from before the module took this place. */
	if (beam_check(module, read_word(cache, read_word(cache, table - BEAM_DIGEST_BEFORE))) !=
	    frame.offset >> 32)
		return;
	for (size_t i = 0; i < COUNT_OF(atoms); i++) {
		uint64_t atom = read_word(cache, info + 8 * i);

		if (!beam_is_atom(atom) ||
		    !beam_atom_name(layout, cache, atom >> ATOM_SHIFT, atoms[i]))
			return;
	}
	/* What lies around the functions is theirs in common. */
	if (found && address < end && (found < count || !is_final_jump(cache, address, end))) {
		snprintf(name, sizeof(name), "%s:%s/%u", atoms[0], atoms[1],
			 (unsigned int)read_uint(cache, info + 16, 1));
		find_place(cache, read_word(cache, module.start + HEADER_LINES), found - 1, address,
			   &place, &path);
	} else {
		snprintf(name, sizeof(name), "%s:(stubs)", atoms[0]);
	}
	place.file = buffer_string(&path);
	frames->failed |= path.failed;
	if (check_holds(layout, cache->memory, module, frame))
		code_frame_write(frames, &place);
}
