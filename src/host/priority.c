#include "host/priority.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/proc.h"

#define HIGHEST_NICE (-20)
#define STARVED_FROM (100 * MILLISECOND)
#define STARVED_RATIO 4 /* of waiting to running */
#define LIGHT_WORK (250 * MILLISECOND)

/* A priority belongs to the process, and a child must know what it has inherited. */
static struct {
	bool raised, lends;
	pid_t limited;
} state;

struct cpu_demand priority_demand(void)
{
	struct cpu_demand demand = { 0 };
	char line[96], *rest;

	if (read_line(AT_FDCWD, "/proc/thread-self/schedstat", line, sizeof(line))) {
		demand.ran = strtoull(line, &rest, 10);
		demand.queued = strtoull(rest, NULL, 10);
	}
	return demand;
}

bool priority_starved(struct cpu_demand from, struct cpu_demand to)
{
	return to.queued > from.queued + MAX(STARVED_FROM, STARVED_RATIO * (to.ran - from.ran));
}

/* Being refused is no fault: the thread then keeps what it has. */
static bool set(pid_t thread, int nice, bool real_time)
{
	bool niced = !setpriority(PRIO_PROCESS, thread, nice);

	return !sched_setscheduler(thread, real_time ? SCHED_RR : SCHED_OTHER,
				   &(struct sched_param){ .sched_priority = real_time }) &&
	       (real_time || niced);
}

bool priority_is_chosen(void)
{
	return !state.raised &&
	       (sched_getscheduler(0) != SCHED_OTHER || getpriority(PRIO_PROCESS, 0));
}

bool priority_is_raised(void)
{
	return state.raised;
}

bool priority_raise(bool starved)
{
	bool real_time = starved && !cgroup_cpu().quota, helped;
	DIR *threads;

	if (priority_is_chosen())
		return !starved;
	helped = set(0, HIGHEST_NICE, real_time);
	state.raised |= helped || getpriority(PRIO_PROCESS, 0);
	state.lends = starved && !priority_by_session();
	threads = state.raised ? opendir("/proc/self/task") : NULL;
	for (struct dirent *entry; threads && (entry = readdir(threads));) {
		uint64_t thread;

		if (parse_number(entry->d_name, INT32_MAX, &thread))
			set((pid_t)thread, HIGHEST_NICE, real_time);
	}
	if (threads)
		closedir(threads);
	return (helped && real_time) || !starved;
}

void priority_restore(void)
{
	if (state.raised)
		set(0, 0, false);
}

bool priority_by_session(void)
{
	return proc_sysctl("/proc/sys/kernel/sched_autogroup_enabled") && !cgroup_cpu().weight;
}

void priority_of_helper(pid_t pid)
{
	if (state.raised)
		set(pid, state.lends ? HIGHEST_NICE : 0, false);
}

static void on_heavy_work(int number)
{
	int saved = errno; /* NOLINT(bugprone-signal-handler): errno is safe to use */

	(void)number;
	setpriority(PRIO_PROCESS, state.limited, 0); /* NOLINT(bugprone-signal-handler) */
	errno = saved;
}

void priority_limit_child(pid_t pid)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
	const struct itimerspec light = { .it_value.tv_nsec = LIGHT_WORK };
	clockid_t clock;
	timer_t timer;

	if (!state.raised || !getpriority(PRIO_PROCESS, 0))
		return;
	state.limited = pid;
	if (signal(SIGPROF, on_heavy_work) == SIG_ERR || clock_getcpuclockid(pid, &clock) ||
	    timer_create(clock, &event, &timer) || timer_settime(timer, 0, &light, NULL))
		on_heavy_work(SIGPROF);
}
