#include "unwind/arm64_decode.h"
#include "unwind/infer.h"

#define MAX_LOOK_AHEAD 256
#define MAX_PROLOGUE 32
#define MAX_HEIGHT (1 << 30)
#define UNKNOWN (-1)
#define REG_CALL_NUMBER 8
#define REG_VENEER 16 /* this and the next carry tail calls; jump tables use the others */
#define HINT 0xd5032
#define MOV_X0_X19 0xaa1303e0
#define CBNZ_X0 0xb5000000
#define CBNZ_X0_MASK 0xff00001f

/* Distances below the CFA. */
struct frame_state {
	int32_t sp, fp;		  /* or UNKNOWN */
	int32_t ra_slot, fp_slot; /* or 0, while the value is in its register */
	uint8_t kind;		  /* RULE_NONE until the instruction is reached */
	bool ra_lost;		  /* a call has overwritten it */
	bool cloned;		  /* a new thread may be running this */
};

struct node {
	struct arm64_instruction is;
	struct frame_state state; /* before it runs */
	bool starts_function;
	bool dead_end; /* it calls a function that never returns */
};

/* A run of code that has no rules, or one window of a long run. */
struct gap {
	uint64_t address;
	VEC(struct node) nodes;
	VEC(struct node *) work, calls;
	u64_vec no_returns;
	bool failed;
};

static const struct frame_state at_entry = { .fp = UNKNOWN, .kind = RULE_OFFSET };

static struct node *node_at(const struct gap *gap, uint64_t address)
{
	uint64_t index = (address - gap->address) / ARM64_INSTRUCTION;

	return index < gap->nodes.len ? &gap->nodes.at[index] : NULL;
}

static uint64_t address_of(const struct gap *gap, const struct node *node)
{
	return gap->address + (uint64_t)(node - gap->nodes.at) * ARM64_INSTRUCTION;
}

static struct node *target_of(const struct gap *gap, const struct node *node)
{
	return node_at(gap, address_of(gap, node) + (uint64_t)node->is.operand);
}

static struct node *after(const struct gap *gap, struct node *node)
{
	return node != vec_last(&gap->nodes) ? node + 1 : NULL;
}

static bool is_call(const struct node *node)
{
	return node->is.op == ARM64_CALL || node->is.op == ARM64_CALL_THROUGH;
}

static bool sets_call_number(const struct node *node, int number)
{
	return node->is.op == ARM64_SET && node->is.to == REG_CALL_NUMBER &&
	       node->is.operand == number;
}

/* The height of register @base plus @offset. */
static int32_t height_of(const struct frame_state *state, uint8_t base, int64_t offset)
{
	int64_t height = base == REG_SP ? state->sp : base == REG_FP ? state->fp : UNKNOWN;

	return height == UNKNOWN || height < offset || height - offset > MAX_HEIGHT ?
		       UNKNOWN :
		       (int32_t)(height - offset);
}

static void access_slot(struct frame_state *state, bool loads, uint8_t reg, int32_t height)
{
	int32_t *slot = reg == REG_RA ? &state->ra_slot : reg == REG_FP ? &state->fp_slot : NULL;

	if (!slot)
		return;
	if (!loads && !*slot && height > 0 && !(reg == REG_RA && state->ra_lost))
		*slot = height;
	if (loads && *slot && (*slot == height || height == UNKNOWN)) {
		*slot = 0;
		state->ra_lost &= reg != REG_RA;
	}
	if (loads && reg == REG_FP)
		state->fp = UNKNOWN;
}

static void access_frame(struct frame_state *state, const struct arm64_instruction *is)
{
	int32_t first = height_of(state, is->base, is->operand);
	int32_t second = height_of(state, is->base, is->operand + 8);

	if (is->base != REG_SP && is->base != REG_FP)
		return;
	/* Loading the frame record also tells how high a stack pointer of unknown height is. */
	if (is->op == ARM64_LOAD && is->base == REG_SP && state->sp == UNKNOWN &&
	    is->to == REG_FP && state->fp_slot)
		state->sp = state->fp_slot + (int32_t)is->operand;
	access_slot(state, is->op == ARM64_LOAD, is->to, first);
	access_slot(state, is->op == ARM64_LOAD, is->second, second);
	if (is->base == REG_SP)
		state->sp = height_of(state, REG_SP, is->shift);
}

static struct frame_state run(const struct node *node)
{
	const struct arm64_instruction *is = &node->is;
	struct frame_state state = node->state;

