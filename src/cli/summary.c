#include "cli/summary.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/print.h"

#define LISTED_OBJECTS 5
#define LEAST_THROTTLED (100 * MILLISECOND)
#define LEAST_QUEUED SECOND

static int compare_objects(const void *a, const void *b)
{
	return COMPARE(((const struct unnamed_object *)b)->samples,
		       ((const struct unnamed_object *)a)->samples);
}

struct error *summary_take(struct summary *summary)
{
	const struct profile *profile = summary->profile;

	if (summary->probe->source)
		unit_spell(unit_of(profile), profile_total(profile).weight, summary->total);
	for (uint32_t id = 0; id < dict_count(&profile->objects); id++)
		if (!vec_push(&summary->objects, (struct unnamed_object){ 0, id }))
			return error_nomem();
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		uint64_t count = profile_amount(profile, id)->count;
		size_t depth;
		const uint32_t *stack =
			profile_stack(profile, profile_sample(profile, id)->stack, &depth);

		if (depth && profile_is_unnamed(profile, *stack)) {
			summary->unnamed += count;
			summary->objects.at[profile_location(profile, *stack, NULL)->object]
				.samples += count;
		}
	}
	vec_sort(&summary->objects, compare_objects);
	while (summary->objects.len && !vec_last(&summary->objects)->samples)
		summary->objects.len--;
	return NULL;
}

static uint64_t sum(const uint64_t *counts, size_t len)
{
	uint64_t total = 0;

	while (len--)
		total += counts[len];
	return total;
}

/* Rounded so that 100.0% means all and 0.0% means none. */
static double percent(uint64_t part, uint64_t whole)
{
	double share = whole ? 100.0 * (double)part / (double)whole : 0;

	return part && part < whole ? MIN(MAX(share, 0.1), 99.9) : share;
}

static void print_causes(const char *what, const uint64_t *counts, const char *const *names,
			 size_t len)
{
	autovec struct buffer line = { 0 };

	for (size_t i = 0; i < len; i++)
		if (names[i] && counts[i])
			buffer_printf(&line, "%s%" PRIu64 " %s", line.len ? ", " : "", counts[i],
				      names[i]);
	if (line.len)
		print_detail("%s: %s", what, buffer_string(&line));
}

static const char *path_of(const struct summary *summary, const struct unnamed_object *unnamed)
{
	const char *path = profile_object_path(summary->profile, unnamed->object);

	return *path ? path : "[no file]";
}

static void print_totals(const struct summary *summary, uint64_t counted)
{
	const struct sampler_stats *stats = summary->stats;
	const char *unit = stats->in_microseconds ? "microsecond" : "sample";

	print_note("%" PRIu64 " %s%s in %.1f s, %" PRIu64 " lost, %.1f%% complete, %.1f%% unnamed",
		   stats->samples, unit, stats->samples == 1 ? "" : "s",
		   (double)stats->duration_ns / SECOND, sum(stats->lost, LOSS_COUNT),
		   percent(stats->stops[STOP_COMPLETE], counted),
		   percent(summary->unnamed, counted));
	if (stats->waits_walked < stats->waits - stats->waits / 10)
		print_detail("%" PRIu64 " of %" PRIu64
			     " waits were walked as they began, and stand for the rest",
			     stats->waits_walked, stats->waits);
	if (stats->waits_untracked)
		print_detail("%" PRIu64 " waits are missing, as too many threads were waiting; "
			     "choose fewer targets",
			     stats->waits_untracked);
}

