#include "base/dict.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define LEAST_COLD_SLOTS 4096

/* The slot that holds @key, or the empty one where it belongs. */
static struct dict_slot *probe(const struct dict *dict, const void *key, size_t len, uint32_t hash)
{
	for (size_t i = hash;; i++) {
		struct dict_slot *slot = &dict->slots[i & (dict->slot_count - 1)];
		const struct dict_entry *entry;

		if (!slot->number)
			return slot;
		if (slot->hash != hash)
			continue;
		entry = &dict->entries.at[slot->number - 1];
		if (entry->len == len && (!len || !memcmp(entry->key, key, len)))
			return slot;
	}
}

/* Seeded by a randomised address, so that crafted names cannot be made to collide. */
static uint32_t hash_key(const void *key, size_t len)
{
	static const char seed;

	return (uint32_t)XXH3_64bits_withSeed(key, len, (uintptr_t)&seed);
}

static bool grow_slots(struct dict *dict)
{
	size_t count = MAX(dict->slot_count * 2, 16);
	struct dict_slot *slots = reallocarray(NULL, count, sizeof(*slots));

	if (!slots)
		return false;
	/* calloc's pages would fault twice: when they are read, and again when written. */
	explicit_bzero(slots, count * sizeof(*slots));
	for (const struct dict_slot *old = dict->slots; old && old < dict->slots + dict->slot_count;
	     old++) {
		size_t i = old->hash;

		if (!old->number)
			continue;
		while (slots[i & (count - 1)].number)
			i++;
		slots[i & (count - 1)] = *old;
	}
	free(dict->slots);
	dict->slots = slots;
	dict->slot_count = count;
	return true;
}

static char *allocate(struct dict *dict, size_t size)
{
	if (size > dict->block_size - dict->block_used) {
		size_t block_size = MAX(size, MIN(MAX(dict->block_size * 2, KIB), MIB));
		char *block = calloc(1, block_size);

		if (!block || !vec_push(&dict->blocks, block)) {
			free(block);
			return NULL;
		}
		dict->block_size = block_size;
		dict->block_bytes += block_size;
		dict->block_used = 0;
	}
	dict->block_used += size;
	return *vec_last(&dict->blocks) + dict->block_used - size;
}

uint32_t dict_add(struct dict *dict, const void *key, size_t len)
{
	size_t value_size = roundup(dict->value_size, 8);
	uint32_t hash = hash_key(key, len);
	struct dict_slot *slot;
	char *stored;

	if (len >= UINT32_MAX || dict_count(dict) == DICT_NONE - 1 ||
	    (dict->entries.len * 4 >= dict->slot_count * 3 && !grow_slots(dict)))
		goto failed;
	slot = probe(dict, key, len, hash);
	if (slot->number)
		return slot->number - 1;
	stored = allocate(dict, value_size + roundup(len + 1, 8));
	if (!stored || !vec_push(&dict->entries, (struct dict_entry){ stored + value_size, len }))
		goto failed;
	if (len)
		memcpy(stored + value_size, key, len);
	*slot = (struct dict_slot){ hash, dict_count(dict) };
	return slot->number - 1;
failed:
	dict->failed = true;
	return DICT_NONE;
}

uint32_t dict_find(const struct dict *dict, const void *key, size_t len)
{
	return dict->slot_count ? probe(dict, key, len, hash_key(key, len))->number - 1 : DICT_NONE;
}

void dict_warm(const struct dict *dict, const struct cursor *keys, size_t count)
{
	const struct dict_entry *entries[DICT_BATCH];
	size_t mask = dict->slot_count - 1, found = 0;
	uint32_t hashes[DICT_BATCH];

	count = dict->slot_count < LEAST_COLD_SLOTS ? 0 : MIN(count, DICT_BATCH);
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_key(keys[i].data, keys[i].size);
		__builtin_prefetch(&dict->slots[hashes[i] & mask]);
	}
	for (size_t i = 0; i < count; i++) {
		size_t at = hashes[i] & mask;

		while (dict->slots[at].number && dict->slots[at].hash != hashes[i])
			at = (at + 1) & mask;
		if (!dict->slots[at].number)
			continue;
		entries[found] = &dict->entries.at[dict->slots[at].number - 1];
		__builtin_prefetch(entries[found++]);
	}
	for (size_t i = 0; i < found; i++) {
		__builtin_prefetch(entries[i]->key - dict->value_size);
		__builtin_prefetch(entries[i]->key + entries[i]->len);
	}
}

void dict_free(struct dict *dict)
{
	vec_each(block, &dict->blocks)
		free(*block);
	vec_free(&dict->blocks);
	vec_free(&dict->entries);
	free(dict->slots);
	*dict = (struct dict){ .value_size = dict->value_size };
}

size_t dict_bytes(const struct dict *dict)
{
	return dict->block_bytes + dict->entries.cap * sizeof(*dict->entries.at) +
	       dict->slot_count * sizeof(*dict->slots);
}

void dict_retain(struct dict *dict, dict_keep_fn *keep, void *context)
{
	struct dict kept = { .value_size = dict->value_size, .failed = dict->failed };

	for (uint32_t id = 0; id < dict_count(dict); id++) {
		void *value;

		if (!keep(context, dict_key(dict, id), dict_value(dict, id)))
			continue;
		value = dict_put(&kept, dict_key(dict, id), dict_key_len(dict, id));
		if (value)
			memcpy(value, dict_value(dict, id), dict->value_size);
	}
	dict_free(dict);
	*dict = kept;
}