	if (is->op == ARM64_STORE || is->op == ARM64_LOAD)
		access_frame(&state, is);
	else if (is->op == ARM64_RESIZE)
		state.sp = UNKNOWN;
	else if (is->op == ARM64_ADD && is->to == REG_SP)
		state.sp = height_of(&state, is->base, is->operand);
	else if (is->op == ARM64_ADD && is->to == REG_FP)
		state.fp = height_of(&state, is->base, is->operand);
	/* Without a frame record, x29 is a register like any other. */
	if (state.fp != state.fp_slot)
		state.fp = UNKNOWN;
	state.cloned |= sets_call_number(node, NR_CLONE) || sets_call_number(node, NR_CLONE3);
	if (is_call(node) && !state.ra_slot)
		state.ra_lost = true;
	return state;
}

static void reach(struct gap *gap, struct node *node, struct frame_state state)
{
	if (!node || node->state.kind)
		return;
	/* The entry point's stub may jump to a function; nothing else can bring a frame along. */
	node->state = node->starts_function && state.kind != RULE_END ? at_entry : state;
	if (is_call(node) && state.cloned && !state.ra_slot)
		node->state.kind = RULE_END;
	gap->failed |= !vec_push(&gap->work, node);
}

static bool opens_frame(const struct node *node)
{
	const struct arm64_instruction *is = &node->is;

	return is->op == ARM64_LANDING ||
	       (is->op == ARM64_STORE && is->base == REG_SP && is->shift < 0) ||
	       (is->op == ARM64_ADD && is->to == REG_SP && is->base == REG_SP && is->operand < 0);
}

/* Calls return last: one that never does may be followed by a block that a branch leads to. */
static void flood(struct gap *gap, struct node *from, struct frame_state state)
{
	reach(gap, from, state);
	while (gap->work.len || gap->calls.len) {
		struct node *node;

		if (!gap->work.len) {
			node = gap->calls.at[--gap->calls.len];
			reach(gap, after(gap, node), run(node));
			continue;
		}
		node = gap->work.at[--gap->work.len];
		if (is_call(node) && !node->dead_end)
			gap->failed |= !vec_push(&gap->calls, node);
		if (node->is.op == ARM64_BRANCH ||
		    (node->is.op == ARM64_JUMP && node->state.kind != RULE_END))
			reach(gap, target_of(gap, node), run(node));
		if (node->is.op <= ARM64_BRANCH)
			reach(gap, after(gap, node), run(node));
	}
}

static struct node *skip_padding(const struct gap *gap, struct node *node)
{
	while (node && node->is.op == ARM64_PADDING && !node->starts_function)
		node = after(gap, node);
	return node;
}

/* Whether the code from @node on saves the return address, or returns, without leaving a frame. */
static bool is_frameless(const struct gap *gap, struct node *node)
{
	for (int i = 0; node && i < MAX_PROLOGUE; i++, node = after(gap, node)) {
		const struct arm64_instruction *is = &node->is;

		if (node->starts_function || is->op == ARM64_LANDING || is->op == ARM64_RETURN)
			return !i || !node->starts_function;
		if (is->op == ARM64_STORE && is->base == REG_SP &&
		    (is->shift < 0 || (is->to == REG_FP && is->second == REG_RA)))
			return true;
		if (is->op > ARM64_BRANCH || is->op == ARM64_RESIZE ||
		    (is->op == ARM64_LOAD && (is->to == REG_RA || is->second == REG_RA)) ||
		    (is->op == ARM64_ADD && is->to == REG_SP && !opens_frame(node)))
			break;
	}
	return false;
}

static bool needs_frame(const struct node *node)
{
	const struct arm64_instruction *is = &node->is;

	if (is->op == ARM64_JUMP_THROUGH)
		return is->base != REG_VENEER && is->base != REG_VENEER + 1;
	return is_call(node) || (is->op == ARM64_ADD && is->to == REG_SP) ||
	       (is->op == ARM64_LOAD && is->base == REG_SP && (is->shift || is->to == REG_FP));
}

/*
 * Code that no branch leads to is a function, a jump table's case or an exception's landing pad.
 * @body is the state in which the function around it calls and dispatches.
 */
static struct frame_state look_ahead(const struct gap *gap, struct node *node,
				     struct frame_state body)
{
	for (int i = 0; node && i < MAX_LOOK_AHEAD && !node->starts_function; i++) {
		struct node *target = arm64_has_target(&node->is) ? target_of(gap, node) : NULL;

		if (node->state.kind)
			return node->state;
		if (opens_frame(node) || node->is.op == ARM64_RETURN)
			return at_entry;
		if (needs_frame(node))
			return body;
		if (node->is.op == ARM64_BRANCH && target && target->state.kind)
			return target->state;
		if (node->is.op > ARM64_JUMP)
			break;
		node = node->is.op == ARM64_JUMP ? target : after(gap, node);
	}
	return at_entry;
}

