#include "unwind/cfi_state.h"

#include <dwarf.h>

/* Consumes @len bytes if they are @bytes. */
static bool accept(struct cursor *cur, const uint8_t *bytes, size_t len)
{
	struct cursor ahead = *cur;
	const void *next = cursor_bytes(&ahead, len);

	if (!next || memcmp(next, bytes, len) != 0)
		return false;
	*cur = ahead;
	return true;
}

#define ACCEPT(cur, ...) \
	accept(cur, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static bool accept_register(struct cursor *cur, uint64_t *reg, int64_t *offset)
{
	struct cursor ahead = *cur;
	uint8_t op = cursor_u8(&ahead);

	if (op < DW_OP_breg0 || op >= DW_OP_breg0 + REG_COUNT)
		return false;
	*reg = op - DW_OP_breg0;
	*offset = cursor_sleb(&ahead);
	*cur = ahead;
	return true;
}

static bool finished(const struct cursor *cur)
{
	return !cursor_left(cur) && !cur->overrun;
}

struct cfi_cfa cfi_cfa_expression(struct cursor expression)
{
	const struct cfi_cfa unsupported = { .kind = RULE_UNSUPPORTED };
	struct cfi_cfa cfa = { .kind = RULE_OFFSET };
	struct cursor *cur = &expression;
	int64_t zero;

	if (!accept_register(cur, &cfa.reg, &cfa.offset))
		return unsupported;
	/* A PLT stub pushes a word part-way through: + ((pc & 15) >= N) << 3. */
	if (ACCEPT(cur, DW_OP_breg0 + REG_RA, 0, DW_OP_lit15, DW_OP_and)) {
		cfa.kind = RULE_PLT;
		cfa.addend = cursor_u8(cur) - DW_OP_lit0;
		if (cfa.addend < 0 || cfa.addend > 15 ||
		    !ACCEPT(cur, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus))
			return unsupported;
	} else if (cursor_left(cur)) {
		/* OpenSSL's Montgomery code keeps the old stack pointer above an array. */
		if (accept_register(cur, &cfa.extra_reg, &zero) &&
		    (zero || !cfa.extra_reg || !ACCEPT(cur, DW_OP_lit8, DW_OP_mul, DW_OP_plus)))
			return unsupported;
		if (!ACCEPT(cur, DW_OP_deref))
			return unsupported;
		cfa.kind = RULE_DEREF;
		if (ACCEPT(cur, DW_OP_plus_uconst))
			cfa.addend = (int64_t)cursor_uleb(cur);
	}
	return finished(cur) ? cfa : unsupported;
}

struct cfi_column cfi_column_expression(struct cursor expression)
{
	struct cfi_column column = { .kind = COLUMN_AT_REG };

	if (!accept_register(&expression, &column.reg, &column.offset) || !finished(&expression))
		column.kind = COLUMN_OTHER;
	return column;
}

static void translate_column(const struct cfi_state *state, enum tracked which,
			     struct unwind_rule *rule)
{
	const struct cfi_column *column = &state->columns[which];
	bool fits = column->offset == (int16_t)column->offset;

	rule->how[which] = SAVED_LOST;
	if (column->kind == COLUMN_SAME) {
		rule->how[which] = SAVED_SAME;
	} else if (column->kind == COLUMN_IN_REG && column->reg < REG_COUNT) {
		rule->how[which] = SAVED_IN_REG;
		rule->at[which] = (int16_t)column->reg;
	} else if (fits && (column->kind == COLUMN_AT_CFA ||
			    (column->kind == COLUMN_AT_REG && column->reg == state->cfa.reg))) {
		rule->how[which] = column->kind == COLUMN_AT_CFA ? SAVED_AT_CFA : SAVED_AT_BASE;
		rule->at[which] = (int16_t)column->offset;
	} else if (column->kind == COLUMN_AT_CFA && rule->kind == RULE_OFFSET) {
		rule_save_at(rule, which, column->offset);
	}
}

struct unwind_rule cfi_rule(const struct cfi_state *state, bool signal_frame)
{
	const struct unwind_rule unsupported = { .kind = RULE_UNSUPPORTED };
	const struct cfi_cfa *cfa = &state->cfa;
	struct unwind_rule rule = { .kind = cfa->kind,
				    .reg = cfa->reg,
				    .extra_reg = cfa->extra_reg,
				    .offset = (int32_t)cfa->offset,
				    .addend = (int8_t)cfa->addend };

	if (state->columns[TRACK_RA].kind == COLUMN_UNDEFINED)
		return (struct unwind_rule){ .kind = RULE_END };
	if (signal_frame && cfa->kind == RULE_DEREF && cfa->reg == REG_SP &&
	    cfa->offset == signal_reg_offset(REG_SP))
		return (struct unwind_rule){ .kind = RULE_SIGNAL };
	/* longjmp and setcontext give the stack pointer a rule of its own. */
	if (cfa->kind == RULE_NONE || cfa->kind == RULE_UNSUPPORTED || rule.reg != cfa->reg ||
	    rule.extra_reg != cfa->extra_reg || rule.offset != cfa->offset ||
	    rule.addend != cfa->addend || state->columns[COLUMN_SP].kind != COLUMN_SAME)
		return unsupported;
	for (enum tracked which = 0; which < TRACK_COUNT; which++)
		translate_column(state, which, &rule);
	if (HAS_LINK_REGISTER) {
		rule.how[TRACK_THIRD] = SAVED_LOST;
		if (rule.how[TRACK_RA] == SAVED_SAME) {
			rule.how[TRACK_RA] = SAVED_IN_REG;
			rule.at[TRACK_RA] = REG_RA;
		}
	}
	if (rule.how[TRACK_RA] == SAVED_SAME || rule.how[TRACK_RA] == SAVED_LOST)
		return unsupported;
	return rule;
}

bool cfi_rule_is_plain(const struct cfi_state *state, const struct unwind_rule *rule)
{
	bool plain = rule->kind == RULE_OFFSET;

	for (enum tracked which = 0; which < TRACK_COUNT; which++)
		plain &= state->columns[which].offset == (int16_t)state->columns[which].offset;
	return plain;
}
