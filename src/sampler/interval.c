#include <stdio.h>
#include <sys/utsname.h>

#include "profile/events.h"
#include "sampler/state.h"

#define MAX_WAIT_AT_CUT (5 * SECOND) /* for the tables of the interval's last samples */
#define SHORTEST_EARLY_INTERVAL SECOND

static struct error *look_at_kernel(const struct sampler *sampler, struct interval *interval)
{
	return !sampler->settings->kernel_frames || kernel_watch_look(&interval->watch) ?
		       NULL :
		       error_nomem();
}

struct error *interval_begin(struct sampler *sampler, struct interval *interval)
{
	*interval = (struct interval){ 0 };
	raw_profile_init(&interval->raw);
	interval->raw.marks_waits = sampler->settings->wall;
	return look_at_kernel(sampler, interval);
}

void interval_free(struct interval *interval)
{
	raw_profile_free(&interval->raw);
	kernel_watch_free(&interval->watch);
}

static void start_clocks(const struct sampler *sampler, struct interval *interval)
{
	interval->start_wall = clock_ns(CLOCK_REALTIME);
	interval->started = now_ns();
	interval->period = sampler->settings->event.period;
	interval->sample_value =
		measures_waits(sampler->settings) ? MAX((interval->period + 500) / 1000, 1) : 1;
}

static void describe_event(const struct event *event, const struct interval *interval,
			   struct profile *profile)
{
	char type[sizeof(event->name)];

	event_type_name(event->name, type, sizeof(type));
	/* Where the kernel adapts the period, samples are all that is known. */
	profile_set_unit(profile, type,
			 event_is_clock(event) ? "nanoseconds" :
			 event->period	       ? "count" :
						 "samples");
	profile->period = MAX(interval->period, 1);
}

static void describe(const struct sampler_settings *settings, const struct interval *interval,
		     struct profile *profile)
{
	if (measures_waits(settings)) {
		profile_set_unit(profile, settings->wall ? "wall" : "off_cpu", "microseconds");
		profile->period = 1;
		profile->unsampled = true;
	} else {
		describe_event(&settings->event, interval, profile);
	}
	profile->start_ns = interval->start_wall;
	profile->duration_ns = interval->duration;
}

static uint64_t counted(const struct sampler_stats *stats)
{
	uint64_t total = 0;

	for (size_t i = 0; i < STOP_COUNT; i++)
		total += stats->stops[i];
	return total;
}

static void count_missing(struct sampler *sampler, uint64_t missing, struct profile *profile)
{
	sampler->stats.lost[sampler->failed ? LOSS_ERROR : LOSS_UNEXPLAINED] += missing;
	profile->lost += missing;
}

static void name_interval(struct sampler *sampler, struct interval *interval,
			  struct profile *profile)
{
	struct sampler_stats *stats = &sampler->stats;
	const struct sampler_settings *settings = sampler->settings;
	uint64_t before = counted(stats);
	char symbols[32] = KALLSYMS;
	struct utsname host = { 0 };

	stats->finished_in_userspace = sampler->deferred.finished;
	describe(settings, interval, profile);
	if (sampler->system_map >= 0)
		snprintf(symbols, sizeof(symbols), "/proc/self/fd/%d", sampler->system_map);
	if (uname(&host))
		go_on_after(sampler, error_os(errno, "get the host's name"));
	go_on_after(sampler, look_at_kernel(sampler, interval));
	go_on_after(sampler, raw_profile_check(&interval->raw));
	go_on_after(
		sampler,
		raw_profile_resolve(
			&interval->raw, &sampler->binaries,
			&(struct kernel_source){ &interval->watch, &sampler->kernel_symbols,
						 symbols, true, 0, settings->naming.names_only },
			&(struct runtime_source){ &sampler->jits, true,
						  settings->runtime_internals },
			settings->host ? settings->host : host.nodename, profile, stats->stops));
	jobs_cancel(&sampler->binaries.jobs, JOB_NAME); /* any that a failure has left */
	system_map_note(profile, &sampler->relocs);
	profile->lost = interval->lost;
	count_missing(sampler, interval->raw.samples - (counted(stats) - before), profile);
}

static void take_losses(struct sampler *sampler)
{
	uint64_t lost = sampler->stats.lost[LOSS_RING_FULL];

	sampler->current->lost = lost - sampler->lost_before;
	sampler->lost_before = lost;
}

/* A sample belongs to the interval whose epoch it began in, so none falls between or into both. */
static void change_over(struct sampler *sampler, uint64_t frequency)
{
	struct interval *next = &sampler->intervals[sampler->current == sampler->intervals];

	go_on_after(sampler, drain_ring(sampler));
	go_on_after(sampler, interval_begin(sampler, next));
	sampler->next = next;
	if (frequency && frequency != sampler->settings->event.frequency) {
		go_on_after(sampler, events_set_frequency(&sampler->events, frequency));
		if (measures_waits(sampler->settings))
			off_cpu_pace(sampler);
	}
	start_clocks(sampler, next);
	sampler->current->duration = next->started - sampler->current->started;
	go_on_after(sampler, drain_switch(sampler, EPOCH_INTERVAL));
	go_on_after(sampler, drain_ring(sampler));
	go_on_after(sampler, waits_cut(&sampler->waits, next->started - sampler->clock_offset,
				       &sampler->current->raw));
	go_on_after(sampler, drain_counters(sampler));
	take_losses(sampler);
	sampler->current = take(&sampler->next);
}

