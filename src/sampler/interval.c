/* The start of a run, its cuts and its end. */
#include "sampler/state.h"

#define MAX_WAIT_AT_CUT (5 * SECOND)   /* for files that have not even been found */
#define KEEP_CONTAINERS (600 * SECOND) /* after their last sample */
#define SHORTEST_EARLY_INTERVAL SECOND
/* Crowding that an early dump cannot cure must not bring one every second. */
#define SHORTEST_CROWDED_INTERVAL (10 * SECOND)

struct error *interval_look_at_kernel(const struct sampler *sampler, struct interval *interval)
{
	return !(sampler->settings->kernel_frames || sampler->settings->wakers) ||
			       kernel_watch_look(&interval->watch) ?
		       NULL :
		       error_nomem();
}

struct error *interval_begin(const struct sampler *sampler, struct interval **begun)
{
	struct interval *interval = *begun = calloc(1, sizeof(*interval));

	if (!interval)
		return error_nomem();
	raw_profile_init(&interval->raw);
	interval->raw.marks_waits = sampler->settings->wall;
	interval->raw.hides_kernel = !sampler->settings->kernel_frames;
	return interval_look_at_kernel(sampler, interval);
}

void interval_pop(struct interval **first)
{
	struct interval *interval = *first;

	*first = interval->next;
	raw_profile_free(&interval->raw);
	kernel_watch_free(&interval->watch);
	vec_free(&interval->carried);
	free(interval);
}

static void start_clocks(const struct sampler *sampler, struct interval *interval)
{
	interval->start_wall = clock_ns(CLOCK_REALTIME);
	interval->started = now_ns();
	interval->frequency = sampler->settings->event.frequency;
	interval->period = sampler->settings->event.period;
	interval->sample_value =
		measures_waits(sampler->settings) ? MAX((interval->period + 500) / 1000, 1) : 1;
}

struct error *sampler_start(struct sampler *sampler)
{
	start_clocks(sampler, sampler->current);
	sampler->started = sampler->last_tick = sampler->last_look = sampler->last_drain =
		sampler->current->started;
	sampler->program.controls->first_slice_start = sampler->started - sampler->clock_offset;
	if (measures_waits(sampler->settings))
		TRY(off_cpu_start(sampler));
	if (sampler->settings->probe.source)
		probes_start(sampler);
	return events_switch(&sampler->events, true);
}

bool sampler_needs_cut(const struct sampler *sampler)
{
	uint64_t limit = sampler->settings->max_memory, age = now_ns() - sampler->current->started;

	return limit && age >= SHORTEST_EARLY_INTERVAL &&
	       (raw_profile_bytes(&sampler->current->raw) > limit / SHARE_RAW_PROFILE ||
		(binaries_are_crowded(sampler->binaries) && age >= SHORTEST_CROWDED_INTERVAL));
}

static struct error *close_current(struct sampler *sampler)
{
	struct interval *interval = sampler->current;

	go_on_after(sampler, interval_look_at_kernel(sampler, interval));
	interval->lost = sampler->stats.lost[LOSS_RING_FULL] + sampler->stats.lost[LOSS_SKIPPED] -
			 sampler->lost_before;
	interval->closed = now_ns();
	sampler->lost_before += interval->lost;
	sampler->current = interval->next;
	return take(&sampler->trouble);
}

/* A sample belongs to the interval whose epoch it began in, so none falls between or into both. */
struct error *sampler_cut(struct sampler *sampler, uint64_t frequency)
{
	struct interval *ended = sampler->current;

	go_on_after(sampler, drain_ring(sampler));
	go_on_after(sampler, interval_begin(sampler, &ended->next));
	if (!ended->next)
		return take(&sampler->trouble);
	if (frequency && frequency != sampler->settings->event.frequency) {
		go_on_after(sampler, events_set_frequency(&sampler->events, frequency));
		if (measures_waits(sampler->settings))
			off_cpu_pace(sampler);
	}
	start_clocks(sampler, ended->next);
	ended->duration = ended->next->started - ended->started;
	if (sampler->settings->slice)
		ended->next->raw.first_slice =
			(ended->next->started - sampler->started) / sampler->settings->slice;
	go_on_after(sampler, drain_switch(sampler, EPOCH_INTERVAL));
	go_on_after(sampler, drain_ring(sampler));
	go_on_after(sampler,
		    waits_cut(&sampler->waits, ended->next->started - sampler->clock_offset,
			      &ended->raw, &ended->carried));
	go_on_after(sampler, drain_counters(sampler));
	return close_current(sampler);
}

