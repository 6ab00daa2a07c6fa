/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The state of a walk through HotSpot's frames, and how it finds a blob of code and a method. Like
 * all that step.h includes, this is compiled both into the BPF program and into userspace.
 */
#pragma once

#include "runtime/hotspot/layout.h"
#include "unwind/generated.h"

#define MAX_SEGMENT_HOPS 24
#define CODE_WINDOW 256
#define MAX_JAVA_FRAME (1U << 19)
#define MAX_STUB_FRAME 8192
#define LEAST_BLOB_BYTES 128
#define ANY_TARGET 1 /* of a call through a register or memory */

/* The first 8 characters of a name, as a number. */
#define NAME_BEGINS(text)                                                           \
	((__u64)(text)[0] | (__u64)(text)[1] << 8 | (__u64)(text)[2] << 16 |        \
	 (__u64)(text)[3] << 24 | (__u64)(text)[4] << 32 | (__u64)(text)[5] << 40 | \
	 (__u64)(text)[6] << 48 | (__u64)(text)[7] << 56)

struct blob {
	__u64 start, end, code;
	__u32 frame_bytes; /* with the return address; 0 if it has no fixed size */
	__u32 check;
	bool nmethod;
};

struct method {
	__u64 address, code, name;
	__u32 code_bytes, check;
};

/* How much of a compiled frame is on the stack. */
struct partial_frame {
	__u32 bytes;   /* up to the caller's stack pointer */
	bool ra_saved; /* or it is in the link register */
	__u8 fp_saved; /* so many bytes below the return address, or 0 */
};

struct java_walk {
	enum stop stop;
	bool chained;	 /* the callee was Java's, so this frame is at a call and is whole */
	bool after_stub; /* which may have been entered from any instruction */
	/* While the frames are a virtual thread's on the heap: their chunk, and its last frame's
	 * end. */
	__u64 chunk, chunk_end;
	__u64 entry;	  /* and the ContinuationEntry, at which the stack goes on */
	__u64 top_method; /* of the first compiled frame */
	__u64 version;	  /* of all code and classes, for walk_recall(); or 0 */
	struct blob blob;
	struct method method;
	struct partial_frame frame;
	__u32 most_bytes; /* that @frame may have, in a search */
	__u32 decoded;	  /* a loop's sum, which the verifier would follow down every path in a
			     register */
	__u8 header[BLOB_HEADER_BYTES + 8] __attribute__((aligned(8)));
	__u8 code[CODE_WINDOW + 16] __attribute__((aligned(8)));
};

/* What each step is given. */
struct jvm {
	struct walk *walk;
	const struct hotspot_layout *layout;
	struct java_walk *state;
};

STEP bool in_code_cache(struct jvm jvm, __u64 address)
{
	return address - jvm.layout->code_cache < jvm.layout->code_cache_bytes;
}

STEP bool in_interpreter(struct jvm jvm, __u64 address)
{
	address -= jvm.layout->code_cache;
	return address >= jvm.layout->interpreter && address < jvm.layout->interpreter_end;
}

STEP bool in_blob(struct jvm jvm, __u64 address)
{
	return address >= jvm.state->blob.code && address < jvm.state->blob.end;
}

/* Both give 0 for what cannot be had. */
STEP __u64 stack_word(struct jvm jvm, __u64 address)
{
	__u64 word = 0;

	return walk_read(jvm.walk, address, &word) ? word : 0;
}

STEP __u64 reg_value(struct jvm jvm, __u32 reg)
{
	__u64 value = 0;

	return get_reg(jvm.walk, reg, &value) ? 0 : value;
}

/* A member of the struct in @header, of up to 8 bytes. None crosses a word. */
STEP __u64 header_at(const struct java_walk *state, __u64 offset)
{
	__u64 word = offset / 8;

	opaque(word);
	return word < BLOB_HEADER_BYTES / 8 ?
		       ((const __u64 *)state->header)[word] >> offset % 8 * 8 :
		       0;
}

STEP __u64 blob_member(struct jvm jvm, __u64 offset)
{
	return header_at(jvm.state, jvm.layout->block_bytes + offset);
}

STEP __u64 blob_address(struct jvm jvm, const struct blob_address *member)
{
	__u64 value = blob_member(jvm, member->at);

	if (member->bytes == 8)
		return value;
	return (member->from_code ? jvm.state->blob.code : jvm.state->blob.start) +
	       (member->bytes == 2 ? (__u16)value : (__s64)(__s32)value);
}

/* Sets the state's blob, and leaves its header there. False unless one is at @start. */
STEP bool read_blob(struct jvm jvm, __u64 start)
{
	const struct hotspot_layout *layout = jvm.layout;
	__u64 block = start - layout->block_bytes;
	struct blob *blob = &jvm.state->blob;
	__s32 words;

	/* The page after a small one may never have been touched. */
	if ((!walk_read_memory(jvm.walk, jvm.state->header, BLOB_HEADER_BYTES, block) &&
	     !walk_read_memory(jvm.walk, jvm.state->header, LEAST_BLOB_BYTES, block)) ||
	    !(__u8)header_at(jvm.state, layout->block_used))
		return false;
	blob->start = start;
	blob->end = start + (__u32)blob_member(jvm, layout->blob_size);
	blob->code = blob_address(jvm, &layout->blob_code);
	blob->nmethod = (__u16)blob_member(jvm, layout->blob_header_size) == layout->nmethod_size;
	blob->check = blob_member(jvm, blob->nmethod ? layout->nmethod_id : layout->blob_name);
	words = (__s32)blob_member(jvm, layout->blob_frame_size);
	blob->frame_bytes = (__u32)words < MAX_JAVA_FRAME / 8 ? 8 * words : 0;
	return true;
}

