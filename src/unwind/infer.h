/*
 * What is learnt from machine code. Each architecture has its own infer_*.c.
 *
 * Hand-written assembly, musl, start-up stubs, arm64's vDSO and programs built without unwind
 * tables declare no rules. For those the stack's height is followed along the code's branches.
 */
#pragma once

#include "unwind/builder.h"

/* So many instructions, or runs of them, are analysed at a time. This bounds the memory. */
#define INFER_WINDOW (1U << 20)

typedef VEC(struct section) section_vec;

/*
 * Fills the gaps that @builder has in @code. @functions are addresses known to start one. Both are
 * sorted. @entry is the ELF entry point.
 */
void infer_rules(struct unwind_builder *builder, const section_vec *code, const u64_vec *functions,
		 uint64_t entry);
/* Where the function that makecontext(), which is @code, starts returns to, or 0. */
uint64_t infer_context_entry(const struct unwind_builder *builder, const section_vec *all,
			     struct section code);
/* The one of @builder's functions that the compiler has split from @hot as cold, or NULL. */
const struct unwind_function *infer_cold_part(const struct unwind_builder *builder,
					      struct section hot);
