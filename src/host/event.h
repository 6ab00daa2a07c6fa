/* The perf events that can drive sampling. */
#pragma once

#include "base/error.h"

#define DEFAULT_EVENT "cpu-clock"
#define DEFAULT_FREQUENCY 99
#define MAX_FREQUENCY UINT64_MAX /* whatever the kernel allows */

struct event {
	char name[512];
	uint32_t type;
	uint64_t config;
	bool user_only, kernel_only;
	bool detuned;	    /* see DETUNED_TICKS */
	uint8_t precision;  /* how many times the modifier p was given */
	uint64_t frequency; /* samples a second on each CPU, or 0 with -c */
	uint64_t period;    /* events a sample, or 0 if the kernel adapts it to @frequency */
};

/* At most one of @frequency and @count is nonzero. */
struct error *event_parse(struct event *event, const char *name, uint64_t frequency,
			  uint64_t count);
/* Whether @name is such an event, whatever follows a colon. */
bool event_is_perfs(const char *name);
/* Stands for a probe, which is not opened or sampled like the others. */
struct error *event_of_probe(struct event *event, const char *name);
/* Checks the rate against the kernel's limit, and replaces cycles where there is no PMU. */
struct error *event_settle(struct event *event, uint32_t cpu, warn_fn *warn);
/* The period or the frequency that the kernel is given. */
uint64_t event_rate(const struct event *event);
/* Opens it disabled. */
struct error *event_open(const struct event *event, uint32_t cpu, int *fd);
/* The same without a message, for a process that may not allocate: -1 and errno on failure. */
int event_descriptor(const struct event *event, uint32_t cpu);
/* A clock counts nanoseconds. */
bool event_is_clock(const struct event *event);
/* NULL for one that has no name here. */
const char *event_name_of(uint32_t type, uint64_t config);
bool event_have_pmu(void);
/* The names that event_parse() knows, and NULL after the last. */
const char *event_known(size_t index);
/* Opens it for our own user mode, which takes the fewest privileges. Gives 0, or an errno value. */
int event_try(const struct event *event);
/* Now, on the clock that stamps perf's records; on the monotonic one where that cannot be read. */
uint64_t event_clock_now(void);

struct event_reading {
	uint64_t count, enabled_ns;
};

/* Zeroes if the open event @fd cannot be read. */
struct event_reading event_read(int fd);
/* How many samples fall between two readings, or 0 if that cannot be known. */
uint64_t event_expected(const struct event *event, struct event_reading from,
			struct event_reading to);
