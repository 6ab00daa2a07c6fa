#include "unwind/infer.h"

#include "unwind/x86_decode.h"

#define MAX_LOOK_AHEAD 1024
#define MAX_HEIGHT (1 << 30)
#define MAX_DRIFTING_LOOP 16
#define MAX_SAVED 6 /* registers, by a prologue */

/* Distances below the CFA; 0 is unknown, or not saved. */
struct frame_state {
	int32_t sp;
	int16_t fp; /* when rbp serves as a frame pointer */
	int16_t fp_slot, bx_slot;
	uint8_t kind; /* RULE_NONE until the instruction is reached */
};

/* An instruction, or a run as x86_decode_run() reads it. */
struct node {
	uint64_t address;
	struct x86_instruction is; /* once linked, a distance is the target's number from 1, or 0 */
	struct frame_state state;  /* before it runs */
	bool starts_function, address_taken;
	bool may_start;	   /* nothing is on the stack here, and no known code leads here */
	bool returns : 1;  /* some path from here leaves the function for its caller */
	bool dead_end : 1; /* it calls a function that never returns */
	bool drifts : 1;   /* it is in a loop that moves the stack pointer */
	bool splits : 1;   /* both a new thread and its creator run it */
};

/* Lists of the nodes that lead to one that is not yet known to return. They are numbered from 1. */
struct waiters {
	uint32_t first, next;
};

/* One window of the code that has no rules. */
struct analysis {
	VEC(struct node) nodes;
	VEC(struct node *) work;
	VEC(struct waiters) waiters;
	u32_vec index; /* for each 1 << @shift bytes, the first node that does not lie before them
			*/
	unsigned int shift;
	uint64_t left_over; /* the function that the last window has left to this one, or 0 */
	bool has_all_starts;
	bool failed;
};

static const struct frame_state at_entry = { .sp = 8, .kind = RULE_OFFSET };

static uint64_t end_of(const struct node *node)
{
	return node->address + node->is.length;
}

/* The one that holds @address. */
static struct node *node_at(const struct analysis *analysis, uint64_t address)
{
	uint64_t bucket = (address - analysis->nodes.at->address) >> analysis->shift;
	size_t count;

	if (address < analysis->nodes.at->address || bucket >= analysis->index.len - 1)
		return NULL;
	count = analysis->index.at[bucket];
	count += count_up_to(&analysis->nodes.at[count], analysis->index.at[bucket + 1] - count,
			     sizeof(struct node), address);
	return address < end_of(&analysis->nodes.at[count - 1]) ? &analysis->nodes.at[count - 1] :
								  NULL;
}

static struct node *target_of(const struct analysis *analysis, const struct node *node)
{
	return node->is.operand ? &analysis->nodes.at[node->is.operand - 1] : NULL;
}

static struct node *after(const struct analysis *analysis, struct node *node)
{
	return node != vec_last(&analysis->nodes) && node[1].address == end_of(node) ? node + 1 :
										       NULL;
}

static bool is_call(const struct node *node)
{
	return node->is.op == X86_CALL || node->is.op == X86_CALL_INDIRECT;
}

static bool is_jump(const struct node *node)
{
	return node->is.op == X86_BRANCH || node->is.op == X86_JUMP;
}

static int64_t growth_of(struct x86_instruction is)
{
	return is.op == X86_PUSH ? 8 : is.op == X86_POP ? -8 : is.op == X86_GROW ? is.operand : 0;
}

static bool ends_block(const struct node *node)
{
	return node->is.op >= X86_JUMP && !is_call(node);
}

/* What runs next if no branch is taken. A call before what looks like a function never returns. */
static struct node *fall_through(const struct analysis *analysis, struct node *node)
{
	struct node *next = ends_block(node) || node->dead_end ? NULL : after(analysis, node);

	if (!next || next->starts_function)
		return NULL;
	return is_call(node) && (next->address_taken || next->is.op == X86_PADDING) ? NULL : next;
}

