/* The start of a run, its cuts and its end: an interval is closed, named and accounted for. */
#include <stdio.h>
#include <sys/utsname.h>

#include "sampler/state.h"

#define MAX_WAIT_AT_CUT (5 * SECOND) /* for the tables of the interval's last samples */
#define SHORTEST_EARLY_INTERVAL SECOND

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

/* While a run goes on, so does sampling. Naming only says whether it is done, and never waits. */
static struct error *work_meanwhile(struct sampler *sampler, bool sampling)
{
	if (sampling && !sampler->failed) {
		sampler_step(sampler, -1, UINT64_MAX);
		return NULL;
	}
	starvation_watch(sampler, now_ns());
	return jobs_wait(&sampler->binaries.jobs);
}

static struct error *resolve(struct sampler *sampler, struct interval *interval, const char *host,
			     struct profile *profile)
{
	const struct sampler_settings *settings = sampler->settings;
	char symbols[32] = KALLSYMS;
	const struct kernel_source kernel = {
		&interval->watch,	    &sampler->kernel_symbols, symbols, true, 0,
		settings->naming.names_only
	};
	const struct runtime_source runtimes = { &sampler->jits, true,
						 settings->runtime_internals };
	scoped(resolver_free) struct resolver resolver = { .raw = &interval->raw,
							   .binaries = &sampler->binaries,
							   .kernel = &kernel,
							   .runtimes = &runtimes,
							   .host = host,
							   .profile = profile,
							   .stops = sampler->stats.stops };

	if (sampler->system_map >= 0)
		snprintf(symbols, sizeof(symbols), "/proc/self/fd/%d", sampler->system_map);
	for (;;) {
		TRY(resolver_advance(&resolver));
		if (resolver.stage == RESOLVED)
			return NULL;
		TRY(work_meanwhile(sampler, interval != sampler->current));
	}
}

static void name_interval(struct sampler *sampler, struct interval *interval,
			  struct profile *profile)
{
	struct sampler_stats *stats = &sampler->stats;
	const struct sampler_settings *settings = sampler->settings;
	uint64_t before = counted(stats);
	struct utsname host = { 0 };

	stats->finished_in_userspace = sampler->deferred.finished;
	interval_describe(settings, interval, profile);
	if (uname(&host))
		go_on_after(sampler, error_os(errno, "get the host's name"));
	go_on_after(sampler, interval_look_at_kernel(sampler, interval));
	go_on_after(sampler, raw_profile_check(&interval->raw));
	go_on_after(sampler, resolve(sampler, interval,
				     settings->host ? settings->host : host.nodename, profile));
	system_map_note(profile, &sampler->relocs);
	profile->lost = interval->lost;
	count_missing(sampler, interval->raw.samples - (counted(stats) - before), profile);
}

struct error *sampler_cut(struct sampler *sampler, uint64_t frequency, struct profile *profile)
{
	struct interval *ended = sampler->current;
	uint64_t handed_over;

	reserve_release(&sampler->reserve);
	interval_change_over(sampler, frequency);
	handed_over = now_ns();
	while (deferred_waits_for(&sampler->deferred, &ended->raw) &&
	       now_ns() < handed_over + MAX_WAIT_AT_CUT && !sampler->failed)
		sampler_step(sampler, -1, UINT64_MAX);
	deferred_expire(&sampler->deferred, handed_over);
	vec_each(key, &sampler->waits.carried)
		raw_profile_carry(&sampler->current->raw, &ended->raw, key);
	name_interval(sampler, ended, profile);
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
	interval_start_clocks(sampler, sampler->current);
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
	go_on_after(sampler, jobs_finish(jobs, UINT64_MAX));
	deferred_expire(&sampler->deferred, UINT64_MAX);
	go_on_after(sampler, drain_counters(sampler));
	interval_take_losses(sampler);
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
