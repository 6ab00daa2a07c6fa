/* The parts of Go's function table that tell of source files, lines and inlined calls. */
#pragma once

#include "binary/bounds.h"
#include "unwind/golang.h"

struct go_details {
	uint32_t files, lines, calls; /* for go_value_at() */
	uint32_t unit;
	uint32_t first_line; /* 0 before Go 1.20 */
	bool has_tree;
	/* From Go 1.18, where the inline tree is within the functions' data. Before, where the
	 * pointer to it is within the table. */
	uint64_t tree;
};

/* An entry of an inline tree. */
struct go_call {
	const char *name;
	uint32_t first_line;
	uint64_t site; /* an address that has the call's own line, in the caller's scope */
};

/* The index of the last function that starts at or before @address, or else 0. */
uint64_t go_index_of(const struct go_table *table, uint64_t address);
must_check bool go_details_of(const struct go_table *table, const struct go_function *function,
			      struct go_details *details);
/* What one of a function's tables, at @values, says for @address; -1 if nothing. */
int32_t go_value_at(const struct go_table *table, const struct go_function *function,
		    uint32_t values, uint64_t address);
/* Adds where that changes. */
void go_value_bounds(const struct go_table *table, const struct go_function *function,
		     uint32_t values, struct bounds *bounds);
/* NULL if there is no such file. */
const char *go_file_name(const struct go_table *table, const struct go_details *details,
			 int32_t number);
/* False if the entry cannot be one of @function's. */
must_check bool go_call_at(const struct go_table *table, const struct go_function *function,
			   struct cursor tree, uint32_t index, struct go_call *call);
