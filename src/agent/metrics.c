#include "agent/metrics.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/outfile.h"

static void head(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP stacktally_%s %s.\n# TYPE stacktally_%s %s\n", name, help, name,
		ends_with(name, "_total") ? "counter" : "gauge");
}

static void number(FILE *out, const char *name, uint64_t value, const char *help)
{
	head(out, name, help);
	fprintf(out, "stacktally_%s %" PRIu64 "\n", name, value);
}

static void seconds(FILE *out, const char *name, uint64_t ns, const char *help)
{
	head(out, name, help);
	fprintf(out, "stacktally_%s %" PRIu64 ".%03" PRIu64 "\n", name, ns / SECOND,
		ns % SECOND / MILLISECOND);
}

static void causes(FILE *out, const char *name, const uint64_t *counts, const char *const *names,
		   size_t len, const char *help)
{
	head(out, name, help);
	for (size_t i = 0; i < len; i++)
		if (names[i])
			fprintf(out, "stacktally_%s{cause=\"%s\"} %" PRIu64 "\n", name, names[i],
				counts[i]);
}

static void of_samples(FILE *out, const struct metrics *metrics)
{
	const struct sampler_stats stats = metrics->stats;

	number(out, "samples_total", stats.samples, "Samples taken of the targets");
	causes(out, "samples_lost_total", stats.lost, loss_names, LOSS_COUNT,
	       "Samples that are in no dump");
	number(out, "samples_complete_total", stats.stops[STOP_COMPLETE],
	       "Samples with a whole stack");
	causes(out, "samples_truncated_total", stats.stops, stop_names, STOP_COUNT,
	       "Samples with part of a stack");
	number(out, "samples_unnamed_total", metrics->unnamed,
	       "Samples whose innermost function has no name");
	number(out, "samples_filtered_total", metrics->filtered, "Samples that filters dropped");
	number(out, "frequency_hertz", metrics->frequency, "Samples a second on each CPU");
	number(out, "drains_total", stats.drains, "Times that the kernel's counts were collected");
}

static void of_dumps(FILE *out, const struct metrics *metrics)
{
	const struct store *store = metrics->store;

	number(out, "dumps_total", store->dumps, "Intervals written");
	number(out, "dumps_early_total", metrics->early_dumps,
	       "Intervals ended early for the limit on memory or CPU");
	number(out, "dumps_waiting", store->waiting.len,
	       "Intervals in memory that could not be written yet");
	number(out, "dumps_dropped_total", store->dropped_dumps,
	       "Intervals that could never be written");
	number(out, "dump_failures_total", store->failures, "Attempts to write that failed");
	seconds(out, "last_dump_timestamp_seconds", store->last_written,
		"When an interval was last written");
	number(out, "folder_bytes", store->folder.bytes, "Size of this host's dumps");
	number(out, "files_deleted_total", store->folder.deleted,
	       "Files deleted for their age or size");
	number(out, "exec_failures_total", metrics->exec_failures,
	       "Files for which --exec failed or was not run");
}

/* @member is an offset in struct push_counters. */
static void of_servers(FILE *out, const pusher_vec *pushers, const char *name, size_t member,
		       const char *help)
{
	if (pushers->len)
		head(out, name, help);
	vec_each(pusher, pushers)
		fprintf(out, "stacktally_%s%s %" PRIu64 "\n", name, pusher->exporter->metric_tail,
			*(const uint64_t *)((const char *)pusher->counters + member));
}

static void of_pushes(FILE *out, const pusher_vec *pushers)
{
	of_servers(out, pushers, "pushes_total", offsetof(struct push_counters, sent),
		   "Dumps that the server took");
	of_servers(out, pushers, "push_failures_total", offsetof(struct push_counters, failures),
		   "Attempts to push that are to be repeated");
	of_servers(out, pushers, "pushes_dropped_total", offsetof(struct push_counters, dropped),
		   "Dumps that were refused, wholly or in part, or expired unsent");
	of_servers(out, pushers, "pushes_waiting", offsetof(struct push_counters, waiting),
		   "Dumps to be pushed, as of the last attempt");
}

static void of_costs(FILE *out, const struct metrics *metrics)
{
	const struct sampler_usage usage = metrics->usage;

	seconds(out, "cpu_seconds_total", usage.cpu_ns,
		"CPU time of the agent, its workers and its BPF program");
	number(out, "heap_bytes", usage.heap_bytes, "Memory that the agent has allocated");
	number(out, "bpf_map_bytes", usage.map_bytes, "Memory of its BPF maps");
	number(out, "memory_limit_bytes", metrics->max_memory, "The limit on those two together");
	number(out, "binaries", usage.binaries, "Binaries whose tables and symbols are held");
	number(out, "binaries_evicted_total", usage.evicted, "Binaries that were forgotten");
	number(out, "worker_restarts_total", usage.worker_restarts, "Workers that died or hung");
}

struct error *metrics_write(const char *path, const struct metrics *metrics)
{
	scoped(outfile_close) struct outfile file = { 0 };

	TRY(outfile_open(&file, path));
	of_samples(file.stream, metrics);
	of_dumps(file.stream, metrics);
	of_pushes(file.stream, metrics->pushers);
	of_costs(file.stream, metrics);
	return outfile_commit(&file);
}
