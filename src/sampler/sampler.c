#include "sampler/sampler.h"

#include <malloc.h>

#include "host/cpus.h"
#include "host/privileges.h"
#include "host/probe.h"
#include "host/proc.h"
#include "sampler/preload.h"
#include "sampler/state.h"

#define DRAIN_INTERVAL (5 * SECOND)
/* Bytes of stack that may be scanned for walks without a table, for each so many CPUs. */
#define COPY_BURST (256 * MIB)
#define COPY_BYTES_PER_SECOND (32 * MIB)
#define CPUS_PER_BUDGET 32
#define MAX_WAIT_FOR_TABLE (25 * SECOND + MAX_MORE_TIME)
#define MAX_HOLD (60 * SECOND)	       /* of a binary's descriptor, where there are intervals */
#define SLOW_TICKS_FROM (300 * SECOND) /* of forget_after, which is ten intervals */
#define UNKNOWN_RATE 4000
#define WAIT_RATE 500

const char *const loss_names[LOSS_COUNT] = {
	[LOSS_RING_FULL] = "ring_full", [LOSS_DUMP_DROPPED] = "dump_dropped",
	[LOSS_ERROR] = "error",		[LOSS_UNEXPLAINED] = "unexplained",
	[LOSS_SKIPPED] = "skipped",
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
	[STOP_INTERPRETER] = "interpreter_state",
	[STOP_NOT_WALKED] = "not_walked",
};

static struct error *drain(struct sampler *sampler)
{
	TRY(drain_switch(sampler, 0));
	raw_profile_merge_slots(&sampler->current->raw, sampler->processes);
	return interval_look_at_kernel(sampler, sampler->current);
}

static void look_around(struct sampler *sampler, uint64_t now)
{
	const struct sampler_settings *settings = sampler->settings;

	sampler->last_look = now;
	if (!settings->off_cpu && !settings->probe.source)
		events_refresh(&sampler->events, settings->warn);
	sampler->stats.cpus = MAX(sampler->stats.cpus, sampler->events.all.len);
	binaries_add_walkers(sampler->binaries);
	if (settings->forget_after) {
		binaries_release(sampler->binaries, now - MIN(now, MAX_HOLD));
		processes_release(sampler->processes, now - MIN(now, MAX_HOLD));
	}
}

static uint64_t count_budgets(const struct sampler *sampler)
{
	return MAX(sampler->stats.cpus / CPUS_PER_BUDGET, 1);
}

static void refill_copy_budget(struct sampler *sampler, uint64_t now)
{
	uint64_t elapsed = MIN(now - sampler->last_refill, DRAIN_INTERVAL);
	uint64_t budgets = count_budgets(sampler);
	int64_t spent = (int64_t)(budgets * COPY_BURST) -
			__atomic_load_n(&sampler->program.controls->copy_budget, __ATOMIC_RELAXED);
	int64_t earned = (int64_t)(elapsed * COPY_BYTES_PER_SECOND / SECOND * budgets);

	sampler->last_refill = now;
	__atomic_fetch_add(&sampler->program.controls->copy_budget, MIN(spent, earned),
			   __ATOMIC_RELAXED);
}

static struct error *tick(struct sampler *sampler, uint64_t now)
{
	sampler->last_tick = now;
	sampler->stats.duration_ns = now - sampler->started;
	TRY(deferred_resume(&sampler->deferred, now - MIN(now, MAX_WAIT_FOR_TABLE)));
	TRY(containers_poll(&sampler->containers, now));
	TRY(targets_refresh(&sampler->targets, &sampler->program));
	sampler->targets_ended = !targets_remain(&sampler->targets);
	if (now - sampler->last_look >= SECOND)
		look_around(sampler, now);
	TRY(drain_counters(sampler));
	return measures_waits(sampler->settings) ? off_cpu_tick(sampler) : NULL;
}

static bool drain_is_due(const struct sampler *sampler, uint64_t now)
{
	return sampler->overflowed || now - sampler->last_drain >= DRAIN_INTERVAL ||
	       sampler->counters.keys >
		       sampler->keys_drained + sampler->program.counts_capacity / 2;
}

/* Whether it is a long run whose counts map takes four times @time to fill. */
static bool is_quiet(const struct sampler *sampler, uint64_t time)
{
	const struct sampler_settings *settings = sampler->settings;
	uint64_t rate = settings->event.frequency * sampler->stats.cpus;

	return settings->forget_after && rate && !measures_waits(settings) &&
	       rate * (time / SECOND) < sampler->program.counts_capacity / 4;
}

/* With the caches cold, a tick costs as much as dozens of samples. */
static uint64_t tick_pause(const struct sampler *sampler)
{
	const struct sampler_settings *settings = sampler->settings;

	if (settings->forget_after < SLOW_TICKS_FROM || !is_quiet(sampler, SECOND))
		return TICK;
	/* The end of a process is to end the run soon. */
	return is_quiet(sampler, DRAIN_INTERVAL) && !settings->pids.len && !settings->tids.len &&
			       !settings->command ?
		       DRAIN_INTERVAL :
		       SECOND;
}

