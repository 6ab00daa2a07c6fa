/*
 * A hash table that numbers its keys 0, 1, 2... in order of arrival, so that it serves both for
 * interning and as a map. Keys and values never move. All zeroes is an empty table; set
 * @value_size before the first key to keep that many bytes, zeroed at first, beside each.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

#define TABLE_NONE UINT32_MAX
#define TABLE_BATCH 32

struct table_entry {
	char *key;
	size_t len;
};

/* With the hash here, a search reads no entry but the one that it finds. */
struct table_slot {
	uint32_t hash, number; /* id + 1, or 0 */
};

struct table {
	size_t value_size;
	bool failed; /* an addition ran out of memory */
	VEC(struct table_entry) entries;
	struct table_slot *slots;
	size_t slot_count;
	VEC(char *) blocks;
	size_t block_used, block_size, block_bytes;
};

#define TABLE_OF(type) ((struct table){ .value_size = sizeof(type) })

/* The id of @key, added if it is new; TABLE_NONE when memory runs out. */
uint32_t table_add(struct table *table, const void *key, size_t len);
uint32_t table_find(const struct table *table, const void *key, size_t len);
/*
 * A search in a large table waits for memory three times. This fetches what the next searches, for
 * at most TABLE_BATCH @keys, will read, and lets their waits overlap.
 */
void table_warm(const struct table *table, const struct cursor *keys, size_t count);
void table_free(struct table *table);
/* About how much memory it holds. */
size_t table_bytes(const struct table *table);

typedef bool table_keep_fn(void *context, const void *key, void *value);
/*
 * Drops the keys that @keep refuses. It is asked once of each. The others move, and are numbered
 * anew. When memory runs out they are dropped too, and @failed is set.
 */
void table_retain(struct table *table, table_keep_fn *keep, void *context);

static inline uint32_t table_count(const struct table *table)
{
	return (uint32_t)table->entries.len;
}

/* Aligned to 8 bytes and followed by a NUL. */
static inline const void *table_key(const struct table *table, uint32_t id)
{
	return table->entries.at[id].key;
}

static inline size_t table_key_len(const struct table *table, uint32_t id)
{
	return table->entries.at[id].len;
}

/* NULL for TABLE_NONE. */
static inline void *table_value(const struct table *table, uint32_t id)
{
	return id == TABLE_NONE ? NULL : table->entries.at[id].key - roundup(table->value_size, 8);
}

/* The value of @key, added if it is new; NULL when memory runs out. */
static inline void *table_put(struct table *table, const void *key, size_t len)
{
	return table_value(table, table_add(table, key, len));
}

/* The value of @key, or NULL. */
static inline void *table_get(const struct table *table, const void *key, size_t len)
{
	return table_value(table, table_find(table, key, len));
}

/* In a TABLE_OF(uint64_t), adds @amount to the value of @key. Check @failed afterwards. */
static inline void table_tally(struct table *table, const void *key, size_t len, uint64_t amount)
{
	uint64_t *total = table_put(table, key, len);

	if (total)
		*total += amount;
}

static inline uint64_t table_total(const struct table *table, uint32_t id)
{
	return *(const uint64_t *)(table->entries.at[id].key - sizeof(uint64_t));
}
