/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * From an address to the function that holds it, by the runtime's own maps. This is compiled for
 * the walker, for deferred walks and for naming, and the includer defines dotnet_read().
 */
#pragma once

#include "runtime/dotnet/layout.h"
#include "unwind/walk.h"

#ifdef __bpf__
#define DOTNET_INLINE static __always_inline
#else
#define DOTNET_INLINE static inline
#endif

#define DOTNET_MAX_FRAGMENTS 16
#define DOTNET_HALVINGS 4	/* in one step */
#define DOTNET_CHECKED_BYTES 64 /* of a dynamic method's name */
#define DOTNET_PE_STAMP 0x88	/* where compilers put a hash of the assembly, or its time */

enum dotnet_step {
	DOTNET_BEGIN,
	DOTNET_END,
	DOTNET_SECTION,
	DOTNET_START,
	DOTNET_FUNCTION,
	/* With one of these the search has ended. */
	DOTNET_FOUND,
	DOTNET_STUB,
	DOTNET_FOREIGN,
	DOTNET_UNREADABLE,
	/* step.h goes on. */
	DOTNET_CALLER,
	DOTNET_EPILOGUE,
	DOTNET_PROLOGUE,
};

struct dotnet_code {
	__u64 address;
	struct dotnet_fragment fragment;
	struct dotnet_section section;
	struct {
		__u64 base, words;
	} nibbles;
	__u64 nibble;
	__u64 start; /* of a method that the JIT has compiled */
	struct dotnet_header header;
	__u64 compiled; /* or the ReadyToRunInfo */
	__u64 base;	/* of the functions' offsets */
	struct {
		__u64 at;
		__u32 count, first; /* of those that are still in question */
	} functions;
	struct dotnet_function function;
	struct dotnet_method method;
	__u64 word, hash;
	__u8 name[DOTNET_CHECKED_BYTES];
};

struct dotnet {
	void *reader;
	const struct dotnet_layout *layout;
	struct dotnet_code *code;
};

DOTNET_INLINE bool dotnet_read(struct dotnet clr, void *to, __u64 size, __u64 address);

/* 0 if it cannot be read. */
DOTNET_INLINE __u64 dotnet_word(struct dotnet clr, __u64 address)
{
	return dotnet_read(clr, &clr.code->word, 8, address) ? clr.code->word : 0;
}

/* One level of the map. The lowest bit of a link only says that its target may be freed. */
DOTNET_INLINE bool dotnet_descend(struct dotnet clr, int level)
{
	__u8 index = clr.code->address >> (DOTNET_MAP_LOW_BITS + 8 * level);
	__u64 *link = &clr.code->fragment.next;

	return !*link || dotnet_read(clr, link, 8, (*link & ~1ULL) + 8ULL * index);
}

DOTNET_INLINE enum dotnet_step dotnet_enter_section(struct dotnet clr)
{
	struct dotnet_code *code = clr.code;
	__u64 info;

	code->start = 0;
	if (code->section.flags & DOTNET_STUB_HEAP)
		return DOTNET_STUB;
	if (code->section.flags & DOTNET_CODE_HEAP) {
		if (!dotnet_read(clr, &code->nibbles, sizeof(code->nibbles),
				 code->section.heap + DOTNET_HEAP_MAP))
			return DOTNET_UNREADABLE;
		code->nibble = (__u32)(code->address - code->nibbles.base) / DOTNET_NIBBLE_BYTES;
		return DOTNET_START;
	}
	info = dotnet_word(clr, code->section.module + clr.layout->module_compiled);
	code->compiled = dotnet_word(clr, info + DOTNET_INFO_COMPOSITE);
	code->base = code->section.start;
	code->functions.first = 0;
	return dotnet_read(clr, &code->functions, 12, code->compiled + DOTNET_INFO_FUNCTIONS) ?
		       DOTNET_FUNCTION :
		       DOTNET_UNREADABLE;
}

/* It keeps the last section, whose end must be 0 at first. */
DOTNET_INLINE enum dotnet_step dotnet_find_section(struct dotnet clr)
{
	struct dotnet_code *code = clr.code;
	struct dotnet_fragment *fragment = &code->fragment;

	if (code->address >= code->section.start && code->address < code->section.end)
		return dotnet_enter_section(clr);
	fragment->next = clr.layout->code_map;
	/* As a loop, clang gives this a shape that Linux 5.10 refuses. */
	if (!dotnet_descend(clr, 4) || !dotnet_descend(clr, 3) || !dotnet_descend(clr, 2) ||
	    !dotnet_descend(clr, 1) || !dotnet_descend(clr, 0))
		return DOTNET_UNREADABLE;
	for (int i = 0; i < DOTNET_MAX_FRAGMENTS && fragment->next; i++) {
		if (!dotnet_read(clr, fragment, sizeof(*fragment), fragment->next & ~1ULL))
			return DOTNET_UNREADABLE;
		if (code->address < fragment->start || code->address >= fragment->end)
			continue;
		return dotnet_read(clr, &code->section, sizeof(code->section), fragment->section) ?
			       dotnet_enter_section(clr) :
			       DOTNET_UNREADABLE;
	}
	return DOTNET_FOREIGN;
}

