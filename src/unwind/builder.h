/*
 * Gathers rules function by function and lays them out as a table (rule.h). Sources are added
 * best first, with builder_seal() after each: a later one fills only what the earlier left open.
 * Addresses are the ELF file's own.
 */
#pragma once

#include "abi/rule.h"
#include "base/buffer.h"
#include "base/dict.h"

struct segment {
	uint64_t address, offset, size;
};

typedef VEC(struct segment) segment_vec;

/* Bytes of a file, and the address at which they are loaded. */
struct section {
	struct cursor bytes;
	uint64_t address;
};

struct unwind_function {
	uint64_t start, end;
	uint32_t first_row, row_count;
};

struct unwind_row {
	uint32_t delta; /* from the function's start */
	uint32_t rule;
};

struct recent_rule {
	uint64_t halves[2];
	uint32_t number;
};

struct unwind_builder {
	const segment_vec *code; /* the executable segments; borrowed */
	struct dict rules;
	struct recent_rule recent[256];
	VEC(struct unwind_function) functions;
	size_t sealed; /* this many functions are sorted and disjoint */
	VEC(struct unwind_row) rows;
	bool bounds_only;    /* of functions: CFI gives them no rows */
	bool has_all_starts; /* infer_rules() is told of every function, and is to guess no more */
	bool failed;	     /* out of memory */
};

/* What precedes a table's words on their way to the pool. */
struct table_header {
	uint32_t rule_count, first_bucket, buckets, word_count;
};

/* Reads the header. False unless @table then has just the words that it announces. */
static inline bool table_header_read(struct cursor *table, struct table_header *header)
{
	cursor_read(table, header, sizeof(*header));
	return header->buckets && header->buckets <= header->word_count &&
	       cursor_left(table) == header->word_count * sizeof(uint32_t);
}

/* For a table whose words are in the pool from @cell on. */
static inline struct unwind_table table_placed(const struct table_header *header, uint32_t cell)
{
	return (struct unwind_table){ cell, 4 * (cell + header->rule_count), header->first_bucket,
				      header->buckets, TABLE_READY };
}

void builder_init(struct unwind_builder *builder, const segment_vec *code);
void builder_free(struct unwind_builder *builder);

/* Whether a sealed function has any of the addresses from @start up to @end. */
bool builder_covers(const struct unwind_builder *builder, uint64_t start, uint64_t end);
/* Begins a function. False if it is not in the code or is covered already: add no rows then. */
must_check bool builder_begin(struct unwind_builder *builder, uint64_t start, uint64_t end);
/* Takes the byte before @address from a function that ends there, so that another may have it. */
void builder_free_byte(struct unwind_builder *builder, uint64_t address);
/* @rule holds from @address on. Addresses must not go down; at the same one the last rule wins. */
void builder_row(struct unwind_builder *builder, uint64_t address, const struct unwind_rule *rule);
void builder_seal(struct unwind_builder *builder);
/* Appends a table_header and the words. False if memory or the format's range ran out. */
must_check bool builder_emit(const struct unwind_builder *builder, struct buffer *out);

/* The rule of a frame whose CFA is @offset above @reg, with the return address just below it. */
static inline struct unwind_rule plain_rule(enum reg reg, int32_t offset)
{
	return (struct unwind_rule){ .kind = RULE_OFFSET,
				     .reg = reg,
				     .offset = offset,
				     .how[TRACK_RA] = SAVED_AT_CFA,
				     .at[TRACK_RA] = -8 };
}

/* A register is saved at CFA + @offset. In a large frame the rule counts from the base. */
static inline void rule_save_at(struct unwind_rule *rule, enum tracked which, int64_t offset)
{
	bool near = offset == (int16_t)offset;
	int64_t at = near ? offset : (int64_t)((uint64_t)offset + (uint64_t)rule->offset);

	rule->how[which] = near ? SAVED_AT_CFA : at == (int16_t)at ? SAVED_AT_BASE : SAVED_LOST;
	rule->at[which] = (int16_t)(rule->how[which] == SAVED_LOST ? 0 : at);
}
