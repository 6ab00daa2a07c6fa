/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where things are in one build of PHP. The parser finds it, and the walker reads by it. */
#pragma once

#include "abi/abi.h"

#define PHP_FUNCTION_BYTES 192 /* the most that is read of a zend_function */
#define PHP_LOOP_CALLERS 3

/* Of a function_record. It has a method's class in place of lines, as a frame's offset is one. */
enum php_format {
	PHP_NAMED = FORMAT_UNREAD + 1,
	PHP_NAMELESS, /* a fork has not yet touched the page of opcache's memory that has a name */
};

/* Addresses are the ELF file's own, until attach() moves @loop and @callers. */
struct php_layout {
	__u64 globals, globals_slot; /* executor_globals; the slot as runtime.h has it */
	__u64 pass_function;	     /* stands in for a constructor that a class lacks */
	struct file_range fiber_switch[2];
	/* A place in execute_ex() after its prologue, or 0, and the functions that call it. */
	__u64 loop;
	struct file_range callers[PHP_LOOP_CALLERS];
	__u16 loop_return; /* from the register @loop_base to its return address */
	__u16 loop_base;
	struct php_offsets {
		__u16 current_frame;
		__u16 op_count, ops, file; /* the first line follows the file */
		__u16 generator_frame, generator_delegate, generator_placeholder;
	} at;
};

_Static_assert(sizeof(struct php_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit runtime_info");
