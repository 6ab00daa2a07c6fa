#include "sampler/uprobes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "host/command.h"
#include "host/open.h"
#include "host/probe.h"
#include "host/proc.h"
#include "probe/binary.h"

#define MAX_LINKS 4096
#define LOOK_INTERVAL SECOND
/* A new process is likely to call execve() and load libraries, so it is looked at more often. */
#define YOUNG_LOOK_INTERVAL (20 * MILLISECOND)

struct probed_file {
	int fd;
	char *path;
	struct plan plan; /* in the order in which to attach */
	bool planned, everywhere;
};

struct visit {
	struct uprobes *uprobes;
	struct probed_process *process;
};

static int compare_uprobes(const void *left, const void *right)
{
	const struct uprobe *a = left, *b = right;

	return a->entry != b->entry ? COMPARE(a->entry, b->entry) : COMPARE(a->offset, b->offset);
}

/* Functions that jump to one another share return instructions. */
static void put_in_order(uprobe_vec *uprobes)
{
	size_t kept = 0;

	vec_sort(uprobes, compare_uprobes);
	vec_each(each, uprobes)
		if (!kept || compare_uprobes(&uprobes->at[kept - 1], each))
			uprobes->at[kept++] = *each;
	uprobes->len = kept;
}

/* Gives the file's number. One that cannot be planned fails once, and then has no uprobes. */
static struct error *plan(struct uprobes *uprobes, const struct probed_binary *binary, uint32_t *id)
{
	struct probed_file *file;
	struct error *error;
	struct stat status;

	if (fstat(binary->fd, &status))
		return error_os(errno, "look at %s", binary->path);
	*id = dict_add(&uprobes->files, (uint64_t[]){ status.st_dev, status.st_ino },
		       2 * sizeof(uint64_t));
	file = dict_value(&uprobes->files, *id);
	if (!file || file->planned)
		return file ? NULL : error_nomem();
	*file = (struct probed_file){ .fd = -1, .planned = true };
	error = uprobes->pattern ?
			plan_matches(&uprobes->planner, binary, uprobes->pattern, &file->plan) :
			plan_allocators(&uprobes->planner, binary, &file->plan);
	if (!error && file->plan.uprobes.len &&
	    (!(file->path = strdup(binary->path)) ||
	     (file->fd = fcntl(binary->fd, F_DUPFD_CLOEXEC, 0)) < 0))
		error = error_os(errno, "keep %s open", binary->path);
	if (!error)
		error = program_set_sites(uprobes->program, uprobes->planner.sites->all.at,
					  uprobes->planner.sites->all.len);
	if (error)
		vec_free(&file->plan.uprobes);
	put_in_order(&file->plan.uprobes);
	uprobes->trap_ns = MAX(uprobes->trap_ns, file->plan.hit_ns);
	return error;
}

static struct error *explain(int code, const struct probed_file *file, uint32_t pid)
{
	struct error *error = pid ? error_os(code, "probe %s in PID %u", file->path, pid) :
				    error_os(code, "probe %s", file->path);

	if (code == EACCES || code == EPERM)
		return error_hint(error, "add CAP_SYS_ADMIN, which this kernel asks for uprobes");
	if (code == EMFILE)
		return error_hint(error, "choose fewer processes or functions");
	return error_hint(error,
			  "the kernel cannot probe every instruction, so choose another function");
}

static struct error *attach(struct uprobes *uprobes, struct probed_process *process, uint32_t id)
{
	const struct probed_file *file = dict_value(&uprobes->files, id);
	const struct uprobe_target target = { file->fd, process->pid, uprobes->pmu, uprobes->cpu };
	const uprobe_vec *all = &file->plan.uprobes;

