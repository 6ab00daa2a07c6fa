/* One process's generated code over time: which name an address had at a moment. */
#pragma once

#include "base/dict.h"
#include "runtime/jit/jit_file.h"

/* On the monotonic clock. A perf map has no times, so only the readings around it bound them. */
struct time_span {
	uint64_t earliest, latest;
};

struct jit_code {
	uint64_t start, end;
	uint64_t reach; /* the greatest end so far, once they are sorted */
	struct time_span written;
	uint32_t order, name;
};

/* All zeroes is an empty one. */
struct jit_map {
	VEC(struct jit_code) codes;
	struct dict names;
	struct dict newest; /* a start to the struct jit_code that was last put there */
	size_t sorted, pruned;
	uint32_t added;
	uint64_t clock_shift; /* from the clock of the entries' times to ours */
};

/*
 * Adds what jit_file_read() gave. With @repeats, entries that it has already are passed over.
 * False when memory runs out.
 */
must_check bool jit_map_add(struct jit_map *map, struct cursor entries, struct time_span written,
			    bool repeats);
/* An id in @names; DICT_NONE if there is none, or if the code was being replaced about then. */
uint32_t jit_map_find(struct jit_map *map, uint64_t address, struct time_span sampled);
/* Drops code that had been replaced before @time, if there may be much of it. */
must_check bool jit_map_prune(struct jit_map *map, uint64_t time);
size_t jit_map_bytes(const struct jit_map *map);
void jit_map_free(struct jit_map *map);
