#include "cli/signals.h"

#include <signal.h>
#include <sys/signalfd.h>

static const int ending_signals[] = { SIGINT, SIGTERM, 0 };
static volatile uint64_t first_time;

struct error *signals_catch(const int *others, int *fd)
{
	sigset_t set = signal_set(ending_signals);
	struct sigaction hangup;

	for (; *others; others++)
		sigaddset(&set, *others);
	if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN) /* as under nohup */
		sigaddset(&set, SIGHUP);
	if (sigprocmask(SIG_BLOCK, &set, NULL) || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
	    signal(SIGXFSZ, SIG_IGN) == SIG_ERR || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
	    (*fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
		return error_os(errno, "catch signals");
	return NULL;
}

/* timeout(1) sends its signal twice at once, which is no repeat. */
bool signals_note_ending(void)
{
	if (!first_time)
		first_time = now_ns();
	return now_ns() - first_time > SECOND;
}

static void on_late_signal(int number)
{
	if (signals_note_ending() && signal(number, SIG_DFL) != SIG_ERR)
		raise(number);
}

struct error *signals_allow_giving_up(bool allow)
{
	sigset_t set = signal_set(ending_signals);

	if (signal(SIGINT, on_late_signal) == SIG_ERR ||
	    signal(SIGTERM, on_late_signal) == SIG_ERR ||
	    sigprocmask(allow ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL))
		return error_os(errno, "catch signals");
	return NULL;
}
