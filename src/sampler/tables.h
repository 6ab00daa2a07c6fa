/* The pool of unwind tables, which the kernel side and userspace both read. */
#pragma once

#include "base/cursor.h"
#include "base/dict.h"
#include "sampler/program.h"

struct cells {
	uint64_t first, count;
};

struct tables {
	const struct program *program;
	warn_fn *warn;
	union pool_cell *chunks[POOL_CHUNKS];
	uint32_t chunk_count, max_chunks;
	VEC(struct cells) holes; /* in order, and never adjacent */
	int first_chunk;
	struct dict by_file;	/* file id to struct placed */
	struct dict by_content; /* a table's hash to struct stored */
	bool warned;
	bool crowded; /* something has not fitted */
};

/* Call tables_free() in any case. */
struct error *tables_init(struct tables *tables, const struct program *program, uint64_t max_bytes,
			  warn_fn *warn);
void tables_free(struct tables *tables);

/* @table is as struct binary_listener has it. Equal tables are stored once. @fitted is false if
 * there was no room. */
struct error *tables_install(struct tables *tables, uint64_t file, enum table_state state,
			     struct cursor table, const struct runtime_info *runtime, bool *fitted);
/* Tells the kernel side of an installed file again. With @wanted it announces the next sight. */
struct error *tables_publish(struct tables *tables, uint64_t file, bool wanted);
/* Makes the kernel side forget the file. Its table stays, for the walks that are under way. */
void tables_withdraw(struct tables *tables, uint64_t file);
/* Frees the tables of the files that @keep refuses. No walk may be using them any more. */
struct error *tables_sweep(struct tables *tables, bool (*keep)(void *context, uint64_t file),
			   void *context);
bool tables_have_room(const struct tables *tables, uint64_t bytes);
uint64_t tables_bytes(const struct tables *tables);
/* One in the state TABLE_PENDING if there is none yet. */
struct unwind_table tables_find(const struct tables *tables, uint64_t file);
/* NULL outside the pool. */
const union pool_cell *tables_cell(const struct tables *tables, uint32_t cell);
/* Returns once every BPF program that was running at the call has ended. */
struct error *tables_wait_for_programs(const struct tables *tables);
