/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where CoreCLR has what on x86-64. The constants hold from .NET 8 to 10. */
#pragma once

#include "abi/abi.h"

/* What differs between the versions. */
struct dotnet_layout {
	__u64 code_map; /* the RangeSectionMap; before attaching, g_dacTable in the file */
	__u16 major;
	__u16 dynamic_name;    /* in a DynamicMethodDesc */
	__u16 module_assembly; /* a Module's PEAssembly */
	__u16 module_compiled; /* and its ReadyToRunInfo */
	__u16 image_layout;    /* a PEImage's loaded PEImageLayout */
	__u16 entry_points;    /* a ReadyToRunInfo's HashMap from code to MethodDesc */
};

/* The RangeSectionMap is a radix tree whose leaves are lists of these. */
struct dotnet_fragment {
	__u64 next, start, end, section;
};

#define DOTNET_MAP_LOW_BITS 17 /* below those of its five levels */

/* A RangeSection: a heap of compiled code or of stubs, or a ReadyToRun image. */
struct dotnet_section {
	__u64 start, end;
	__u32 flags, unused;
	__u64 manager, module, heap;
};

#define DOTNET_COLLECTIBLE 1
#define DOTNET_CODE_HEAP 2
#define DOTNET_STUB_HEAP 4

#define DOTNET_HEAP_MAP                                                          \
	32 /* in a HeapList: the address that its nibble map begins at, and that \
	    */
#define DOTNET_NIBBLE_BYTES 32	 /* of code */
#define DOTNET_LAST_STUB_KIND 15 /* a block of stubs has its kind in place of a header */

/* A RUNTIME_FUNCTION: a method's body, or one of the funclets that handle its exceptions. */
struct dotnet_function {
	__u32 start, end, unwind_info;
};

/* A RealCodeHeader, to which the word before a compiled method points. */
struct dotnet_header {
	__u64 debug_info, handlers, gc_info, method;
	__u32 function_count;
	struct dotnet_function first;
};

#define DOTNET_INFO_COMPOSITE 40 /* in a ReadyToRunInfo: the one that has its code */
#define DOTNET_INFO_FUNCTIONS 80 /* their address and their number */
#define DOTNET_INFO_COLD_PARTS 104

/* The start of a MethodDesc. */
struct dotnet_method {
	__u16 token; /* its low bits */
	__u8 words_into_chunk, unused;
	__u16 slot, flags;
};

#define DOTNET_METHOD_KIND 7
#define DOTNET_ARRAY_METHOD 4
#define DOTNET_DYNAMIC_METHOD 7
#define DOTNET_TOKEN_BITS 12
#define DOTNET_CHUNK_BYTES 24 /* a MethodDescChunk, which begins with its MethodTable */
#define DOTNET_CHUNK_TOKEN 18
#define DOTNET_TYPE_MODULE 24
#define DOTNET_ASSEMBLY_IMAGE 8
#define DOTNET_IMAGE_BASE 8 /* in a PEImageLayout. Its size and its flags follow. */

/* A frame's code is an address within a method, or one of these. */
enum {
	DOTNET_STUB_CODE,
	DOTNET_LOST_CODE,
};