static void print_hits(const struct summary *summary)
{
	const struct sampler_stats *stats = summary->stats;
	const char *noun = probes_allocators(summary->probe) ? "allocation" : "hit";
	uint64_t cost = stats->walks_ns + stats->hits * stats->trap_ns;

	if (*summary->total && stats->hits && summary->probe->weight)
		print_detail("%s%s in %" PRIu64 " %s%s", summary->total,
			     summary->probe->weight == WEIGH_HELD ?
				     " still held, of what was taken" :
				     "",
			     stats->hits, noun, stats->hits == 1 ? "" : "s");
	if (stats->walks + stats->lost[LOSS_SKIPPED] < stats->hits)
		print_detail("thinned: %" PRIu64 " of %" PRIu64
			     " %ss had their stack taken, and stand for the rest",
			     stats->walks, stats->hits, noun);
	if (stats->hits)
		print_detail("the %s took about %.0f ms, which is %.1f%% of a CPU",
			     stats->trap_ns ? "probes" : "probes' stacks",
			     (double)cost / MILLISECOND,
			     100.0 * (double)cost / (double)MAX(stats->duration_ns, 1));
	else
		print_detail("the targets had no %ss; record for longer. -p leaves out the workers "
			     "that a server has already, so name them too, or use --cgroup",
			     noun);
	if (stats->lost[LOSS_SKIPPED])
		print_detail(
			"skipped: the kernel was in another BPF program, or a call's return was "
			"not seen; some of these may be of other processes");
	if (stats->probed_late)
		print_detail("%" PRIu64
			     " new process%s got probes only after starting, so the first "
			     "%ss there may be missing",
			     stats->probed_late, stats->probed_late == 1 ? "" : "es", noun);
	if (stats->unprobed)
		print_detail("%" PRIu64 " new processes could not be probed", stats->unprobed);
	if (stats->idle)
		print_detail("%" PRIu64 " more hits were on idle CPUs; --idle counts them",
			     stats->idle);
}

/* A profile of CPU time cannot show it. */
static void print_delays(const struct summary *summary)
{
	const struct sampler_stats *stats = summary->stats;
	uint64_t ran =
		event_is_clock(summary->event) ? stats->cpu_samples * summary->event->period : 0;
	bool throttled = stats->throttled_ns > MAX(ran / 20, LEAST_THROTTLED);

	if (ran && (throttled || stats->queued_ns > MAX(ran / 2, LEAST_QUEUED)))
		print_detail("the targets ran for %.1f s, and %s for %.1f s; see --wall --group-by "
			     "state",
			     (double)ran / SECOND,
			     throttled ? "a CPU limit throttled them" : "were starved of a CPU",
			     (double)(throttled ? stats->throttled_ns : stats->queued_ns) / SECOND);
}

/* A JVM may have its flags from a file, so that lack is told only if stacks show it. */
static void print_lacks(const struct sampler_stats *stats)
{
	for (size_t i = 0; i < LACK_COUNT; i++)
		if (stats->lacking[i] &&
		    (i != LACKS_JVM_FRAME_POINTER || stats->stops[STOP_NO_RULE]))
			print_detail("PID %u %s", stats->lacking[i], lack_texts[i]);
}

void summary_print(const struct summary *summary)
{
	const struct sampler_stats *stats = summary->stats;
	uint64_t counted = sum(stats->stops, STOP_COUNT);
	uint64_t ticks =
		stats->cpu_samples + stats->idle + stats->outside_namespace + stats->other_tasks;

	print_totals(summary, counted);
	print_causes("lost", stats->lost, loss_names, LOSS_COUNT);
	if (stats->lost[LOSS_RING_FULL])
		print_detail(
			"ring_full: samples came faster than stacktally could take them, as it "
			"got too little CPU or was stopped; lower -F, or choose fewer targets");
	print_causes("truncated", stats->stops, stop_names, STOP_COUNT);
	vec_each(unnamed, &summary->objects) {
		const char *id = profile_build_id(summary->profile, unnamed->object);

		if (unnamed < summary->objects.at + LISTED_OBJECTS)
			print_detail("unnamed: %.1f%% in %s%s%s",
				     percent(unnamed->samples, counted), path_of(summary, unnamed),
				     *id ? ", build id " : "", id);
	}
	print_lacks(stats);
	print_delays(summary);
	if (summary->filtered)
		print_detail("filters dropped %" PRIu64 " %s and kept %" PRIu64, summary->filtered,
			     stats->in_microseconds ? "microseconds" : "samples", summary->written);
	if (summary->probe->source)
		print_hits(summary);
	else if (!stats->samples && stats->in_microseconds)
		print_detail("no target waited; record for longer, or with a lower --min-block");
	else if (!stats->samples)
		print_detail("no target was on a CPU when a sample fell; record for longer, or "
			     "raise -F");
	if (stats->outside_namespace)
		print_detail(
			"%" PRIu64
			" more samples fell outside this PID namespace; run in the host's (docker "
			"--pid=host, hostPID: true) to see them",
			stats->outside_namespace);
	if (stats->skipped_estimate > ticks / 20 + 2ULL * stats->cpus)
		print_detail("the kernel skipped or throttled about %" PRIu64
			     " samples on the whole host; a lower -F helps",
			     stats->skipped_estimate);
}

