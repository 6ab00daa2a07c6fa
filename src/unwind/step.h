/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One step of a stack walk, compiled both into the BPF program and into userspace. The includer
 * defines the walk_*() functions declared below. Loops are bounded and indices masked for
 * the verifier's sake.
 */
#pragma once

#include "unwind/frame.h"

/* Sets @walk->mapping to the executable mapping at @address, or says why the walk must stop. */
STEP enum stop walk_map(struct walk *walk, __u64 address);
/* A cell of the table pool, or NULL. */
STEP const union pool_cell *walk_cell(struct walk *walk, __u32 cell);
/* What search_cell() gives, or a cell of RULE_NONE for its NULL. */
STEP const union pool_cell *walk_search(struct walk *walk, __u64 offset);

STEP __u32 pool_word(struct walk *walk, __u32 at)
{
	const union pool_cell *cell = walk_cell(walk, at / 4);

	return cell ? cell->words[at & 3] : 0;
}

/* The number of the rule for a file offset in the present mapping. */
STEP __u32 search_table(struct walk *walk, __u64 offset)
{
	const struct unwind_table *table = &walk->mapping.table;
	__u64 bucket = (offset >> BUCKET_BITS) - table->first_bucket;
	__u32 key = (__u32)offset << ROW_RULE_BITS | ROW_RULE_MASK;
	__u32 low, high;

	if (bucket >= table->buckets)
		return RULE_NONE;
	low = pool_word(walk, table->index + bucket);
	high = pool_word(walk, table->index + bucket + 1);
	for (int i = 0; i <= BUCKET_BITS && low < high; i++) {
		__u32 middle = (low + high) / 2;

		if (pool_word(walk, table->index + middle) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return pool_word(walk, table->index + low - 1) & ROW_RULE_MASK;
}

STEP const union pool_cell *search_cell(struct walk *walk, __u64 offset)
{
	__u32 number = search_table(walk, offset);

	return number ? walk_cell(walk, walk->mapping.table.rules + number) : NULL;
}

/* NULL or RULE_NONE where there is none. */
STEP const struct unwind_rule *find_rule(struct walk *walk, __u64 offset)
{
	const union pool_cell *cell =
		walk->mapping.table.buckets ? walk_search(walk, offset) : NULL;

	return cell ? &cell->rule : NULL;
}

STEP enum stop find_cfa(struct walk *walk, const struct unwind_rule *rule, __u64 base, __u64 *cfa)
{
	*cfa = base + rule->offset;
	if (rule->kind == RULE_PLT && (int)(walk->regs.pc & 15) >= rule->addend)
		*cfa += 8;
	if (rule->kind == RULE_DEREF) {
		__u64 index = 0;
		enum stop stop = rule->extra_reg ? get_reg(walk, rule->extra_reg, &index) : WALK_ON;

		if (stop)
			return stop;
		if (!walk_read(walk, *cfa + 8 * index, cfa))
			return STOP_UNREADABLE;
		*cfa += rule->addend;
	}
	return WALK_ON;
}

/*
 * On arm64 a frame record may lie anywhere in its frame, so it does not give the caller's stack
 * pointer. The caller's rule does, as it places the record that the frame pointer is now at.
 */
STEP void raise_sp(struct walk *walk, const struct unwind_rule *rule)
{
	__u64 fp = 0, sp;

	if (rule->reg != REG_SP || rule->how[TRACK_FP] != rule->how[TRACK_RA] ||
	    rule->at[TRACK_RA] != rule->at[TRACK_FP] + 8 || get_reg(walk, REG_FP, &fp))
		return;
	sp = fp - rule->at[TRACK_FP] - (rule->how[TRACK_FP] == SAVED_AT_CFA ? rule->offset : 0);
	if (sp - walk->regs.at[REG_SP] < MAX_GUESSED_FRAME)
		walk->regs.at[REG_SP] = sp;
}

#define DUMMY_RETURN 0xdeaddeaddeaddeadULL /* what minicoro and llco have for the zero below */

/* Coroutine libraries, and arm64's ABI, end a stack with zeros. A guess needs two of them. */
STEP enum stop stop_at_zero(struct walk *walk)
{
	__u64 fp = 0;

	return !walk->guessed || (HAS_LINK_REGISTER && !get_reg(walk, REG_FP, &fp) && !fp) ?
		       STOP_COMPLETE :
		       STOP_NO_RULE;
}

/* glibc's lazy binder on arm64 counts its frame without the pair that the PLT has pushed. */
STEP __u64 left_out(const struct unwind_rule *rule)
{
	return HAS_LINK_REGISTER && rule->kind == RULE_OFFSET &&
			       rule->how[TRACK_RA] == SAVED_AT_CFA && rule->at[TRACK_RA] == 8 ?
		       16 :
		       0;
}

STEP enum stop apply_rule(struct walk *walk, const struct unwind_rule *rule)
{
	__u64 base = 0, cfa = 0, pc = 0;
	enum stop stop = get_reg(walk, rule->reg, &base);

	if (!stop)
		stop = find_cfa(walk, rule, base, &cfa);
	if (stop)
		return stop;
	if (rule->how[TRACK_RA] == SAVED_IN_REG) {
		stop = get_reg(walk, rule->at[TRACK_RA], &pc);
		if (stop)
			return stop;
	} else {
		__u64 size = cfa + left_out(rule) - walk->regs.at[REG_SP];

		if (rule->kind != RULE_SWITCH &&
		    (walk->guessed ? size - 1 >= MAX_GUESSED_FRAME :
				     rule->reg == REG_SP && rule->kind != RULE_DEREF &&
					     cfa + left_out(rule) <= base))
			return walk->guessed ? STOP_NO_RULE : STOP_BAD_FRAME;
		if (!walk_read(walk,
			       (rule->how[TRACK_RA] == SAVED_AT_CFA ? cfa : base) +
				       rule->at[TRACK_RA],
			       &pc))
			return STOP_UNREADABLE;
	}
	restore_reg(walk, REG_FP, rule->how[TRACK_FP], rule->at[TRACK_FP], base, cfa);
	restore_reg(walk, REG_THIRD, rule->how[TRACK_THIRD], rule->at[TRACK_THIRD], base, cfa);
	walk->regs.at[REG_SP] = cfa + left_out(rule);
	walk->regs.pc = without_signature(pc);
	walk->interrupted = false;
	return pc && pc != DUMMY_RETURN ? WALK_ON : stop_at_zero(walk);
}

STEP enum stop leave_signal_frame(struct walk *walk)
{
	__u64 frame = walk->regs.at[REG_SP];

	for (__u32 reg = 0; reg < REG_COUNT; reg++)
		walk->regs.at[reg] = frame + signal_reg_offset(reg);
	walk->known = ALL_REGS;
	walk->in_memory = ALL_REGS & ~(1U << REG_SP);
	walk->interrupted = true;
	if (!walk_read(walk, frame + SIGNAL_PC_OFFSET, &walk->regs.pc) ||
	    !walk_read(walk, frame + signal_reg_offset(REG_SP), &walk->regs.at[REG_SP]))
		return STOP_UNREADABLE;
	return WALK_ON;
}

/* A call through a bad pointer faults before anything but its return address is saved. */
STEP enum stop leave_wild_call(struct walk *walk)
{
	__u64 pc = 0;

	if (HAS_LINK_REGISTER ? get_reg(walk, REG_RA, &pc) != WALK_ON :
				!walk_read(walk, walk->regs.at[REG_SP], &pc))
		return STOP_BAD_FRAME;
	walk->regs.pc = without_signature(pc);
	if (HAS_LINK_REGISTER)
		walk->known &= ~(1U << REG_THIRD);
	else
		walk->regs.at[REG_SP] += 8;
	walk->interrupted = false;
	walk->guessed = true;
	return WALK_ON;
}

/* Offsets in Go's runtime. Its struct m begins with its scheduler's g. */
#define GO_G_M 48
#define GO_G_SP 56
#define GO_G_PC 64
#define GO_G_LR 96
#define GO_M_CURRENT 192
#define GO_1_25_SHIFT 8 /* by which the last two have moved down */

/* From morestack on the scheduler's stack, to the function that has called it on its own. */
STEP enum stop enter_goroutine(struct walk *walk)
{
	__u64 scheduler = 0, m = 0, g = 0, word = 0, shift = 0;

	/* It has preempted that function. The thread's current goroutine may be the next by now. */
	if (walk->in_scheduler)
		return STOP_COMPLETE;
	if (walk->interrupted || get_reg(walk, REG_GOROUTINE, &scheduler))
		return STOP_NO_RULE;
	if (!walk_read(walk, scheduler + GO_G_M, &m) || !walk_read(walk, m, &word))
		return STOP_UNREADABLE;
	if (word != scheduler)
		return STOP_NO_RULE;
	while (!walk_read(walk, m + GO_M_CURRENT - shift, &g) || !g ||
	       !walk_read(walk, g + GO_G_M, &word) || word != m) {
		if (shift)
			return STOP_NO_RULE;
		shift = GO_1_25_SHIFT;
	}
	walk->known = 1U << REG_SP;
	walk->in_memory = 0;
	if (HAS_LINK_REGISTER)
		restore_reg(walk, REG_THIRD, SAVED_AT_BASE, GO_G_LR, g - shift, 0);
	return walk_read(walk, g + GO_G_SP, &walk->regs.at[REG_SP]) &&
			       walk_read(walk, g + GO_G_PC, &walk->regs.pc) ?
		       WALK_ON :
		       STOP_UNREADABLE;
}

STEP void walk_start(struct walk *walk)
{
	walk->known = ALL_REGS;
	walk->in_memory = walk->consulted = 0;
	walk->steps = 0;
	walk->interrupted = true;
	walk->guessed = walk->sp_too_low = walk->in_scheduler = false;
	walk->mapping.start = walk->mapping.end = 0;
}

/* The step for generated code that no runtime knows better. */
STEP enum stop step_by_frame_pointer(struct walk *walk)
{
	if (walk->runtime_rule)
		push_native_frame(walk);
	else
		push_frame(&walk->stack, FILE_JIT, walk_address(walk));
	return follow_frame_pointer(walk);
}

/* Records the present frame and moves to its caller. With WALK_GENERATED it has done neither. */
STEP enum stop walk_step(struct walk *walk)
{
	__u64 address = walk_address(walk), offset;
	const struct mapping *mapping = &walk->mapping;
	const struct unwind_rule *rule;

	note_frame_sp(walk);
	if (address < mapping->start || address >= mapping->end) {
		enum stop stop = walk_map(walk, address);

		if (stop && walk->interrupted)
			push_frame(&walk->stack, FILE_UNKNOWN, 0);
		if (stop == STOP_BAD_FRAME && walk->interrupted)
			return leave_wild_call(walk);
		if (stop)
			return stop == STOP_BAD_FRAME && walk->guessed ? STOP_NO_RULE : stop;
	}
	walk->steps++;
	walk->runtime_rule = 0;
	if (mapping->table.state == TABLE_NOT_ELF)
		return WALK_GENERATED;
	offset = address - mapping->bias;
	rule = find_rule(walk, offset);
	if (rule && rule->kind == RULE_RUNTIME) {
		walk->runtime_rule = rule->addend;
		return WALK_GENERATED;
	}
	/* Nothing calls a signal trampoline: its return address is its first byte. */
	push_frame(&walk->stack, mapping->file,
		   offset + (rule && rule->kind == RULE_SIGNAL && !walk->interrupted));
	if (mapping->table.state == TABLE_PENDING)
		return STOP_NO_TABLE;
	if (!rule || rule->kind == RULE_NONE)
		return follow_frame_pointer(walk);
	if (rule->kind == RULE_END ||
	    (rule->kind == RULE_CLONE && walk->steps == 1 && !walk->regs.at[REG_RESULT]))
		return STOP_COMPLETE;
	if (rule->kind == RULE_FIBER)
		return walk->interrupted ? STOP_NO_RULE : STOP_COMPLETE;
	if (rule->kind == RULE_GOROUTINE)
		return enter_goroutine(walk);
	if (rule->kind == RULE_SCHEDULER)
		walk->in_scheduler = true;
	if (rule->kind == RULE_UNSUPPORTED)
		return STOP_UNSUPPORTED;
	if (HAS_LINK_REGISTER && walk->sp_too_low) {
		raise_sp(walk, rule);
		walk->sp_too_low = false;
	}
	/* Assembly may count on its own callees to leave any register alone, as OpenSSL's does. */
	walk->guessed = rule->inferred || (!walk->interrupted && rule->kind != RULE_SIGNAL &&
					   !(TRACKED_REGS >> rule->reg & 1));
	return rule->kind == RULE_SIGNAL ? leave_signal_frame(walk) : apply_rule(walk, rule);
}
