#include "sampler/uprobes.h"

#include "host/proc.h"
#include "probe/binary.h"

#define LOOK_INTERVAL SECOND
#define SWEEP_INTERVAL (250 * MILLISECOND)
/* A new process is likely to call execve() and load libraries, so it is looked at more often. */
#define YOUNG_LOOK_INTERVAL (20 * MILLISECOND)

static struct error *take_up_targets(struct uprobes *uprobes)
{
	autovec u32_vec pids = { 0 };

	TRY(targets_processes(uprobes->targets, &pids));
	vec_each(pid, &pids)
		TRY(probed_take_up(uprobes, *pid));
	uprobes->looked = now_ns();
	return NULL;
}

/* Those that the targets have started before the kernel side began to tell of that. */
static struct error *take_up_children(struct uprobes *uprobes)
{
	autovec u32_vec pids = { 0 };

	TRY(proc_list(&pids));
	vec_each(pid, &pids)
		if (targets_follow(uprobes->program, *pid))
			TRY(probed_take_up(uprobes, *pid));
	return NULL;
}

/* The device that /proc shows is not always stat's, so this errs towards "in use". */
static struct error *note_use(void *inode, uint32_t pid, const struct code_mapping *mapping)
{
	(void)pid;
	if (mapping->inode == *(uint64_t *)inode)
		*(uint64_t *)inode = 0;
	return NULL;
}

/*
 * A probe for one process reaches its children only after they have started. So for the whole host,
 * and for a command's binary that nobody else runs, it is put into the file for all.
 */
static struct error *try_everywhere(struct uprobes *uprobes, bool host)
{
	autovec u32_vec pids = { 0 };
	const struct probed_file *file;
	uint64_t inode;

	TRY(probed_plan_named(uprobes, 0, &file));
	inode = file->inode;
	if (!host)
		TRY(proc_list(&pids));
	for (size_t i = 0; inode && i < pids.len; i++)
		TRY(proc_each_code(pids.at[i], note_use, &inode));
	return host || inode ? probed_attach(uprobes, &uprobes->everyone, file) : NULL;
}

/* Until its execve the command has our own allocator, and not the one that it will have. */
static struct error *look_at_all(struct uprobes *uprobes, struct error **lack)
{
	const struct sampler_settings *settings = uprobes->settings;

	vec_each(process, &uprobes->processes) {
		process->awaits_exec = process->pid == (uint32_t)settings->command;
		TRY(process->awaits_exec && !uprobes->pattern ?
			    probed_look_ahead(uprobes, process) :
			    probed_look_at(uprobes, process, lack));
	}
	return NULL;
}

/* Finds out all that can be known before anything is attached. */
static struct error *plan_all(struct uprobes *uprobes)
{
	const struct probed_file *file;
	struct error *lack = NULL, *error;

	uprobes->only_planning = true;
	error = look_at_all(uprobes, &lack);
	uprobes->only_planning = false;
	if (!uprobes->planned_links)
		error_keep(&error, take(&lack));
	error_free(lack);
	TRY(error);
	TRY(probed_check_links(uprobes, uprobes->planned_links));
	if (uprobes->planned_links)
		return NULL;
	/* A cgroup may be empty so far. */
	if (uprobes->pattern)
		return probed_plan_named(uprobes, 0, &file);
	return !uprobes->processes.len ? NULL :
					 error_new("no target has a malloc() with a symbol; for a "
						   "Go program use its own heap "
						   "profile, and for a stripped static one give "
						   "its debug file with --debug-dir");
}

static void tell_cost(const struct uprobes *uprobes)
{
	double micros = (double)uprobes->files.trap_ns / 1000;

	if (!uprobes->pattern && micros > 0)
		warn_with(uprobes->settings->note,
			  "each allocation%s will take about %.1f us longer, which is %.0f%% of a "
			  "CPU at 10,000 a second",
			  uprobes->settings->probe.weight == WEIGH_HELD ? ", with its free," : "",
			  micros, micros);
}

struct error *uprobes_start(struct uprobes *uprobes)
{
	const struct sampler_settings *settings = uprobes->settings;
	const struct probe_spec *spec = &settings->probe;
	struct error *lack = NULL, *error;

	uprobes->everyone.pidfd = -1;
	if (!probes_allocators(spec))
		TRY(probe_split(spec->target, spec->source == PROBE_USDT, &uprobes->binary,
				&uprobes->pattern));
	uprobes->files.pattern = uprobes->pattern;
	if (uprobes->pattern && !uprobes->targets->any)
		TRY(try_everywhere(uprobes, !settings->command));
	if (uprobes->everyone.files.len)
		return NULL;
	if (settings->command)
		TRY(probed_take_up(uprobes, settings->command));
	TRY(take_up_targets(uprobes));
	if (settings->pids.len || settings->tids.len)
		TRY(take_up_children(uprobes));
	TRY(plan_all(uprobes));
	tell_cost(uprobes);
	error = look_at_all(uprobes, &lack);
	error_free(lack);
	return error;
}

