#include "sampler/targets.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "host/cgroup.h"
#include "host/proc.h"
#include "host/query.h"

static bool is_alive(const struct target *target)
{
	struct pollfd ended = { .fd = target->pidfd, .events = POLLIN };
	struct process thread;

	if (target->kind == TARGET_IS_CGROUP)
		return cgroup_exists(target->folder);
	/* A process whose first thread has ended is a zombie in /proc, but not to a pidfd. */
	if (target->kind == TARGET_IS_PROCESS)
		return poll(&ended, 1, 0) != 1;
	return proc_stat(target->folder, &thread) && thread.state != 'Z' && thread.state != 'X';
}

static struct error *add(struct targets *targets, struct target target)
{
	if (vec_push(&targets->all, target))
		return NULL;
	close_fd(&target.folder);
	close_fd(&target.pidfd);
	return error_nomem();
}

static struct error *add_task(struct targets *targets, uint32_t pid, bool thread)
{
	const char *noun = thread ? "thread" : "process";
	autoclose int folder = proc_open(pid, "");
	uint32_t leader = folder < 0 ? 0 : proc_leader(folder);
	int pidfd = -1;

	if (folder < 0 && errno != ENOENT)
		return error_os(errno, "open /proc/%u", pid);
	if (!leader)
		return error_new(
			"no %s with id %u is running; look it up with ps %s, in this PID namespace",
			noun, pid, thread ? "-eL" : "-e");
	if (!thread && leader != pid)
		return error_new(
			"%u is a thread of process %u; use -t %u, or -p %u for all its threads",
			pid, leader, pid, leader);
	if (!thread && (pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
		return error_os(errno, "watch process %u", pid);
	TRY(add(targets, (struct target){ thread ? TARGET_IS_THREAD : TARGET_IS_PROCESS, pid,
					  take_fd(&folder), pidfd, NULL }));
	if (!is_alive(vec_last(&targets->all)))
		return error_new("%s %u has ended already; choose one that is running", noun, pid);
	return NULL;
}

static struct error *add_cgroups(struct targets *targets, const string_vec *names, bool containers)
{
	vec_each(name, names) {
		bool by_name = false;
		int fd = -1;

		/* As for Docker, a name comes before the start of an id. */
		if (containers)
			TRY(rules_add_container(&targets->rules, *name, &by_name));
		if (by_name)
			continue;
		if (++targets->cgroups > MAX_TARGET_CGROUPS)
			return error_usage(
				"more than %d cgroups and containers; name a cgroup above them",
				MAX_TARGET_CGROUPS);
		TRY(containers ? cgroup_open_container(&targets->layout, *name, &fd) :
				 cgroup_open(&targets->layout, *name, &fd));
		TRY(add(targets,
			(struct target){ TARGET_IS_CGROUP, 0, fd, -1, containers ? NULL : *name }));
	}
	return NULL;
}

struct error *targets_open(struct targets *targets, const struct sampler_settings *settings,
			   struct containers *containers)
{
	*targets = (struct targets){ .any = lists_targets(settings),
				     .rules = { .settings = settings,
						.layout = &targets->layout,
						.containers = containers } };
	TRY(rules_open(&targets->rules));
	vec_each(pid, &settings->pids)
		TRY(add_task(targets, *pid, false));
	vec_each(tid, &settings->tids)
		TRY(add_task(targets, *tid, true));
	TRY(cgroup_layout(&targets->layout));
	TRY(add_cgroups(targets, &settings->cgroups, false));
	return add_cgroups(targets, &settings->containers, true);
}

void targets_free(struct targets *targets)
{
	vec_each(target, &targets->all) {
		close_fd(&target->folder);
		close_fd(&target->pidfd);
	}
	vec_free(&targets->all);
	rules_free(&targets->rules);
}

static struct error *global_pid(const struct program *program, int folder, uint32_t pid,
				uint32_t *global)
{
	*global = folder < 0 ? 0 : query_global_pid(program->query, folder);
	if (!*global || *global >= PID_LIMIT)
		return error_new("cannot find PID %u in the kernel; see that /proc is the real one",
				 pid);
	return NULL;
}

static struct error *install_cgroup(const struct program *program, uint32_t slot, int folder)
{
	struct stat status;

	if (fstat(folder, &status))
		return error_os(errno, "identify a cgroup");
	program->controls->target_cgroup_ids[slot] = status.st_ino;
	if (program->second)
		program->sleepers_controls->target_cgroup_ids[slot] = status.st_ino;
	/* EBADF: it has gone again since it was opened. */
	if (bpf_map_update_elem(program->target_cgroups, &slot, &folder, BPF_ANY) && errno != EBADF)
		return error_os(errno, "give the BPF program its cgroup");
	return NULL;
}

struct error *targets_install(struct targets *targets, const struct program *program, pid_t command)
{
	autoclose int command_folder = command ? proc_open(command, "") : -1;
	uint32_t slot = 0, pid;

	TRY(rules_install(&targets->rules, program));
	vec_each(target, &targets->all) {
		uint64_t bit = target->kind == TARGET_IS_THREAD ? TARGET_THREAD : TARGET_PROCESS;

		if (target->kind == TARGET_IS_CGROUP) {
			TRY(install_cgroup(program, slot++, target->folder));
			continue;
		}
		TRY(global_pid(program, target->folder, target->pid, &pid));
		__atomic_fetch_or(&program->target_pids[pid / PIDS_PER_WORD],
				  bit << (pid % PIDS_PER_WORD * 2), __ATOMIC_RELAXED);
	}
	return command ? global_pid(program, command_folder, command,
				    &program->controls->command_pid) :
			 NULL;
}

struct error *targets_processes(const struct targets *targets, u32_vec *pids)
{
	vec_each(target, &targets->all) {
		if (target->kind == TARGET_IS_CGROUP)
			TRY(cgroup_processes(target->folder, pids));
		else if (!vec_push(pids, target->pid))
			return error_nomem();
	}
	return rules_processes(&targets->rules, pids);
}

bool targets_follow(const struct program *program, uint32_t pid)
{
	autoclose int folder = program->target_pids ? proc_open(pid, "") : -1;
	uint32_t global = folder < 0 ? 0 : query_global_pid(program->query, folder);

	return global && (program->target_pids[global % PID_LIMIT / PIDS_PER_WORD] >>
				  (global % PIDS_PER_WORD * 2) &
			  TARGET_PROCESS);
}

static struct error *adopt_followed(struct targets *targets, const struct program *program)
{
	autovec u32_vec pids = { 0 };

	TRY(proc_list(&pids));
	vec_each(pid, &pids) {
		/* One that has ended meanwhile is no fault. One that lives is enough for now. */
		if (targets_follow(program, *pid))
			error_free(add_task(targets, *pid, false));
		if (targets_remain(targets))
			break;
	}
	return NULL;
}

/* Those that have ended would only hold descriptors. */
static void drop_tasks(struct targets *targets)
{
	size_t kept = 0;

	vec_each(target, &targets->all) {
		if (target->kind == TARGET_IS_CGROUP) {
			targets->all.at[kept++] = *target;
		} else {
			close_fd(&target->folder);
			close_fd(&target->pidfd);
		}
	}
	targets->all.len = kept;
}

struct error *targets_refresh(struct targets *targets, const struct program *program)
{
	uint32_t slot = 0;

	TRY(rules_refresh(&targets->rules, program));
	vec_each(target, &targets->all) {
		int folder = -1;

		if (target->path && !is_alive(target))
			error_free(cgroup_open(&targets->layout, target->path, &folder));
		if (folder >= 0) {
			close_fd(&target->folder);
			target->folder = folder;
			TRY(install_cgroup(program, slot, folder));
		}
		slot += target->kind == TARGET_IS_CGROUP;
	}
	if (targets->all.len == targets->cgroups || targets_remain(targets))
		return NULL;
	drop_tasks(targets);
	return adopt_followed(targets, program);
}

bool targets_remain(const struct targets *targets)
{
	vec_each(target, &targets->all)
		if (is_alive(target))
			return true;
	return !targets->any || rules_exist(&targets->rules);
}
