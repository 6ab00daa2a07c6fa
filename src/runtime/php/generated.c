#include "runtime/php/generated.h"

#include "base/sort.h"
#include "runtime/php/step.h"
#include "runtime/replayer.h"

/* The first row with the rule of the longest, which is that of the function's body. */
static const struct unwind_row *first_row_of_body(const struct unwind_builder *builder,
						  const struct unwind_function *function)
{
	const struct unwind_row *rows = builder->rows.at + function->first_row, *longest = rows;
	uint64_t most = 0;

	for (uint32_t i = 0; i < function->row_count; i++) {
		uint64_t end = i + 1 < function->row_count ? rows[i + 1].delta :
							     function->end - function->start;

		if (end - rows[i].delta > most) {
			most = end - rows[i].delta;
			longest = &rows[i];
		}
	}
	while (rows->rule != longest->rule)
		rows++;
	return rows;
}

void php_describe_loop(const struct runtime_binary *binary, struct file_range loop,
		       struct php_layout *layout)
{
	static const char *const callers[PHP_LOOP_CALLERS] = { "zend_execute", "zend_call_function",
							       "zend_generator_resume" };
	const struct unwind_builder *builder = binary->builder;
	const struct unwind_function *all = builder->functions.at;
	size_t count = count_up_to(all, builder->sealed, sizeof(*all), loop.start);
	const struct unwind_row *row;
	struct unwind_rule rule;
	int64_t offset;

	if (builder->failed || !count || all[count - 1].start != loop.start ||
	    !all[count - 1].row_count)
		return;
	row = first_row_of_body(builder, &all[count - 1]);
	memcpy(&rule, dict_key(&builder->rules, row->rule), sizeof(rule));
	offset = (int64_t)rule.offset + rule.at[TRACK_RA];
	if (rule.kind != RULE_OFFSET || rule.how[TRACK_RA] != SAVED_AT_CFA ||
	    offset != (uint16_t)offset)
		return;
	for (size_t i = 0; i < PHP_LOOP_CALLERS; i++)
		if (!binary->symbol(binary, callers[i], &layout->callers[i]))
			return;
	layout->loop = loop.start + row->delta;
	layout->loop_base = rule.reg;
	layout->loop_return = (uint16_t)offset;
}

bool php_attach(struct process_state *state, int memory)
{
	struct php_layout *layout = (void *)state->runtime.layout;

	(void)memory;
	layout->loop += layout->loop ? state->base : 0;
	for (size_t i = 0; i < PHP_LOOP_CALLERS; i++) {
		layout->callers[i].start += state->base;
		layout->callers[i].end += state->base;
	}
	return true;
}

STEP enum stop walk_map(struct walk *walk, __u64 address)
{
	struct replay *replay = (struct replay *)walk;

	return replay->map(replay, address, &walk->mapping);
}

enum stop php_replay_frame(struct replay *replay, const struct runtime_info *info)
{
	struct walk *walk = &replay->walk;
	uint64_t arguments = php_find_regex_caller(walk);

	if (arguments ? php_leave_regex(walk, arguments) :
			php_enter_loop(walk, (const void *)info->layout))
		return WALK_ON;
	return WALK_GENERATED;
}
