/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The baseline: the least that a profiler which counts frame-pointer stacks in the kernel does. */
#include "uapi.h"

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct key {
	__u32 pid;
	int user, kernel;
	char name[16];
};

#define MAP(name, kind, entries, key_bytes, value_bytes) \
	struct {                                         \
		__uint(type, kind);                      \
		__uint(max_entries, entries);            \
		__uint(key_size, key_bytes);             \
		__uint(value_size, value_bytes);         \
	} name SEC(".maps")

MAP(cgroup, BPF_MAP_TYPE_CGROUP_ARRAY, 1, 4, 4);
MAP(stacks, BPF_MAP_TYPE_STACK_TRACE, 16384, 4, 127 * 8);
MAP(counts, BPF_MAP_TYPE_HASH, 16384, sizeof(struct key), 8);

__u64 samples = 0;

SEC("perf_event")
int count_stack(void *context)
{
	struct key key = { .pid = bpf_get_current_pid_tgid() >> 32 };
	__u64 one = 1, *count;

	if (!key.pid || bpf_current_task_under_cgroup(&cgroup, 0) != 1)
		return 0;
	__sync_fetch_and_add(&samples, 1);
	bpf_get_current_comm(key.name, sizeof(key.name));
	key.user = (int)bpf_get_stackid(context, &stacks, BPF_F_USER_STACK);
	key.kernel = (int)bpf_get_stackid(context, &stacks, 0);
	count = bpf_map_lookup_elem(&counts, &key);
	if (count)
		__sync_fetch_and_add(count, 1);
	else
		bpf_map_update_elem(&counts, &key, &one, BPF_NOEXIST);
	return 0;
}

/* The bare interrupt. */
SEC("perf_event")
int do_nothing(void *context)
{
	(void)context;
	return 0;
}
