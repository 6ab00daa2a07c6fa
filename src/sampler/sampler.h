/* One run of the profiler: open, start, run until told otherwise, finish. A cut ends an interval on
 * the way. */
#pragma once

#include "binary/job.h"
#include "host/event.h"
#include "profile/profile.h"
#include "runtime/jit/jit_flags.h"
#include "unwind/walk.h"

/* With no PID, thread, cgroup, container or command, the target is the whole host. */
struct sampler_settings {
	u32_vec pids, tids, cpus;
	string_vec cgroups, containers;
	pid_t command;		  /* a child that becomes a target at its execve, or 0 */
	const char *command_path; /* what it will run, if that is known */
	struct event event;
	bool user_frames, kernel_frames, idle;
	bool off_cpu, wall; /* blocked time in place of CPU time; both together */
	uint64_t min_block; /* shorter waits are left out */
	bool jvm_attach, runtime_internals;
	bool allow_unsafe_kernel;
	const char *btf;  /* a file with the kernel's types, or NULL for its own */
	const char *host; /* the label, or NULL for the kernel's name */
	struct naming_options naming;
	warn_fn *warn;
	warn_fn *verbose; /* takes libbpf's log, or is NULL */

	/* For a run that is cut into intervals. */
	uint64_t max_memory;   /* of the heap and the BPF maps together, or 0 */
	uint64_t forget_after; /* a binary that has had no sample for this long; 0 for never */
	bool timed;	       /* measure the time that the kernel side takes */
	void (*heartbeat)(
		void *context); /* called about once a second, during a cut too; or NULL */
	void *context;
};

enum loss {
	LOSS_RING_FULL,
	LOSS_DUMP_DROPPED, /* the sampler's caller counts this one */
	LOSS_ERROR,	   /* out of reach after the error that ended the run */
	LOSS_UNEXPLAINED,  /* counted by the kernel and never seen here: a bug */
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
	uint32_t lacking[LACK_COUNT]; /* the PID of a process that does, or 0 */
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
 * Fails for everything that can be known before sampling. It forks, gives up capabilities and
 * raises the priority, so call it in a process of our own, while that has one thread. @settings is
 * borrowed; its event may be changed to one that works here.
 */
struct error *sampler_open(struct sampler_settings *settings, struct sampler **opened);
struct error *sampler_start(struct sampler *sampler);
/* Works until @deadline, until @fd is readable, or for a fraction of a second. @fd may be -1. */
struct error *sampler_run(struct sampler *sampler, int fd, uint64_t deadline);
/* False while every PID, thread and child of theirs has ended and every cgroup is gone. */
bool sampler_targets_remain(const struct sampler *sampler);
/* Whether @pid is known to descend from the command, even if its parent has ended. */
bool sampler_is_commands(const struct sampler *sampler, uint32_t pid);
/* The counters so far; @stops only of the intervals that have ended. */
const struct sampler_stats *sampler_stats(const struct sampler *sampler);
struct sampler_usage sampler_usage(struct sampler *sampler);
/* Whether the interval must end early for the run to stay within its memory. */
bool sampler_needs_cut(const struct sampler *sampler);
/*
 * Ends the interval and begins the next, at @frequency unless that is 0. Sampling goes on while the
 * frames are named and the interval's samples are added to @profile. After an error, here or
 * earlier, @profile still gets all that can be had; profile_check() tells whether it is usable.
 */
struct error *sampler_cut(struct sampler *sampler, uint64_t frequency, struct profile *profile);
/* Stops sampling at once. */
struct error *sampler_stop(struct sampler *sampler);
/* After sampler_stop(): does for the last interval what sampler_cut() does. */
struct error *sampler_finish(struct sampler *sampler, struct profile *profile);
void sampler_close(struct sampler **closing);

/*
 * Loads and unloads the BPF program, to see whether this kernel takes it.
 * The error's code is EPERM for want of privileges, and EINVAL for another kernel's @btf.
 * With @sleepers it tries waits too, and sets that to why sleeping threads cannot be walked.
 */
struct error *sampler_probe(const char *btf, warn_fn *verbose, struct error **sleepers);
