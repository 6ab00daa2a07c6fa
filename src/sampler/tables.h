/* The pool of unwind tables, which the kernel side and userspace both read. */
#pragma once

#include "base/cursor.h"
#include "base/table.h"
#include "sampler/program.h"

struct tables {
	const struct program *program;
	warn_fn *warn;
	union pool_cell *chunks[POOL_CHUNKS];
	uint32_t chunk_count, cells_used;
	int first_chunk;
	struct table by_file;	 /* file id to struct unwind_table */
	struct table by_content; /* a table's hash to the same */
	bool warned;
};

/* Call tables_free() in any case. */
struct error *tables_init(struct tables *tables, const struct program *program, warn_fn *warn);
void tables_free(struct tables *tables);

/* @table is as struct binary_listener has it. Equal tables are stored once. */
struct error *tables_install(struct tables *tables, uint64_t file, enum file_state state,
			     struct cursor table);
/* One in the state FILE_PENDING if there is none yet. */
struct unwind_table tables_find(const struct tables *tables, uint64_t file);
/* NULL outside the pool. */
const union pool_cell *tables_cell(const struct tables *tables, uint32_t cell);
/* Returns once every BPF program that was running at the call has ended. */
struct error *tables_wait_for_programs(const struct tables *tables);
