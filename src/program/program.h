/* The BPF program, loaded. */
#pragma once

#include "abi/abi.h"
#include "base/error.h"

struct program_settings {
	struct bpf_settings bpf; /* but for what loading finds out */
	uint64_t rate;		 /* samples a second on all CPUs together, at a guess */
	bool waits;
	uint64_t max_ring;
	const char *btf;
	warn_fn *verbose;
};

struct profiler_bpf;

/* The descriptors and pointers are borrowed from @skeleton. */
struct program {
	struct profiler_bpf *skeleton;
	int sample, query;
	int counts[2], files, pool, ring, target_cgroups, runtimes, waiters;
	uint32_t counts_capacity;
	uint64_t seed;
	uint64_t map_bytes; /* all but the pool's chunks */
	__u64 *seen, *target_pids;
	uint32_t seen_slots; /* a power of two */
	struct controls *controls;

	/* The second copy, which walks sleeping threads; NULL if there is none. */
	struct profiler_bpf *second;
	int sleepers; /* its iterator's link */
	struct controls *sleepers_controls;
};

/* Call program_free() in any case. */
struct error *program_load(struct program *program, const struct program_settings *settings);
/* Needs Linux 5.18. @settings are those of program_load(). */
struct error *program_load_sleepers(struct program *program,
				    const struct program_settings *settings);
/* Attaches to the scheduler's tracepoint, or leaves it. */
struct error *program_watch_switches(struct program *program, bool on);
void program_free(struct program *program);
/* The sum over all CPUs. */
struct error *program_counters(const struct program *program, struct counters *sum);
/* Makes the kernel announce the file @id again when it next sees it. */
void program_forget(const struct program *program, uint64_t id);
/* Tells the kernel side that the process @id has no runtime to wait for. The mark may get lost. */
void program_mark(const struct program *program, uint64_t id);
/* Call it after each change to the map of files: CPUs keep what they have looked up there. */
void program_files_changed(const struct program *program);
