/* One row of the CFI table, as far as the walk needs it, and its translation to a rule. */
#pragma once

#include "unwind/builder.h"

enum column_kind {
	COLUMN_SAME,
	COLUMN_UNDEFINED,
	COLUMN_AT_CFA, /* in memory at CFA + offset */
	COLUMN_AT_REG, /* in memory at reg + offset */
	COLUMN_IN_REG,
	COLUMN_OTHER,
};

struct cfi_column {
	enum column_kind kind;
	uint64_t reg;
	int64_t offset;
};

/* The members are those of struct unwind_rule, before they are checked for range. */
struct cfi_cfa {
	enum rule_kind kind;
	uint64_t reg, extra_reg;
	int64_t offset, addend;
};

#define COLUMN_SP TRACK_COUNT

struct cfi_state {
	struct cfi_cfa cfa;
	int64_t plain_offset; /* outlives an expression, as libgcc has it */
	struct cfi_column columns[TRACK_COUNT + 1];
};

/* Both recognise the expressions that real code uses; no general evaluator runs in the kernel. */
struct cfi_cfa cfi_cfa_expression(struct cursor expression);
struct cfi_column cfi_column_expression(struct cursor expression);

struct unwind_rule cfi_rule(const struct cfi_state *state, bool signal_frame);
/* Whether @rule, made of @state, would differ only in its offset if the CFA's did. */
bool cfi_rule_is_plain(const struct cfi_state *state, const struct unwind_rule *rule);
