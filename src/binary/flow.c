#include "binary/flow.h"

#include "binary/stubs.h"

#define MAX_PARTS 64
#define MAX_BYTES (4 * MIB)
#define MAX_STACK_CHECK 8 /* instructions */
#define MAX_SPILLS 48

/* All the code that a call of one function can run without a further call. */
struct trace {
	const struct flow *flow;
	u64_vec parts;	      /* where each function, or cold part of one, begins */
	u64_vec instructions; /* where each begins */
	u64_vec targets;      /* of jumps, where those are in a known function */
	u64_vec unled;	      /* instructions that the one before does not lead to */
	u64_vec returns;
	uint64_t bytes;
	bool dispatches; /* through a table of its own labels */
	bool leaves;	 /* by a jump that cannot be followed */
	bool calls, calls_through;
	bool unsound; /* some of it may be data */
	bool failed;
};

static void trace_free(struct trace *trace)
{
	vec_free(&trace->parts);
	vec_free(&trace->instructions);
	vec_free(&trace->targets);
	vec_free(&trace->unled);
	vec_free(&trace->returns);
}

struct instruction_shape flow_next(const struct flow *flow, struct section *code)
{
	struct instruction_shape is = flow->architecture->shape(
		(struct section){ code->bytes, code->address + code->bytes.pos });

	if (!cursor_bytes(&code->bytes, is.size))
		is.flow = FLOW_INVALID;
	return is;
}

static const struct unwind_function *function_at(const struct flow *flow, uint64_t address)
{
	size_t count = vec_count_up_to(&flow->functions.functions, address);
	const struct unwind_function *function =
		count ? &flow->functions.functions.at[count - 1] : NULL;

	return function && address < function->end ? function : NULL;
}

struct section flow_function(const struct flow *flow, uint64_t address)
{
	const struct unwind_function *function = function_at(flow, address);
	struct section code = { cursor_over(NULL, 0), 0 };

	if (function) {
		code = image_loaded_at(flow->image, function->start);
		code.bytes = cursor_slice(&code.bytes, function->end - function->start);
	}
	return code;
}

/*
 * A function gives up its frame before it jumps to another. On arm64 the CFI does not tell, as
 * clang before 15 leaves epilogues out.
 */
static bool has_frame(const struct flow *flow, uint64_t address)
{
	const struct unwind_function *function = function_at(flow, address);
	const struct unwind_rule *rule = NULL;

	for (uint32_t i = 0; function && i < function->row_count; i++) {
		const struct unwind_row *row = &flow->functions.rows.at[function->first_row + i];

		if (function->start + row->delta <= address)
			rule = dict_key(&flow->functions.rules, row->rule);
	}
	return !HAS_LINK_REGISTER && rule && rule->kind == RULE_OFFSET &&
	       (rule->reg == REG_FP || (rule->reg == REG_SP && rule->offset > 8));
}

static void reach(struct trace *trace, uint64_t address)
{
	const struct section *plt = &trace->flow->plt;
	const struct unwind_function *function;

	/* Should another file have taken the name, that call is counted as lost. */
	if (address - plt->address < plt->bytes.size)
		address = stubs_own_target(trace->flow->image, address);
	function = address ? function_at(trace->flow, address) : NULL;
	trace->leaves |= !function;
	if (!function)
		return;
	trace->failed |= !vec_push(&trace->targets, address);
	vec_each(part, &trace->parts)
		if (*part == function->start)
			return;
	trace->bytes += function->end - function->start;
	trace->unsound |= trace->parts.len == MAX_PARTS || trace->bytes > MAX_BYTES;
	trace->failed |= !trace->unsound && !vec_push(&trace->parts, function->start);
}

static void sweep(struct trace *trace, struct section code)
{
	const struct flow *flow = trace->flow;
	size_t returns = trace->returns.len;
	enum instruction_flow last = FLOW_ON;
	struct cursor previous = cursor_over(NULL, 0);
	bool jumps_through = false;

	trace->unsound |= !code.bytes.size;
	while (cursor_left(&code.bytes) && !trace->unsound) {
		struct cursor here = code.bytes;
		uint64_t address = code.address + here.pos;
		struct instruction_shape is = flow_next(flow, &code);

		trace->failed |= !vec_push(&trace->instructions, address);
		if (last >= FLOW_JUMP && is.flow != FLOW_PADDING && is.flow != FLOW_TRAP)
			trace->failed |= !vec_push(&trace->unled, address);
		if (is.flow == FLOW_BRANCH || is.flow == FLOW_JUMP)
			reach(trace, is.target);
		if (is.flow == FLOW_RETURN)
			trace->failed |= !vec_push(&trace->returns, address);
		if (is.flow == FLOW_JUMP_THROUGH) {
			bool stays = flow->architecture->is_switch(previous, here) ||
				     has_frame(flow, address);

			trace->dispatches |= stays;
			jumps_through |= !stays;
		}
		/* A call into its own middle, as a retpoline has, returns somewhere else. */
		trace->unsound |= is.flow == FLOW_INVALID ||
				  (is.flow == FLOW_CALL && is.target > code.address &&
				   is.target - code.address < code.bytes.size);
		trace->calls |= is.flow == FLOW_CALL;
		trace->calls_through |= is.flow == FLOW_CALL_THROUGH;
		last = is.flow == FLOW_PADDING ? last : is.flow;
		previous = here;
	}
	/* Go makes tail calls only in wrappers, which have no return of their own. */
	trace->leaves |= jumps_through && !(flow->go && trace->returns.len > returns);
	trace->dispatches |= jumps_through;
	/* A call at the very end is one that never returns. */
	if (last < FLOW_CALL)
		reach(trace, code.address + code.bytes.size);
}

