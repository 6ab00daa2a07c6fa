#include "sampler/sampler.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include "host/cpus.h"
#include "host/probe.h"
#include "host/proc.h"
#include "profile/events.h"
#include "sampler/deferred.h"
#include "sampler/intake.h"
#include "sampler/notices.h"
#include "sampler/preload.h"

#define TICK (100 * MILLISECOND)
#define DRAIN_INTERVAL (5 * SECOND)
#define DRAIN_BATCH 1024
/* Bytes of stack that may be scanned for walks without a table: at once, and each second. */
#define COPY_BURST (256 * MIB)
#define COPY_BYTES_PER_SECOND (32 * MIB)
#define MAX_WAIT_FOR_TABLE (25 * SECOND)
#define UNKNOWN_RATE 4000

const char *const loss_names[LOSS_COUNT] = {
	[LOSS_RING_FULL] = "ring_full",
	[LOSS_UNEXPLAINED] = "unexplained",
};

const char *const stop_names[STOP_COUNT] = {
	[STOP_DEPTH] = "too_deep",
	[STOP_NO_TABLE] = "no_table",
	[STOP_NO_RULE] = "no_rule",
	[STOP_UNSUPPORTED] = "unsupported_rule",
	[STOP_UNREADABLE] = "stack_unreadable",
	[STOP_BAD_FRAME] = "bad_frame",
	[STOP_MAPPING_RACE] = "mapping_changed",
	[STOP_32_BIT] = "32_bit",
	[STOP_KERNEL_STACK] = "kernel_stack",
};

struct sampler {
	struct sampler_settings *settings;
	u32_vec cpus;
	VEC(int) events;
	struct targets targets;
	struct binaries binaries;
	struct program program;
	struct tables tables;
	struct intake intake;
	struct ledger ledger;
	struct deferred deferred;
	struct kernel_watch watch;

	struct sampler_stats stats;
	struct counters counters;
	uint64_t started, start_wall, last_tick, last_drain, keys_drained;
	bool overflowed, targets_ended;
};

static struct error *on_table(void *context, uint64_t id, enum file_state state,
			      struct cursor table)
{
	struct sampler *sampler = context;

	TRY(tables_install(&sampler->tables, id, state, table));
	deferred_resume(&sampler->deferred, id);
	return NULL;
}

static void on_missed(void *context, uint64_t id)
{
	program_forget(&((struct sampler *)context)->program, id);
}

static struct error *on_record(void *context, struct cursor record, int fd, int root)
{
	struct sampler *sampler = context;
	struct cursor body = record;
	uint32_t type = cursor_u32(&body);
	struct sample_key key;
	uint64_t id;

	cursor_u32(&body);
	switch (type) {
	case RECORD_FILE:
		return notice_file(&sampler->binaries, record, fd, root);
	case RECORD_DEFERRED:
		return deferred_add(&sampler->deferred, record);
	case RECORD_CGROUP:
		notice_cgroup(&sampler->ledger, record);
		return NULL;
	case RECORD_STACK:
		id = cursor_u64(&body);
		ledger_add_stack(&sampler->ledger, id, body);
		return NULL;
	case RECORD_SAMPLE:
		cursor_read(&body, &key, sizeof(key));
		ledger_add_count(&sampler->ledger, &key, (struct amount){ 1, 1 });
		sampler->overflowed = true;
		return NULL;
	default:
		return error_new(
			"the BPF program sent a record of unknown type %u; please report this",
			type);
	}
}

static struct error *empty_counts(struct sampler *sampler, int map)
{
	autofree struct sample_key *keys = calloc(DRAIN_BATCH, sizeof(*keys));
	uint64_t counts[DRAIN_BATCH];
	uint32_t position, *from = NULL;

	if (!keys)
		return error_nomem();
	for (bool more = true; more; from = &position) {
		uint32_t got = DRAIN_BATCH;

		more = !bpf_map_lookup_and_delete_batch(map, from, &position, keys, counts, &got,
							NULL);
		if (!more && errno != ENOENT)
			return error_os(errno, "drain the BPF counts");
		for (uint32_t i = 0; i < got; i++)
			ledger_add_count(&sampler->ledger, &keys[i],
					 (struct amount){ counts[i], counts[i] });
		sampler->keys_drained += got;
	}
	sampler->stats.drains++;
	return ledger_check(&sampler->ledger);
}

static struct error *drain(struct sampler *sampler)
{
	uint32_t before = __atomic_fetch_add(sampler->program.epoch, 1, __ATOMIC_SEQ_CST);

	TRY(tables_wait_for_programs(&sampler->tables));
	TRY(empty_counts(sampler, sampler->program.counts[before & 1]));
	sampler->last_drain = now_ns();
	sampler->overflowed = false;
	return !sampler->settings->kernel_frames || kernel_watch_look(&sampler->watch) ?
		       NULL :
		       error_nomem();
}

