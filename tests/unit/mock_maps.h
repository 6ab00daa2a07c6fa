/* BPF maps in plain memory. These functions take the place of libbpf's, so no root is needed. */
#pragma once

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "catalogue/tables.h"
#include "unit.h"

/* Their descriptors. The keys of all but the pool have 64 bits. */
enum {
	MAP_POOL,
	MAP_FILES,
	MAP_RUNTIMES,
	MAP_WAITERS,
	MAP_COUNT,
};

static struct dict maps[MAP_COUNT];

int bpf_map_create(enum bpf_map_type map_type, const char *map_name, __u32 key_size,
		   __u32 value_size, __u32 max_entries, const struct bpf_map_create_opts *opts)
{
	int fd = memfd_create(map_name, MFD_CLOEXEC);

	(void)map_type, (void)key_size, (void)opts;
	assert_int_equal(ftruncate(fd, (off_t)value_size * max_entries), 0);
	return fd;
}

int bpf_map_update_elem(int fd, const void *key, const void *value, __u64 flags)
{
	assert_in_range(flags, BPF_ANY, BPF_NOEXIST);
	if (flags == BPF_NOEXIST && dict_get(&maps[fd], key, sizeof(__u64)))
		return -(errno = EEXIST);
	if (fd != MAP_POOL)
		memcpy(dict_put(&maps[fd], key, sizeof(__u64)), value, maps[fd].value_size);
	return 0;
}

int bpf_map_lookup_elem(int fd, const void *key, void *value)
{
	const void *found = dict_get(&maps[fd], key, sizeof(__u64));

	if (!found)
		return -(errno = ENOENT);
	memcpy(value, found, maps[fd].value_size);
	return 0;
}

static inline bool is_other_key(void *deleted, const void *key, void *value)
{
	(void)value;
	return memcmp(deleted, key, sizeof(__u64)) != 0;
}

int bpf_map_delete_elem(int fd, const void *key)
{
	if (!dict_get(&maps[fd], key, sizeof(__u64)))
		return -(errno = ENOENT);
	dict_retain(&maps[fd], is_other_key, (void *)key);
	return 0;
}

/* NULL if the map has no such key. */
static inline const void *in_map(int fd, uint64_t key)
{
	return dict_get(&maps[fd], &key, sizeof(key));
}

/* Empties the maps, and makes @program one that has them. */
static inline void mock_program(struct program *program)
{
	static struct controls controls;
	static __u64 seen[1024];

	for (int i = 0; i < MAP_COUNT; i++)
		dict_free(&maps[i]);
	maps[MAP_FILES] = DICT_OF(struct known_file);
	maps[MAP_RUNTIMES] = DICT_OF(struct runtime_info);
	maps[MAP_WAITERS] = DICT_OF(struct waiter);
	memset(seen, 0, sizeof(seen));
	*program = (struct program){ .controls = &controls,
				     .pool = MAP_POOL,
				     .files = MAP_FILES,
				     .runtimes = MAP_RUNTIMES,
				     .waiters = MAP_WAITERS,
				     .seed = 1,
				     .seen = seen,
				     .seen_slots = COUNT_OF(seen) };
}
