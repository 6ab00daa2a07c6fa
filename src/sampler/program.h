/* The BPF program, loaded. */
#pragma once

#include "base/error.h"
#include "records.h"

struct program_settings {
	uint64_t rate; /* samples a second on all CPUs together, at a guess */
	uint32_t cgroup_targets;
	bool pid_targets, user_frames, kernel_frames, idle, cgroup_v1, timed;
	uint64_t max_ring;
	warn_fn *verbose;
};

struct profiler_bpf;

/* The descriptors and pointers are borrowed from @skeleton. */
struct program {
	struct profiler_bpf *skeleton;
	int sample, query;
	int counts[2], files, pool, ring, target_cgroups;
	uint32_t counts_capacity;
	uint64_t seed;
	uint64_t map_bytes; /* all but the pool's chunks */
	__u64 *seen, *target_pids;
	__u32 *epoch, *command_pid;
	__s64 *copy_budget;
};

/* Call program_free() in any case. */
struct error *program_load(struct program *program, const struct program_settings *settings);
void program_free(struct program *program);
/* The sum over all CPUs. */
struct error *program_counters(const struct program *program, struct counters *sum);
/* Makes the kernel announce the file @id again when it next sees it. */
void program_forget(const struct program *program, uint64_t id);