/* Decoding starts afresh at each known function, so that data among the code does not derail it. */
static void decode_gap(struct analysis *analysis, const struct section *section, uint64_t start,
		       uint64_t end, const u64_vec *functions)
{
	if (end - start < 16 && end % 16 == 0 && start != section->address)
		return; /* only padding fits; leave its page unread */
	while (start < end && analysis->nodes.len < INFER_WINDOW && !analysis->failed) {
		size_t next = vec_count_up_to(functions, start);
		uint64_t limit = next < functions->len ? MIN(end, functions->at[next]) : end;
		struct cursor rest = cursor_at(&section->bytes, start - section->address);
		struct cursor code = cursor_slice(&rest, limit - start);
		bool starts =
			(next && functions->at[next - 1] == start) || start == analysis->left_over;

		do {
			analysis->failed = !vec_push(
				&analysis->nodes,
				(struct node){ .address = start, .starts_function = starts });
			if (analysis->failed)
				return;
			vec_last(&analysis->nodes)->is = x86_decode_run(&code);
			start = end_of(vec_last(&analysis->nodes));
			starts = false;
		} while (start < limit && analysis->nodes.len < INFER_WINDOW);
	}
}

/* Decodes what no function covers from @from on, until the window is full. */
static void decode_gaps(struct analysis *analysis, const struct unwind_builder *builder,
			const struct section *section, const u64_vec *functions, uint64_t from)
{
	uint64_t start = MAX(section->address, from), end = section->address + section->bytes.size;
	size_t i = count_up_to(builder->functions.at, builder->sealed,
			       sizeof(*builder->functions.at), start);

	if (analysis->nodes.len && end_of(vec_last(&analysis->nodes)) > start)
		return;
	for (i -= i > 0; i < builder->sealed && start < end && analysis->nodes.len < INFER_WINDOW;
	     i++) {
		const struct unwind_function *covered = &builder->functions.at[i];

		if (covered->start > start)
			decode_gap(analysis, section, start, MIN(covered->start, end), functions);
		start = MAX(start, covered->end);
	}
	if (start < end)
		decode_gap(analysis, section, start, end, functions);
}

static bool index_nodes(struct analysis *analysis)
{
	uint64_t base = analysis->nodes.at->address;
	uint64_t span = end_of(vec_last(&analysis->nodes)) - 1 - base;
	u32_vec *index = &analysis->index;
	size_t buckets;

	for (analysis->shift = 0; span >> analysis->shift > analysis->nodes.len;)
		analysis->shift++;
	buckets = (span >> analysis->shift) + 1;
	index->len = 0;
	if (!vec_reserve(index, buckets + 1))
		return false;
	index->len = buckets + 1;
	memset(index->at, 0, index->len * sizeof(*index->at));
	vec_each(node, &analysis->nodes)
		index->at[((node->address - base) >> analysis->shift) + 1]++;
	for (size_t i = 1; i <= buckets; i++)
		index->at[i] += index->at[i - 1];
	return true;
}

/* Turns each distance into the number of its target, and marks that. */
static bool link_nodes(struct analysis *analysis)
{
	if (!index_nodes(analysis))
		return false;
	vec_each(node, &analysis->nodes) {
		uint64_t address = end_of(node) + node->is.operand;
		struct node *target;

		if (node->is.op < X86_TAKE_ADDRESS || node->is.op > X86_JUMP)
			continue;
		target = node_at(analysis, address);
		node->is.operand = target ? (int32_t)(target - analysis->nodes.at) + 1 : 0;
		if (target && node->is.op == X86_CALL)
			target->starts_function = true;
		if (target && node->is.op == X86_TAKE_ADDRESS && target->address == address &&
		    !analysis->has_all_starts)
			target->address_taken = true;
	}
	return true;
}

static void set_sp(struct frame_state *state, int64_t sp)
{
	state->sp = sp >= 8 && sp < MAX_HEIGHT ? (int32_t)sp : 0;
}

static int16_t near(int64_t distance)
{
	return (int16_t)(distance > 0 && distance <= INT16_MAX ? distance : 0);
}

static int16_t *slot_of(struct frame_state *state, int reg)
{
	return reg == REG_FP ? &state->fp_slot : reg == REG_BX ? &state->bx_slot : NULL;
}

static void pop(struct frame_state *state, int reg)
{
	int16_t *slot = slot_of(state, reg);

	if (reg == REG_FP && !state->sp && state->fp == state->fp_slot)
		state->sp = state->fp;
	if (slot && *slot == state->sp)
		*slot = 0;
	if (reg == REG_FP)
		state->fp = 0;
	set_sp(state, state->sp - 8);
}

