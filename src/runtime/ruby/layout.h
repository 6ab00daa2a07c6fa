/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What differs between builds of Ruby. The parser finds it, and the walker reads by it. */
#pragma once

#include "abi/abi.h"

#define RUBY_LINE_FORMAT 1 /* a frame's offset is its line */

/* Addresses are the ELF file's own, and the small members are offsets. */
struct ruby_layout {
	__u64 symbols;			/* ruby_global_symbols */
	struct file_range exec;		/* vm_exec(), which each run of frames has one call of */
	struct file_range exec_offsets; /* the same, as a native frame has them */
	struct file_range code;		/* attach() adds the base */
	__u64 zjit_entry;    /* the variable. After attach() its value, which is 0 without ZJIT */
	__u16 version;	     /* as 34 for 3.4 */
	__u16 context_stack; /* machine.stack_start */
	__u16 frame_size;
	__u16 body_lines; /* insns_info */
	__u16 class_path, class_attached;
	__u16 vm_shapes;
	__u16 singleton_flag, last_operator;
};

_Static_assert(sizeof(struct ruby_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit runtime_info");
