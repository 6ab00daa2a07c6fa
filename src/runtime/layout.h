/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the kernel side must know of a runtime's binary, and what it tells of a function. */
#pragma once

#include "unwind/walk.h"

enum runtime_kind {
	RUNTIME_NONE,
	RUNTIME_PYTHON,
	RUNTIME_KINDS,
};

/* The most that is read of any one of CPython's structures. */
#define PYTHON_STRUCT_BYTES 256
#define PYTHON_TEXT_BYTES 128

/* Addresses are the ELF file's own. The other members are offsets, and 0 where there is none. */
struct python_layout {
	__u64 interpreters; /* the address of the head of their list */
	__u64 code_type;
	__u16 minor;
	__u16 interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, thread_cframe;
	__u16 cframe_frame, cframe_previous;
	__u16 frame_size, frame_previous, frame_code, frame_instruction;
	__u16 frame_entry; /* is_entry in 3.11, and owner later */
	__u16 frame_copy;  /* which of @code_copies a free-threaded build is running */
	__u16 code_size, code_name, code_file, code_lines, code_first_line;
	__u16 code_instructions, code_copies;
	__u16 object_type, object_size; /* the second is also a string's length */
	__u16 text_state, text_kind_bit, text_ascii, text_wide;
	__u16 bytes_data, unused[3];
};

#define RUNTIME_SEGMENTS 4

struct file_range {
	__u64 start, end;
};

struct runtime_info {
	__u32 kind;
	__u32 walkable; /* a flag: the version is one whose layout is known */
	/* Up to the file offset @end, code lies at its offset plus @shift. */
	struct {
		__u64 end, shift;
	} segments[RUNTIME_SEGMENTS];
	/* Where frames have no anchors: the code that has one native frame for each of them. */
	struct file_range loop[2];
	char version[16];
	union {
		struct python_layout python;
	};
};

#define FUNCTION_TEXT_BYTES 1024
#define FUNCTION_LINES_BYTES 8192
#define FORMAT_UNREAD 0 /* the lines could not be read, and a later record may bring them */

/* The first sight of an interpreted function in an interval. It is cut to the end of @lines. */
struct function_record {
	__u32 type, kind;
	__u64 id;
	__u32 format; /* of @lines; the runtime's own number */
	__u32 first_line;
	__u16 sizes[3]; /* in bytes: the name, the file and the lines, which follow each other */
	__u8 widths[2]; /* of a character of the name and of the file */
	__u8 data[2 * FUNCTION_TEXT_BYTES + FUNCTION_LINES_BYTES];
};
