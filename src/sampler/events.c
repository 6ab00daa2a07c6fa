#include "sampler/events.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "host/cpus.h"
#include "host/privileges.h"

static struct error *add(struct events *events, uint32_t cpu)
{
	struct cpu_event added = { .cpu = cpu };

	if (!vec_reserve(&events->all, 1))
		return error_nomem();
	TRY(events->opener.pid ? opener_open(&events->opener, cpu, &added.fd) :
				 event_open(events->event, cpu, &added.fd));
	events->all.at[events->all.len++] = added;
	return NULL;
}

struct error *events_open(struct events *events, struct event *event, const u32_vec *wanted,
			  const u32_vec *cpus)
{
	*events = (struct events){ .event = event, .wanted = wanted };
	vec_each(cpu, cpus)
		TRY(add(events, *cpu));
	return NULL;
}

struct error *events_drop_privileges(struct events *events)
{
	/* CAP_SYS_ADMIN stays where it stands in for the narrower ones. */
	bool spare = capable(CAPABILITY(BPF)) && capable(CAPABILITY(PERFMON)) &&
		     capable(CAPABILITY(CHECKPOINT_RESTORE)) && capable(CAPABILITY(SYS_ADMIN));

	/* Whoever may load a module can take anything back. */
	if (capable(CAPABILITY(SYS_MODULE)))
		return NULL;
	if (spare && events->all.len && perf_needs_admin())
		TRY(opener_start(&events->opener, events->event));
	/* An exec would give root all of its bounding set again. */
	if (!capabilities_keep(~(CAPABILITY(SYS_RESOURCE) | (spare ? CAPABILITY(SYS_ADMIN) : 0))) ||
	    (!geteuid() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
		return error_os(errno, "give up CAP_SYS_ADMIN and CAP_SYS_RESOURCE");
	return NULL;
}

struct error *events_attach(struct events *events, int program)
{
	events->program = program;
	vec_each(each, &events->all)
		if (ioctl(each->fd, PERF_EVENT_IOC_SET_BPF, program))
			return error_os(errno, "attach the BPF program to %s", events->event->name);
	return NULL;
}

/* False if its time has stood still: the kernel ends an event for good when its CPU goes. */
static bool take_reading(struct events *events, struct cpu_event *each)
{
	struct event_reading now = event_read(each->fd);

	if (now.enabled_ns <= each->reading.enabled_ns)
		return false;
	events->expected += event_expected(events->event, each->reading, now);
	each->reading = now;
	return true;
}

struct error *events_switch(struct events *events, bool on)
{
	vec_each(each, &events->all)
		if (ioctl(each->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
			return error_os(errno, "%s the event %s", on ? "start" : "stop",
					events->event->name);
	for (size_t i = 0; !on && i < events->all.len; i++)
		take_reading(events, &events->all.at[i]);
	return NULL;
}

static bool set_rate(int fd, const struct event *event)
{
	return !ioctl(fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){ event_rate(event) });
}

static struct error *take_up(struct events *events, uint32_t cpu)
{
	int fd;

	TRY(add(events, cpu));
	fd = vec_last(&events->all)->fd;
	if (set_rate(fd, events->event) && !ioctl(fd, PERF_EVENT_IOC_SET_BPF, events->program) &&
	    !ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return NULL;
	close_fd(&events->all.at[--events->all.len].fd);
	return error_os(errno, "start the event %s on CPU %u", events->event->name, cpu);
}

/* The next refresh tries once more. ENODEV: the CPU has gone again. */
static void warn_of_missed(struct events *events, uint32_t cpu, struct error *error, warn_fn *warn)
{
	if (error && error->code != ENODEV && !events->missed_cpu) {
		warn_with(warn, "CPU %u has come online and is not sampled: %s", cpu,
			  error->message);
		events->missed_cpu = true;
	}
	error_free(error);
}

void events_refresh(struct events *events, warn_fn *warn)
{
	bool covered[MAX_CPU + 1] = { 0 };
	autovec u32_vec online = { 0 };
	size_t kept = 0;

	vec_each(each, &events->all) {
		covered[each->cpu] = take_reading(events, each);
		if (covered[each->cpu])
			events->all.at[kept++] = *each;
		else
			close_fd(&each->fd);
	}
	events->all.len = kept;
	/* That all the wanted CPUs are offline is no fault during a run. */
	error_free(cpus_select(events->wanted, NULL, &online));
	vec_each(cpu, &online)
		if (!covered[*cpu])
			warn_of_missed(events, *cpu, take_up(events, *cpu), warn);
}

struct error *events_set_frequency(struct events *events, uint64_t frequency)
{
	struct event changed = *events->event;

	changed.frequency = frequency;
	changed.period = changed.period ? SECOND / frequency : 0;
	vec_each(each, &events->all) {
		take_reading(events, each);
		if (!set_rate(each->fd, &changed))
			return error_os(errno, "change the rate of %s", changed.name);
	}
	*events->event = changed;
	return NULL;
}

void events_free(struct events *events)
{
	vec_each(each, &events->all)
		close_fd(&each->fd);
	vec_free(&events->all);
	opener_stop(&events->opener);
}
