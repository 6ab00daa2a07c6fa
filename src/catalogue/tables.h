/* The pool of unwind tables, which the kernel side and userspace both read. */
#pragma once

#include "base/cursor.h"
#include "base/dict.h"
#include "program/program.h"

struct cells {
	uint64_t first, count;
};

struct tables {
	const struct program *program; /* NULL if only userspace walks */
	union pool_cell *chunks[POOL_CHUNKS];
	uint32_t chunk_count, max_chunks;
	VEC(struct cells) holes; /* in order, and never adjacent */
	int first_chunk;
	struct dict by_content; /* a table's hash to struct stored */
};

/* Call tables_free() in any case. */
struct error *tables_init(struct tables *tables, const struct program *program, uint64_t max_bytes);
void tables_free(struct tables *tables);

/*
 * Stores a struct table_header and its words, unless an equal table is there, and sets @placed and
 * the @key for tables_release(). What is no table leaves both as they are.
 */
struct error *tables_store(struct tables *tables, struct cursor table, struct unwind_table *placed,
			   uint64_t *key);
/* No walk may be using it any more. False when memory runs out. */
must_check bool tables_release(struct tables *tables, uint64_t key);
/* Forgets those that have no users left. False when memory runs out. */
must_check bool tables_sweep(struct tables *tables);
bool tables_have_room(const struct tables *tables, uint64_t bytes);
uint64_t tables_bytes(const struct tables *tables);
/* NULL outside the pool. */
const union pool_cell *tables_cell(const struct tables *tables, uint32_t cell);
/* Returns once every BPF program that was running at the call has ended. */
struct error *tables_wait_for_programs(const struct tables *tables);
