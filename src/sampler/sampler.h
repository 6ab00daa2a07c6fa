/* Takes the kernel side's samples into one interval after another. A session drives it. */
#pragma once

#include "host/event.h"
#include "probe/spec.h"
#include "sampler/waits.h"

/* With no command and nothing in the lists but CPUs, the target is the whole host. */
struct sampler_settings {
	u32_vec pids, tids, cpus;
	string_vec cgroups, containers;
	string_vec names, users, units, pods;
	pid_t command;		  /* a child that becomes a target at its execve, or 0 */
	const char *command_path; /* what it will run, if that is known */
	struct event event;
	struct probe_spec probe; /* if it has a source, @event is only its name */
	bool user_frames, kernel_frames, idle;
	bool off_cpu, wall; /* blocked time in place of CPU time; both together */
	bool wakers;	    /* each wait is joined to the stack that ended it */
	uint64_t min_block; /* shorter waits are left out */
	uint64_t slice;	    /* samples are kept apart by slices of time of this length, or 0 */
	bool jvm_attach, runtime_internals;
	bool allow_unsafe_kernel;
	const char *btf;  /* a file with the kernel's types, or NULL for its own */
	const char *host; /* the label, or NULL for the kernel's name */
	struct naming_options naming;
	warn_fn *warn, *note;
	warn_fn *verbose; /* takes libbpf's log, or is NULL */

	/* For a run that is cut into intervals. */
	uint64_t max_memory;   /* of the heap and the BPF maps together, or 0 */
	uint64_t forget_after; /* a binary that has had no sample for this long; 0 for never */
	bool timed;	       /* measure the time that the kernel side takes */
};

/* Whether it has targets other than a command. */
static inline bool lists_targets(const struct sampler_settings *settings)
{
	return settings->pids.len || settings->tids.len || settings->cgroups.len ||
	       settings->containers.len || settings->names.len || settings->users.len ||
	       settings->units.len || settings->pods.len;
}

static inline bool measures_waits(const struct sampler_settings *settings)
{
	return settings->off_cpu || settings->wall;
}

/* The parts of the memory limit. The rest is for the fixed maps, and for making a dump. */
enum memory_share {
	SHARE_TABLES = 4,
	SHARE_SYMBOLS = 4,
	SHARE_CODE_MAPS = 8,
	SHARE_UNNAMED = 16, /* the intervals that wait for their names */
	SHARE_NAMES = 32,
	SHARE_RAW_PROFILE = 32,
	SHARE_RING = 32,
	SHARE_BACKLOG = 32, /* each of the two: records, and walks that wait */
};

static inline uint64_t memory_share(const struct sampler_settings *settings, enum memory_share part,
				    uint64_t most)
{
	return settings->max_memory ? MIN(settings->max_memory / part, most) : most;
}

struct interval {
	struct interval *next;
	struct raw_profile raw;
	struct kernel_watch watch;
	uint64_t started, start_wall, duration, frequency, period;
	uint64_t sample_value; /* 1, or its microseconds where waits are measured too */
	uint64_t lost;
	uint64_t closed; /* when the last of its counts had been drained */
	key_vec carried; /* the waits that last into the next */
};

/* Frees it, and makes @first the next. */
void interval_pop(struct interval **first);

enum loss {
	LOSS_RING_FULL,
	LOSS_DUMP_DROPPED, /* the sampler's caller counts this one */
	LOSS_ERROR,	   /* out of reach after the error that ended the run */
	LOSS_UNEXPLAINED,  /* counted by the kernel and never seen here: a bug */
	LOSS_SKIPPED,	   /* hits of a probe that found BPF busy on their CPU, or a map full */
	LOSS_COUNT,
};

/* samples = the sum of @lost + the sum of @stops. Where waits are measured, all are microseconds.
 */