static struct frame_state execute(struct frame_state state, struct x86_instruction is)
{
	int16_t *slot = slot_of(&state, is.operand);

	switch (is.op) {
	case X86_PUSH:
		set_sp(&state, state.sp ? state.sp + 8 : 0);
		if (slot && !*slot)
			*slot = near(state.sp);
		break;
	case X86_POP:
		pop(&state, is.operand);
		break;
	case X86_GROW:
		set_sp(&state, state.sp ? (int64_t)state.sp + is.operand : 0);
		break;
	case X86_SET_FP:
		state.fp = near(state.sp);
		break;
	case X86_SP_FROM_FP:
		set_sp(&state, state.fp ? (int64_t)state.fp - is.operand : 0);
		break;
	case X86_LEAVE:
		set_sp(&state, state.fp);
		pop(&state, REG_FP);
		break;
	case X86_LOSE_SP:
		state.sp = 0;
		break;
	default:
		break;
	}
	return state;
}

static void reach(struct analysis *analysis, struct node *node, struct frame_state state)
{
	if (node && node->drifts)
		state.sp = 0;
	if (!node || node->state.kind || (state.kind == RULE_OFFSET && !state.sp && !state.fp))
		return;
	node->state = node->is.op == X86_RETURN && state.kind == RULE_OFFSET ? at_entry : state;
	analysis->failed |= !vec_push(&analysis->work, node);
}

/* A new thread leaves clone(2) with a test and a branch, and then clears rbp to end its stack. */
static bool starts_thread(const struct analysis *analysis, const struct node *node)
{
	if (node->is.op != X86_ZERO_FP || node->state.fp_slot)
		return false;
	return node - analysis->nodes.at >= 2 && node[-2].is.op == X86_SYSCALL &&
	       node[-1].is.op == X86_BRANCH;
}

static void flood(struct analysis *analysis, struct node *first, struct frame_state first_state)
{
	reach(analysis, first, first_state);
	while (analysis->work.len) {
		struct node *node = analysis->work.at[--analysis->work.len], *target, *next;
		struct frame_state state;

		if (starts_thread(analysis, node)) {
			node->state = (struct frame_state){ .kind = RULE_END };
			node[-1].splits = true;
		}
		state = execute(node->state, node->is);
		next = fall_through(analysis, node);
		/* gcc realigns and copies the return address, which hides the caller's frame. */
		if (node->is.op == X86_LOSE_SP && !state.fp && next && next->is.op == X86_PUSH &&
		    next->is.operand < 0)
			state.kind = RULE_UNSUPPORTED;
		target = is_jump(node) ? target_of(analysis, node) : NULL;
		if (target && !target->starts_function && state.kind != RULE_END)
			reach(analysis, target, state);
		if (state.kind != RULE_END || !is_call(node))
			reach(analysis, next, state);
	}
}

/* What look_ahead() has learnt on its way. Heights are relative to the starting point's. */
struct trail {
	int64_t grown;
	bool seen[2], popped[2]; /* rbp, rbx */
	int64_t popped_at[2];
};

static struct frame_state work_back(const struct trail *trail, struct frame_state known)
{
	struct frame_state state = known;

	set_sp(&state, known.sp ? known.sp - trail->grown : 0);
	for (int i = 0; i < 2; i++)
		if (trail->seen[i])
			*slot_of(&state, i ? REG_BX : REG_FP) = near(
				trail->popped[i] && state.sp ? state.sp + trail->popped_at[i] : 0);
	if (trail->seen[0])
		state.fp = 0;
	if (known.kind != RULE_OFFSET || (!state.sp && !state.fp))
		state.kind = RULE_NONE;
	return state;
}

/*
 * For code that only a jump table or a pointer leads to: follows it to a return, or to code that
 * has been reached, and works back from the height there.
 */
static struct frame_state look_ahead(const struct analysis *analysis, struct node *node)
{
	const struct frame_state framed = { .fp = 16, .fp_slot = 16, .kind = RULE_OFFSET };
	struct trail trail = { 0 };

