#include "binary/fibers.h"

#include "binary/architecture.h"

#define GREENLET_SWITCH "_ZN8greenlet8Greenlet13g_switchstackEv"
#define MAX_SWITCH_BYTES 4096

static const struct {
	const char *prefix;
	uint8_t kind;
} known[] = {
	/* A fiber's first function returns to these. */
	{ "make_fcontext", RULE_FIBER },	   /* Boost.Context, and so Folly and PHP */
	{ "bthread_make_fcontext", RULE_FIBER },   /* bRPC */
	{ "aco_funcp_protector_asm", RULE_FIBER }, /* libaco */
	{ "_ZN8greenlet12UserGreenlet15inner_bootstrap", RULE_FIBER }, /* and so gevent */
	{ "g_initialstub", RULE_FIBER },			       /* greenlet before 2.0 */
	/* Under these greenlet overwrites the stack, and only later changes the Python frames. */
	{ GREENLET_SWITCH, RULE_UNSUPPORTED },
	{ "_ZN8greenlet8Greenlet21g_switchstack_success", RULE_UNSUPPORTED },
	{ "g_switchstack", RULE_UNSUPPORTED },
	{ "slp_switch", RULE_UNSUPPORTED },
};

void fibers_add_rules(struct unwind_builder *builder, const struct symbols *symbols)
{
	vec_each(candidate, &symbols->candidates) {
		const struct symbol *symbol = &candidate->symbol;

		for (size_t i = 0; i < COUNT_OF(known); i++)
			if (starts_with(symbol_name(symbols, symbol), known[i].prefix) &&
			    builder_begin(builder, symbol->start, symbol->start + symbol->size))
				builder_row(builder, symbol->start,
					    &(struct unwind_rule){ .kind = known[i].kind });
	}
	builder_seal(builder);
}

static const struct unwind_function *function_at(const struct unwind_builder *builder,
						 uint64_t start)
{
	const struct unwind_function *all = builder->functions.at;
	size_t count = count_up_to(all, builder->sealed, sizeof(*all), start);

	return count && all[count - 1].start == start ? &all[count - 1] : NULL;
}

static bool has_symbol(const struct symbols *symbols, uint64_t start)
{
	vec_each(candidate, &symbols->candidates)
		if (candidate->symbol.start == start)
			return true;
	return false;
}

/* It is the one function without a symbol that @caller calls, and takes that one's rule. */
static void mend_callee(struct unwind_builder *builder, const struct symbols *symbols,
			struct image *image, const struct unwind_function *caller)
{
	const struct architecture *architecture = architecture_of(ARCH_MACHINE);
	struct instruction_shape shape;

	for (uint64_t at = caller->start; at - caller->start < MAX_SWITCH_BYTES && at < caller->end;
	     at += shape.size) {
		const struct unwind_function *callee;

		shape = architecture->shape(image_loaded_at(image, at));
		callee = function_at(builder, shape.target);
		if (!callee || has_symbol(symbols, callee->start))
			continue;
		for (uint32_t i = 0; i < callee->row_count; i++)
			builder->rows.at[callee->first_row + i].rule =
				builder->rows.at[caller->first_row].rule;
	}
}

void fibers_mend_switch(struct unwind_builder *builder, const struct symbols *symbols,
			struct image *image)
{
	vec_each(candidate, &symbols->candidates) {
		const struct unwind_function *caller;

		if (strcmp(symbol_name(symbols, &candidate->symbol), GREENLET_SWITCH) != 0)
			continue;
		caller = function_at(builder, candidate->symbol.start);
		if (caller && caller->row_count)
			mend_callee(builder, symbols, image, caller);
		return;
	}
}
