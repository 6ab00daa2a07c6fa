#include "host/event.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "abi/abi.h"
#include "host/privileges.h"
#include "host/proc.h"

#define MAX_CLOCK_RATE 100000 /* the kernel's timer runs no faster, whatever the sysctl says */

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define READ_MISSES(cache) \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_MISS << 16

static const struct {
	const char *name;
	uint32_t type;
	uint64_t config;
} events[] = {
	{ "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", SOFTWARE(TASK_CLOCK) },
	{ "page-faults", SOFTWARE(PAGE_FAULTS) },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "cycles", HARDWARE(CPU_CYCLES) },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
	{ "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", HARDWARE(CACHE_MISSES) },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "L1-dcache-load-misses", READ_MISSES(L1D) },
	{ "L1-icache-load-misses", READ_MISSES(L1I) },
	{ "LLC-load-misses", READ_MISSES(LL) },
	{ "dTLB-load-misses", READ_MISSES(DTLB) },
	{ "iTLB-load-misses", READ_MISSES(ITLB) },
};

bool event_is_clock(const struct event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && event->config <= PERF_COUNT_SW_TASK_CLOCK;
}

const char *event_name_of(uint32_t type, uint64_t config)
{
	for (size_t i = 0; i < COUNT_OF(events); i++)
		if (events[i].type == type && events[i].config == config)
			return events[i].name;
	return type == PERF_TYPE_SOFTWARE && config == PERF_COUNT_SW_DUMMY ? "dummy" : NULL;
}

static bool identify(struct event *event, const char *name)
{
	size_t len = strcspn(name, ":");
	const char *modifiers = name + len + !!name[len];

	if (strlen(name) >= sizeof(event->name) || modifiers[strspn(modifiers, "ukp")])
		return false;
	snprintf(event->name, sizeof(event->name), "%s", name);
	event->user_only = strchr(modifiers, 'u') && !strchr(modifiers, 'k');
	event->kernel_only = strchr(modifiers, 'k') && !strchr(modifiers, 'u');
	for (; *modifiers; modifiers++)
		event->precision = MIN(event->precision + (*modifiers == 'p'), 3);
	for (size_t i = 0; i < COUNT_OF(events); i++) {
		if (strlen(events[i].name) == len && !strncmp(events[i].name, name, len)) {
			event->type = events[i].type;
			event->config = events[i].config;
			return true;
		}
	}
	if (*name != 'r' || len < 2 || len > 17 ||
	    strspn(name + 1, "0123456789abcdefABCDEF") != len - 1)
		return false;
	event->type = PERF_TYPE_RAW;
	event->config = strtoull(name + 1, NULL, 16);
	return true;
}

bool event_is_perfs(const char *name)
{
	struct event event = { 0 };
	char bare[sizeof(event.name)];

	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name, ":"), name);
	return identify(&event, bare);
}

struct error *event_of_probe(struct event *event, const char *name)
{
	*event = (struct event){ .type = PERF_TYPE_TRACEPOINT, .period = 1 };
	if (snprintf(event->name, sizeof(event->name), "%s", name) >= (int)sizeof(event->name))
		return error_usage(
			"the event '%.40s...' is longer than %zu bytes; shorten it with a *", name,
			sizeof(event->name) - 1);
	return NULL;
}

struct error *event_parse(struct event *event, const char *name, uint64_t frequency, uint64_t count)
{
	*event = (struct event){ .period = count };
	if (!identify(event, name))
		return error_usage(
			"unknown event '%s'; use cpu-clock, cycles, instructions, cache-misses, "
			"branch-misses, page-faults, context-switches, a raw rNNN, syscalls, or a "
			"probe "
			"that stacktally list shows",
			name);
	if (!count)
		event->frequency = frequency ? frequency : DEFAULT_FREQUENCY;
	if (!count && event_is_clock(event))
		event->period = MAX(SECOND / event->frequency, 1);
	return NULL;
}

uint64_t event_rate(const struct event *event)
{
	if (!event->period)
		return event->frequency;
	return event->period - (event->detuned ? event->period / DETUNED_TICKS : 0);
}

