/* What each row of abi/runtimes.h provides in userspace. Its walker is in bpf/runtimes/. */
#pragma once

#include "abi/abi.h"
#include "base/buffer.h"

/* A binary, as far as recognising a runtime needs it. Addresses are the ELF file's own. */
struct runtime_binary {
	/* False unless it defines @name. */
	bool (*symbol)(const struct runtime_binary *binary, const char *name,
		       struct file_range *addresses);
	/* From @address to the end of its segment. */
	struct cursor (*bytes)(const struct runtime_binary *binary, uint64_t address);
	/* The file offsets of a function, and of the part that the compiler has split off as cold.
	 */
	void (*parts)(const struct runtime_binary *binary, struct file_range function,
		      struct file_range parts[2]);
};

struct runtime {
	const char *name, *versions; /* for the warning that a version is not walkable */
	/* Runs in the parser. Fills in what is not common to all runtimes. */
	bool (*recognise)(const struct runtime_binary *binary, struct runtime_info *info);
	/* The line of the instruction at @offset, or 0. The arguments are a function_record's. */
	uint32_t (*line)(uint32_t format, struct cursor lines, uint32_t first_line,
			 uint64_t offset);
	/* Whether a native function of its binary only runs code or passes calls on. */
	bool (*is_plumbing)(const char *function);
	/* The same for an interpreted function. */
	bool (*is_shim)(const char *function, const char *file);
};

#define RUNTIME_DECLARATION(NAME, name) extern const struct runtime name##_runtime;
RUNTIMES(RUNTIME_DECLARATION)

/* NULL for RUNTIME_NONE, and for any number that is no kind. */
const struct runtime *runtime_of(uint32_t kind);
/* Leaves @info->kind at RUNTIME_NONE if it is no runtime's. */
void runtime_recognise(const struct runtime_binary *binary, struct runtime_info *info);

/* A struct function_record, read. */
struct interpreted_function {
	const struct runtime *runtime;
	struct buffer name, file; /* UTF-8 */
	uint32_t format, first_line;
	struct cursor lines; /* borrowed from the record */
};

/* False if it makes no sense. It may be called again on one @function. */
must_check bool function_read(struct interpreted_function *function, struct cursor record);
void function_free(struct interpreted_function *function);
