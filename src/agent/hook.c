#include "agent/hook.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/executable.h"
#include "base/thread.h"
#include "host/priority.h"
#include "host/sandbox.h"

#define MAX_WAITING 256
#define NOT_STARTED 127
#define TIME_LIMIT (300 * SECOND)

struct error *hook_init(struct hook *hook, const char *command, warn_fn *warn)
{
	char path[PATH_MAX];
	const char *blanks = command && executable_is_at(command, path) ? "" : " \t";
	const char *program;

	*hook = (struct hook){ .warn = warn };
	if (!command)
		return NULL;
	hook->words = strdup(command);
	for (char *rest = hook->words, *word; (word = strsep(&rest, blanks));)
		if (*word && !vec_push(&hook->argv, word))
			return error_nomem();
	if (!hook->words || !vec_reserve(&hook->argv, 2))
		return error_nomem();
	program = hook->argv.len ? *hook->argv.at : "";
	if (!executable_find(program, path))
		return error_usage("--exec finds no program '%.200s'; give its path, and put what "
				   "needs a shell in a script",
				   program);
	return NULL;
}

static void fail(struct hook *hook, const char *how, const char *detail)
{
	if (!hook->failing)
		warn_with(hook->warn, "%s, run by --exec, %s%s; further failures are only counted",
			  *hook->argv.at, how, detail);
	hook->failing = true;
	hook->failures++;
}

void hook_add(struct hook *hook, const char *folder, const char *name)
{
	char *path;

	if (!hook->words)
		return;
	if (hook->waiting.len >= MAX_WAITING)
		fail(hook, "does not keep up, and has missed ", name);
	/* It must not look like an option. */
	else if (!vec_reserve(&hook->waiting, 1) ||
		 asprintf(&path, "%s%s/%s", *folder == '-' ? "./" : "", folder, name) < 0)
		fail(hook, "found no memory for ", name);
	else
		hook->waiting.at[hook->waiting.len++] = path;
}

/* In a group of its own, so that all that it starts can be ended with it. */
static _Noreturn void become(char **argv, pid_t parent)
{
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	sigset_t none;

	priority_restore();
	sigemptyset(&none);
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL); /* refused only for those that are never caught */
	if (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && !setpgid(0, 0) && die_with(parent) &&
	    !sigprocmask(SIG_SETMASK, &none, NULL))
		execvp(*argv, argv);
	_exit(NOT_STARTED);
}

static void start_next(struct hook *hook)
{
	autofree char *path = *hook->waiting.at;
	pid_t self = getpid();

	memmove(hook->waiting.at, hook->waiting.at + 1, --hook->waiting.len * sizeof(char *));
	hook->argv.at[hook->argv.len] = path;
	hook->argv.at[hook->argv.len + 1] = NULL;
	hook->started = now_ns();
	hook->pid = thread_safe_fork();
	if (!hook->pid)
		become(hook->argv.at, self);
	if (hook->pid < 0) {
		hook->pid = 0;
		fail(hook, "did not start: ", strerror(errno));
	}
}

static void reap(struct hook *hook)
{
	bool overdue = now_ns() - hook->started > TIME_LIMIT;
	char number[16];
	int status = 0;

	if (overdue)
		kill(-hook->pid, SIGKILL); /* if this fails, it has ended */
	if (!waitpid(hook->pid, &status, WNOHANG))
		return;
	hook->pid = 0;
	snprintf(number, sizeof(number), "%d", WEXITSTATUS(status));
	if (WIFSIGNALED(status))
		fail(hook, "was ended: ",
		     overdue ? "it took over 5 minutes" : strsignal(WTERMSIG(status)));
	else if (status)
		fail(hook, "exited with ", number);
}

bool hook_poll(struct hook *hook)
{
	if (hook->pid)
		reap(hook);
	while (!hook->pid && hook->waiting.len)
		start_next(hook);
	return hook->pid;
}

void hook_free(struct hook *hook)
{
	if (hook->pid) {
		kill(-hook->pid, SIGTERM);
		hook->failures += hook->waiting.len + 1;
		warn_with(hook->warn, "%s, run by --exec, was ended with %zu files still to do",
			  *hook->argv.at, hook->waiting.len + 1);
	}
	vec_each(path, &hook->waiting)
		free(*path);
	vec_free(&hook->waiting);
	vec_free(&hook->argv);
	free(take(&hook->words));
	hook->pid = 0;
}
