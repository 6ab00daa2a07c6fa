/* Names that the main process reads itself: an interpreted function's, and the kernel's. */
#include "fuzz.h"
#include "resolve/kernel_symbols.h"
#include "resolve/system_map.h"
#include "runtime/runtime.h"

/* The input: u64 offset of an instruction, struct function_record. */
void fuzz_function(struct cursor input)
{
	scoped(function_free) struct interpreted_function function = { 0 };
	uint64_t offset = cursor_u64(&input);

	if (!function_read(&function, cursor_slice(&input, cursor_left(&input))))
		return;
	assert(strlen(function.name.at) == function.name.len);
	if (!function.runtime->line) /* it is no interpreter */
		return;
	function.runtime->line(function.format, function.lines, function.first_line, offset);
	if (function.runtime->is_shim)
		function.runtime->is_shim(function.name.at, buffer_string(&function.file));
	function.runtime->is_plumbing(function.name.at);
}

static void look_up_each(const char *path)
{
	scoped(kernel_symbols_free) struct kernel_symbols symbols = { 0 };

	if (!kernel_symbols_open(&symbols, path))
		abort();
	vec_each(symbol, &symbols.sorted) {
		assert(kernel_symbols_find(&symbols, symbol->address, false) == symbol);
		assert(strlen(symbols.names.at + symbol->name) < symbols.names.len);
		assert(strlen(symbols.names.at + symbol->owner) < symbols.names.len);
	}
}

void fuzz_kallsyms(struct cursor input)
{
	const struct kernel_relocs relocs = { .text = 0xffffffff81001000 };
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input), moved = { .fd = -1 };

	look_up_each(file.path);
	kernel_symbol_address(file.path, "_stext");
	if (fuzz_failed(system_map_open(file.path, &relocs, false, &moved.fd)))
		return;
	snprintf(moved.path, sizeof(moved.path), "/proc/self/fd/%d", moved.fd);
	look_up_each(moved.path);
}
