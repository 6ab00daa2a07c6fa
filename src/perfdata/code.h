/* The binaries and the kernel that a perf.data has samples in, each loaded when it is needed. */
#pragma once

#include "perfdata/header.h"
#include "resolve/sites.h"

/* What a mapping's record says of its file. It is a table's key, so it has no padding. */
struct file_key {
	uint64_t inode, generation;
	char build_id[48];
	char path[PATH_MAX];
};

struct code {
	const struct perf_header *header;
	struct naming_options options; /* the user's, and perf's cache as a last folder */
	char cache[PATH_MAX];
	struct binaries binaries;
	struct dict files; /* struct file_key, cut after its path, to a struct code_file */
	struct dict paths; /* to how many different files were there */
	size_t unverified; /* files that were taken without a build id */
	uint32_t frames_seen;

	VEC(struct kernel_extent) extents;
	struct kernel_watch watch;
	struct kernel_symbols symbols;
	bool in_kernel; /* some frame is */
	char reloc[32], kernel_id[48], kallsyms[PATH_MAX + 128];
	uint64_t reloc_address; /* of that symbol, while recording */
	uint64_t clock_lag;	/* of perf's clock behind the monotonic one, modulo 2^64; or 0 */
};

/* It forks. Call code_free() in any case. */
struct error *code_init(struct code *code, const struct perf_header *header,
			const struct naming_options *options, warn_fn *warn);
void code_free(struct code *code);

/* A frame's file for a mapping of @key, or FILE_NONE when memory runs out. */
uint64_t code_add_file(struct code *code, const struct file_key *key);
/* The kernel's own mapping, or a module's. @offset is the reloc symbol's address. */
must_check bool code_add_kernel(struct code *code, const struct file_key *key, uint64_t start,
				uint64_t size, uint64_t offset);
must_check bool code_add_kernel_symbol(struct code *code, const char *name, uint64_t start,
				       uint32_t size);

/* Loads the file if that has not been tried. */
struct error *code_table(struct code *code, uint64_t file, struct unwind_table *table);
/* Starts to load what the new keys of @frames, a table of struct frame, are in. */
struct error *code_read_ahead(struct code *code, const struct dict *frames);
/* Loads all that they are in, and finds the kernel's symbols. */
struct error *code_prepare_names(struct code *code, const struct dict *frames,
				 struct kernel_source *kernel);
