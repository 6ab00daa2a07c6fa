#include "unwind/golang.h"

#include "unwind/go_frames.h"

#define FLAG_SP_WRITE 2

bool go_table_open(struct go_table *table, struct cursor bytes)
{
	uint32_t magic = cursor_u32(&bytes);

	table->version = magic == 0xfffffff1 ? 20 :
			 magic == 0xfffffff0 ? 18 :
			 magic == 0xfffffffa ? 16 :
					       0;
	/* Two bytes of padding, the smallest instruction's size, a pointer's size. */
	if (!table->version || cursor_u16(&bytes))
		return false;
	table->quantum = cursor_u8(&bytes);
	if ((table->quantum != 1 && table->quantum != 4) || cursor_u8(&bytes) != 8)
		return false;
	table->count = cursor_u64(&bytes);
	cursor_u64(&bytes); /* the number of source files */
	table->text = table->version >= 18 ? cursor_u64(&bytes) : 0;
	table->names = cursor_at(&bytes, cursor_u64(&bytes));
	table->units = cursor_at(&bytes, cursor_u64(&bytes));
	table->files = cursor_at(&bytes, cursor_u64(&bytes));
	table->values = cursor_at(&bytes, cursor_u64(&bytes));
	table->functions = cursor_at(&bytes, cursor_u64(&bytes));
	return !bytes.overrun && table->count &&
	       table->count < cursor_left(&table->functions) / 8 && !table->names.overrun &&
	       !table->values.overrun;
}

static struct cursor skip(struct cursor cur, uint64_t len)
{
	cursor_bytes(&cur, len);
	return cur;
}

bool go_function_at(const struct go_table *table, uint64_t index, struct go_function *function)
{
	size_t width = table->version >= 18 ? 4 : 8;
	struct cursor pair = skip(table->functions, index * 2 * width), record, name;

	function->start = table->text + cursor_uint(&pair, width);
	record = skip(skip(table->functions, cursor_uint(&pair, width)), width);
	function->end = table->text + cursor_uint(&pair, width);
	name = skip(table->names, cursor_u32(&record));
	function->name = cursor_string(&name);
	cursor_bytes(&record, 8); /* args, deferreturn */
	function->sp_values = cursor_u32(&record);
	function->rest = record;
	/* pcfile, pcln, npcdata, cuOffset, from 1.20 startLine, and funcID */
	cursor_bytes(&record, table->version >= 20 ? 21 : 17);
	function->switches_stack = cursor_u8(&record) & FLAG_SP_WRITE;
	return !pair.overrun && !record.overrun && !name.overrun && function->start < function->end;
}

static bool is_runtime(const struct go_function *function, const char *const *names)
{
	if (!starts_with(function->name, "runtime."))
		return false;
	for (; *names; names++)
		if (!strcmp(function->name + strlen("runtime."), *names))
			return true;
	return false;
}

/* The table alternates zig-zag changes of the value with the lengths of code that they hold for. */
static void compile_frame_sizes(struct unwind_builder *builder, const struct go_table *table,
				const struct go_function *function)
{
	static const char *const by_signals[] = { "asyncPreempt", "sigpanic", NULL };
	static const char *const scheduler[] = { "goschedImpl", "preemptPark", "schedule", NULL };
	struct cursor cur = skip(table->values, function->sp_values);
	bool injected = is_runtime(function, by_signals);
	bool schedules = is_runtime(function, scheduler);
	uint64_t address = function->start;
	uint32_t size = UINT32_MAX;

	while (address < function->end) {
		uint32_t change = cursor_uleb(&cur);
		struct unwind_rule rule;

		if ((!change && address != function->start) || cur.overrun)
			break;
		size += -(change & 1) ^ change >> 1;
		rule = go_frame_rule(size, injected);
		if (schedules)
			rule.kind = RULE_SCHEDULER;
		builder_row(builder, address, &rule);
		address += cursor_uleb(&cur) * table->quantum;
	}
}

static void compile_function(struct unwind_builder *builder, const struct go_table *table,
			     const struct go_function *function)
{
	/* mcall starts afresh on the scheduler's stack and never returns. */
	static const char *const roots[] = { "goexit", "mstart", "rt0_go", "mcall", NULL };
	static const char *const trampolines[] = { "sigreturn", "sigreturn__sigaction", NULL };
	bool trampoline = is_runtime(function, trampolines);
	struct unwind_rule rule;

	if (!function->sp_values ||
	    !builder_begin(builder, function->start - trampoline, function->end))
		return;
	if (trampoline) {
		rule = (struct unwind_rule){ .kind = RULE_SIGNAL };
	} else if (is_runtime(function, roots)) {
		rule = (struct unwind_rule){ .kind = RULE_END };
	} else if (!strcmp(function->name, "runtime.morestack")) {
		rule = (struct unwind_rule){ .kind = RULE_GOROUTINE };
	} else if (function->switches_stack) {
		rule = go_switch_rule();
	} else {
		compile_frame_sizes(builder, table, function);
		return;
	}
	builder_row(builder, function->start - trampoline, &rule);
}

void go_compile(struct unwind_builder *builder, const struct go_table *table)
{
	struct go_function function;

	for (uint64_t i = 0; i < table->count; i++)
		if (go_function_at(table, i, &function))
			compile_function(builder, table, &function);
	builder_seal(builder);
}