static bool includes(u64_vec *all, const u64_vec *some)
{
	vec_sort_by_key(all);
	vec_each(address, some)
		if (!any_between(all, *address, *address))
			return false;
	return true;
}

static void follow(struct trace *trace, uint64_t entry)
{
	const struct flow *flow = trace->flow;

	reach(trace, entry);
	for (size_t i = 0; i < trace->parts.len && !trace->unsound; i++)
		sweep(trace, flow_function(flow, trace->parts.at[i]));
	trace->unsound |= !includes(&trace->instructions, &trace->targets);
	/* What no jump leads to is a case of a switch, the handler of an exception, or data. */
	if (!trace->dispatches && !flow->has_landing_pads && !flow->go)
		trace->unsound |= !includes(&trace->targets, &trace->unled);
}

bool flow_returns(const struct flow *flow, uint64_t entry, u64_vec *returns, bool *all)
{
	scoped(trace_free) struct trace trace = { .flow = flow };

	follow(&trace, entry);
	*all = !trace.unsound && !trace.leaves;
	vec_sort_by_key(&trace.returns);
	vec_each(address, &trace.returns)
		trace.failed |= !trace.unsound && !vec_push(returns, *address);
	return !trace.failed;
}

struct lead flow_lead(const struct flow *flow, uint64_t entry)
{
	scoped(trace_free) struct trace trace = { .flow = flow }, own = { .flow = flow };
	struct lead lead = { 0 };

	if (flow->architecture->lead)
		lead = flow->architecture->lead(image_loaded_at(flow->image, entry).bytes);
	sweep(&own, flow_function(flow, entry));
	if (lead.size) {
		follow(&trace, entry);
		vec_sort_by_key(&trace.targets);
		if (trace.unsound || trace.failed || own.dispatches ||
		    !any_between(&trace.instructions, entry + lead.size, entry + lead.size) ||
		    any_between(&trace.targets, entry + 1, entry + lead.size))
			lead = (struct lead){ 0 };
	}
	vec_each(target, &own.targets)
		lead.loops |= *target == entry;
	return lead;
}

bool flow_choices(const struct flow *flow, uint64_t resolver, u64_vec *choices)
{
	scoped(trace_free) struct trace trace = { .flow = flow };
	autovec u64_vec taken = { 0 };
	size_t before = choices->len;

	follow(&trace, resolver);
	if (trace.unsound || trace.leaves || trace.calls_through)
		return !trace.failed;
	vec_each(part, &trace.parts)
		trace.failed |=
			!flow->architecture->addresses_taken(flow_function(flow, *part), &taken);
	vec_sort_by_key(&taken);
	vec_each(address, &taken)
		if ((address == taken.at || *address != address[-1]) && *address &&
		    flow_function(flow, *address).address == *address)
			trace.failed |= !vec_push(choices, *address);
	/* A single one beside a call is the fallback for what that call seeks, as in the vDSO. */
	if (trace.calls && choices->len == before + 1)
		choices->len = before;
	return !trace.failed;
}

static bool grows_stack(const struct flow *flow, uint64_t address, const u64_vec *growers)
{
	struct section code = image_loaded_at(flow->image, address);
	struct instruction_shape is = { 0 };

	for (int i = 0; i < MAX_SPILLS && is.flow <= FLOW_PADDING; i++)
		is = flow_next(flow, &code);
	return is.flow == FLOW_CALL && any_between(growers, is.target, is.target);
}

uint64_t flow_past_stack_check(const struct flow *flow, uint64_t entry, const u64_vec *growers)
{
	struct section code = image_loaded_at(flow->image, entry);
	uint64_t past = entry;

	/* The check of a large frame has two branches. */
	for (int i = 0; i < MAX_STACK_CHECK; i++) {
		struct instruction_shape is = flow_next(flow, &code);

		if (is.flow <= FLOW_PADDING)
			continue;
		if (is.flow != FLOW_BRANCH || !grows_stack(flow, is.target, growers))
			break;
		past = entry + code.bytes.pos;
	}
	return past;
}