static void json_count(struct buffer *json, const char *key, uint64_t value)
{
	buffer_printf(json, "  \"%s\": %" PRIu64 ",\n", key, value);
}

static void json_causes(struct buffer *json, const char *key, const uint64_t *counts,
			const char *const *names, size_t len)
{
	const char *separator = "";

	buffer_printf(json, "  \"%s\": {", key);
	for (size_t i = 0; i < len; i++) {
		if (!names[i])
			continue;
		buffer_printf(json, "%s\"%s\": %" PRIu64, separator, names[i], counts[i]);
		separator = ", ";
	}
	buffer_text(json, "},\n");
}

struct error *summary_write_json(const struct summary *summary, FILE *out)
{
	const struct sampler_stats *stats = summary->stats;
	autovec struct buffer json = { 0 };

	buffer_text(&json, "{\n  \"event\": ");
	text_json(&json, summary->event->name);
	buffer_text(&json, ",\n");
	json_count(&json, "frequency", summary->event->frequency);
	json_count(&json, "period", summary->event->period);
	json_count(&json, "duration_ns", stats->duration_ns);
	json_count(&json, "cpus", stats->cpus);
	buffer_printf(&json, "  \"unit\": \"%s\",\n",
		      stats->in_microseconds ? "microseconds" : "samples");
	json_count(&json, "samples", stats->samples);
	json_count(&json, "written", summary->written);
	json_count(&json, "filtered", summary->filtered);
	json_causes(&json, "lost", stats->lost, loss_names, LOSS_COUNT);
	json_count(&json, "complete", stats->stops[STOP_COMPLETE]);
	json_causes(&json, "truncated", stats->stops, stop_names, STOP_COUNT);
	json_count(&json, "finished_in_userspace", stats->finished_in_userspace);
	json_count(&json, "waits", stats->waits);
	json_count(&json, "waits_walked", stats->waits_walked);
	json_count(&json, "waits_untracked", stats->waits_untracked);
	json_count(&json, "queued_ns", stats->queued_ns);
	json_count(&json, "throttled_ns", stats->throttled_ns);
	json_count(&json, "hits", stats->hits);
	json_count(&json, "hits_walked", stats->walks);
	json_count(&json, "probed_late", stats->probed_late);
	json_count(&json, "idle", stats->idle);
	json_count(&json, "other_tasks", stats->other_tasks);
	json_count(&json, "outside_namespace", stats->outside_namespace);
	json_count(&json, "skipped_estimate", stats->skipped_estimate);
	json_count(&json, "drains", stats->drains);
	json_count(&json, "unnamed", summary->unnamed);
	buffer_text(&json, "  \"unnamed_binaries\": [");
	vec_each(unnamed, &summary->objects) {
		buffer_printf(&json,
			      "%s\n    {\"path\": ", unnamed == summary->objects.at ? "" : ",");
		text_json(&json, path_of(summary, unnamed));
		buffer_text(&json, ", \"build_id\": ");
		text_json(&json, profile_build_id(summary->profile, unnamed->object));
		buffer_printf(&json, ", \"samples\": %" PRIu64 "}", unnamed->samples);
	}
	buffer_text(&json, "]\n}\n");
	if (json.failed)
		return error_nomem();
	fwrite(json.at, 1, json.len, out);
	return NULL;
}
