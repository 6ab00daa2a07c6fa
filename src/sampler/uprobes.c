#include "sampler/uprobes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "host/command.h"
#include "host/proc.h"
#include "probe/binary.h"

#define MAX_LINKS 4096
#define LOOK_INTERVAL SECOND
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

static struct error *attach(struct uprobes *uprobes, struct probed_process *process,
			    const struct probed_file *file)
{
	size_t before = process->links.len;
	struct error *error;

	vec_each(has, &process->files)
		if (*has == file)
			return NULL;
	if (!file->plan.uprobes.len || uprobes->only_planning)
		return NULL;
	if (uprobes->links >= MAX_LINKS)
		return error_new(
			"cannot probe %s in PID %u: %d probes are attached already; choose "
			"fewer processes or functions",
			file->path, process->pid, MAX_LINKS);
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

/* Why a process has no such binary, or it no such function, goes to @lack. */
static struct error *look_at(struct uprobes *uprobes, struct probed_process *process,
			     struct error **lack)
{
	struct error *error;
	const struct probed_file *file;

	process->looked = now_ns();
	if (!uprobes->pattern)
		return proc_each_code(process->pid, on_mapping,
				      &(struct visit){ uprobes, process });
	error = plan_named(uprobes, process->pid, &file);
	error_keep(lack, error);
	return error ? NULL : attach(uprobes, process, file);
}

/* Adds the process of the thread @tid, unless it is known or gone. */
static struct error *take_up(struct uprobes *uprobes, uint32_t tid)
{
	autoclose int folder = -1, pidfd = -1;
	uint32_t pid;

	vec_each(process, &uprobes->processes)
		if (process->pid == tid)
			return NULL;
	folder = proc_open(tid, "");
	pid = folder < 0 ? 0 : proc_leader(folder);
	if (pid != tid)
		return pid ? take_up(uprobes, pid) : NULL;
	pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0)
		return errno == ESRCH || errno == EINVAL ? NULL :
							   error_os(errno, "watch process %u", pid);
	if (!vec_push(&uprobes->processes,
		      (struct probed_process){ .pid = pid, .pidfd = pidfd, .since = now_ns() }))
		return error_nomem();
	pidfd = -1;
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

static struct error *probe_named(struct uprobes *uprobes)
{
	struct error *lack = NULL, *error = NULL;
	const struct probed_file *file;

	for (size_t i = 0; !error && i < uprobes->processes.len; i++)
		error = look_at(uprobes, &uprobes->processes.at[i], &lack);
	if (!error && !uprobes->links && lack)
		return lack;
	error_free(lack);
	/* A cgroup may be empty so far. */
	return error || uprobes->links ? error : plan_named(uprobes, 0, &file);
}

/* Until its execve the command has our own allocator, and not the one that it will have. */
static struct error *visit_allocators(struct uprobes *uprobes,
				      const struct sampler_settings *settings)
{
	vec_each(process, &uprobes->processes)
		TRY(process->pid == (uint32_t)settings->command ?
			    command_each_file(settings->command_path, on_commands_file,
					      &(struct visit){ uprobes, process }) :
			    look_at(uprobes, process, NULL));
	return NULL;
}

static struct error *probe_allocators(struct uprobes *uprobes,
				      const struct sampler_settings *settings)
{
	double micros;

	uprobes->only_planning = true;
	TRY(visit_allocators(uprobes, settings));
	uprobes->only_planning = false;
	micros = (double)uprobes->files.trap_ns / 1000;
	if (micros > 0)
		warn_with(settings->note,
			  "each allocation%s will take about %.1f us longer, which is %.0f%% of a "
			  "CPU at "
			  "10,000 a second",
			  settings->probe.weight == WEIGH_HELD ? ", with its free," : "", micros,
			  micros);
	TRY(visit_allocators(uprobes, settings));
	if (!uprobes->links && uprobes->processes.len)
		return error_new(
			"no target has a malloc() with a symbol; for a Go program use its own heap "
			"profile, and for a stripped static one give its debug file with "
			"--debug-dir");
	return NULL;
}

struct error *uprobes_start(struct uprobes *uprobes, const struct sampler_settings *settings)
{
	const struct probe_spec *spec = uprobes->files.planner.spec;

	uprobes->everyone.pidfd = -1;
	if (!probes_allocators(spec))
		TRY(probe_split(spec->target, spec->source == PROBE_USDT, &uprobes->binary,
				&uprobes->pattern));
	uprobes->files.pattern = uprobes->pattern;
	if (uprobes->pattern && !uprobes->targets->all.len)
		TRY(try_everywhere(uprobes, !settings->command));
	if (uprobes->everyone.files.len)
		return NULL;
	if (settings->command)
		TRY(take_up(uprobes, settings->command));
	TRY(take_up_targets(uprobes));
	if (settings->pids.len || settings->tids.len)
		TRY(take_up_children(uprobes));
	return uprobes->pattern ? probe_named(uprobes) : probe_allocators(uprobes, settings);
}

static void let_go(struct uprobes *uprobes, struct probed_process *process)
{
	uprobes->links -= process->links.len;
	detach(uprobes->detacher, &process->links);
	vec_free(&process->files);
	close_fd(&process->pidfd);
}

static void drop_ended(struct uprobes *uprobes)
{
	size_t kept = 0;

	vec_each(process, &uprobes->processes) {
		if (poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) == 1)
			let_go(uprobes, process);
		else
			uprobes->processes.at[kept++] = *process;
	}
	uprobes->processes.len = kept;
}

static void look_again(struct uprobes *uprobes, struct probed_process *process)
{
	struct error *lack = NULL, *error = look_at(uprobes, process, &lack);

	error_free(lack);
	process->failed = error;
	if (error && !uprobes->failed++)
		warn_of(uprobes->files.planner.warn, take(&error));
	error_free(error);
}

struct error *uprobes_refresh(struct uprobes *uprobes, uint64_t now)
{
	size_t known;

	if (uprobes->everyone.files.len) {
		uprobes->forked.len = 0;
		return NULL;
	}
	drop_ended(uprobes);
	vec_each(pid, &uprobes->forked)
		TRY(take_up(uprobes, *pid));
	uprobes->late += uprobes->forked.len;
	uprobes->forked.len = 0;
	if (uprobes->targets->cgroups && now >= uprobes->looked + LOOK_INTERVAL) {
		known = uprobes->processes.len;
		TRY(take_up_targets(uprobes));
		uprobes->late += uprobes->processes.len - known;
	}
	vec_each(process, &uprobes->processes) {
		bool young = now < process->since + LOOK_INTERVAL;

		if (!process->failed &&
		    now >= process->looked + (young ? YOUNG_LOOK_INTERVAL : LOOK_INTERVAL))
			look_again(uprobes, process);
	}
	return NULL;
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
	free(uprobes->binary);
	free(uprobes->pattern);
	*uprobes = (struct uprobes){ 0 };
}