static void solve_orphans(struct gap *gap)
{
	struct frame_state body = at_entry;
	bool dispatches = false;

	vec_each(node, &gap->nodes) {
		if (!node->state.kind && node->is.op != ARM64_PADDING &&
		    node->is.op != ARM64_TRAP) {
			struct frame_state state =
				is_frameless(gap, node) ? at_entry : look_ahead(gap, node, body);

			node->starts_function = !state.sp && (!dispatches || opens_frame(node));
			flood(gap, node, state.kind == RULE_OFFSET ? state : at_entry);
		}
		if (node->starts_function) {
			body = at_entry;
			dispatches = false;
		}
		if (node->state.kind == RULE_OFFSET && needs_frame(node) &&
		    node->is.op >= ARM64_CALL) {
			dispatches |= node->is.op == ARM64_JUMP_THROUGH;
			body = node->state;
		}
	}
}

/* A function is known never to return by what follows any one call of it. */
static void mark_dead_ends(struct gap *gap)
{
	gap->no_returns.len = 0;
	vec_each(node, &gap->nodes) {
		node->dead_end =
			is_call(node) && is_frameless(gap, skip_padding(gap, after(gap, node)));
		if (node->dead_end && node->is.op == ARM64_CALL)
			gap->failed |=
				!vec_push(&gap->no_returns,
					  address_of(gap, node) + (uint64_t)node->is.operand);
	}
	vec_sort_by_key(&gap->no_returns);
	vec_each(node, &gap->nodes) {
		uint64_t target = address_of(gap, node) + (uint64_t)node->is.operand;

		node->dead_end |=
			node->is.op == ARM64_CALL && any_between(&gap->no_returns, target, target);
	}
}

static void mark_starts(struct gap *gap, const u64_vec *functions)
{
	for (size_t i = vec_count_up_to(functions, gap->address - 1);
	     i < functions->len && node_at(gap, functions->at[i]); i++)
		node_at(gap, functions->at[i])->starts_function = true;
	vec_each(node, &gap->nodes) {
		struct node *next = after(gap, node);

		if (node->is.op == ARM64_CALL && target_of(gap, node))
			target_of(gap, node)->starts_function = true;
		if (sets_call_number(node, NR_RT_SIGRETURN) && next &&
		    next->is.op == ARM64_SYSCALL) {
			node->state.kind = next->state.kind = RULE_SIGNAL;
			node->starts_function = true;
		}
	}
}

static struct unwind_rule rule_for(const struct frame_state *state)
{
	/* A frame record holds whatever is done to the stack pointer, in a loop too. */
	bool framed = state->fp != UNKNOWN;
	struct unwind_rule rule = { .kind = RULE_OFFSET,
				    .inferred = true,
				    .reg = framed ? REG_FP : REG_SP,
				    .offset = framed ? state->fp : state->sp,
				    .how = { SAVED_IN_REG, SAVED_SAME, SAVED_LOST },
				    .at[TRACK_RA] = REG_RA };

	if (state->kind != RULE_OFFSET)
		return (struct unwind_rule){ .kind = state->kind };
	if (rule.offset == UNKNOWN || state->ra_lost)
		return (struct unwind_rule){ .kind = RULE_NONE };
	if (state->ra_slot)
		rule_save_at(&rule, TRACK_RA, -state->ra_slot);
	if (state->fp_slot)
		rule_save_at(&rule, TRACK_FP, -state->fp_slot);
	return rule.how[TRACK_RA] == SAVED_LOST ? (struct unwind_rule){ .kind = RULE_NONE } : rule;
}

static bool has_same_rule(const struct frame_state *a, const struct frame_state *b)
{
	return !memcmp(a, b, offsetof(struct frame_state, cloned));
}

static void emit_piece(const struct gap *gap, struct unwind_builder *builder,
		       const struct node *first, const struct node *last)
{
	uint64_t start = address_of(gap, first);

	/* The byte before a trampoline too: that is where a return address is looked up. */
	if (first->state.kind == RULE_SIGNAL)
		builder_free_byte(builder, start--);
	if (!builder_begin(builder, start, address_of(gap, last) + ARM64_INSTRUCTION))
		return;
	for (const struct node *node = first; node <= last; node++) {
		struct unwind_rule rule;

		if (node != first && has_same_rule(&node[-1].state, &node->state))
			continue;
		rule = rule_for(&node->state);
		builder_row(builder, node == first ? start : address_of(gap, node), &rule);
	}
}