static uint64_t next_wake_up(const struct sampler *sampler)
{
	uint64_t tick = sampler->last_tick +
			MAX(tick_pause(sampler), is_quiet(sampler, SECOND) ? SECOND : 0);

	/* The new frames of generated code wake nobody, and their process may end. */
	if (dict_count(&sampler->processes->all))
		tick = MIN(tick, now_ns() + SECOND);
	return MIN(tick, sampler->processes->due);
}

static struct error *step(struct sampler *sampler, int fd, uint64_t deadline)
{
	const int fds[] = { intake_ready(sampler->intake), fd };
	uint64_t now;

	TRY(jobs_step(&sampler->binaries->jobs, fds, COUNT_OF(fds),
		      MIN(deadline, next_wake_up(sampler))));
	if (now_ns() - sampler->starvation.looked >= MIN(tick_pause(sampler), 2 * SECOND))
		starvation_watch(sampler);
	TRY(drain_ring(sampler));
	now = now_ns();
	TRY(processes_poll(sampler->processes, now));
	if (now - sampler->last_tick >= TICK || sampler->probes.uprobes.forked.len)
		TRY(probes_refresh(sampler, now));
	refill_copy_budget(sampler, now);
	if (now - sampler->last_tick >= tick_pause(sampler))
		TRY(tick(sampler, now));
	/* A drain takes a grace period, which must not carry the run past its end. */
	return now + TICK < deadline && drain_is_due(sampler, now) ? drain(sampler) : NULL;
}

struct error *sampler_run(struct sampler *sampler, int fd, uint64_t deadline)
{
	starvation_relax(sampler, now_ns());
	go_on_after(sampler, step(sampler, fd, deadline));
	return take(&sampler->trouble);
}

struct error *sampler_wait(struct sampler *sampler)
{
	starvation_watch(sampler);
	return jobs_wait(&sampler->binaries->jobs);
}

static struct error *open_events(struct sampler *sampler)
{
	struct sampler_settings *settings = sampler->settings;
	autovec u32_vec cpus = { 0 };

	TRY(probe_descriptors());
	TRY(probe_privileges());
	TRY(probe_kernel(settings->allow_unsafe_kernel || !settings->user_frames));
	TRY(probe_btf(settings->btf));
	if (measures_waits(settings))
		TRY(probe_typed_hooks());
	TRY(probe_lockdown());
	TRY(proc_check());
	TRY(targets_open(&sampler->targets, settings, &sampler->containers));
	TRY(cpus_select(&settings->cpus, settings->warn, &cpus));
	sampler->stats.cpus = cpus.len;
	if (settings->probe.source)
		TRY(probes_open(sampler, cpus.at[0]));
	if (settings->off_cpu || settings->probe.source)
		cpus.len = 0;
	else
		TRY(event_settle(&settings->event, cpus.at[0], settings->warn));
	TRY(events_open(&sampler->events, &settings->event, &settings->cpus, &cpus));
	memlock_raise();
	/* Each new process needs uprobes of its own, for which kernels ask CAP_SYS_ADMIN. */
	return probes_binaries(&settings->probe) && !attach_features().many_at_once ?
		       NULL :
		       events_drop_privileges(&sampler->events);
}

struct error *sampler_open(struct sampler_settings *settings, struct sampler **opened)
{
	struct sampler *sampler = *opened = calloc(1, sizeof(*sampler));

	if (!sampler)
		return error_nomem();
	sampler->settings = settings;
	sampler->stats.in_microseconds = measures_waits(settings);
	starvation_begin(sampler);
	return open_events(sampler);
}

static uint64_t rate_of(const struct event *event)
{
	if (event->frequency)
		return event->frequency;
	return event_is_clock(event) && event->period ? SECOND / event->period : UNKNOWN_RATE;
}

static struct error *load_maps(struct sampler *sampler)
{
	const struct sampler_settings *settings = sampler->settings;
	struct program_settings program = {
		.rate = (rate_of(&settings->event) + (measures_waits(settings) ? WAIT_RATE : 0)) *
			sampler->stats.cpus,
		.max_ring = memory_share(settings, SHARE_RING, 64 * MIB),
		.bpf = { .cgroup_targets = sampler->targets.cgroups,
			 .user_targets = sampler->targets.rules.users,
			 .name_matchers = sampler->targets.rules.matchers,
			 .judged_cgroups = rules_judge_cgroups(&sampler->targets.rules),
			 .reads_launches = settings->user_frames || settings->allow_unsafe_kernel ||
					   !kernel_can_freeze(kernel_version()),
			 .pid_targets =
				 settings->pids.len || settings->tids.len || settings->command,
			 .user_frames = settings->user_frames,
			 .kernel_frames = settings->kernel_frames,
			 .idle = settings->idle,
			 .slice_ns = settings->slice,
			 .cgroup_v1 = sampler->targets.layout.v1,
			 .adaptive = !settings->event.period,
			 .detuned = settings->event.detuned,
			 .timed = settings->timed,
			 .wall = settings->wall,
			 .wakers = settings->wakers },
		.waits = measures_waits(settings),
		.btf = settings->btf,
		.verbose = settings->verbose,
	};