static struct error *read_counters(struct sampler *sampler)
{
	TRY(program_counters(&sampler->program, &sampler->counters));
	sampler->stats.samples = sampler->counters.samples;
	sampler->stats.lost[LOSS_RING_FULL] = sampler->counters.lost_ring;
	sampler->stats.idle = sampler->counters.idle;
	sampler->stats.other_tasks = sampler->counters.ticks - sampler->counters.samples -
				     sampler->counters.idle - sampler->counters.foreign;
	sampler->stats.outside_namespace = sampler->counters.foreign;
	return NULL;
}

static struct error *tick(struct sampler *sampler, uint64_t now)
{
	int64_t spent = (int64_t)COPY_BURST -
			__atomic_load_n(sampler->program.copy_budget, __ATOMIC_RELAXED);
	int64_t earned =
		(int64_t)(MIN(now - sampler->last_tick, SECOND) * COPY_BYTES_PER_SECOND / SECOND);

	__atomic_fetch_add(sampler->program.copy_budget, MIN(spent, earned), __ATOMIC_RELAXED);
	sampler->last_tick = now;
	sampler->stats.duration_ns = now - sampler->started;
	deferred_expire(&sampler->deferred, now - MIN(now, MAX_WAIT_FOR_TABLE));
	TRY(targets_refresh(&sampler->targets, &sampler->program));
	sampler->targets_ended = !targets_remain(&sampler->targets);
	return read_counters(sampler);
}

static bool drain_is_due(const struct sampler *sampler, uint64_t now)
{
	return sampler->overflowed || now - sampler->last_drain >= DRAIN_INTERVAL ||
	       sampler->counters.keys >
		       sampler->keys_drained + sampler->program.counts_capacity / 2;
}

struct error *sampler_run(struct sampler *sampler, int fd, uint64_t deadline)
{
	const int fds[] = { sampler->intake.ready, fd };
	uint64_t now;

	TRY(jobs_step(&sampler->binaries.jobs, fds, COUNT_OF(fds),
		      MIN(deadline, sampler->last_tick + TICK)));
	TRY(intake_collect(&sampler->intake, on_record, sampler));
	now = now_ns();
	if (now - sampler->last_tick >= TICK)
		TRY(tick(sampler, now));
	/* A drain takes a grace period, which must not carry the run past its end. */
	return now + TICK < deadline && drain_is_due(sampler, now) ? drain(sampler) : NULL;
}

static void warn_of(const struct sampler_settings *settings, struct error *error)
{
	if (error)
		warn_with(settings->warn, "%s", error->message);
	error_free(error);
}

static struct error *check_host(struct sampler *sampler)
{
	struct sampler_settings *settings = sampler->settings;

	TRY(probe_descriptors());
	TRY(probe_privileges());
	TRY(probe_kernel(settings->allow_unsafe_kernel || !settings->user_frames));
	TRY(probe_btf());
	TRY(probe_lockdown());
	TRY(proc_check());
	TRY(targets_open(&sampler->targets, settings));
	TRY(cpus_select(&settings->cpus, settings->warn, &sampler->cpus));
	return event_settle(&settings->event, sampler->cpus.at[0], settings->warn);
}

static struct error *open_events(struct sampler *sampler)
{
	if (!vec_reserve(&sampler->events, sampler->cpus.len))
		return error_nomem();
	vec_each(cpu, &sampler->cpus) {
		TRY(event_open(&sampler->settings->event, *cpu,
			       &sampler->events.at[sampler->events.len]));
		sampler->events.len++;
	}
	return NULL;
}

static uint64_t rate_of(const struct event *event)
{
	if (event->frequency)
		return event->frequency;
	return event_is_clock(event) ? SECOND / event->period : UNKNOWN_RATE;
}

static struct error *load(struct sampler *sampler)
{
	const struct sampler_settings *settings = sampler->settings;
	const struct program_settings program = {
		.rate = rate_of(&settings->event) * sampler->cpus.len,
		.cgroup_targets = sampler->targets.cgroups,
		.pid_targets = settings->pids.len || settings->tids.len || settings->command,
		.user_frames = settings->user_frames,
		.kernel_frames = settings->kernel_frames,
		.idle = settings->idle,
		.cgroup_v1 = sampler->targets.layout.v1,
		.verbose = settings->verbose,
	};

	TRY(program_load(&sampler->program, &program));
	TRY(targets_install(&sampler->targets, &sampler->program, settings->command));
	vec_each(event, &sampler->events)
		if (ioctl(*event, PERF_EVENT_IOC_SET_BPF, sampler->program.sample))
			return error_os(errno, "attach the BPF program to %s",
					settings->event.name);
	*sampler->program.copy_budget = COPY_BURST;
	sampler->binaries.jobs.query = sampler->program.query;
	sampler->binaries.listener = (struct binary_listener){ on_table, on_missed, sampler };
	return tables_init(&sampler->tables, &sampler->program, settings->warn);
}

static struct error *prepare(struct sampler *sampler)
{
	const struct sampler_settings *settings = sampler->settings;

	TRY(check_host(sampler));
	TRY(open_events(sampler));
	TRY(binaries_init(&sampler->binaries, &settings->naming, settings->warn));
	TRY(load(sampler));
	TRY(intake_start(&sampler->intake, sampler->program.ring));
	if (settings->kernel_frames) {
		warn_of(settings, probe_kernel_symbols());
		if (!kernel_watch_look(&sampler->watch))
			return error_nomem();
	}
	if (!settings->user_frames)
		return NULL;
	warn_of(settings, probe_file_access());
	TRY(binaries_load_vdso(&sampler->binaries));
	return preload(&sampler->binaries, &sampler->targets, settings);
}