struct error *uprobes_note(struct uprobes *uprobes, const struct process_change *change)
{
	if (!uprobes->program || uprobes->everyone.files.len)
		return NULL;
	if (change->end && uprobes->settings->probe.weight == WEIGH_HELD &&
	    !vec_push(&uprobes->unmapped, *change))
		return error_nomem();
	return change->start || vec_push(&uprobes->forked, *change) ? NULL : error_nomem();
}

/* A server's child that has ended holds nothing, but a command is asked what it held at its end. */
static struct error *drop_ended(struct uprobes *uprobes)
{
	bool forgets = uprobes->settings->probe.weight == WEIGH_HELD && !uprobes->settings->command;
	struct error *error = NULL;
	size_t kept = 0;

	vec_each(process, &uprobes->processes) {
		const struct process_change gone = { RECORD_CHANGE, process->pid, 0, UINT64_MAX,
						     UINT64_MAX };

		if (!probed_has_ended(process)) {
			uprobes->processes.at[kept++] = *process;
			continue;
		}
		if (forgets && process->late && !vec_push(&uprobes->unmapped, gone))
			error_keep(&error, error_nomem());
		probed_let_go(uprobes, process);
	}
	uprobes->processes.len = kept;
	return error;
}

/* A named binary's probes outlast an execve, but the new program may have another allocator. */
static void count_late(struct uprobes *uprobes, uint32_t pid, bool is_new)
{
	struct probed_process *process = probed_find(uprobes, pid);

	if (process) {
		bool late = is_new || (!uprobes->pattern && !process->awaits_exec);

		uprobes->late += late && !process->late;
		process->late |= late;
		process->awaits_exec = false;
		process->since = now_ns();
		process->looked = 0;
	} else {
		uprobes->late += pid != uprobes->last_late;
		uprobes->last_late = pid;
	}
}

/* The kernel side also tells of processes that are on trial, which a probe would only slow. */
static bool is_unwanted(const struct uprobes *uprobes, uint32_t pid)
{
	const struct targets *targets = uprobes->targets;

	return rules_judge_cgroups(&targets->rules) && !targets->cgroups &&
	       !rules_want_process(&targets->rules, pid) && !targets_follow(uprobes->program, pid);
}

static struct error *take_up_forks(struct uprobes *uprobes)
{
	vec_each(change, &uprobes->forked) {
		bool is_new = !probed_find(uprobes, change->pid);

		if (is_new && is_unwanted(uprobes, change->pid))
			continue;
		TRY(probed_take_up(uprobes, change->pid));
		count_late(uprobes, change->pid, is_new);
	}
	uprobes->forked.len = 0;
	return NULL;
}

static void look_again(struct uprobes *uprobes, struct probed_process *process)
{
	struct error *lack = NULL, *error = probed_look_at(uprobes, process, &lack);

	error_free(lack);
	process->failed = error;
	if (error && !uprobes->failed++)
		warn_of(uprobes->settings->warn, take(&error));
	error_free(error);
}

struct error *uprobes_refresh(struct uprobes *uprobes, uint64_t now)
{
	if (uprobes->everyone.files.len)
		return NULL;
	TRY(take_up_forks(uprobes));
	TRY(drop_ended(uprobes));
	if ((uprobes->targets->cgroups || rules_exist(&uprobes->targets->rules)) &&
	    now >= uprobes->looked + LOOK_INTERVAL) {
		size_t known = uprobes->processes.len;

		TRY(take_up_targets(uprobes));
		while (known < uprobes->processes.len)
			count_late(uprobes, uprobes->processes.at[known++].pid, true);
	}
	vec_each(process, &uprobes->processes) {
		bool young = now < process->since + LOOK_INTERVAL;

		if (!process->failed &&
		    now >= process->looked + (young ? YOUNG_LOOK_INTERVAL : LOOK_INTERVAL))
			look_again(uprobes, process);
	}
	if (!uprobes->unmapped.len || now < uprobes->swept + SWEEP_INTERVAL)
		return NULL;
	uprobes->swept = now;
	return blocks_sweep(uprobes->program, &uprobes->unmapped, &uprobes->lost_blocks);
}

struct error *uprobes_settle(struct uprobes *uprobes)
{
	TRY(take_up_forks(uprobes));
	TRY(drop_ended(uprobes));
	return blocks_sweep(uprobes->program, &uprobes->unmapped, &uprobes->lost_blocks);
}

void uprobes_free(struct uprobes *uprobes)
{
	if (!uprobes->program)
		return;
	vec_each(process, &uprobes->processes)
		probed_let_go(uprobes, process);
	probed_let_go(uprobes, &uprobes->everyone);
	probed_files_free(&uprobes->files);
	vec_free(&uprobes->processes);
	vec_free(&uprobes->forked);
	vec_free(&uprobes->unmapped);
	free(uprobes->binary);
	free(uprobes->pattern);
	*uprobes = (struct uprobes){ 0 };
}
