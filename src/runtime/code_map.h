/* One process's generated code over time: which name an address had at a moment. */
#pragma once

#include "base/buffer.h"
#include "base/dict.h"

#define MAX_CODE_ENTRIES (1U << 20) /* of one process */
#define MAX_CODE_FRAMES 64

/* Some code, which its frames follow. Code that has moved has none, but has its old place. */
struct code_entry {
	uint64_t start, size;
	uint64_t time; /* on the process's monotonic clock, or 0 */
	uint64_t moved_from;
};

/* A function, which the next one has inlined. @file may be "", and the lines 0. */
struct code_frame {
	const char *name, *file;
	uint32_t first_line, line;
};

void code_entry_write(struct buffer *entries, const struct code_entry *entry,
		      const struct code_frame *frames, size_t count);
void code_frame_write(struct buffer *frames, const struct code_frame *frame);
struct code_frame code_frame_read(struct cursor *frames);

/* On the monotonic clock. A perf map has no times, so only the readings around it bound them. */
struct time_span {
	uint64_t earliest, latest;
};

struct named_code {
	uint64_t start, end;
	uint64_t reach; /* the greatest end so far, once they are sorted */
	struct time_span written;
	uint32_t order, name;
};

/* All zeroes is an empty one. */
struct code_map {
	VEC(struct named_code) codes;
	struct dict names;  /* the frames of an entry */
	struct dict newest; /* a start to the struct named_code that was last put there */
	size_t sorted, pruned;
	uint32_t added;
	uint64_t clock_shift; /* from the clock of the entries' times to ours */
};

/*
 * Adds what code_entry_write() wrote. With @repeats, entries that it has already are passed over.
 * False when memory runs out.
 */
must_check bool code_map_add(struct code_map *map, struct cursor entries, struct time_span written,
			     bool repeats);
/* Its frames; none if it has no name, or if the code was being replaced about then. */
struct cursor code_map_find(struct code_map *map, uint64_t address, struct time_span sampled);
/* Drops code that had been replaced before @time, if there may be much of it. */
must_check bool code_map_prune(struct code_map *map, uint64_t time);
size_t code_map_bytes(const struct code_map *map);
void code_map_free(struct code_map *map);