struct error *sampler_stop(struct sampler *sampler)
{
	uint64_t now;

	go_on_after(sampler, events_switch(&sampler->events, false));
	now = now_ns();
	if (sampler->settings->probe.source)
		go_on_after(sampler, probes_stop(sampler));
	if (measures_waits(sampler->settings))
		off_cpu_stop(sampler, now);
	sampler->stats.duration_ns = now - sampler->started;
	sampler->current->duration = now - sampler->current->started;
	go_on_after(sampler, drain_counters(sampler));
	/* One wait for a CPU can outlast the run, and most of the work is still to come. */
	starvation_watch(sampler);
	sampler->stats.skipped_estimate =
		sampler->events.expected - MIN(sampler->events.expected, sampler->counters.ticks);
	return take(&sampler->trouble);
}

/* A walk may go back and forth between the tables and a runtime. */
static struct error *finish_jobs(struct sampler *sampler)
{
	struct jobs *jobs = &sampler->binaries->jobs;

	do {
		TRY(jobs_finish(jobs, UINT64_MAX));
		TRY(deferred_resume(&sampler->deferred, 0));
		if (sampler->deferred.waiting.len)
			TRY(processes_poll(sampler->processes, now_ns()));
	} while (jobs_have(jobs, JOB_PROCESS));
	return NULL;
}

struct error *sampler_finish(struct sampler *sampler)
{
	jobs_hurry_loads(&sampler->binaries->jobs);
	if (measures_waits(sampler->settings))
		off_cpu_finish(sampler);
	go_on_after(sampler, drain_ring(sampler));
	if (sampler->failed) /* perhaps in a drain of the other map */
		go_on_after(sampler,
			    drain_counts(sampler, sampler->program.controls->epoch ^ EPOCH_MAP));
	go_on_after(sampler, drain_counts(sampler, sampler->program.controls->epoch));
	if (sampler->settings->probe.weight == WEIGH_HELD)
		go_on_after(sampler, drain_blocks(sampler));
	go_on_after(sampler, finish_jobs(sampler));
	go_on_after(sampler, deferred_resume(&sampler->deferred, UINT64_MAX));
	go_on_after(sampler, drain_counters(sampler));
	/* Only now do the kernel's counters stand still. */
	if (measures_waits(sampler->settings))
		sampler->stats.samples += drain_missing(sampler);
	return close_current(sampler);
}

/* A file that is being loaded is waited for in any case, since it has the frames' names too. */
static bool waits_for_tables(const struct sampler *sampler, const struct interval *ended)
{
	return now_ns() < ended->closed + MAX_WAIT_AT_CUT ?
		       deferred_waits_for(&sampler->deferred, &ended->raw) :
		       deferred_waits_for_load(&sampler->deferred, &ended->raw);
}

static bool is_wanted(const void *rules, const char *path)
{
	return rules_want_cgroup(rules, path);
}

static void end_trials(struct sampler *sampler, struct raw_profile *raw)
{
	uint64_t dropped = raw->samples;

	raw_profile_end_trials(raw, is_wanted, &sampler->targets.rules);
	dropped -= raw->samples;
	sampler->unwanted += dropped;
	sampler->stats.samples -= MIN(dropped, sampler->stats.samples);
	sampler->stats.other_tasks += measures_waits(sampler->settings) ? 0 : dropped;
}

struct interval *sampler_take(struct sampler *sampler)
{
	struct interval *ended = sampler->oldest;

	if (ended == sampler->current || waits_for_tables(sampler, ended))
		return NULL;
	go_on_after(sampler, deferred_resume(&sampler->deferred, ended->closed));
	sampler->stats.finished_in_userspace = sampler->deferred.finished;
	if (rules_judge_cgroups(&sampler->targets.rules))
		end_trials(sampler, &ended->raw);
	containers_evict(&sampler->containers,
			 ended->started - MIN(ended->started, KEEP_CONTAINERS));
	sampler->oldest = take(&ended->next);
	for (size_t i = 0; sampler->oldest && i < ended->carried.len; i++)
		raw_profile_carry(&sampler->oldest->raw, &ended->raw, &ended->carried.at[i]);
	return ended;
}

size_t sampler_backlog(const struct sampler *sampler, uint64_t *bytes)
{
	size_t count = 0;

	*bytes = 0;
	for (const struct interval *each = sampler->oldest; each != sampler->current;
	     each = each->next, count++)
		*bytes += raw_profile_bytes(&each->raw);
	return count;
}