static struct error *wait_for_jobs(void *context)
{
	struct sampler *sampler = context;

	starvation_watch(sampler, now_ns());
	return jobs_step(&sampler->binaries.jobs, NULL, 0, UINT64_MAX);
}

static struct error *go_on_sampling(void *context)
{
	struct sampler *sampler = context;

	if (sampler->failed)
		return wait_for_jobs(sampler);
	sampler_step(sampler, -1, UINT64_MAX);
	return NULL;
}

struct error *sampler_cut(struct sampler *sampler, uint64_t frequency, struct profile *profile)
{
	struct interval *ended = sampler->current;
	uint64_t handed_over;

	reserve_release(&sampler->reserve);
	change_over(sampler, frequency);
	handed_over = now_ns();
	sampler->binaries.jobs.step = go_on_sampling;
	sampler->binaries.jobs.step_context = sampler;
	while (deferred_waits_for(&sampler->deferred, &ended->raw) &&
	       now_ns() < handed_over + MAX_WAIT_AT_CUT && !sampler->failed)
		sampler_step(sampler, -1, UINT64_MAX);
	deferred_expire(&sampler->deferred, handed_over);
	vec_each(key, &sampler->waits.carried)
		raw_profile_carry(&sampler->current->raw, &ended->raw, key);
	name_interval(sampler, ended, profile);
	sampler->binaries.jobs.step = NULL;
	interval_free(ended);
	go_on_after(sampler, evict_descriptors(sampler, sampler->current->started));
	go_on_after(sampler, jits_evict(&sampler->jits, sampler->current->started,
					ended->started - MIN(ended->started,
							     sampler->settings->forget_after)));
	go_on_after(sampler, evict_binaries(sampler, ended->started));
	return take(&sampler->trouble);
}

bool sampler_needs_cut(const struct sampler *sampler)
{
	uint64_t limit = sampler->settings->max_memory;

	return limit && now_ns() - sampler->current->started >= SHORTEST_EARLY_INTERVAL &&
	       (raw_profile_bytes(&sampler->current->raw) > limit / SHARE_RAW_PROFILE ||
		evict_is_needed(sampler));
}

struct error *sampler_start(struct sampler *sampler)
{
	start_clocks(sampler, sampler->current);
	sampler->started = sampler->last_tick = sampler->last_look = sampler->last_drain =
		sampler->current->started;
	if (measures_waits(sampler->settings))
		TRY(off_cpu_start(sampler));
	return events_switch(&sampler->events, true);
}

struct error *sampler_stop(struct sampler *sampler)
{
	uint64_t now;

	reserve_release(&sampler->reserve);
	go_on_after(sampler, events_switch(&sampler->events, false));
	now = now_ns();
	if (measures_waits(sampler->settings))
		off_cpu_stop(sampler, now);
	sampler->stats.duration_ns = now - sampler->started;
	sampler->current->duration = now - sampler->current->started;
	go_on_after(sampler, drain_counters(sampler));
	sampler->stats.skipped_estimate =
		sampler->events.expected - MIN(sampler->events.expected, sampler->counters.ticks);
	return take(&sampler->trouble);
}

struct error *sampler_finish(struct sampler *sampler, struct profile *profile)
{
	struct sampler_stats *stats = &sampler->stats;
	struct jobs *jobs = &sampler->binaries.jobs;
	uint64_t explained = 0;

	if (measures_waits(sampler->settings))
		off_cpu_finish(sampler);
	go_on_after(sampler, drain_ring(sampler));
	if (sampler->failed) /* perhaps in a drain of the other map */
		go_on_after(sampler, drain_counts(sampler, *sampler->program.epoch ^ EPOCH_MAP));
	go_on_after(sampler, drain_counts(sampler, *sampler->program.epoch));
	jobs->hurry = true;
	jobs->step = wait_for_jobs;
	jobs->step_context = sampler;
	go_on_after(sampler, jobs_finish(jobs, UINT64_MAX));
	deferred_expire(&sampler->deferred, UINT64_MAX);
	go_on_after(sampler, drain_counters(sampler));
	take_losses(sampler);
	name_interval(sampler, sampler->current, profile);
	memcpy(stats->lacking, sampler->jits.lacking, sizeof(stats->lacking));
	/* Only now do the kernel's counters stand still, so that the books can be closed. */
	if (measures_waits(sampler->settings))
		stats->samples += drain_missing(sampler);
	for (size_t i = 0; i < LOSS_COUNT; i++)
		explained += stats->lost[i];
	explained += counted(stats);
	if (sampler->failed) /* perhaps in reading those counters */
		stats->samples = MAX(stats->samples, explained);
	count_missing(sampler, stats->samples - MIN(stats->samples, explained), profile);
	return take(&sampler->trouble);
}
