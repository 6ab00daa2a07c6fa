/*
 * A hash table that numbers its keys 0, 1, 2... in order of arrival, so that it serves both for
 * interning and as a map. Keys and values never move. All zeroes is an empty one; set
 * @value_size before the first key to keep that many bytes, zeroed at first, beside each.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

#define DICT_NONE UINT32_MAX
#define DICT_BATCH 32

struct dict_entry {
	char *key;
	size_t len;
};

/* With the hash here, a search reads no entry but the one that it finds. */
struct dict_slot {
	uint32_t hash, number; /* id + 1, or 0 */
};

struct dict {
	size_t value_size;
	bool failed; /* an addition ran out of memory */
	VEC(struct dict_entry) entries;
	struct dict_slot *slots;
	size_t slot_count;
	VEC(char *) blocks;
	size_t block_used, block_size, block_bytes;
};

#define DICT_OF(type) ((struct dict){ .value_size = sizeof(type) })

/* The id of @key, added if it is new; DICT_NONE when memory runs out. */
uint32_t dict_add(struct dict *dict, const void *key, size_t len);
uint32_t dict_find(const struct dict *dict, const void *key, size_t len);
/*
 * A search in a large table waits for memory three times. This fetches what the next searches, for
 * at most DICT_BATCH @keys, will read, and lets their waits overlap.
 */
void dict_warm(const struct dict *dict, const struct cursor *keys, size_t count);
void dict_free(struct dict *dict);
/* About how much memory it holds. */
size_t dict_bytes(const struct dict *dict);

typedef bool dict_keep_fn(void *context, const void *key, void *value);
/*
 * Drops the keys that @keep refuses. It is asked once of each. The others move, and are numbered
 * anew. When memory runs out they are dropped too, and @failed is set.
 */
void dict_retain(struct dict *dict, dict_keep_fn *keep, void *context);

static inline uint32_t dict_count(const struct dict *dict)
{
	return (uint32_t)dict->entries.len;
}

/* Aligned to 8 bytes and followed by a NUL. */
static inline const void *dict_key(const struct dict *dict, uint32_t id)
{
	return dict->entries.at[id].key;
}

static inline size_t dict_key_len(const struct dict *dict, uint32_t id)
{
	return dict->entries.at[id].len;
}

/* NULL for DICT_NONE. */
static inline void *dict_value(const struct dict *dict, uint32_t id)
{
	return id == DICT_NONE ? NULL : dict->entries.at[id].key - roundup(dict->value_size, 8);
}

/* The value of @key, added if it is new; NULL when memory runs out. */
static inline void *dict_put(struct dict *dict, const void *key, size_t len)
{
	return dict_value(dict, dict_add(dict, key, len));
}

/* The value of @key, or NULL. */
static inline void *dict_get(const struct dict *dict, const void *key, size_t len)
{
	return dict_value(dict, dict_find(dict, key, len));
}

/* In a DICT_OF(uint64_t), adds @amount to the value of @key. Check @failed afterwards. */
static inline void dict_tally(struct dict *dict, const void *key, size_t len, uint64_t amount)
{
	uint64_t *total = dict_put(dict, key, len);

	if (total)
		*total += amount;
}

static inline uint64_t dict_total(const struct dict *dict, uint32_t id)
{
	return *(const uint64_t *)(dict->entries.at[id].key - sizeof(uint64_t));
}