struct sampler_stats {
	uint64_t samples;
	uint64_t lost[LOSS_COUNT];
	uint64_t stops[STOP_COUNT];
	uint64_t finished_in_userspace;
	/* Outside the equation. */
	uint64_t idle, other_tasks, outside_namespace, skipped_estimate;
	uint64_t cpu_samples, waits, waits_walked, waits_untracked;
	uint64_t queued_ns, throttled_ns; /* between the samples of a run without waits */
	uint64_t hits, walks, walks_ns;	  /* of probes */
	uint64_t trap_ns;		  /* that a hit of a uprobe takes beyond that, or 0 */
	uint64_t probed_late, unprobed;	  /* processes */
	const uint32_t *lacking;	  /* as struct processes has it */
	bool in_microseconds;
	uint64_t duration_ns;
	uint32_t cpus, drains;
};

/* What the run costs. */
struct sampler_usage {
	uint64_t heap_bytes, map_bytes;
	uint64_t cpu_ns; /* ours, the workers' and, if it is timed, the kernel side's */
	uint64_t binaries, evicted, worker_restarts;
};

extern const char *const loss_names[LOSS_COUNT], *const stop_names[STOP_COUNT];

struct sampler;

/*
 * Opens the events. It forks, gives up capabilities and raises the priority, so call it in a
 * process of our own, while that has one thread. @settings is borrowed; its event may be changed to
 * one that works here. Call sampler_close() in any case.
 */
struct error *sampler_open(struct sampler_settings *settings, struct sampler **opened);
/* Loads the program and the first tables. What it sees goes to @binaries and @processes. */
struct error *sampler_load(struct sampler *sampler, struct binaries *binaries,
			   struct processes *processes);
struct error *sampler_start(struct sampler *sampler);
/* Works until @deadline, until @fd is readable, or for a fraction of a second. @fd may be -1. */
struct error *sampler_run(struct sampler *sampler, int fd, uint64_t deadline);
/* After sampler_stop(): waits until one of the worker's jobs ends. */
struct error *sampler_wait(struct sampler *sampler);
/* False while every PID, thread and child of theirs has ended and every cgroup is gone. */
bool sampler_targets_remain(const struct sampler *sampler);
/* Whether @pid is known to descend from the command, even if its parent has ended. */
bool sampler_is_commands(const struct sampler *sampler, uint32_t pid);
/* The counters so far. Whoever names an interval adds its @stops. */
struct sampler_stats *sampler_stats(struct sampler *sampler);
/* Of the probes' sites, by number. */
const string_vec *sampler_site_names(const struct sampler *sampler);
struct containers *sampler_containers(struct sampler *sampler);
struct sampler_usage sampler_usage(struct sampler *sampler);
/* Whether the interval must end early for the run to stay within its memory. */
bool sampler_needs_cut(const struct sampler *sampler);

/* The next three do all that they can, even after an error here or earlier. */
/* Ends the interval and begins the next, at @frequency unless that is 0. */
struct error *sampler_cut(struct sampler *sampler, uint64_t frequency);
struct error *sampler_stop(struct sampler *sampler);
/* After sampler_stop(): ends the last interval. */
struct error *sampler_finish(struct sampler *sampler);
/* The oldest interval that has ended, once it has all its samples; else NULL. The caller pops it.
 */
struct interval *sampler_take(struct sampler *sampler);
/* How many have ended and have not been taken, and their @bytes. */
size_t sampler_backlog(const struct sampler *sampler, uint64_t *bytes);
void sampler_close(struct sampler **closing);

/*
 * Loads and unloads the BPF program, to see whether this kernel takes it.
 * The error's code is EPERM for want of privileges, and EINVAL for another kernel's @btf.
 * @walkers gets why those that are refused cannot be loaded, and NULL in its other places.
 * With @sleepers it tries waits too, and sets that to why sleeping threads cannot be walked.
 */
struct error *sampler_probe(const char *btf, warn_fn *verbose, struct error *walkers[RUNTIME_KINDS],
			    struct error **sleepers);
