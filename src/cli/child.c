#include "cli/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/dict.h"
#include "base/executable.h"
#include "host/priority.h"
#include "host/proc.h"

#define TIME_TO_DIE_MS 20

static struct error *cannot_run(const char *name, int code)
{
	return error_hint(error_os(code, "run %s", name),
			  code == ENOENT ? "check its name and PATH" :
					   "check that it is an executable program");
}

static _Noreturn void wait_and_run(int gate, char **argv, bool divert)
{
	char go;
	int code;

	if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(1);
	priority_restore();
	if (!divert || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
		execvp(*argv, argv);
	code = errno;
	_exit(write(gate, &code, sizeof(code)) < 0 ? 126 : 127);
}

struct error *child_fork(struct child *child, char **argv, bool divert)
{
	int pair[2];
	pid_t pid;

	child->name = *argv;
	if (!executable_find(*argv, child->path))
		return cannot_run(*argv, errno);
	if (signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return error_os(errno, "prepare to run %s", *argv);
	pid = fork();
	if (!pid) {
		close(pair[0]);
		wait_and_run(pair[1], argv, divert);
	}
	close_fd(&pair[1]);
	if (pid < 0) {
		close_fd(&pair[0]);
		return error_os(errno, "start %s", *argv);
	}
	child->pid = pid;
	child->session = getsid(0);
	child->gate = pair[0];
	return NULL;
}

struct error *child_release(struct child *child)
{
	autoclose int gate = take_fd(&child->gate);
	int code;

	/* If a signal has ended it meanwhile, child_poll() will say so. */
	if (send(gate, "", 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(read(gate, &code, sizeof(code))) != sizeof(code))
		return NULL;
	if (code == ENOENT) /* the file itself was there */
		return error_new("cannot run %s: its interpreter is missing; check its #! line, or "
				 "the loader that file(1) shows",
				 child->name);
	return cannot_run(child->name, code);
}

bool child_poll(struct child *child)
{
	if (!child->ended)
		child->ended = waitpid(child->pid, &child->status, WNOHANG) != 0;
	return child->ended;
}

void child_signal(const struct child *child, int signal)
{
	if (child->pid && !child->ended)
		kill(child->pid, signal); /* it is ours and not yet reaped, so this cannot miss */
}

static bool look_at(uint32_t pid, struct process *process)
{
	autoclose int folder = proc_open(pid, "");

	return folder >= 0 && proc_stat(folder, process);
}

struct relative {
	struct process process;
	bool head; /* the command, or an orphan of it in the session that it began in */
	bool told;
};

static struct error *list_processes(const struct child *child, const struct sampler *sampler,
				    const struct dict *told, struct dict *all)
{
	autovec u32_vec pids = { 0 };

	TRY(proc_list(&pids));
	vec_each(pid, &pids) {
		struct relative *found;
		struct process process;

		if (!look_at(*pid, &process))
			continue;
		found = dict_put(all, pid, sizeof(*pid));
		if (!found)
			return error_nomem();
		found->process = process;
		found->told = dict_find(told, pid, sizeof(*pid)) != DICT_NONE;
		found->head = *pid == (uint32_t)child->pid || (process.session == child->session &&
							       sampler_is_commands(sampler, *pid));
	}
	return NULL;
}

/* What a process starts after it has been told is its way to clean up. */
static bool is_to_be_told(const struct dict *all, const struct relative *relative)
{
	bool descends = false;

	/* The list was not made at one moment, so it may have a circle. */
	for (uint32_t left = dict_count(all); relative && left; left--) {
		if (relative->told)
			return false;
		descends |= relative->head;
		relative = dict_get(all, &relative->process.parent, sizeof(uint32_t));
	}
	return descends;
}

/* All are found before any ends, as its children would then have another parent. */
static struct error *tell_relatives(const struct child *child, const struct sampler *sampler,
				    struct dict *told)
{
	scoped(dict_free) struct dict all = DICT_OF(struct relative);

	TRY(list_processes(child, sampler, told, &all));
	for (uint32_t id = 0; id < dict_count(&all); id++) {
		const struct relative *relative = dict_value(&all, id);
		uint32_t pid = relative->process.pid;
		struct process now;

		if (!is_to_be_told(&all, relative) || !look_at(pid, &now) ||
		    now.start_ticks != relative->process.start_ticks)
			continue;
		if (dict_add(told, &pid, sizeof(pid)) == DICT_NONE)
			return error_nomem();
		/* It may have ended, or become another user. */
		if (!kill((pid_t)pid, SIGTERM))
			kill((pid_t)pid, SIGCONT);
	}
	return NULL;
}

/* The second search finds the orphans of those that forked during the first. */
struct error *child_terminate(struct child *child, const struct sampler *sampler)
{
	scoped(dict_free) struct dict told = { 0 };
	struct error *error = tell_relatives(child, sampler, &told);

	child->terminated = true;
	if (dict_find(&told, &child->pid, sizeof(child->pid)) == DICT_NONE)
		child_signal(child, SIGTERM);
	poll(NULL, 0, TIME_TO_DIE_MS);
	if (!error)
		error = tell_relatives(child, sampler, &told);
	return error ? error_hint(error, "what %s has started may still run", child->name) : NULL;
}

int child_exit_status(const struct child *child)
{
	if (!WIFSIGNALED(child->status))
		return WEXITSTATUS(child->status);
	return child->terminated && WTERMSIG(child->status) == SIGTERM ?
		       0 :
		       128 + WTERMSIG(child->status);
}

void child_free(struct child *child)
{
	if (!child->pid)
		return;
	/* One that was never let go sees its gate close, and ends. */
	if (child->gate >= 0) {
		close_fd(&child->gate);
		TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
	}
	child->pid = 0;
}
