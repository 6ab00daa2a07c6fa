/* Go's function table, .gopclntab, which even a stripped Go program keeps. Go 1.16 and later. */
#pragma once

#include "unwind/builder.h"

struct go_table {
	struct cursor names, units, files, values, functions;
	uint64_t count, text;
	uint64_t address;     /* its own, if its finder has set that */
	unsigned int quantum; /* the size of the smallest instruction */
	unsigned int version; /* the minor version of Go that introduced the layout */
};

struct go_function {
	const char *name;
	uint64_t start, end;
	uint32_t sp_values; /* where its stack pointer offsets are, or 0 */
	struct cursor rest; /* of its record, after that */
	bool switches_stack;
};

/* False unless @bytes begin with a table. @text is 0 if the table leaves that to the module. */
must_check bool go_table_open(struct go_table *table, struct cursor bytes);
must_check bool go_function_at(const struct go_table *table, uint64_t index,
			       struct go_function *function);
void go_compile(struct unwind_builder *builder, const struct go_table *table);
