/* An interval's beginning and end. cut.c has it named. */
#include "profile/events.h"
#include "sampler/state.h"

struct error *interval_look_at_kernel(const struct sampler *sampler, struct interval *interval)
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
	return interval_look_at_kernel(sampler, interval);
}

void interval_free(struct interval *interval)
{
	raw_profile_free(&interval->raw);
	kernel_watch_free(&interval->watch);
}

void interval_start_clocks(const struct sampler *sampler, struct interval *interval)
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

void interval_describe(const struct sampler_settings *settings, const struct interval *interval,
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

void interval_take_losses(struct sampler *sampler)
{
	uint64_t lost = sampler->stats.lost[LOSS_RING_FULL];

	sampler->current->lost = lost - sampler->lost_before;
	sampler->lost_before = lost;
}

/* A sample belongs to the interval whose epoch it began in, so none falls between or into both. */
void interval_change_over(struct sampler *sampler, uint64_t frequency)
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
	interval_start_clocks(sampler, next);
	sampler->current->duration = next->started - sampler->current->started;
	go_on_after(sampler, drain_switch(sampler, EPOCH_INTERVAL));
	go_on_after(sampler, drain_ring(sampler));
	go_on_after(sampler, waits_cut(&sampler->waits, next->started - sampler->clock_offset,
				       &sampler->current->raw));
	go_on_after(sampler, drain_counters(sampler));
	interval_take_losses(sampler);
	sampler->current = take(&sampler->next);
}