	for (int steps = 0; node && steps < MAX_LOOK_AHEAD; steps++) {
		struct x86_instruction is = node->is;
		struct node *target = is_jump(node) ? target_of(analysis, node) : NULL;
		int reg = is.operand == REG_BX;

		if (node->state.kind)
			return work_back(&trail, node->state);
		if (target && target->state.kind)
			return work_back(&trail, target->state);
		if (is.op == X86_RETURN || is.op == X86_JUMP_THROUGH ||
		    (is.op == X86_SET_FP && trail.grown == 8))
			return is.op == X86_SET_FP ? at_entry : work_back(&trail, at_entry);
		if (is.op == X86_LEAVE || is.op == X86_SP_FROM_FP)
			return trail.seen[0] ? (struct frame_state){ 0 } : framed;
		if (is.op == X86_LOSE_SP || node->drifts)
			break;
		if ((is.op == X86_PUSH || is.op == X86_POP) && is.operand >= 0 &&
		    !trail.seen[reg]) {
			trail.seen[reg] = true;
			trail.popped[reg] = is.op == X86_POP;
			trail.popped_at[reg] = trail.grown;
		}
		trail.grown += growth_of(is);
		node = is.op == X86_JUMP ? target : fall_through(analysis, node);
	}
	return (struct frame_state){ 0 };
}

/* A library's entry point may be any function at all; a program's makes calls and never returns. */
static void mark_program_entry(struct analysis *analysis, struct node *first)
{
	struct node *last = first;
	bool calls = false;

	for (struct node *node = first; node; node = fall_through(analysis, node)) {
		if (node->is.op == X86_RETURN || node->is.op == X86_BRANCH)
			return;
		calls |= is_call(node);
		last = node;
	}
	for (struct node *node = first; calls && node <= last; node++)
		node->state.kind = RULE_END;
}

/* Stack probes and interpreters' entries push a number of words that only the run decides. */
static void mark_drift(const struct analysis *analysis, struct node *closing)
{
	struct node *first = target_of(analysis, closing);
	int64_t grown = 0;

	if (!first || first > closing || closing - first > MAX_DRIFTING_LOOP)
		return;
	for (const struct node *node = first; node < closing; node++) {
		if (ends_block(node) || is_call(node) || node->starts_function)
			return;
		grown += growth_of(node->is);
	}
	for (; grown && first <= closing; first++)
		first->drifts = true;
}

/* glibc ends clone's unwind data just before the call that two threads return from. */
static void mark_split(const struct analysis *analysis, struct node *call)
{
	if (call != analysis->nodes.at && end_of(call - 1) == call->address)
		return;
	while ((call = after(analysis, call)) &&
	       (call->is.op == X86_PLAIN || call->is.op == X86_BRANCH))
		call->splits = true;
}

static struct node *direct_target(const struct analysis *analysis, const struct node *node)
{
	return is_jump(node) || node->is.op == X86_CALL ? target_of(analysis, node) : NULL;
}

/* Code that is not being analysed is taken to return. */
static bool may_return(const struct analysis *analysis, struct node *node)
{
	const struct node *next = after(analysis, node), *target = direct_target(analysis, node);
	bool goes_on = !next || next->returns;

	if (is_call(node))
		return (!target || target->returns) && goes_on && next && !next->starts_function;
	if (is_jump(node) && (!target || target->returns))
		return true;
	return ends_block(node) ? node->is.op != X86_JUMP && node->is.op != X86_TRAP : goes_on;
}

static void reconsider(struct analysis *analysis, struct node *node)
{
	if (node->returns || !may_return(analysis, node))
		return;
	node->returns = true;
	analysis->failed |= !vec_push(&analysis->work, node);
}

