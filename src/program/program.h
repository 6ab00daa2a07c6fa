/* The BPF program, loaded. */
#pragma once

#include "abi/probe.h"
#include "base/error.h"
#include "base/vec.h"

struct program_settings {
	struct bpf_settings bpf; /* but for what loading finds out */
	uint64_t rate;		 /* samples a second on all CPUs together, at a guess */
	bool waits;
	uint32_t entries;  /* a bit for each enum probe_entry that will be attached */
	bool many_uprobes; /* they will be in the way of ATTACH_MANY_UPROBES */
	uint64_t max_ring;
	const char *btf;
	warn_fn *verbose;
};

struct profiler_bpf;

/* The scheduler's tracepoints, in the order of attaching: no wait may miss its wake-up. */
enum scheduler_hook {
	HOOK_WAKING,
	HOOK_WAKEUP,
	HOOK_SWITCH,
	HOOK_COUNT,
};

/* Sets of runtimes have a bit for each kind. */
struct program {
	struct program_settings settings;
	int types; /* the kernel's, or -1 */
	/* It has the maps, the variables and the programs that walk nothing. It lends these: */
	struct profiler_bpf *skeleton;
	int query;
	int counts[2], files, pool, ring, target_cgroups, verdicts, runtimes, waiters, blocks;
	int entries[ENTRY_COUNT]; /* or -1 */
	uint32_t counts_capacity;
	uint64_t seed;
	uint64_t map_bytes; /* all but the pool's chunks */
	__u64 *seen, *target_pids;
	uint32_t seen_slots; /* a power of two */
	struct controls *controls;

	int sample, hooks[HOOK_COUNT]; /* the programs to attach, which stay the same; or -1 */
	int hook_links[HOOK_COUNT];
	bool has_sources;
	uint32_t wanted, walked; /* the runtimes that have been met, and those with a walker */
	uint32_t refused, told;	 /* those whose walker has not loaded: for now, and ever */
	uint32_t to_retry;	 /* those of the refused that are tried again at @retry_at */
	uint64_t retry_at;

	/* The second copy, which walks sleeping threads; NULL if there is none. */
	struct profiler_bpf *second;
	int sleepers; /* its iterator's link */
	struct controls *sleepers_controls;
	uint32_t sleepers_walked;
};

/* Makes the maps and the query program. Call program_free() in any case. */
struct error *program_load(struct program *program, const struct program_settings *settings);

/* In sources.c, like the next three. Has that runtime's walker be in the loads from now on. */
void program_want_walker(struct program *program, enum runtime_kind kind);
/* Loads the programs that take stacks. They may lack walkers; program_add_walkers() says why. */
struct error *program_load_sources(struct program *program);
/* The same for the iterator over sleeping threads. After an error, @second may be a lesser one. */
struct error *program_load_sleepers(struct program *program);
/*
 * Replaces the programs that lack a wanted walker, while they run. It returns early to tell of one
 * that cannot be loaded, once for each, so call it until it gives NULL. The run can go on.
 */
struct error *program_add_walkers(struct program *program);

/* In probes.c, like the next two. Numbers them from 0. */
struct error *program_set_sites(const struct program *program, const struct probe_site *sites,
				size_t count);
/* Hits on other CPUs are left out, unless there are no @cpus. */
struct error *program_probe_only(const struct program *program, const u32_vec *cpus);
/* How often the kernel has not run an entry, as BPF was busy on that CPU; for any task. */
uint64_t program_missed_hits(const struct program *program);

/* Attaches to the scheduler's tracepoints, or leaves them. */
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