static int open_raw(const struct event *event, int pid, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = event->type,
		.config = event->config,
		.sample_period = event_rate(event),
		.freq = !event->period,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.exclude_kernel = event->user_only,
		.exclude_user = event->kernel_only,
		.precise_ip = event->type == PERF_TYPE_SOFTWARE ? 0 : event->precision,
		/* BPF gets a precise event's stack only if the event takes it too. */
		.sample_type = event->precision ? PERF_SAMPLE_CALLCHAIN : 0,
		.disabled = true,
	};

	return (int)syscall(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool means_unsupported(int code)
{
	return code == ENOENT || code == EOPNOTSUPP || code == ENODEV || code == ENXIO;
}

bool event_have_pmu(void)
{
	const struct event cycles = { "", HARDWARE(CPU_CYCLES), .user_only = true,
				      .period = SECOND };
	autoclose int fd = open_raw(&cycles, 0, -1);

	return fd >= 0;
}

const char *event_known(size_t index)
{
	return index < COUNT_OF(events) ? events[index].name : NULL;
}

int event_try(const struct event *event)
{
	struct event own = *event;
	autoclose int fd = -1;

	own.user_only = true;
	fd = open_raw(&own, 0, -1);
	return fd < 0 ? errno : 0;
}

/* Only a record tells that time, and taking our own name again makes one. It ends with the time. */
uint64_t event_clock_now(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = PERF_SAMPLE_TIME,
					.sample_id_all = true,
					.comm = true,
					.exclude_kernel = true };
	autoclose int fd =
		(int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page = sysconf(_SC_PAGESIZE);
	struct perf_event_mmap_page *ring =
		fd < 0 ? MAP_FAILED : mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, 0);
	uint64_t time = now_ns();
	char name[16];

	if (ring == MAP_FAILED)
		return time;
	if (!prctl(PR_GET_NAME, name) && !prctl(PR_SET_NAME, name) && ring->data_head &&
	    ring->data_head <= page)
		memcpy(&time, (char *)ring + page + ring->data_head - sizeof(time), sizeof(time));
	munmap(ring, 2 * page);
	return time;
}

static struct error *check_rate(struct event *event)
{
	const char *source = "kernel.perf_event_max_sample_rate";
	uint64_t limit = proc_sysctl("/proc/sys/kernel/perf_event_max_sample_rate");

	if (!limit)
		return error_new("this kernel has no perf events; it needs CONFIG_PERF_EVENTS");
	if (event_is_clock(event) && limit > MAX_CLOCK_RATE) {
		limit = MAX_CLOCK_RATE;
		source = "the clock's own";
	}
	if (event->frequency == MAX_FREQUENCY) {
		event->frequency = limit;
		event->period = event_is_clock(event) ? SECOND / limit : 0;
	}
	if (event->frequency > limit)
		return error_new("a frequency of %" PRIu64
				 " Hz is above the kernel's limit of %" PRIu64 " (%s); lower -F",
				 event->frequency, limit, source);
	if (!event->frequency && event_is_clock(event) && SECOND / event->period > limit)
		return error_new("a sample every %" PRIu64
				 " ns is above the kernel's limit of %" PRIu64 " Hz (%s); raise -c",
				 event->period, limit, source);
	event->detuned = event_is_clock(event) && SECOND / event->period <= limit / 2;
	return NULL;
}

struct error *event_settle(struct event *event, uint32_t cpu, warn_fn *warn)
{
	TRY(check_rate(event));
	if (event->type == PERF_TYPE_HARDWARE && event->config == PERF_COUNT_HW_CPU_CYCLES) {
		autoclose int fd = open_raw(event, -1, (int)cpu);
		char clock[sizeof(event->name)];

		if (fd >= 0 || !means_unsupported(errno))
			return NULL;
		snprintf(clock, sizeof(clock), DEFAULT_EVENT "%s",
			 event->user_only   ? ":u" :
			 event->kernel_only ? ":k" :
					      "");
		TRY(event_parse(event, clock, event->frequency, 0));
		TRY(check_rate(event));
		warn_with(warn,
			  "no PMU to count cycles here; sampling %s at %" PRIu64 " Hz instead",
			  event->name, event->frequency);
	}
	return NULL;
}

int event_descriptor(const struct event *event, uint32_t cpu)
{
	return open_raw(event, -1, (int)cpu);
}

struct error *event_open(const struct event *event, uint32_t cpu, int *fd)
{
	struct error *error;

	*fd = event_descriptor(event, cpu);
	if (*fd >= 0)
		return NULL;
	error = error_os(errno, "open event %s on CPU %u", event->name, cpu);
	if (means_unsupported(error->code) && event->type != PERF_TYPE_SOFTWARE) {
		error_free(error);
		return error_new("no PMU here can sample the event %s; use -e cpu-clock",
				 event->name);
	}
	if (error->code == EMFILE)
		return error_hint(error, "raise the hard limit on descriptors (ulimit -Hn)");
	if (error->code == EACCES && perf_needs_admin() && !capable(CAPABILITY(SYS_ADMIN)))
		return error_hint(error,
				  "add CAP_SYS_ADMIN, which kernel.perf_event_paranoid=%d asks for "
				  "and stacktally gives up once its events are open",
				  perf_needs_admin());
	if (error->code == EACCES || error->code == EPERM)
		return error_hint(error, "run outside any seccomp profile or security module that "
					 "denies perf_event_open(2)");
	return error_hint(error, "stacktally check tells what works here");
}

struct event_reading event_read(int fd)
{
	struct event_reading reading;

	return read(fd, &reading, sizeof(reading)) == sizeof(reading) ? reading :
									(struct event_reading){ 0 };
}

uint64_t event_expected(const struct event *event, struct event_reading from,
			struct event_reading to)
{
	if (!event->period || to.enabled_ns < from.enabled_ns)
		return 0;
	if (!event_is_clock(event))
		return to.count / event->period - from.count / event->period;
	/* A clock stops counting while it is throttled, and ticks in the mode that is left out. */
	if (event->user_only || event->kernel_only)
		return 0;
	return to.enabled_ns / event->period - from.enabled_ns / event->period;
}