static void emit(struct gap *gap, struct unwind_builder *builder)
{
	const struct node *first = NULL, *last = NULL;

	vec_each(node, &gap->nodes) {
		if (!node->state.kind)
			continue;
		if (first && node->starts_function) {
			emit_piece(gap, builder, first, last);
			first = NULL;
		}
		first = first ? first : node;
		last = node;
	}
	if (first)
		emit_piece(gap, builder, first, last);
}

/* Leaves the last function of a full window, which may go on beyond it, to the next. */
static void cut_window(struct gap *gap)
{
	for (size_t i = INFER_WINDOW - 1; i >= INFER_WINDOW / 2; i--) {
		if (gap->nodes.at[i].starts_function) {
			gap->nodes.len = i;
			return;
		}
	}
}

static void fill_window(struct gap *gap, struct unwind_builder *builder, struct cursor code,
			const u64_vec *functions, uint64_t entry)
{
	size_t count = MIN(cursor_left(&code) / ARM64_INSTRUCTION, INFER_WINDOW);

	gap->nodes.len = 0;
	gap->failed |= !vec_reserve(&gap->nodes, count);
	if (gap->failed)
		return;
	while (gap->nodes.len < count)
		gap->nodes.at[gap->nodes.len++] = (struct node){ .is = arm64_decode(&code) };
	mark_starts(gap, functions);
	if (gap->nodes.len == INFER_WINDOW)
		cut_window(gap);
	mark_dead_ends(gap);
	if (entry && node_at(gap, entry)) {
		node_at(gap, entry)->starts_function = true;
		flood(gap, node_at(gap, entry), (struct frame_state){ .kind = RULE_END });
	}
	vec_each(node, &gap->nodes)
		if (node->starts_function)
			flood(gap, node, at_entry);
	solve_orphans(gap);
	emit(gap, builder);
}

static void fill_gap(struct gap *gap, struct unwind_builder *builder, struct cursor code,
		     const u64_vec *functions, uint64_t entry)
{
	while (cursor_left(&code) >= ARM64_INSTRUCTION && !gap->failed && !builder->failed) {
		fill_window(gap, builder, code, functions, entry);
		cursor_bytes(&code, gap->nodes.len * ARM64_INSTRUCTION);
		gap->address += gap->nodes.len * ARM64_INSTRUCTION;
	}
}

void infer_rules(struct unwind_builder *builder, const section_vec *code, const u64_vec *functions,
		 uint64_t entry)
{
	struct gap gap = { 0 };

	vec_each(section, code) {
		uint64_t at = section->address, end = at + section->bytes.size;
		size_t next = count_up_to(builder->functions.at, builder->sealed,
					  sizeof(*builder->functions.at), at);

		if (next)
			at = MAX(at, builder->functions.at[next - 1].end);
		for (; at < end && !gap.failed; next++) {
			const struct unwind_function known =
				next < builder->sealed ?
					builder->functions.at[next] :
					(struct unwind_function){ .start = end, .end = end };
			struct cursor bytes;

			gap.address = at + -at % ARM64_INSTRUCTION;
			bytes = cursor_at(&section->bytes, gap.address - section->address);
			if (gap.address && gap.address < MIN(known.start, end))
				fill_gap(&gap, builder,
					 cursor_slice(&bytes, MIN(known.start, end) - gap.address),
					 functions, entry);
			at = known.end;
		}
	}
	builder->failed |= gap.failed;
	builder_seal(builder);
	vec_free(&gap.nodes);
	vec_free(&gap.work);
	vec_free(&gap.calls);
	vec_free(&gap.no_returns);
}

/* The address comes from the GOT, so the code is known by its look: it tests x19, or exits. */
uint64_t infer_context_entry(const struct unwind_builder *builder, const section_vec *all,
			     struct section code)
{
	(void)code;
	vec_each(section, all) {
		vec_each(function, &builder->functions) {
			struct cursor at =
				cursor_at(&section->bytes, function->start - section->address);
			uint32_t first = cursor_u32(&at);

			if (first >> 12 == HINT)
				first = cursor_u32(&at);
			if (first == MOV_X0_X19 && (cursor_u32(&at) & CBNZ_X0_MASK) == CBNZ_X0 &&
			    arm64_decode(&at).op == ARM64_JUMP)
				return function->start;
		}
	}
	return 0;
}

/* Compilers split no functions here: a conditional branch could not reach the other part. */
const struct unwind_function *infer_cold_part(const struct unwind_builder *builder,
					      struct section hot)
{
	(void)builder;
	(void)hot;
	return NULL;
}
