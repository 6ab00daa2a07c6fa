/* The code that comes and goes in a running kernel: modules and BPF programs. */
#pragma once

#include "base/dict.h"

struct kernel_extent {
	uint64_t start;
	uint32_t size;
	uint32_t load;	/* tells it from other code of that name and place; 0 if unknown */
	char owner[64]; /* the module, or "bpf" */
	char name[96];	/* as kallsyms has a BPF function; "" for a module */
};

/* All zeroes is a watch that has seen nothing. */
struct kernel_watch {
	struct dict extents;  /* struct kernel_extent to the look that last saw it */
	struct dict programs; /* BPF program id to a struct program_extents */
	uint64_t looks;
};

/* Notes what is loaded now. What cannot be read is left out. False if memory runs out. */
must_check bool kernel_watch_look(struct kernel_watch *watch);
/* Adds what a recording tells of. Do not mix it with kernel_watch_look(). */
must_check bool kernel_watch_add(struct kernel_watch *watch, const struct kernel_extent *extent,
				 bool live);
/* Whether extent @id was there at the last look. */
bool kernel_watch_live(const struct kernel_watch *watch, uint32_t id);
void kernel_watch_free(struct kernel_watch *watch);
