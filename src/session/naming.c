/* An interval that has ended becomes a profile, and its samples are accounted for. */
#include <stdio.h>

#include "profile/events.h"
#include "profile/slices.h"
#include "session/session.h"

static uint64_t sum(const uint64_t *counts, size_t len)
{
	uint64_t total = 0;

	while (len--)
		total += counts[len];
	return total;
}

static void describe_hits(const struct sampler_settings *settings, struct profile *profile)
{
	static const char *const units[] = { [WEIGH_HITS] = "count",
					     [WEIGH_VALUE] = "units",
					     [WEIGH_TIME] = "nanoseconds",
					     [WEIGH_ALLOCATED] = "bytes",
					     [WEIGH_HELD] = "bytes" };

	profile_set_unit(profile, settings->event.name, units[settings->probe.weight]);
}

static void describe(const struct sampler_settings *settings, const struct interval *interval,
		     struct profile *profile)
{
	const struct event *event = &settings->event;
	char type[sizeof(event->name)];

	profile->start_ns = interval->start_wall;
	profile->duration_ns = interval->duration;
	profile->lost = interval->lost;
	if (settings->slice && interval->duration / settings->slice >= MOST_SLICES)
		warn_with(settings->warn,
			  "the profile has more than the limit of %d slices, and keeps no time; "
			  "give a longer --slice",
			  MOST_SLICES);
	else
		profile->slice_ns = settings->slice;
	profile->unsampled = measures_waits(settings) || settings->probe.source;
	profile->period = profile->unsampled ? 1 : MAX(interval->period, 1);
	event_type_name(event->name, type, sizeof(type));
	if (settings->probe.source)
		describe_hits(settings, profile);
	else if (profile->unsampled)
		profile_set_unit(profile, settings->wall ? "wall" : "off_cpu", "microseconds");
	else
		profile_set_unit(profile, type, event_is_clock(event) ? "nanoseconds" : "count");
}

static void begin(struct session *session)
{
	const struct sampler_settings *settings = session->settings;
	struct sampler_stats *stats = sampler_stats(session->sampler);
	struct interval *interval = session->interval;

	profile_init(&session->profile);
	describe(settings, interval, &session->profile);
	if (gethostname(session->host, sizeof(session->host)))
		error_keep(&session->error, error_os(errno, "get the host's name"));
	error_keep(&session->error, raw_profile_check(&interval->raw));
	snprintf(session->symbols, sizeof(session->symbols),
		 session->system_map < 0 ? KALLSYMS : "/proc/self/fd/%d", session->system_map);
	session->counted = sum(stats->stops, STOP_COUNT);
	session->resolver = (struct resolver){
		.raw = &interval->raw,
		.binaries = &session->binaries,
		.kernel = { &interval->watch, &session->kernel_symbols, session->symbols, true, 0,
			    settings->naming.names_only, sampler_site_names(session->sampler) },
		.runtimes = { &session->processes, true, settings->runtime_internals },
		.host = settings->host ? settings->host : session->host,
		.containers = sampler_containers(session->sampler),
		.profile = &session->profile,
		.stops = stats->stops
	};
}

/* What the interval had, or with the last what the whole run had, and no profile has got. */
static void count_missing(struct session *session)
{
	struct sampler_stats *stats = sampler_stats(session->sampler);
	uint64_t counted = sum(stats->stops, STOP_COUNT);
	uint64_t missing = session->interval->raw.samples - (counted - session->counted);
	uint64_t explained = counted + missing + sum(stats->lost, LOSS_COUNT);

	if (session->finishing && session_backlog(session) == 1) {
		if (session->error) /* perhaps in reading the kernel's counters */
			stats->samples = MAX(stats->samples, explained);
		missing += stats->samples - MIN(stats->samples, explained);
	}
	stats->lost[session->error ? LOSS_ERROR : LOSS_UNEXPLAINED] += missing;
	session->profile.lost += missing;
}

bool session_name(struct session *session)
{
	struct error *error;

	if (!session->interval && (session->interval = sampler_take(session->sampler)))
		begin(session);
	if (!session->interval)
		return false;
	error = resolver_advance(&session->resolver);
	if (!error && session->resolver.stage != RESOLVED)
		return false;
	error_keep(&session->error, error);
	resolver_free(&session->resolver);
	if (!session->interval->period)
		profile_take_mean_period(&session->profile);
	system_map_note(&session->profile, &session->relocs);
	count_missing(session);
	raw_profile_free(&session->interval->raw); /* for the sink to use its memory */
	return true;
}