	if (settings->probe.source)
		probes_configure(sampler, &program);
	TRY(program_load(&sampler->program, &program));
	TRY(targets_install(&sampler->targets, &sampler->program, settings->command));
	sampler->program.controls->copy_budget = (int64_t)(count_budgets(sampler) * COPY_BURST);
	return NULL;
}

/* After the first tables, so that one load has the walkers of the runtimes among them. */
static struct error *load_sources(struct sampler *sampler)
{
	TRY(program_load_sources(&sampler->program));
	TRY(events_attach(&sampler->events, sampler->program.sample));
	if (measures_waits(sampler->settings))
		TRY(off_cpu_open(sampler));
	binaries_add_walkers(sampler->binaries);
	return NULL;
}

struct error *sampler_load(struct sampler *sampler, struct binaries *binaries,
			   struct processes *processes)
{
	const struct sampler_settings *settings = sampler->settings;
	uint64_t backlog = memory_share(settings, SHARE_BACKLOG, 64 * MIB);

	sampler->deferred.binaries = sampler->binaries = binaries;
	sampler->deferred.max_bytes = backlog;
	sampler->deferred.processes = sampler->processes = processes;
	sampler->stats.lacking = processes->lacking;
	sampler->clock_offset = processes->clocks.monotonic;
	TRY(load_maps(sampler));
	processes->runtimes = sampler->program.runtimes;
	TRY(binaries_connect(binaries, &sampler->program,
			     memory_share(settings, SHARE_TABLES, UINT64_MAX)));
	if (settings->user_frames) {
		warn_of(settings->warn, probe_file_access());
		TRY(binaries_load_vdso(binaries));
		TRY(preload(binaries, &sampler->targets, settings));
	}
	TRY(load_sources(sampler));
	if (settings->probe.source)
		TRY(probes_attach(sampler));
	TRY(intake_start(&sampler->intake, sampler->program.ring, backlog));
	TRY(interval_begin(sampler, &sampler->oldest));
	sampler->current = sampler->oldest;
	return NULL;
}

struct sampler_usage sampler_usage(struct sampler *sampler)
{
	struct mallinfo2 heap = mallinfo2();

	return (struct sampler_usage){
		.heap_bytes = heap.uordblks + heap.hblkhd,
		.map_bytes = sampler->program.map_bytes + tables_bytes(&sampler->binaries->tables),
		.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
			  jobs_cpu_ns(&sampler->binaries->jobs) + sampler->scanner.cpu_ns +
			  sampler->counters.nanoseconds,
		.binaries = dict_count(&sampler->binaries->files),
		.evicted = sampler->binaries->evicted,
		.worker_restarts = sampler->binaries->jobs.worker.restarts,
	};
}

bool sampler_targets_remain(const struct sampler *sampler)
{
	return !sampler->targets_ended;
}

bool sampler_is_commands(const struct sampler *sampler, uint32_t pid)
{
	return !sampler->settings->pids.len && !sampler->settings->tids.len &&
	       targets_follow(&sampler->program, pid);
}

struct sampler_stats *sampler_stats(struct sampler *sampler)
{
	return &sampler->stats;
}

const string_vec *sampler_site_names(const struct sampler *sampler)
{
	return &sampler->probes.sites.names;
}

struct containers *sampler_containers(struct sampler *sampler)
{
	return &sampler->containers;
}

void sampler_close(struct sampler **closing)
{
	struct sampler *sampler = take(closing);

	if (!sampler)
		return;
	events_free(&sampler->events);
	probes_free(&sampler->probes);
	intake_free(&sampler->intake);
	deferred_free(&sampler->deferred);
	scanner_stop(&sampler->scanner);
	waits_free(&sampler->waits);
	while (sampler->oldest)
		interval_pop(&sampler->oldest);
	program_free(&sampler->program);
	targets_free(&sampler->targets);
	containers_free(&sampler->containers);
	error_free(sampler->trouble);
	free(sampler);
}

struct error *sampler_probe(const char *btf, warn_fn *verbose, struct error *walkers[RUNTIME_KINDS],
			    struct error **sleepers)
{
	const struct program_settings everything = { .bpf = { .cgroup_targets = 1,
							      .user_targets = 1,
							      .name_matchers = 1,
							      .judged_cgroups = true,
							      .reads_launches = true,
							      .pid_targets = true,
							      .user_frames = true,
							      .kernel_frames = true,
							      .cgroup_v1 = true,
							      .timed = true,
							      .wall = sleepers,
							      .wakers = sleepers },
						     .waits = sleepers,
						     .btf = btf,
						     .verbose = verbose };
	scoped(program_free) struct program program = { 0 };

	memlock_raise();
	TRY(program_load(&program, &everything));
	for (int kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++)
		program_want_walker(&program, kind);
	TRY(program_load_sources(&program));
	if (sleepers)
		*sleepers = program_load_sleepers(&program);
	for (size_t count = 0; count < RUNTIME_KINDS; count++)
		walkers[count] = program_add_walkers(&program);
	return NULL;
}
