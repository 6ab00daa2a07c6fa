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

static bool read_members(struct vm_structs *structs, int memory, uint64_t table)
{
	char type[MAX_NAME], member[MAX_NAME], name[2 * MAX_NAME + 2];
	struct member_entry entry;

	for (size_t i = 0; i < MAX_ENTRIES; i++) {
		if (!memory_read(memory, &entry, sizeof(entry), table + i * sizeof(entry)))
			return false;
		if (!entry.type)
			return i;
		memory_string(memory, entry.type, type, sizeof(type));
		memory_string(memory, entry.name, member, sizeof(member));
		snprintf(name, sizeof(name), "%s::%s", type, member);
		add(structs, name, entry.is_static ? entry.address : entry.offset);
	}
	return false;
}

static bool read_types(struct vm_structs *structs, int memory, uint64_t table)
{
	struct type_entry entry;
	char name[MAX_NAME];

	for (size_t i = 0; i < MAX_ENTRIES; i++) {
		if (!memory_read(memory, &entry, sizeof(entry), table + i * sizeof(entry)))
			return false;
		if (!entry.name)
			return i;
		memory_string(memory, entry.name, name, sizeof(name));
		add(structs, name, entry.size);
	}
	return false;
}

bool vm_structs_read(struct vm_structs *structs, int memory, uint64_t members, uint64_t types)
{
	*structs = (struct vm_structs){ .values = DICT_OF(uint64_t) };
	return read_members(structs, memory, memory_u64(memory, members)) &&
	       read_types(structs, memory, memory_u64(memory, types)) && !structs->values.failed;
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
