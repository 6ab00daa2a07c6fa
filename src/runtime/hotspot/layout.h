/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the walk needs to know of one running JVM. */
#pragma once

#include "abi/abi.h"

#define HOTSPOT_HEAPS 4
#define MAX_COUNTER_BYTES 96
#define BLOB_HEADER_BYTES 384 /* at most, with an nmethod's own members */

/* A member of a code blob that is an address in some versions, and an offset in others. */
struct blob_address {
	__u16 at;
	__u8 bytes;	/* 8 for an address */
	__u8 from_code; /* a flag: the offset counts from the code, and not from the blob */
};

/* How to reach the frames that a virtual thread has on the heap. All 0 where that is not known. */
struct continuation_layout {
	__u64 entry_return; /* a variable: where a continuation returns to in enterSpecial() */
	__u64 oop_base;
	__u32 barrier; /* from the code cache: the return address that stands for those frames */
	__u8 oop_bytes, oop_shift;
	__u8 coloured; /* a flag: ZGC keeps its colours below the address */
	__u8 tail;     /* in a Continuation, as the rest are in a StackChunk */
	__u8 chunk_parent, chunk_sp, chunk_bottom, chunk_pc, chunk_stack;
};

struct hotspot_layout {
	__u64 code_cache;
	/* For each of a heap's segments its map has a byte: how far back to look for the block. */
	__u64 segment_maps[HOTSPOT_HEAPS];
	/* What changes when code or a class is freed: each heap's counters, and that of
	 * collections. */
	__u64 heap_counters[HOTSPOT_HEAPS], collections;
	/* These count from @code_cache. Heaps are in ascending order, and unused ones have its
	 * size. */
	__u32 heaps[HOTSPOT_HEAPS], code_cache_bytes;
	__u32 interpreter, interpreter_end;
	__u32 call_stub_return;
	__u8 segment_bits, block_bytes, block_used, counter_bytes;
	__u8 major;
	struct continuation_layout continuation;

	/* Offsets, which are named for their type and member. */
	struct blob_address blob_code, nmethod_entry, nmethod_deopt, nmethod_deopt_handle;
	__u16 blob_size, blob_header_size, blob_name, blob_frame_size, blob_frame_complete;
	__u16 nmethod_size, nmethod_method, nmethod_id, nmethod_original_pc, nmethod_stubs;
	__u8 method_const;
	__u8 const_size, const_pool, const_code_size, const_name, const_signature;
	__u8 pool_size, pool_holder, klass_name, symbol_count;
};

_Static_assert(sizeof(struct hotspot_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit");

/* What a generated_frame() is of. Its code has this above the address. */
enum hotspot_code {
	CODE_NMETHOD,	  /* the offset is that in the code, or 0 outside its body */
	CODE_METHOD,	  /* the offset is 1 more than that of the bytecode, or 0 */
	CODE_STUB,	  /* a blob that is no nmethod */
	CODE_INTERPRETER, /* between two methods */
	CODE_CALL_STUB,
};

#define CODE_KIND_SHIFT 56