/* Without padding, what follows a call that never returns may be another function. */
static void mark_dead_ends(struct analysis *analysis)
{
	struct node *nodes = analysis->nodes.at;
	struct waiters *waiters;

	analysis->failed |= !vec_reserve(&analysis->waiters, analysis->nodes.len);
	if (analysis->failed)
		return;
	waiters = memset(analysis->waiters.at, 0, analysis->nodes.len * sizeof(*waiters));
	for (size_t i = analysis->nodes.len; i--;) {
		const struct node *target = direct_target(analysis, &nodes[i]);

		nodes[i].returns = may_return(analysis, &nodes[i]);
		if (!nodes[i].returns && target) {
			waiters[i].next = waiters[target - nodes].first;
			waiters[target - nodes].first = i + 1;
		}
		if (nodes[i].returns && waiters[i].first)
			analysis->failed |= !vec_push(&analysis->work, &nodes[i]);
	}
	while (analysis->work.len) {
		struct node *node = analysis->work.at[--analysis->work.len];

		for (uint32_t i = waiters[node - nodes].first; i; i = waiters[i - 1].next)
			reconsider(analysis, &nodes[i - 1]);
		if (node != nodes)
			reconsider(analysis, node - 1);
	}
	vec_each(node, &analysis->nodes) {
		const struct node *target =
			node->is.op == X86_CALL ? target_of(analysis, node) : NULL;

		node->dead_end = target && !target->returns;
	}
}

/* V8's stubs jump to one with more on the stack, and the return address moved on top of it. */
static bool begins_frame_after_padding(const struct analysis *analysis, struct node *node)
{
	const struct node *next = after(analysis, node);

	return node->is.op == X86_PUSH && node->is.operand == REG_FP && next &&
	       next->is.op == X86_SET_FP && node != analysis->nodes.at &&
	       (node[-1].is.op == X86_TRAP || node[-1].is.op == X86_PADDING);
}

/* Whether the call before it returns is not known if that goes to a library or another window. */
static bool begins_frame_after_call(const struct analysis *analysis, struct node *node)
{
	if (node->address % 16 || node->is.op != X86_PUSH || node->is.operand != REG_FP ||
	    node == analysis->nodes.at || !is_call(node - 1))
		return false;
	for (int i = 0; node && node->is.op == X86_PUSH && i < MAX_SAVED; i++)
		node = after(analysis, node);
	return node &&
	       (node->is.op == X86_SET_FP || (node->is.op == X86_GROW && node->is.operand > 0));
}

static void mark_special_code(struct analysis *analysis, uint64_t entry)
{
	vec_each(node, &analysis->nodes) {
		struct node *next = after(analysis, node);

		if (node->is.op == X86_PUSH)
			node->starts_function |= begins_frame_after_padding(analysis, node) ||
						 begins_frame_after_call(analysis, node);
		if (is_jump(node))
			mark_drift(analysis, node);
		if (node->is.op == X86_SYSCALL)
			mark_split(analysis, node);
		if (node->is.op != X86_SET_AX || node->is.operand != NR_RT_SIGRETURN || !next ||
		    next->is.op != X86_SYSCALL)
			continue;
		/* The byte before it too: that is where a return address is looked up. */
		node->state.kind = next->state.kind = RULE_SIGNAL;
		if (node != analysis->nodes.at && node[-1].is.op == X86_PADDING)
			node[-1].state.kind = RULE_SIGNAL;
	}
	mark_program_entry(analysis, node_at(analysis, entry));
	mark_dead_ends(analysis);
}

/* Whether the only way to @node is an indirect one. */
static bool is_orphan(const struct analysis *analysis, const struct node *node)
{
	return !node->state.kind && node->is.op != X86_PADDING && node->is.op != X86_TRAP &&
	       (node == analysis->nodes.at || node[-1].state.kind || node[-1].drifts ||
		end_of(node - 1) != node->address || node[-1].is.op == X86_PADDING ||
		node[-1].is.op >= X86_CALL || node->address_taken);
}

/* A function that never returns gives nothing to work back from, but it begins as others do. */
static bool opens_frame(const struct analysis *analysis, const struct node *node)
{
	return node != analysis->nodes.at && node->is.op == X86_PUSH &&
	       (ends_block(node - 1) || node[-1].dead_end || node[-1].is.op == X86_PADDING);
}

static void solve(struct analysis *analysis)
{
	vec_each(node, &analysis->nodes)
		if (node->starts_function)
			flood(analysis, node, at_entry);
	/* What one round solves may be what another's code runs into. */
	for (int round = 0; round < 2; round++) {
		vec_each(node, &analysis->nodes) {
			struct frame_state state;

			if (!is_orphan(analysis, node))
				continue;
			state = look_ahead(analysis, node);
			if (!state.kind && round && !analysis->has_all_starts &&
			    (node->address_taken || opens_frame(analysis, node)))
				state = at_entry;
			node->may_start = state.sp == 8;
			if (state.kind)
				flood(analysis, node, state);
		}
	}
}