/* The same for the blob that holds @address, which is in the code cache. */
STEP bool find_blob(struct jvm jvm, __u64 address)
{
	const struct hotspot_layout *layout = jvm.layout;
	__u64 heap = layout->heaps[0], map = layout->segment_maps[0], segment;
	struct blob *blob = &jvm.state->blob;
	__u8 *back = jvm.state->code;

	if (in_blob(jvm, address))
		return true;
	blob->end = 0;
	for (int i = 1; i < HOTSPOT_HEAPS; i++)
		if (address - layout->code_cache >= layout->heaps[i]) {
			heap = layout->heaps[i];
			map = layout->segment_maps[i];
		}
	heap += layout->code_cache;
	segment = (address - heap) >> layout->segment_bits;
	for (int i = 0; i < MAX_SEGMENT_HOPS; i++) {
		if (!walk_read_memory(jvm.walk, back, 1, map + segment) || *back == 0xff)
			return false;
		if (!*back)
			break;
		segment -= *back;
	}
	return !*back &&
	       read_blob(jvm, heap + (segment << layout->segment_bits) + layout->block_bytes) &&
	       in_blob(jvm, address);
}

/* A symbol's first word has a random number, its length, and a count of references that varies. */
STEP __u64 symbol_check(struct jvm jvm, __u64 symbol)
{
	__u64 word = walk_memory_word(jvm.walk, symbol);

	return word ? hash_mix(symbol, word & ~(0xffffULL << jvm.layout->symbol_count % 8 * 8)) : 0;
}

/*
 * Sets the state's method. Once a class is unloaded another of its shape often takes the very same
 * addresses, so the check goes as far as the names.
 */
STEP bool read_method(struct jvm jvm, __u64 address)
{
	const struct hotspot_layout *layout = jvm.layout;
	struct method *method = &jvm.state->method;
	__u64 fixed, pool, name, klass;

	if (address == method->address)
		return address;
	method->address = jvm.state->blob.end = 0;
	fixed = walk_memory_word(jvm.walk, address + layout->method_const);
	if (address % 8 || !fixed || !walk_read_memory(jvm.walk, jvm.state->header, 56, fixed))
		return false;
	method->code = fixed + layout->const_size;
	method->code_bytes = (__u16)header_at(jvm.state, layout->const_code_size);
	pool = header_at(jvm.state, layout->const_pool);
	name = pool + layout->pool_size + 8ULL * (__u16)header_at(jvm.state, layout->const_name);
	method->name = walk_memory_word(jvm.walk, name);
	name = symbol_check(jvm, method->name);
	klass = walk_memory_word(jvm.walk, pool + layout->pool_holder);
	klass = symbol_check(jvm, walk_memory_word(jvm.walk, klass + layout->klass_name));
	if (!name || !klass)
		return false;
	method->check =
		hash_mix(hash_mix(name + method->code_bytes, klass),
			 fixed << 16 | (__u16)header_at(jvm.state, layout->const_signature));
	method->address = address;
	return true;
}

/*
 * A class is unloaded only by a collection that has begun since it was last on a stack. Code may
 * also be swept, which its heap's counters show.
 */
STEP __u64 read_version(struct jvm jvm)
{
	const struct hotspot_layout *layout = jvm.layout;
	const __u64 *words = (const __u64 *)jvm.state->header;
	__u64 version, bytes = layout->counter_bytes;

	if (!layout->collections)
		return 0;
	version = (__u32)walk_memory_word(jvm.walk, layout->collections);
	for (int heap = 0; heap < HOTSPOT_HEAPS && layout->heap_counters[heap]; heap++) {
		if (!walk_read_memory(jvm.walk, jvm.state->header, MAX_COUNTER_BYTES,
				      layout->heap_counters[heap]))
			return 0;
		for (__u64 i = 0; i < MAX_COUNTER_BYTES / 8; i++)
			version = version * 0x9e3779b97f4a7c15ULL +
				  (words[i] & -(__u64)((8 * i - bytes) >> 63));
	}
	return hash_mix(version, 0) | 1;
}

/* Fills the state's window from @address, with zeroes if that is too near the end of the code. */
STEP void read_code(struct jvm jvm, __u64 address)
{
	if (walk_read_memory(jvm.walk, jvm.state->code, CODE_WINDOW, address))
		return;
	for (int i = 0; i < CODE_WINDOW / 8; i++)
		((__u64 *)jvm.state->code)[i] = 0;
	walk_read_memory(jvm.walk, jvm.state->code, 32, address);
}
