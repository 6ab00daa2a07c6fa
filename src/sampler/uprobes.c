#include "sampler/uprobes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "host/command.h"
#include "host/proc.h"
#include "probe/binary.h"

#define MAX_LINKS 2048 /* each takes the kernel milliseconds to make, and more to remove */
#define LOOK_INTERVAL SECOND
#define SWEEP_INTERVAL (250 * MILLISECOND)
/* A new process is likely to call execve() and load libraries, so it is looked at more often. */
#define YOUNG_LOOK_INTERVAL (20 * MILLISECOND)

struct visit {
	struct uprobes *uprobes;
	struct probed_process *process;
};

static struct error *plan(struct uprobes *uprobes, const struct probed_binary *binary,
			  const struct probed_file **file)
{
	const struct probe_sites *sites = uprobes->files.planner.sites;
	size_t known = sites->all.len;

	TRY(probed_files_plan(&uprobes->files, binary, file));
	return sites->all.len > known ?
		       program_set_sites(uprobes->program, sites->all.at, sites->all.len) :
		       NULL;
}

static struct error *too_many(const struct uprobes *uprobes, size_t links)
{
	return error_new(
		"the probes of %zu processes need %zu attachments, and %d can be had; choose "
		"fewer processes or functions",
		uprobes->processes.len, links, MAX_LINKS);
}

static struct error *attach(struct uprobes *uprobes, struct probed_process *process,
			    const struct probed_file *file)
{
	size_t before = process->links.len;
	struct error *error;

	vec_each(has, &process->files)
		if (*has == file)
			return NULL;
	uprobes->planned_links += file->links;
	if (!file->links || uprobes->only_planning)
		return NULL;
	if (uprobes->links + file->links > MAX_LINKS)
		return too_many(uprobes, uprobes->links + file->links);
	if (!vec_push(&process->files, file))
		return error_nomem();
	error = probed_files_attach(&uprobes->files, file, process->pid, &process->links);
	uprobes->links += process->links.len - before;
	return error;
}

/* One unreadable library must not keep the others' allocators from being probed. */
static struct error *probe_allocators_in(const struct visit *visit,
					 const struct probed_binary *binary)
{
	const struct probed_file *file = NULL;

	if (binary->fd >= 0)
		warn_of(visit->uprobes->files.planner.warn, plan(visit->uprobes, binary, &file));
	return file ? attach(visit->uprobes, visit->process, file) : NULL;
}

static struct error *on_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	autoclose int fd = proc_open_code(pid, mapping);

	return probe_allocators_in(context, &(struct probed_binary){ fd, mapping->path, pid });
}

static struct error *on_commands_file(void *context, const char *path)
{
	autoclose int fd = open(path, O_PATH | O_CLOEXEC);

	return probe_allocators_in(context, &(struct probed_binary){ fd, path, 0 });
}

/* The binary that was named, as the process @pid has it; or as we have it, if that is 0. */
static struct error *plan_named(struct uprobes *uprobes, uint32_t pid,
				const struct probed_file **file)
{
	autofree char *path = NULL;
	autoclose int fd = -1;

	TRY(probe_binary_open(uprobes->binary, &pid, !!pid, &fd, &path, &pid));
	return plan(uprobes, &(struct probed_binary){ fd, path, pid }, file);
}

static bool has_ended(const struct probed_process *process)
{
	return poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) == 1;
}

/* One that is ending may look so for a moment, so this is asked only at the start. */
static bool is_beheaded(const struct probed_process *process)
{
	autoclose int folder = proc_open(process->pid, "");
	struct process leader;

	return folder >= 0 && proc_stat(folder, &leader) && leader.state == 'Z' &&
	       !has_ended(process);
}

/* Why a process has no such binary, or it no such function, goes to @lack. */
static struct error *look_at(struct uprobes *uprobes, struct probed_process *process,
			     struct error **lack)
{
	struct error *error;
	const struct probed_file *file;

	process->looked = now_ns();
	if (uprobes->only_planning && is_beheaded(process))
		return error_new(
			"cannot probe PID %u: its first thread has ended, and the kernel ties "
			"a process's uprobes to that; count its system calls instead",
			process->pid);
	if (!uprobes->pattern)
		return proc_each_code(process->pid, on_mapping,
				      &(struct visit){ uprobes, process });
	error = plan_named(uprobes, process->pid, &file);
	error_keep(lack, error);
	return error ? NULL : attach(uprobes, process, file);
}