	vec_each(has, &process->files)
		if (*has == id)
			return NULL;
	if (!all->len || file->everywhere || uprobes->only_planning)
		return NULL;
	if (!vec_push(&process->files, id))
		return error_nomem();
	for (size_t first = 0, end = 0; first < all->len; first = end) {
		enum probe_entry entry = all->at[first].entry;
		size_t before = process->links.len;
		bool attached;

		while (end < all->len && all->at[end].entry == entry)
			end++;
		if (entry == ENTRY_RETURNED && return_probes_kill(process->pid))
			return error_new(
				"on this kernel a return probe in %s kills a process that has a "
				"seccomp filter, as those in containers do; update to Linux "
				"6.12.14 or 6.13.3",
				file->path);
		errno = EMFILE;
		attached = uprobes->links < MAX_LINKS &&
			   attach_uprobes(&target, uprobes->program->entries[entry],
					  &all->at[first], end - first, &process->links);
		uprobes->links += process->links.len - before;
		if (!attached)
			return errno == ESRCH ? NULL : explain(errno, file, process->pid);
	}
	return NULL;
}

/* One unreadable library must not keep the others' allocators from being probed. */
static struct error *probe_allocators_in(const struct visit *visit,
					 const struct probed_binary *binary)
{
	uint32_t id = DICT_NONE;

	if (binary->fd >= 0)
		error_free(plan(visit->uprobes, binary, &id));
	return id == DICT_NONE ? NULL : attach(visit->uprobes, visit->process, id);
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
static struct error *plan_named(struct uprobes *uprobes, uint32_t pid, uint32_t *id)
{
	autofree char *path = NULL;
	autoclose int fd = -1;

	TRY(probe_binary_open(uprobes->binary, &pid, !!pid, &fd, &path, &pid));
	return plan(uprobes, &(struct probed_binary){ fd, path, pid }, id);
}

/* Why a process has no such binary, or it no such function, goes to @lack. */
static struct error *look_at(struct uprobes *uprobes, struct probed_process *process,
			     struct error **lack)
{
	struct error *error;
	uint32_t id;

	process->looked = now_ns();
	if (!uprobes->pattern)
		return proc_each_code(process->pid, on_mapping,
				      &(struct visit){ uprobes, process });
	error = plan_named(uprobes, process->pid, &id);
	error_keep(lack, error);
	return error ? NULL : attach(uprobes, process, id);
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
	struct probed_file *file;
	uint64_t inode;
	uint32_t id;

	TRY(plan_named(uprobes, 0, &id));
	inode = ((const uint64_t *)dict_key(&uprobes->files, id))[1];
	if (!host)
		TRY(proc_list(&pids));
	for (size_t i = 0; inode && i < pids.len; i++)
		TRY(proc_each_code(pids.at[i], note_use, &inode));
	if (!host && !inode)
		return NULL;
	TRY(attach(uprobes, &uprobes->everyone, id));
	file = dict_value(&uprobes->files, id);
	file->everywhere = true;
	return NULL;
}

static struct error *probe_named(struct uprobes *uprobes)
{
	struct error *lack = NULL, *error = NULL;
	uint32_t id;

	for (size_t i = 0; !error && i < uprobes->processes.len; i++)
		error = look_at(uprobes, &uprobes->processes.at[i], &lack);
	if (!error && !uprobes->links && lack)
		return lack;
	error_free(lack);
	/* A cgroup may be empty so far. */
	return error || uprobes->links ? error : plan_named(uprobes, 0, &id);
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
	micros = (double)uprobes->trap_ns / 1000;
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
	const struct probe_spec *spec = uprobes->planner.spec;

	uprobes->files = DICT_OF(struct probed_file);
	uprobes->everyone.pidfd = -1;
	if (!probes_allocators(spec))
		TRY(probe_split(spec->target, spec->source == PROBE_USDT, &uprobes->binary,
				&uprobes->pattern));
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
		warn_of(uprobes->planner.warn, take(&error));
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
	if (!uprobes->files.value_size)
		return;
	vec_each(process, &uprobes->processes)
		let_go(uprobes, process);
	let_go(uprobes, &uprobes->everyone);
	for (uint32_t id = 0; id < dict_count(&uprobes->files); id++) {
		struct probed_file *file = dict_value(&uprobes->files, id);

		close_fd(&file->fd);
		free(file->path);
		vec_free(&file->plan.uprobes);
	}
	dict_free(&uprobes->files);
	vec_free(&uprobes->processes);
	vec_free(&uprobes->forked);
	free(uprobes->binary);
	free(uprobes->pattern);
	*uprobes = (struct uprobes){ 0 };
}
