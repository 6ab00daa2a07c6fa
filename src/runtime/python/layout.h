/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where things are in one build of CPython. The parser finds it, and the walker reads by it. */
#pragma once

#include "abi/abi.h"

/* The most that is read of any one of CPython's structures. */
#define PYTHON_STRUCT_BYTES 256
#define PYTHON_TEXT_BYTES 128

/* Addresses are the ELF file's own. The other members are offsets, and 0 where there is none. */
struct python_layout {
	__u64 interpreters; /* the address of the head of their list */
	__u64 code_type;
	__u64 state, state_slot, code_type_slot; /* _PyRuntime; the slots as runtime.h has them */
	__u64 jit_entry; /* from 3.15, the function that calls traces; attach() adds the base */
	__u16 minor;
	__u16 interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, thread_cframe;
	__u16 cframe_frame, cframe_previous;
	__u16 frame_size, frame_previous, frame_code, frame_instruction;
	__u16 frame_entry;     /* f_executing in 3.9, is_entry in 3.11, and owner later */
	__u16 frame_generator; /* in 3.10 */
	__u16 frame_copy;      /* which of @code_copies a free-threaded build is running */
	__u16 code_size, code_name, code_file, code_lines, code_first_line;
	__u16 code_instructions, code_copies;
	__u16 object_type, object_size; /* the second is also a string's length */
	__u16 text_state, text_kind_bit, text_ascii, text_wide;
	__u16 bytes_data, jit_entry_size;
	__s16 generator_chain; /* gi_exc_state.previous_item; from 3.12 it counts from the frame */
};

_Static_assert(sizeof(struct python_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit runtime_info");