static struct probed_process *find(const struct uprobes *uprobes, uint32_t pid)
{
	vec_each(process, &uprobes->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

/* Adds the process of the thread @tid, unless it is known or gone. */
static struct error *take_up(struct uprobes *uprobes, uint32_t tid)
{
	autoclose int folder = -1, pidfd = -1;
	uint32_t pid;

	if (find(uprobes, tid))
		return NULL;
	folder = proc_open(tid, "");
	pid = folder < 0 ? 0 : proc_leader(folder);
	if (pid != tid)
		return pid ? take_up(uprobes, pid) : NULL;
	pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0)
		return errno == ESRCH || errno == EINVAL ? NULL :
							   error_os(errno, "watch process %u", pid);
	if (!vec_reserve(&uprobes->processes, 1))
		return error_nomem();
	uprobes->processes.at[uprobes->processes.len++] =
		(struct probed_process){ .pid = pid, .pidfd = take_fd(&pidfd), .since = now_ns() };
	return NULL;
}

static struct error *take_up_targets(struct uprobes *uprobes)
{
	autovec u32_vec pids = { 0 };

	TRY(targets_processes(uprobes->targets, &pids));
	vec_each(pid, &pids)
		TRY(take_up(uprobes, *pid));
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
			TRY(take_up(uprobes, *pid));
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

	TRY(plan_named(uprobes, 0, &file));
	inode = file->inode;
	if (!host)
		TRY(proc_list(&pids));
	for (size_t i = 0; inode && i < pids.len; i++)
		TRY(proc_each_code(pids.at[i], note_use, &inode));
	return host || inode ? attach(uprobes, &uprobes->everyone, file) : NULL;
}

/* Until its execve the command has our own allocator, and not the one that it will have. */
static struct error *look_at_all(struct uprobes *uprobes, struct error **lack)
{
	const struct sampler_settings *settings = uprobes->settings;

	vec_each(process, &uprobes->processes) {
		process->awaits_exec = process->pid == (uint32_t)settings->command;
		TRY(process->awaits_exec && !uprobes->pattern ?
			    command_each_file(settings->command_path, on_commands_file,
					      &(struct visit){ uprobes, process }) :
			    look_at(uprobes, process, lack));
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
	if (uprobes->planned_links > MAX_LINKS)
		return too_many(uprobes, uprobes->planned_links);
	if (uprobes->planned_links)
		return NULL;
	/* A cgroup may be empty so far. */
	if (uprobes->pattern)
		return plan_named(uprobes, 0, &file);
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
		TRY(take_up(uprobes, settings->command));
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

static void let_go(struct uprobes *uprobes, struct probed_process *process)
{
	uprobes->links -= process->links.len;
	detach(uprobes->detacher, &process->links);
	vec_free(&process->files);
	close_fd(&process->pidfd);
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

		if (!has_ended(process)) {
			uprobes->processes.at[kept++] = *process;
			continue;
		}
		if (forgets && process->late && !vec_push(&uprobes->unmapped, gone))
			error_keep(&error, error_nomem());
		let_go(uprobes, process);
	}
	uprobes->processes.len = kept;
	return error;
}

/* A named binary's probes outlast an execve, but the new program may have another allocator. */
static void count_late(struct uprobes *uprobes, uint32_t pid, bool is_new)
{
	struct probed_process *process = find(uprobes, pid);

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
		bool is_new = !find(uprobes, change->pid);

		if (is_new && is_unwanted(uprobes, change->pid))
			continue;
		TRY(take_up(uprobes, change->pid));
		count_late(uprobes, change->pid, is_new);
	}
	uprobes->forked.len = 0;
	return NULL;
}

static void look_again(struct uprobes *uprobes, struct probed_process *process)
{
	struct error *lack = NULL, *error = look_at(uprobes, process, &lack);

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
	return blocks_sweep(uprobes->program, &uprobes->unmapped);
}

struct error *uprobes_settle(struct uprobes *uprobes)
{
	TRY(take_up_forks(uprobes));
	TRY(drop_ended(uprobes));
	return blocks_sweep(uprobes->program, &uprobes->unmapped);
}

void uprobes_free(struct uprobes *uprobes)
{
	if (!uprobes->program)
		return;
	vec_each(process, &uprobes->processes)
		let_go(uprobes, process);
	let_go(uprobes, &uprobes->everyone);
	probed_files_free(&uprobes->files);
	vec_free(&uprobes->processes);
	vec_free(&uprobes->forked);
	vec_free(&uprobes->unmapped);
	free(uprobes->binary);
	free(uprobes->pattern);
	*uprobes = (struct uprobes){ 0 };
}
