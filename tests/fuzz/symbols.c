/* What the parser makes of a mangled name, and of Go's tables of lines. */
#include "binary/go_lines.h"
#include "binary/mangled.h"
#include "fuzz.h"

void fuzz_mangled(struct cursor input)
{
	autofree char *symbol = strndup((const char *)input.data, input.size);
	autovec struct buffer name = { 0 };

	assert(symbol);
	if (demangle_itanium(&name, symbol) || demangle_rust_v0(&name, symbol) ||
	    demangle_rust_legacy(&name, symbol))
		assert(strlen(buffer_string(&name)) == name.len);
}

/* The input is that of fuzz_gopclntab(). The table's values stand in for the inline trees. */
void fuzz_go_lines(struct cursor input)
{
	struct go_function function;
	struct go_details details;
	struct go_table table;
	struct go_call call;

	cursor_u64(&input);
	if (!go_table_open(&table, cursor_slice(&input, cursor_left(&input))))
		return;
	for (uint64_t i = 0; i < MIN(table.count, 256); i++) {
		const char *file;

		if (!go_function_at(&table, i, &function) ||
		    !go_details_of(&table, &function, &details))
			continue;
		assert(go_index_of(&table, function.start) < table.count);
		file = go_file_name(
			&table, &details,
			go_value_at(&table, &function, details.files, function.end - 1));
		assert(!file || strlen(file) < input.size);
		if (go_call_at(&table, &function, table.values, i, &call))
			assert(strlen(call.name) < input.size && call.site < function.end);
	}
}
