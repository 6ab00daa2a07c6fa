/* A builder's table, laid out and searched by the code that the kernel runs. */
#pragma once

#include "unit.h"
#include "unwind/builder.h"
#include "unwind/replay.h"

struct laid_table {
	struct replay replay;
	struct buffer bytes;
	const segment_vec *code;
};

static inline const union pool_cell *laid_cell(struct replay *replay, __u32 cell)
{
	const struct buffer *bytes = &((struct laid_table *)replay)->bytes;
	size_t at = sizeof(struct table_header) + (size_t)cell * sizeof(union pool_cell);

	return at + sizeof(union pool_cell) <= bytes->len ? (const void *)(bytes->at + at) : NULL;
}

static inline void lay_table(struct laid_table *table, const struct unwind_builder *builder)
{
	struct table_header header;

	*table = (struct laid_table){ .replay.cell = laid_cell, .code = builder->code };
	assert_true(builder_emit(builder, &table->bytes));
	buffer_add(&table->bytes, &(union pool_cell){ 0 }, sizeof(union pool_cell) - 1);
	memcpy(&header, table->bytes.at, sizeof(header));
	table->replay.walk.mapping.table =
		(struct unwind_table){ 0, 4 * header.rule_count, header.first_bucket,
				       header.buckets, TABLE_READY };
}

static inline struct unwind_rule laid_rule(struct laid_table *table, uint64_t address)
{
	const struct unwind_rule *rule = NULL;

	vec_each(segment, table->code)
		if (address - segment->address < segment->size)
			rule = replay_rule(&table->replay,
					   address - segment->address + segment->offset);
	return rule ? *rule : (struct unwind_rule){ 0 };
}

static inline void laid_free(struct laid_table *table)
{
	vec_free(&table->bytes);
}
