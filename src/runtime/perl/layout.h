/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Where things are in Perl. The structures are the parts that the walker reads, which the headers
 * of 5.36 to 5.44 lay out alike on every 64-bit machine. The comments have Perl's own names.
 */
#pragma once

#include "abi/abi.h"

#define PERL_LINE_FORMAT 1 /* a frame's offset is its line */

/* A global. If it has a slot, the loader has put its address there. Both are the ELF file's own. */
struct perl_variable {
	__u64 address, slot;
};

struct perl_layout {
	struct perl_variable first;	     /* PL_curinterp */
	struct perl_variable cop, stackinfo; /* of a plain build */
	__u64 context;			     /* the offset of PL_current_context in its TLS block */
	__u8 threaded;
	__u8 has_multicall; /* it has XSUBs of its own that call the loop */
};

_Static_assert(sizeof(struct perl_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit runtime_info");

#define PERL_STATE_OFFSET 208 /* in a threaded build's interpreter */

struct perl_state {
	__u64 cop, stack, stackinfo, main_stack;
};

#define PERL_SORT_STACK 3

/* PERL_SI. Magic, overloading, signals, sorting and MULTICALL each begin a stack of contexts. */
struct perl_stackinfo {
	__u64 stack, contexts, previous, next;
	__s32 top, limit, top_sub, type;
};

enum {
	PERL_CONTEXT_SUB = 9,
	PERL_CONTEXT_FORMAT = 10,
	PERL_CONTEXT_EVAL = 11,
	PERL_CONTEXT_DEFER = 13,
	PERL_CONTEXT_TYPE = 0xf,
	PERL_EVAL_STRING = 0x20,
	PERL_EVAL_BLOCK = 0x40,
	PERL_SUB_IN_PATTERN = 0x40,
	PERL_SUB_FAKE = 0x80,
};

/* PERL_CONTEXT. */
struct perl_context {
	__u8 type, unused1[15];
	__u64 calling_cop, unused2[3], return_op;
	__s32 outer_sub, unused3;
	__u64 unused4, cv;
	__s32 outer_depth, unused5[5];
};

_Static_assert(sizeof(struct perl_context) == 104, "they are an array");

/* COP, a statement. Only the one that stands for the compiler has no function. */
struct perl_cop {
	__u64 unused1[2], function, unused2;
	__u32 unused3, line;
	__u64 unused4, file; /* in a plain build a glob, whose name is "_<" and the file's */
	__u32 unused5, sequence;
};

enum {
	PERL_TYPE_GLOB = 9,
	PERL_TYPE_ARRAY = 11,
	PERL_TYPE_HASH = 12,
	PERL_TYPE_CODE = 13,
	PERL_TYPE_FORMAT = 14,
	PERL_HASH_HAS_AUX = 0x2000000,
};

/* The head of any SV. The lowest byte of its flags is its type. */
struct perl_value {
	__u64 body;
	__u32 references, flags;
};

#define PERL_BODY_OFFSET 32 /* the three bodies below begin here, after what all have */
#define PERL_CODE_NAMED 0x8000
#define PERL_CODE_LEXICAL 0x10000

/* XPVCV. */
struct perl_code {
	__u64 stash, start, root;
	__u64 glob; /* or the name itself, with PERL_CODE_NAMED */
	__u64 file, unused[2];
	__u32 sequence, flags;
};

/* XPVGV. */
struct perl_glob {
	__u64 name, stash;
};

/* xpvhv_aux. */
struct perl_stash {
	__u64 name; /* or an array of names, if they are counted */
	__u32 unused[5];
	__s32 name_count;
};

/* HEK, a name. Its characters follow. */
struct perl_key {
	__u32 hash, length;
};