static struct unwind_rule rule_for(const struct node *node)
{
	struct frame_state state = node->state;
	/* A true frame pointer holds whatever is done to the stack pointer. */
	bool framed = !state.sp || (state.fp == 16 && state.fp_slot == 16);
	struct unwind_rule rule =
		framed ? plain_rule(REG_FP, state.fp) : plain_rule(REG_SP, state.sp);

	if (state.kind != RULE_OFFSET)
		return (struct unwind_rule){ .kind = state.kind };
	if (node->splits)
		rule.kind = RULE_CLONE;
	rule.inferred = true;
	rule.how[TRACK_FP] = state.fp_slot ? SAVED_AT_CFA : SAVED_SAME;
	rule.at[TRACK_FP] = (int16_t)-state.fp_slot;
	rule.how[TRACK_THIRD] = state.bx_slot ? SAVED_AT_CFA : SAVED_SAME;
	rule.at[TRACK_THIRD] = (int16_t)-state.bx_slot;
	return rule;
}

static bool has_same_rule(const struct node *a, const struct node *b)
{
	return a->splits == b->splits &&
	       !memcmp(&a->state, &b->state, offsetof(struct frame_state, kind) + 1);
}

/* The pieces also bound functions for naming, so one that is too short is the lesser evil. */
static bool ends_piece(const struct node *node, const struct node *next)
{
	if (!next || next->starts_function || next->may_start)
		return true;
	if (next->state.kind == RULE_SIGNAL || node->state.kind == RULE_SIGNAL)
		return next->state.kind != node->state.kind;
	return !next->state.kind && next->is.op != X86_PADDING && next->is.op != X86_TRAP;
}

static void emit(struct analysis *analysis, struct unwind_builder *builder)
{
	struct node *first = NULL;

	vec_each(node, &analysis->nodes) {
		struct node *next = after(analysis, node);

		if (!first && node->state.kind)
			first = node;
		if (!first || !ends_piece(node, next))
			continue;
		if (builder_begin(builder, first->address, end_of(node))) {
			for (const struct node *each = first; each <= node; each++) {
				struct unwind_rule rule;

				if (each != first && has_same_rule(each - 1, each))
					continue;
				rule = rule_for(each);
				builder_row(builder, each->address, &rule);
			}
		}
		first = NULL;
	}
}

/* It is the first address that the code loads relative to itself. */
uint64_t infer_context_entry(const struct unwind_builder *builder, const section_vec *all,
			     struct section code)
{
	(void)builder;
	(void)all;
	while (cursor_left(&code.bytes)) {
		struct x86_instruction is = x86_decode(code.bytes);

		cursor_bytes(&code.bytes, is.length);
		if (is.op == X86_TAKE_ADDRESS)
			return code.address + code.bytes.pos + is.operand;
	}
	return 0;
}

/* Leaves the last function of a full window, which may go on beyond it, to the next. */
static uint64_t cut_window(struct analysis *analysis)
{
	for (size_t i = INFER_WINDOW - 1; i >= INFER_WINDOW / 2; i--) {
		if (analysis->nodes.at[i].starts_function) {
			analysis->nodes.len = i;
			return analysis->left_over = analysis->nodes.at[i].address;
		}
	}
	return end_of(vec_last(&analysis->nodes));
}

void infer_rules(struct unwind_builder *builder, const section_vec *code, const u64_vec *functions,
		 uint64_t entry)
{
	struct analysis analysis = { .has_all_starts = builder->has_all_starts };
	uint64_t from = 0;

	do {
		analysis.nodes.len = 0;
		vec_each(section, code)
			decode_gaps(&analysis, builder, section, functions, from);
		if (!analysis.nodes.len || (analysis.failed |= !link_nodes(&analysis)))
			break;
		mark_special_code(&analysis, entry);
		solve(&analysis);
		from = analysis.nodes.len == INFER_WINDOW ? cut_window(&analysis) : 0;
		emit(&analysis, builder);
	} while (from && !builder->failed);
	builder->failed |= analysis.failed;
	builder_seal(builder);
	vec_free(&analysis.nodes);
	vec_free(&analysis.work);
	vec_free(&analysis.waiters);
	vec_free(&analysis.index);
}