struct error *sampler_open(struct sampler_settings *settings, struct sampler **opened)
{
	scoped(sampler_close) struct sampler *sampler = calloc(1, sizeof(*sampler));

	if (!sampler)
		return error_nomem();
	sampler->settings = settings;
	sampler->deferred.tables = &sampler->tables;
	sampler->deferred.ledger = &sampler->ledger;
	ledger_init(&sampler->ledger);
	TRY(prepare(sampler));
	sampler->stats.cpus = sampler->cpus.len;
	*opened = take(&sampler);
	return NULL;
}

static struct error *switch_events(const struct sampler *sampler, bool on)
{
	vec_each(event, &sampler->events)
		if (ioctl(*event, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
			return error_os(errno, "%s the event %s", on ? "start" : "stop",
					sampler->settings->event.name);
	return NULL;
}

struct error *sampler_start(struct sampler *sampler)
{
	sampler->start_wall = clock_ns(CLOCK_REALTIME);
	sampler->started = sampler->last_tick = sampler->last_drain = now_ns();
	return switch_events(sampler, true);
}

/* Disabling an event interrupts its CPU, so no program is running afterwards. */
struct error *sampler_stop(struct sampler *sampler)
{
	uint64_t expected = 0, seen;

	TRY(switch_events(sampler, false));
	sampler->stats.duration_ns = now_ns() - sampler->started;
	TRY(read_counters(sampler));
	vec_each(event, &sampler->events)
		expected += event_expected(&sampler->settings->event, *event);
	seen = sampler->counters.ticks;
	sampler->stats.skipped_estimate = expected - MIN(expected, seen);
	return NULL;
}

static void describe(const struct sampler *sampler, struct profile *profile)
{
	const struct event *event = &sampler->settings->event;
	char type[sizeof(event->name)];

	event_type_name(event->name, type, sizeof(type));
	/* Where the kernel adapts the period, samples are all that is known. */
	profile_set_unit(profile, type,
			 event_is_clock(event) ? "nanoseconds" :
			 event->period	       ? "count" :
						 "samples");
	profile->period = MAX(event->period, 1);
	profile->start_ns = sampler->start_wall;
	profile->duration_ns = sampler->stats.duration_ns;
}

struct error *sampler_finish(struct sampler *sampler, struct profile *profile)
{
	struct sampler_stats *stats = &sampler->stats;
	uint64_t explained = stats->lost[LOSS_RING_FULL];
	struct utsname host;

	TRY(intake_collect(&sampler->intake, on_record, sampler));
	TRY(empty_counts(sampler, sampler->program.counts[*sampler->program.epoch & 1]));
	sampler->binaries.jobs.hurry = true;
	TRY(jobs_finish(&sampler->binaries.jobs, UINT64_MAX));
	deferred_expire(&sampler->deferred, UINT64_MAX);
	stats->finished_in_userspace = sampler->deferred.finished;
	describe(sampler, profile);
	if (uname(&host))
		return error_os(errno, "get the host's name");
	if (sampler->settings->kernel_frames && !kernel_watch_look(&sampler->watch))
		return error_nomem();
	TRY(ledger_resolve(&sampler->ledger, &sampler->binaries,
			   &(struct kernel_source){ &sampler->watch, KALLSYMS, 0 }, host.nodename,
			   profile, stats->stops));
	for (size_t i = 0; i < STOP_COUNT; i++)
		explained += stats->stops[i];
	stats->lost[LOSS_UNEXPLAINED] = stats->samples - MIN(stats->samples, explained);
	profile->lost = stats->lost[LOSS_RING_FULL] + stats->lost[LOSS_UNEXPLAINED];
	return NULL;
}

bool sampler_targets_remain(const struct sampler *sampler)
{
	return !sampler->targets_ended;
}

const struct sampler_stats *sampler_stats(const struct sampler *sampler)
{
	return &sampler->stats;
}

void sampler_close(struct sampler **closing)
{
	struct sampler *sampler = take(closing);

	if (!sampler)
		return;
	vec_each(event, &sampler->events)
		close_fd(event);
	intake_free(&sampler->intake);
	binaries_free(&sampler->binaries);
	deferred_free(&sampler->deferred);
	ledger_free(&sampler->ledger);
	tables_free(&sampler->tables);
	program_free(&sampler->program);
	targets_free(&sampler->targets);
	kernel_watch_free(&sampler->watch);
	vec_free(&sampler->events);
	vec_free(&sampler->cpus);
	free(sampler);
}

struct error *sampler_probe(warn_fn *verbose)
{
	const struct program_settings everything = { .cgroup_targets = 1,
						     .pid_targets = true,
						     .user_frames = true,
						     .kernel_frames = true,
						     .cgroup_v1 = true,
						     .verbose = verbose };
	scoped(program_free) struct program program = { 0 };

	return program_load(&program, &everything);
}
