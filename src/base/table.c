#include "base/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define LEAST_COLD_SLOTS 4096

/* The slot that holds @key, or the empty one where it belongs. */
static struct table_slot *probe(const struct table *table, const void *key, size_t len,
				uint32_t hash)
{
	for (size_t i = hash;; i++) {
		struct table_slot *slot = &table->slots[i & (table->slot_count - 1)];
		const struct table_entry *entry;

		if (!slot->number)
			return slot;
		if (slot->hash != hash)
			continue;
		entry = &table->entries.at[slot->number - 1];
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

static bool grow_slots(struct table *table)
{
	size_t count = MAX(table->slot_count * 2, 16);
	struct table_slot *slots = reallocarray(NULL, count, sizeof(*slots));

	if (!slots)
		return false;
	/* calloc's pages would fault twice: when they are read, and again when written. */
	explicit_bzero(slots, count * sizeof(*slots));
	for (const struct table_slot *old = table->slots;
	     old && old < table->slots + table->slot_count; old++) {
		size_t i = old->hash;

		if (!old->number)
			continue;
		while (slots[i & (count - 1)].number)
			i++;
		slots[i & (count - 1)] = *old;
	}
	free(table->slots);
	table->slots = slots;
	table->slot_count = count;
	return true;
}

static char *allocate(struct table *table, size_t size)
{
	if (size > table->block_size - table->block_used) {
		size_t block_size = MAX(size, MIN(MAX(table->block_size * 2, KIB), MIB));
		char *block = calloc(1, block_size);

		if (!block || !vec_push(&table->blocks, block)) {
			free(block);
			return NULL;
		}
		table->block_size = block_size;
		table->block_bytes += block_size;
		table->block_used = 0;
	}
	table->block_used += size;
	return *vec_last(&table->blocks) + table->block_used - size;
}

uint32_t table_add(struct table *table, const void *key, size_t len)
{
	size_t value_size = roundup(table->value_size, 8);
	uint32_t hash = hash_key(key, len);
	struct table_slot *slot;
	char *stored;

	if (len >= UINT32_MAX || table_count(table) == TABLE_NONE - 1 ||
	    (table->entries.len * 4 >= table->slot_count * 3 && !grow_slots(table)))
		goto failed;
	slot = probe(table, key, len, hash);
	if (slot->number)
		return slot->number - 1;
	stored = allocate(table, value_size + roundup(len + 1, 8));
	if (!stored || !vec_push(&table->entries, (struct table_entry){ stored + value_size, len }))
		goto failed;
	if (len)
		memcpy(stored + value_size, key, len);
	*slot = (struct table_slot){ hash, table_count(table) };
	return slot->number - 1;
failed:
	table->failed = true;
	return TABLE_NONE;
}

uint32_t table_find(const struct table *table, const void *key, size_t len)
{
	return table->slot_count ? probe(table, key, len, hash_key(key, len))->number - 1 :
				   TABLE_NONE;
}

void table_warm(const struct table *table, const struct cursor *keys, size_t count)
{
	const struct table_entry *entries[TABLE_BATCH];
	size_t mask = table->slot_count - 1, found = 0;
	uint32_t hashes[TABLE_BATCH];

	count = table->slot_count < LEAST_COLD_SLOTS ? 0 : MIN(count, TABLE_BATCH);
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_key(keys[i].data, keys[i].size);
		__builtin_prefetch(&table->slots[hashes[i] & mask]);
	}
	for (size_t i = 0; i < count; i++) {
		size_t at = hashes[i] & mask;

		while (table->slots[at].number && table->slots[at].hash != hashes[i])
			at = (at + 1) & mask;
		if (!table->slots[at].number)
			continue;
		entries[found] = &table->entries.at[table->slots[at].number - 1];
		__builtin_prefetch(entries[found++]);
	}
	for (size_t i = 0; i < found; i++) {
		__builtin_prefetch(entries[i]->key - table->value_size);
		__builtin_prefetch(entries[i]->key + entries[i]->len);
	}
}

void table_free(struct table *table)
{
	vec_each(block, &table->blocks)
		free(*block);
	vec_free(&table->blocks);
	vec_free(&table->entries);
	free(table->slots);
	*table = (struct table){ .value_size = table->value_size };
}

size_t table_bytes(const struct table *table)
{
	return table->block_bytes + table->entries.cap * sizeof(*table->entries.at) +
	       table->slot_count * sizeof(*table->slots);
}

void table_retain(struct table *table, table_keep_fn *keep, void *context)
{
	struct table kept = { .value_size = table->value_size, .failed = table->failed };

	for (uint32_t id = 0; id < table_count(table); id++) {
		void *value;

		if (!keep(context, table_key(table, id), table_value(table, id)))
			continue;
		value = table_put(&kept, table_key(table, id), table_key_len(table, id));
		if (value)
			memcpy(value, table_value(table, id), table->value_size);
	}
	table_free(table);
	*table = kept;
}
