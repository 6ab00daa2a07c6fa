/* A run that counts the hits of probes, in place of samples of a perf event. */
#include <bpf/bpf.h>

#include "probe/kernel.h"
#include "sampler/state.h"

#define ENTRY(NAME) (1U << ENTRY_##NAME)

static const char *const raw_tracepoints[ENTRY_COUNT] = {
	[ENTRY_SYS_ENTER] = "sys_enter",
	[ENTRY_SYS_EXIT] = "sys_exit",
	[ENTRY_FORK] = "task_newtask",
	[ENTRY_EXEC] = "sched_process_exec",
};

struct error *probes_open(struct sampler *sampler, uint32_t cpu)
{
	const struct sampler_settings *settings = sampler->settings;
	struct probes *probes = &sampler->probes;

	probes->sites.several = attach_features().cookies;
	if (!probes_binaries(&settings->probe))
		return kernel_probes_open(&settings->probe, cpu, settings->warn, &probes->sites,
					  &probes->kernel);
	probes->uprobes.files.cpu = cpu;
	TRY(probe_pmu_type("uprobe", &probes->uprobes.files.pmu));
	if (!sampler->targets.any && !settings->command)
		return NULL;
	return vec_push(&probes->kernel, (struct kernel_probe){ -1, ENTRY_FORK, 0 }) &&
			       vec_push(&probes->kernel,
					(struct kernel_probe){ -1, ENTRY_EXEC, 0 }) ?
		       NULL :
		       error_nomem();
}

static uint32_t entries_in_binaries(enum probe_weight weight)
{
	if (weight >= WEIGH_ALLOCATED)
		return ENTRY(FREE) | ENTRY(MUNMAP) | ENTRY(RETURNING) | ENTRY(RETURNED) |
		       (ENTRY(COUNT) - ENTRY(REALLOC));
	return weight == WEIGH_TIME ? ENTRY(CALL) | ENTRY(RETURNING) : ENTRY(HIT);
}

void probes_configure(const struct sampler *sampler, struct program_settings *program)
{
	const struct probe_spec *spec = &sampler->settings->probe;
	const struct attach_features features = attach_features();
	bool preemptible = probes_binaries(spec) || spec->source == PROBE_SYSCALL;

	program->bpf.source = spec->source;
	program->bpf.weight = spec->weight;
	program->bpf.least_weight = spec->least_weight;
	program->bpf.cookies = features.cookies && spec->source != PROBE_SYSCALL;
	program->bpf.slots = preemptible && features.preempts ? SCRATCH_SLOTS : 1;
	program->many_uprobes = probes_binaries(spec) && features.many_at_once;
	program->entries = probes_binaries(spec) ? entries_in_binaries(spec->weight) : 0;
	vec_each(probe, &sampler->probes.kernel)
		program->entries |= 1U << probe->entry;
}

static struct error *attach_in_kernel(struct sampler *sampler, struct kernel_probe *probe)
{
	const char *raw = raw_tracepoints[probe->entry];
	int program = sampler->program.entries[probe->entry];

	if (raw ? (probe->fd = bpf_raw_tracepoint_open(raw, program)) >= 0 :
		  attach_to_event(&probe->fd, program, probe->site))
		return NULL;
	return error_hint(
		error_os(errno, "attach to %s", raw ? raw : sampler->settings->event.name),
		"it needs a kernel with CONFIG_BPF_EVENTS%s",
		raw ? " and CONFIG_FTRACE_SYSCALLS" : ", and an event that is not ftrace's own");
}

struct error *probes_attach(struct sampler *sampler)
{
	const struct sampler_settings *settings = sampler->settings;
	struct probes *probes = &sampler->probes;
	struct uprobes *uprobes = &probes->uprobes;
	int idle;

	TRY(program_set_sites(&sampler->program, probes->sites.all.at, probes->sites.all.len));
	TRY(program_probe_only(&sampler->program, &settings->cpus));
	vec_each(probe, &probes->kernel)
		TRY(attach_in_kernel(sampler, probe));
	if (!probes_binaries(&settings->probe))
		return NULL;
	idle = sampler->program
		       .entries[settings->probe.weight >= WEIGH_TIME ? ENTRY_RETURNING : ENTRY_HIT];
	uprobes->files.planner =
		(struct planner){ &settings->probe, &sampler->binaries->jobs, &probes->sites,
				  settings->warn, trap_costs_measure(idle, uprobes->files.pmu) };
	uprobes->files.entries = sampler->program.entries;
	uprobes->settings = settings;
	uprobes->program = &sampler->program;
	uprobes->targets = &sampler->targets;
	uprobes->detacher = &probes->detacher;
	return uprobes_start(uprobes);
}

void probes_start(struct sampler *sampler)
{
	struct probes *probes = &sampler->probes;

	probes->missed_before = program_missed_hits(&sampler->program);
	__atomic_store_n(&sampler->program.controls->probing, true, __ATOMIC_SEQ_CST);
}

struct error *probes_refresh(struct sampler *sampler, uint64_t now)
{
	struct uprobes *uprobes = &sampler->probes.uprobes;

	return uprobes->program ? uprobes_refresh(uprobes, now) : NULL;
}

static void count_missed(struct sampler *sampler)
{
	struct probes *probes = &sampler->probes;

	probes->missed = program_missed_hits(&sampler->program) - probes->missed_before;
}

static void count_processes(struct sampler *sampler)
{
	const struct uprobes *uprobes = &sampler->probes.uprobes;

	sampler->stats.trap_ns = uprobes->files.trap_ns;
	sampler->stats.probed_late = uprobes->late;
	sampler->stats.unprobed = uprobes->failed;
}

void probes_count(struct sampler *sampler)
{
	const struct counters *counters = &sampler->counters;
	struct sampler_stats *stats = &sampler->stats;
	struct probes *probes = &sampler->probes;

	if (sampler->program.controls->probing) {
		count_missed(sampler);
		count_processes(sampler);
	}
	stats->lost[LOSS_SKIPPED] =
		counters->skipped + probes->missed + probes->uprobes.lost_blocks;
	stats->hits = counters->hits + probes->missed;
	stats->walks = counters->samples;
	stats->walks_ns = counters->nanoseconds;
	stats->other_tasks = 0;
	/* Of the blocks that were walked, only those that are still held become samples. */
	stats->samples = stats->lost[LOSS_SKIPPED] +
			 (sampler->settings->probe.weight == WEIGH_HELD ?
				  sampler->drained + stats->lost[LOSS_RING_FULL] :
				  counters->samples);
}

static void detach_all(struct probes *probes)
{
	autovec fd_vec links = { 0 };

	uprobes_free(&probes->uprobes);
	vec_each(probe, &probes->kernel)
		if (!vec_push(&links, probe->fd))
			close_fd(&probe->fd);
	vec_free(&probes->kernel);
	detach(&probes->detacher, &links);
}

struct error *probes_stop(struct sampler *sampler)
{
	struct uprobes *uprobes = &sampler->probes.uprobes;
	struct error *error;

	count_missed(sampler);
	__atomic_store_n(&sampler->program.controls->probing, false, __ATOMIC_SEQ_CST);
	error = tables_wait_for_programs(&sampler->binaries->tables);
	error_keep(&error, drain_ring(sampler));
	if (uprobes->program)
		error_keep(&error, uprobes_settle(uprobes));
	count_processes(sampler);
	detach_all(&sampler->probes);
	return error;
}

void probes_free(struct probes *probes)
{
	detach_all(probes);
	detacher_finish(&probes->detacher);
	probe_sites_free(&probes->sites);
}
