/* A sampler's insides, for the files that make it up. */
#pragma once

#include "base/reserve.h"
#include "host/priority.h"
#include "resolve/kernel_symbols.h"
#include "resolve/system_map.h"
#include "sampler/deferred.h"
#include "sampler/events.h"
#include "sampler/intake.h"
#include "sampler/scanner.h"
#include "sampler/targets.h"
#include "sampler/waits.h"

#define TICK (100 * MILLISECOND)

/* The parts of the memory limit. The rest is for the fixed maps, and for making a dump. */
enum memory_share {
	SHARE_TABLES = 4,
	SHARE_SYMBOLS = 4,
	SHARE_JIT_MAPS = 8,
	SHARE_NAMES = 32,
	SHARE_RAW_PROFILE = 32,
	SHARE_RING = 32,
	SHARE_BACKLOG = 32, /* each of the two: records, and walks that wait */
};

struct interval {
	struct raw_profile raw;
	struct kernel_watch watch;
	uint64_t started, start_wall, duration, period;
	uint64_t sample_value; /* 1, or its microseconds where waits are measured too */
	uint64_t lost;
};

struct starvation {
	struct cpu_demand demand; /* at the start of the window */
	uint64_t window;
	uint64_t since; /* when it was last seen, or 0 */
	bool helpless, warned;
};

struct sampler {
	struct sampler_settings *settings;
	struct events events;
	struct targets targets;
	struct binaries binaries;
	struct program program;
	struct tables tables;
	struct intake *intake;
	struct deferred deferred;
	struct kernel_relocs relocs;
	struct kernel_symbols kernel_symbols;
	int system_map; /* --kallsyms as it applies here, or -1 */
	struct jits jits;
	struct starvation starvation;

	struct waits waits;
	struct scanner scanner;
	uint64_t full_frequency;
	uint64_t unwalked, lost_ends; /* the counters, as last acted on */

	struct interval intervals[2];
	struct interval *current; /* takes the samples */
	struct interval *next;	  /* only while the kernel side changes over to it, else NULL */

	struct sampler_stats stats;
	struct counters counters;
	uint64_t started, last_tick, last_look, last_drain, keys_drained;
	uint64_t lost_before;		 /* in the intervals that have ended */
	uint64_t drained, drained_value; /* samples on a CPU, and what they count for */
	uint64_t evicted;
	uint64_t clock_offset; /* by which our monotonic clock is ahead of the kernel side's */
	bool overflowed, targets_ended;

	struct error *trouble; /* the first error that the caller has not been given yet */
	bool failed;
	struct reserve reserve; /* held while it samples, and spent on naming */
};

static inline bool measures_waits(const struct sampler_settings *settings)
{
	return settings->off_cpu || settings->wall;
}

/* An error must not cost the samples so far, so the work goes on and the caller learns of it later.
 */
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
struct error *drain_counters(struct sampler *sampler);
/* Once all is drained: what the kernel side has counted, of samples and waits, and has not come. */
uint64_t drain_missing(const struct sampler *sampler);

/* sampler.c: as sampler_run(), but an error is left in @trouble. */
void sampler_step(struct sampler *sampler, int fd, uint64_t deadline);

/* interval.c */
struct error *interval_begin(struct sampler *sampler, struct interval *interval);
void interval_start_clocks(const struct sampler *sampler, struct interval *interval);
/* Notes which modules and BPF programs are loaded. */
struct error *interval_look_at_kernel(const struct sampler *sampler, struct interval *interval);
/* Gives the present one the losses since the last. */
void interval_take_losses(struct sampler *sampler);
/* Drains the present one and makes the other current, at @frequency unless that is 0. */
void interval_change_over(struct sampler *sampler, uint64_t frequency);
/* Sets the unit and the times of @profile. */
void interval_describe(const struct sampler_settings *settings, const struct interval *interval,
		       struct profile *profile);
void interval_free(struct interval *interval);

/* off_cpu.c. These are only for a run that measures waits. */
/* It forks, so call it before any thread is made. */
struct error *off_cpu_open(struct sampler *sampler, const struct program_settings *loaded);
struct error *off_cpu_start(struct sampler *sampler);
/* After a change of frequency. */
void off_cpu_pace(struct sampler *sampler);
/* After drain_counters(). */
struct error *off_cpu_tick(struct sampler *sampler);
void off_cpu_stop(struct sampler *sampler, uint64_t now);
/* Charges the waits that are still open. */
void off_cpu_finish(struct sampler *sampler);

/* starvation.c */
void starvation_begin(struct sampler *sampler);
void starvation_watch(struct sampler *sampler, uint64_t now);
/* Goes back to the lower priority now and then, to see whether that will do. */
void starvation_relax(struct sampler *sampler, uint64_t now);

/* evict.c: letting go of binaries. */
/* Closes the descriptors that were taken before @time. They are taken again at the next sample. */
struct error *evict_descriptors(struct sampler *sampler, uint64_t time);
/* After an interval that began at @since has been named. */
struct error *evict_binaries(struct sampler *sampler, uint64_t since);
bool evict_is_needed(const struct sampler *sampler);
