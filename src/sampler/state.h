/* A sampler's insides, for the files that make it up. */
#pragma once

#include "host/priority.h"
#include "probe/kernel_probes.h"
#include "sampler/deferred.h"
#include "sampler/events.h"
#include "sampler/intake.h"
#include "sampler/sampler.h"
#include "sampler/scanner.h"
#include "sampler/targets.h"
#include "sampler/uprobes.h"

#define TICK (100 * MILLISECOND)

struct starvation {
	struct cpu_demand demand; /* at the start of the window */
	uint64_t window, looked;
	uint64_t since; /* when it was last seen, or 0 */
	bool helpless, warned;
};

struct probes {
	struct probe_sites sites;
	kernel_probe_vec kernel;
	struct uprobes uprobes;
	struct detacher detacher;
	uint64_t missed_before,
		missed; /* as program_missed_hits() counts: until the start, and since */
};

struct sampler {
	struct sampler_settings *settings;
	struct binaries *binaries;
	struct processes *processes;
	struct events events;
	struct probes probes;
	struct targets targets;
	struct containers containers;
	struct program program;
	struct intake *intake;
	struct deferred deferred;
	struct starvation starvation;

	struct waits waits;
	struct scanner scanner;
	uint64_t full_frequency;
	uint64_t unwalked, lost_ends; /* the counters, as last acted on */

	struct interval *oldest;  /* of a list that ends with the next member */
	struct interval *current; /* takes the samples; during a cut it has a next one */

	struct sampler_stats stats;
	struct counters counters;
	uint64_t started, last_tick, last_refill, last_look, last_drain, keys_drained, records;
	uint64_t unwanted;		 /* what was sampled on trial, and dropped */
	uint64_t lost_before;		 /* in the intervals that have ended */
	uint64_t drained, drained_value; /* samples on a CPU, and what they count for */
	uint64_t clock_offset; /* by which our monotonic clock is ahead of the kernel side's */
	bool overflowed, targets_ended;

	struct error *trouble; /* the first error that the caller has not been given yet */
	bool failed;
};

/* An error must not cost the samples so far, so the work goes on and the caller learns later. */
static inline void go_on_after(struct sampler *sampler, struct error *error)
{
	sampler->failed |= error != NULL;
	error_keep(&sampler->trouble, error);
}

/* drain.c: from the kernel side to the raw profile. */
struct error *drain_ring(struct sampler *sampler);
/* Empties the counts map that @epoch uses. No program may be using it. */
struct error *drain_counts(struct sampler *sampler, uint32_t epoch);
/* Adds @step to the epoch, changes maps, and empties the one that was in use. */
struct error *drain_switch(struct sampler *sampler, uint32_t step);
/* Makes samples of the blocks that are still held. No program may be running. */
struct error *drain_blocks(struct sampler *sampler);
struct error *drain_counters(struct sampler *sampler);
/* Once all is drained: what the kernel side has counted, of samples and waits, and has not come. */
uint64_t drain_missing(const struct sampler *sampler);

/* interval.c */
struct error *interval_begin(const struct sampler *sampler, struct interval **begun);
/* Notes which modules and BPF programs are loaded. */
struct error *interval_look_at_kernel(const struct sampler *sampler, struct interval *interval);

/* off_cpu.c. These are only for a run that measures waits. */
/* It forks, so call it before any thread is made. */
struct error *off_cpu_open(struct sampler *sampler);
struct error *off_cpu_start(struct sampler *sampler);
/* After a change of frequency. */
void off_cpu_pace(struct sampler *sampler);
/* After drain_counters(). */
struct error *off_cpu_tick(struct sampler *sampler);
void off_cpu_stop(struct sampler *sampler, uint64_t now);
/* Charges the waits that are still open. */
void off_cpu_finish(struct sampler *sampler);

/* probes.c. These are only for a run with probes, but for the last. */
/* Call it before privileges are given up. @cpu is any that is online. */
struct error *probes_open(struct sampler *sampler, uint32_t cpu);
void probes_configure(const struct sampler *sampler, struct program_settings *program);
/* They count nothing until they are started. */
struct error *probes_attach(struct sampler *sampler);
void probes_start(struct sampler *sampler);
struct error *probes_refresh(struct sampler *sampler, uint64_t now);
/* Completes the statistics from the counters. */
void probes_count(struct sampler *sampler);
/* No program is running afterwards. */
struct error *probes_stop(struct sampler *sampler);
void probes_free(struct probes *probes);

/* starvation.c */
void starvation_begin(struct sampler *sampler);
/* It looks at most once in a tick, so any long piece of work may call it. */
void starvation_watch(struct sampler *sampler);
/* Goes back to the lower priority now and then, to see whether that will do. */
void starvation_relax(struct sampler *sampler, uint64_t now);
