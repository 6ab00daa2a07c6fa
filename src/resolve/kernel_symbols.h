/* The functions in a file like /proc/kallsyms. The kernel takes 50 ms or more to print that. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/thread.h"

#define KALLSYMS "/proc/kallsyms"

struct kernel_symbol {
	uint64_t address;
	uint32_t name, owner; /* in @names; the owner is a module, "bpf", or "" */
};

/* All zeroes holds none, and has not been read. */
struct kernel_symbols {
	VEC(struct kernel_symbol) sorted;
	struct buffer names;
	struct cursor parked; /* the mapped file that has those two, or empty */
	uint64_t text_start, text_end, init_start, init_end;
	uint64_t extents_hash; /* for the caller: of what was loaded when these were read */
	bool read, reading;
	pthread_t thread;
};

/* Replaces the symbols by those in @file, which may be NULL. False if memory runs out. */
must_check bool kernel_symbols_read(struct kernel_symbols *symbols, FILE *file);
must_check bool kernel_symbols_open(struct kernel_symbols *symbols, const char *path);
/* Has a thread read the running kernel's, if one can be had. */
void kernel_symbols_read_ahead(struct kernel_symbols *symbols);
/* Waits for that thread. Call it before anything else. */
void kernel_symbols_wait(struct kernel_symbols *symbols);
/* Moves them from the heap to a file in @folder, if that can be had. */
void kernel_symbols_park(struct kernel_symbols *symbols, const char *folder);
void kernel_symbols_free(struct kernel_symbols *symbols);

/* The nearest at or below @address, or NULL. With @unowned, it is none of a module's. */
const struct kernel_symbol *kernel_symbols_find(const struct kernel_symbols *symbols,
						uint64_t address, bool unowned);
/* Whether @address is in the kernel's own code, which never changes. */
bool kernel_symbols_in_text(const struct kernel_symbols *symbols, uint64_t address);
/* The address of the symbol @name in the file @path, or 0. */
uint64_t kernel_symbol_address(const char *path, const char *name);
