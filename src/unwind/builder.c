#include "unwind/builder.h"

#define MAX_BUCKETS (1U << 22) /* 4 GiB of code */

void builder_init(struct unwind_builder *builder, const segment_vec *code)
{
	const struct unwind_rule none = { 0 };

	*builder = (struct unwind_builder){ .code = code };
	builder->failed = dict_add(&builder->rules, &none, sizeof(none)) == DICT_NONE;
}

void builder_free(struct unwind_builder *builder)
{
	dict_free(&builder->rules);
	vec_free(&builder->functions);
	vec_free(&builder->rows);
}

static const struct segment *segment_of(const struct unwind_builder *builder, uint64_t address)
{
	vec_each(segment, builder->code)
		if (address - segment->address < segment->size)
			return segment;
	return NULL;
}

bool builder_covers(const struct unwind_builder *builder, uint64_t start, uint64_t end)
{
	const struct unwind_function *functions = builder->functions.at;
	size_t before = count_up_to(functions, builder->sealed, sizeof(*functions), end - 1);

	return before && functions[before - 1].end > start;
}

void builder_free_byte(struct unwind_builder *builder, uint64_t address)
{
	struct unwind_function *functions = builder->functions.at;
	size_t before = count_up_to(functions, builder->sealed, sizeof(*functions), address - 2);

	if (before && functions[before - 1].end == address)
		functions[before - 1].end--;
}

bool builder_begin(struct unwind_builder *builder, uint64_t start, uint64_t end)
{
	const struct segment *segment = segment_of(builder, start);

	/* Linkers move what they discard to address 0. */
	if (builder->failed || !start || !segment || end <= start || end - start > UINT32_MAX)
		return false;
	end = MIN(end, segment->address + segment->size);
	if (builder_covers(builder, start, end))
		return false;
	builder->failed = builder->rows.len >= UINT32_MAX / 2 ||
			  !vec_push(&builder->functions,
				    (struct unwind_function){ start, end, builder->rows.len, 0 });
	return !builder->failed;
}

/* Nearly every row repeats a recent rule, and this is far cheaper than the hash table. */
static uint32_t rule_number(struct unwind_builder *builder, const struct unwind_rule *rule)
{
	uint64_t halves[2];
	struct recent_rule *recent;
	uint32_t saves;

	/* The offset was just stored. Volatile keeps out a wider load, which would stall. */
	memcpy(&saves, rule->at, sizeof(saves));
	halves[0] = (uint64_t)saves << 32 | *(const volatile uint32_t *)&rule->offset;
	memcpy(&halves[1], (const char *)rule + sizeof(*halves), sizeof(*halves));
	recent = &builder->recent[((halves[0] + 31 * halves[1]) * 0x9e3779b97f4a7c15ULL) >> 56];
	if (recent->halves[0] != halves[0] || recent->halves[1] != halves[1])
		*recent = (struct recent_rule){ { halves[0], halves[1] },
						dict_add(&builder->rules, rule, sizeof(*rule)) };
	return recent->number;
}

void builder_row(struct unwind_builder *builder, uint64_t address, const struct unwind_rule *rule)
{
	struct unwind_function *function = vec_last(&builder->functions);
	struct unwind_row row = { .delta = address - function->start };

	if (address < function->start || address >= function->end)
		return;
	if (function->row_count && vec_last(&builder->rows)->delta >= row.delta) {
		row.delta = vec_last(&builder->rows)->delta;
		builder->rows.len--;
		function->row_count--;
	}
	row.rule = rule_number(builder, rule);
	if (function->row_count && vec_last(&builder->rows)->rule == row.rule)
		return;
	if (row.rule <= ROW_RULE_MASK && vec_push(&builder->rows, row))
		function->row_count++;
	else
		builder->failed = true;
}

void builder_seal(struct unwind_builder *builder)
{
	struct unwind_function *functions = builder->functions.at;
	size_t kept = 0;

	if (builder->sealed == builder->functions.len)
		return;
	vec_sort_by_key(&builder->functions);
	vec_each(function, &builder->functions) {
		if (kept && functions[kept - 1].start == function->start)
			continue;
		if (kept)
			functions[kept - 1].end = MIN(functions[kept - 1].end, function->start);
		functions[kept++] = *function;
	}
	builder->sealed = builder->functions.len = kept;
}

struct layout {
	u32_vec index, rows;
	uint64_t first_bucket, last_offset;
	bool failed;
};

static void lay_row(struct layout *layout, uint64_t offset, uint32_t rule)
{
	uint64_t bucket = offset >> BUCKET_BITS;

	if (!layout->index.len)
		layout->first_bucket = bucket;
	else if (offset < layout->last_offset) /* segments out of order in the file */
		return;
	else if (offset == layout->last_offset && layout->rows.len > *vec_last(&layout->index))
		layout->rows.len--;
	layout->last_offset = offset;
	layout->failed |= bucket > UINT32_MAX || bucket - layout->first_bucket >= MAX_BUCKETS;
	while (!layout->failed && layout->index.len <= bucket - layout->first_bucket)
		layout->failed = !vec_push(&layout->index, layout->rows.len);
	if ((*vec_last(&layout->rows) & ROW_RULE_MASK) != rule)
		layout->failed |=
			!vec_push(&layout->rows, (uint32_t)offset << ROW_RULE_BITS | rule);
}

static void lay_function(struct layout *layout, const struct unwind_builder *builder,
			 const struct unwind_function *function)
{
	const struct segment *segment = segment_of(builder, function->start);
	uint64_t offset = function->start - segment->address + segment->offset;
	uint64_t size = function->end - function->start;

	for (uint32_t i = 0; i < function->row_count && !layout->failed; i++) {
		const struct unwind_row *row = &builder->rows.at[function->first_row + i];

		if (row->delta < size)
			lay_row(layout, offset + row->delta, row->rule);
	}
	if (!layout->failed)
		lay_row(layout, offset + size, RULE_NONE);
}

bool builder_emit(const struct unwind_builder *builder, struct buffer *out)
{
	struct table_header header = { .rule_count = dict_count(&builder->rules) };
	struct layout layout = { .failed = builder->failed };

	layout.failed |= !vec_push(&layout.rows, RULE_NONE);
	for (size_t i = 0; i < builder->sealed && !layout.failed; i++)
		lay_function(&layout, builder, &builder->functions.at[i]);
	header.first_bucket = layout.first_bucket;
	header.buckets = layout.index.len;
	layout.failed |= !vec_push(&layout.index, layout.rows.len);
	if (!layout.failed) {
		vec_each(entry, &layout.index)
			*entry += layout.index.len;
		header.word_count = 4 * header.rule_count + layout.index.len + layout.rows.len;
		buffer_add(out, &header, sizeof(header));
		for (uint32_t id = 0; id < header.rule_count; id++)
			buffer_add(out, dict_key(&builder->rules, id), sizeof(struct unwind_rule));
		buffer_add(out, layout.index.at, layout.index.len * sizeof(uint32_t));
		buffer_add(out, layout.rows.at, layout.rows.len * sizeof(uint32_t));
	}
	vec_free(&layout.index);
	vec_free(&layout.rows);
	return !layout.failed && !out->failed;
}
