#include "cli/relay.h"

#include <signal.h>
#include <sys/wait.h>

#include "cli/print.h"
#include "host/priority.h"
#include "host/privileges.h"
#include "host/sandbox.h"

static _Noreturn void relay(pid_t child, const sigset_t *signals)
{
	siginfo_t signal;
	int status = 0;

	if (!capabilities_keep(0))
		_exit(print_error(error_os(errno, "give up capabilities")));
	/* It is ours and not yet reaped, so neither call can miss. */
	while (!waitpid(child, &status, WNOHANG))
		if (sigwaitinfo(signals, &signal) < 0 || signal.si_signo == SIGCHLD)
			continue;
		else if (signal.si_code == SI_KERNEL)
			sigqueue(child, signal.si_signo, (union sigval){ 0 });
		else
			kill(child, signal.si_signo);
	_exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

struct error *relay_fork(bool *forked)
{
	sigset_t signals = signal_set((int[]){ SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGUSR1, 0 });
	bool starved = priority_starved((struct cpu_demand){ 0 }, priority_demand());
	pid_t self = getpid(), child;
	sigset_t before;

	/* systemd hears only the process that it started. */
	if (priority_is_chosen() || (priority_raise(starved) && priority_is_raised()) ||
	    getenv("NOTIFY_SOCKET") || !priority_by_session())
		return NULL;
	if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_BLOCK, &signals, &before))
		return error_os(errno, "catch signals");
	child = fork();
	if (child > 0)
		relay(child, &signals);
	*forked = !child;
	if ((*forked && !die_with(self)) || sigprocmask(SIG_SETMASK, &before, NULL))
		return error_os(errno, "go on in a session of its own");
	return NULL;
}

bool relay_signal_is_terminals(const struct signalfd_siginfo *signal)
{
	return signal->ssi_code == SI_KERNEL ||
	       (signal->ssi_code == SI_QUEUE && signal->ssi_pid == (uint32_t)getppid());
}
