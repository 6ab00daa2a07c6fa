#include "runtime/hotspot/vm_structs.h"

#include <stdio.h>

#include "runtime/memory.h"

#define MAX_ENTRIES 4096
#define MAX_NAME 96

/* These have been the same in all versions that are known. */
struct member_entry {
	uint64_t type, name, type_text;
	uint32_t is_static;
	uint64_t offset, address;
};

struct type_entry {
	uint64_t name, parent;
	uint32_t flags[3];
	uint64_t size;
};

static void add(struct vm_structs *structs, const char *name, uint64_t value)
{
	uint64_t *kept = dict_put(&structs->values, name, strlen(name));

	if (kept)
		*kept = value;
}

static bool read_entry(struct memory_cache *cache, uint64_t table, size_t index, void *entry,
		       size_t size)
{
	return memory_cached(cache, table + index * size, entry, size).size == size;
}

static void read_name(struct memory_cache *cache, uint64_t address, char name[MAX_NAME])
{
	name[memory_cached(cache, address, name, MAX_NAME - 1).size] = '\0';
}

static bool read_members(struct vm_structs *structs, struct memory_cache *cache, uint64_t table)
{
	char type[MAX_NAME], member[MAX_NAME], name[2 * MAX_NAME + 2];
	struct member_entry entry;

	for (size_t i = 0; i < MAX_ENTRIES; i++) {
		if (!read_entry(cache, table, i, &entry, sizeof(entry)))
			return false;
		if (!entry.type)
			return i;
		read_name(cache, entry.type, type);
		read_name(cache, entry.name, member);
		snprintf(name, sizeof(name), "%s::%s", type, member);
		add(structs, name, entry.is_static ? entry.address : entry.offset);
	}
	return false;
}

static bool read_types(struct vm_structs *structs, struct memory_cache *cache, uint64_t table)
{
	struct type_entry entry;
	char name[MAX_NAME];

	for (size_t i = 0; i < MAX_ENTRIES; i++) {
		if (!read_entry(cache, table, i, &entry, sizeof(entry)))
			return false;
		if (!entry.name)
			return i;
		read_name(cache, entry.name, name);
		add(structs, name, entry.size);
	}
	return false;
}

bool vm_structs_read(struct vm_structs *structs, int memory, uint64_t members, uint64_t types)
{
	struct memory_cache cache = { .memory = memory };
	bool read;

	*structs = (struct vm_structs){ .values = DICT_OF(uint64_t) };
	read = read_members(structs, &cache, memory_u64(memory, members)) &&
	       read_types(structs, &cache, memory_u64(memory, types)) && !cache.lines.failed;
	dict_free(&cache.lines);
	return read && !structs->values.failed;
}

bool vm_structs_have(const struct vm_structs *structs, const char *name)
{
	return dict_get(&structs->values, name, strlen(name));
}

uint64_t vm_structs_need(struct vm_structs *structs, const char *names)
{
	for (const char *name = names; *name; name += strspn(name, " ")) {
		size_t len = strcspn(name, " ");
		const uint64_t *value = dict_get(&structs->values, name, len);

		if (value)
			return *value;
		name += len;
	}
	structs->missing = structs->missing ? structs->missing : names;
	return 0;
}

void vm_structs_free(struct vm_structs *structs)
{
	dict_free(&structs->values);
}
