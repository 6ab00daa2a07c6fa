/*
 * Rules for code that declares none: hand-written assembly, musl, start-up stubs, and programs
 * built without unwind tables. The machine code is read, and the stack's height followed along
 * its branches.
 */
#pragma once

#include "unwind/builder.h"

typedef VEC(struct section) section_vec;

/*
 * Fills the gaps that @builder has in @code. @functions are addresses known to start one. Both are
 * sorted.
 * @entry is the ELF entry point.
 */
void x86_infer(struct unwind_builder *builder, const section_vec *code, const u64_vec *functions,
	       uint64_t entry);
/* The first address that @code loads relative to itself, or 0. */
uint64_t x86_first_address_taken(struct section code);
