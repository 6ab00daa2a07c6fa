/* Reads a live process through its /proc/PID/mem. What cannot be read is 0, or empty. */
#pragma once

#include "base/dict.h"

/* All of it or nothing. */
static inline bool memory_read(int memory, void *to, size_t size, uint64_t address)
{
	return pread(memory, to, size, (off_t)address) == (ssize_t)size;
}

/* As much as there is, up to @size bytes, which are put at @to. */
static inline struct cursor memory_cursor(int memory, uint64_t address, void *to, size_t size)
{
	ssize_t got = pread(memory, to, size, (off_t)address);

	return cursor_over(to, MAX(got, 0));
}

static inline uint64_t memory_uint(int memory, uint64_t address, size_t size)
{
	uint64_t word;
	struct cursor bytes = memory_cursor(memory, address, &word, MIN(size, sizeof(word)));

	return cursor_uint(&bytes, size);
}

static inline uint64_t memory_u64(int memory, uint64_t address)
{
	return memory_uint(memory, address, 8);
}

/* It is cut to fit. */
static inline void memory_string(int memory, uint64_t address, char *text, size_t size)
{
	text[memory_cursor(memory, address, text, size - 1).size] = '\0';
}

/* For one reading, which asks for many small things that lie together and stay as they are. */
struct memory_cache {
	int memory;
	struct dict lines; /* all zeroes at first; the owner frees it */
	/*
	 * The runtime's own, for what it has worked out of this process. It lasts as long as the
	 * process's reader, but may be emptied between two readings.
	 */
	struct dict *kept;
};

/* As memory_cursor(). */
struct cursor memory_cached(struct memory_cache *cache, uint64_t address, void *to, size_t size);