DOTNET_INLINE enum dotnet_step dotnet_enter_method(struct dotnet clr)
{
	struct dotnet_code *code = clr.code;
	__u64 header;

	if (!dotnet_read(clr, &code->word, 8, code->start - 8))
		return DOTNET_UNREADABLE;
	header = code->word;
	if (header <= DOTNET_LAST_STUB_KIND)
		return DOTNET_STUB;
	if (!dotnet_read(clr, &code->header, sizeof(code->header), header))
		return DOTNET_UNREADABLE;
	code->base = code->start - code->header.first.start;
	code->function = code->header.first;
	code->functions.at = header + __builtin_offsetof(struct dotnet_header, first);
	code->functions.first = 0;
	code->functions.count = code->header.function_count;
	return code->address - code->base < code->function.end ? DOTNET_FOUND : DOTNET_FUNCTION;
}

/*
 * Goes back through one word of the nibble map, whose highest nibble comes first. One from 1 to 8
 * says where in its 32 bytes a method starts. From .NET 10 a word within a method has its start.
 */
DOTNET_INLINE enum dotnet_step dotnet_find_start(struct dotnet clr)
{
	struct dotnet_code *code = clr.code;
	__u64 nibble = code->nibble;
	__u32 word;

	if (!dotnet_read(clr, &code->word, 4, code->nibbles.words + nibble / 8 * 4))
		return DOTNET_UNREADABLE;
	word = (__u32)code->word;
	if (word % 16 > 8) {
		code->start = code->nibbles.base + (word & ~15U) + 4ULL * (word % 16 - 9);
		return dotnet_enter_method(clr);
	}
	word >>= 28 - nibble % 8 * 4;
	for (int i = 0; i < 8 && word; i++, word /= 16) {
		code->start = code->nibbles.base + (nibble - i) * DOTNET_NIBBLE_BYTES +
			      4ULL * (word % 16) - 4;
		if (word % 16 && code->start <= code->address)
			return dotnet_enter_method(clr);
	}
	code->nibble = (nibble & ~7ULL) - 1;
	return nibble < 8 ? DOTNET_STUB : DOTNET_START;
}

/* A part of a binary search. What lies between the functions of an image is its stubs. */
DOTNET_INLINE enum dotnet_step dotnet_find_function(struct dotnet clr)
{
	struct dotnet_code *code = clr.code;

	for (int i = 0; i < DOTNET_HALVINGS; i++) {
		__u32 half = code->functions.count / 2, middle = code->functions.first + half;

		if (!code->functions.count)
			return DOTNET_STUB;
		if (!dotnet_read(clr, &code->function, sizeof(code->function),
				 code->functions.at + middle * sizeof(code->function)))
			return DOTNET_UNREADABLE;
		if (code->address - code->base < code->function.start) {
			code->functions.count = half;
		} else if (code->address - code->base < code->function.end) {
			code->functions.first = middle;
			return DOTNET_FOUND;
		} else {
			code->functions.count -= half + 1;
			code->functions.first = middle + 1;
		}
	}
	return DOTNET_FUNCTION;
}

/* Reads the start of @method, and gives its MethodDescChunk. */
DOTNET_INLINE __u64 dotnet_chunk(struct dotnet clr, __u64 method)
{
	return dotnet_read(clr, &clr.code->method, sizeof(clr.code->method), method) ?
		       method - DOTNET_CHUNK_BYTES - 8ULL * clr.code->method.words_into_chunk :
		       0;
}

/* The PEImageLayout of @module. */
DOTNET_INLINE __u64 dotnet_image(struct dotnet clr, __u64 module)
{
	__u64 assembly = dotnet_word(clr, module + clr.layout->module_assembly);

	return dotnet_word(clr, dotnet_word(clr, assembly + DOTNET_ASSEMBLY_IMAGE) +
					clr.layout->image_layout);
}

DOTNET_INLINE bool dotnet_may_be_freed(const struct dotnet_code *code)
{
	return code->section.flags & DOTNET_COLLECTIBLE;
}

/*
 * Of the function that was found. The next dynamic method, or the next assembly, often takes the
 * very addresses of one that was freed. So the check has the name of the first, and the stamp of
 * the second.
 */
DOTNET_INLINE __u32 dotnet_check(struct dotnet clr)
{
	struct dotnet_code *code = clr.code;
	__u64 method = code->header.method, chunk, at;

	if (!dotnet_may_be_freed(code))
		return 0;
	chunk = dotnet_chunk(clr, method);
	code->hash = hash_mix(method, code->start + code->function.end);
	if ((code->method.flags & DOTNET_METHOD_KIND) != DOTNET_DYNAMIC_METHOD) {
		code->hash = hash_mix(code->hash, code->method.token % (1U << DOTNET_TOKEN_BITS));
		at = dotnet_word(clr, dotnet_word(clr, chunk) + DOTNET_TYPE_MODULE);
		at = dotnet_word(clr, dotnet_image(clr, at) + DOTNET_IMAGE_BASE);
		return hash_mix(code->hash, dotnet_word(clr, at + DOTNET_PE_STAMP)) | 1;
	}
	at = dotnet_word(clr, method + clr.layout->dynamic_name);
	if (!dotnet_read(clr, code->name, sizeof(code->name), at))
		return 1;
	for (int i = 0; i < DOTNET_CHECKED_BYTES && code->name[i]; i++)
		code->hash = code->hash * 0x100000001b3ULL + code->name[i];
	return hash_mix(code->hash, 0) | 1;
}
