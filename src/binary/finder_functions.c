/* The functions of a binary, from its symbols, its debug file's and Go's table. */
#include "binary/finder.h"
#include "binary/go_image.h"
#include "binary/symbols.h"
#include "unwind/cfi.h"

#define MAX_WRAPPER 1024

static void visit_symbols(struct finder *finder, symbol_fn *visit)
{
	symbols_visit(&finder->binary, visit, finder);
	if (finder->debug.image.elf)
		symbols_visit(&finder->debug.image, visit, finder);
}

static void seek_go(struct finder *finder)
{
	struct unwind_builder *functions = &finder->flow.functions;
	struct go_function function;
	struct go_table table;

	if (!go_find_table(&finder->binary, &table))
		return;
	finder->growers.len = 0;
	for (uint64_t i = 0; i < table.count; i++) {
		if (!go_function_at(&table, i, &function) || !function.sp_values)
			continue;
		if (starts_with(function.name, "runtime.morestack"))
			finder->failed |= !vec_push(&finder->growers, function.start);
		finder_add(finder,
			   (struct finding){ .address = function.start,
					     .match = matcher_name(&finder->matcher, function.name),
					     .go = true });
		(void)!builder_begin(functions, function.start, function.end);
	}
	builder_seal(functions);
	vec_sort_by_key(&finder->growers);
}

/* A label may stand before data. Go's own table has been read, and has better names. */
static void seek_symbol(void *context, struct candidate candidate, struct cursor bytes)
{
	struct finder *finder = context;
	uint64_t start = candidate.symbol.start;
	const char *name = cursor_string(&bytes), *version = "";

	if (candidate.rank == RANK_LABEL ||
	    builder_covers(&finder->flow.functions, start, start + 1))
		return;
	if (finder->flow.go && (starts_with(name, "go:") || !candidate.symbol.size))
		return;
	if (candidate.indirect)
		finder->failed |= !vec_push(&finder->resolvers, start);
	if (starts_with(name, "__GI_"))
		name += strlen("__GI_");
	if (finder->matcher.with_version)
		version = symbols_version(&finder->binary, candidate.version);
	finder_add(finder,
		   (struct finding){ .address = start,
				     .match = matcher_symbol(&finder->matcher, name, version),
				     .indirect = candidate.indirect });
}

void finder_seek_functions(struct finder *finder)
{
	seek_go(finder);
	visit_symbols(finder, seek_symbol);
}

static void add_bounds(void *context, struct candidate candidate,
		       __attribute__((unused)) struct cursor name)
{
	struct finder *finder = context;
	struct symbol symbol = candidate.symbol;

	if (candidate.rank != RANK_LABEL)
		(void)!builder_begin(&finder->flow.functions, symbol.start,
				     symbol.start + symbol.size);
}

/* CFI has the bounds of the functions that a stripped file has no symbols for. */
static void find_bounds(struct finder *finder)
{
	struct unwind_builder *functions = &finder->flow.functions;

	functions->bounds_only = finder->binary.header.e_machine != ARCH_MACHINE;
	cfi_compile(functions, image_eh_frame(&finder->binary), CFI_EH_FRAME);
	visit_symbols(finder, add_bounds);
	builder_seal(functions);
}

static void add_choices(struct finder *finder, struct finding function)
{
	autovec u64_vec choices = { 0 };

	finder->failed |= !flow_choices(&finder->flow, function.address, &choices);
	if (!choices.len && function.match.literally)
		finder->undecided = function.name;
	function.indirect = false;
	function.chosen = true;
	vec_each(choice, &choices) {
		function.address = *choice;
		finder->failed |= !vec_push(&finder->found, function);
	}
}

/* Go adapts a call to another ABI, or to generic code, in a function of the same name. */
static bool wraps_another(const struct finder *finder, const struct finding *function)
{
	struct section code = flow_function(&finder->flow, function->address);
	const char *name = finder_name(finder, function->name);
	size_t len = name_stem(name);

	while (code.bytes.size <= MAX_WRAPPER && cursor_left(&code.bytes)) {
		uint64_t target = flow_next(&finder->flow, &code).target;
		size_t count = vec_count_up_to(&finder->found, target);
		const struct finding *callee = count ? &finder->found.at[count - 1] : function;
		const char *other = finder_name(finder, callee->name);

		if (callee->address == target && target != function->address &&
		    name_stem(other) == len && !strncmp(name, other, len))
			return true;
	}
	return false;
}

static void place_go(struct finder *finder)
{
	vec_sort_by_key(&finder->found);
	vec_each(function, &finder->found)
		if (function->go && wraps_another(finder, function))
			function->match = (struct match){ 0 };
	vec_each(function, &finder->found)
		if (function->go)
			function->address = flow_past_stack_check(&finder->flow, function->address,
								  &finder->growers);
}

void finder_place_functions(struct finder *finder)
{
	size_t count = finder->found.len;
	bool indirect = false;

	vec_each(function, &finder->found)
		indirect |= function->indirect;
	if (indirect || (finder->asked & ASK_RETURNS))
		find_bounds(finder);
	for (size_t i = 0; i < count; i++)
		if (finder->found.at[i].indirect)
			add_choices(finder, finder->found.at[i]);
	/* A resolver may have a plain symbol too. */
	vec_sort_by_key(&finder->resolvers);
	vec_each(function, &finder->found)
		if (any_between(&finder->resolvers, function->address, function->address))
			function->match = (struct match){ 0 };
	if (finder->flow.go)
		place_go(finder);
}
