#include "sampler/probed.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "host/command.h"
#include "host/proc.h"
#include "probe/binary.h"

#define MAX_LINKS 2048 /* each takes the kernel milliseconds to make, and more to remove */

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

struct error *probed_check_links(const struct uprobes *uprobes, size_t links)
{
	if (links <= MAX_LINKS)
		return NULL;
	return error_new(
		"the probes of %zu processes need %zu attachments, and %d can be had; choose "
		"fewer processes or functions",
		uprobes->processes.len, links, MAX_LINKS);
}

struct error *probed_attach(struct uprobes *uprobes, struct probed_process *process,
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
	TRY(probed_check_links(uprobes, uprobes->links + file->links));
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
	return file ? probed_attach(visit->uprobes, visit->process, file) : NULL;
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

struct error *probed_look_ahead(struct uprobes *uprobes, struct probed_process *process)
{
	return command_each_file(uprobes->settings->command_path, on_commands_file,
				 &(struct visit){ uprobes, process });
}

struct error *probed_plan_named(struct uprobes *uprobes, uint32_t pid,
				const struct probed_file **file)
{
	autofree char *path = NULL;
	autoclose int fd = -1;

	TRY(probe_binary_open(uprobes->binary, &pid, !!pid, &fd, &path, &pid));
	return plan(uprobes, &(struct probed_binary){ fd, path, pid }, file);
}

bool probed_has_ended(const struct probed_process *process)
{
	return poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) == 1;
}

/* One that is ending may look so for a moment, so this is asked only at the start. */
static bool is_beheaded(const struct probed_process *process)
{
	autoclose int folder = proc_open(process->pid, "");
	struct process leader;

	return folder >= 0 && proc_stat(folder, &leader) && leader.state == 'Z' &&
	       !probed_has_ended(process);
}

struct error *probed_look_at(struct uprobes *uprobes, struct probed_process *process,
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
	error = probed_plan_named(uprobes, process->pid, &file);
	error_keep(lack, error);
	return error ? NULL : probed_attach(uprobes, process, file);
}

struct probed_process *probed_find(const struct uprobes *uprobes, uint32_t pid)
{
	vec_each(process, &uprobes->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

struct error *probed_take_up(struct uprobes *uprobes, uint32_t tid)
{
	autoclose int folder = -1, pidfd = -1;
	uint32_t pid;

	if (probed_find(uprobes, tid))
		return NULL;
	folder = proc_open(tid, "");
	pid = folder < 0 ? 0 : proc_leader(folder);
	if (pid != tid)
		return pid ? probed_take_up(uprobes, pid) : NULL;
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

void probed_let_go(struct uprobes *uprobes, struct probed_process *process)
{
	uprobes->links -= process->links.len;
	detach(uprobes->detacher, &process->links);
	vec_free(&process->files);
	close_fd(&process->pidfd);
}
