/* Continuous mode: ends the sampler's intervals on time, and sees to what becomes of each. */
#pragma once

#include "agent/hook.h"
#include "agent/notify.h"
#include "agent/pace.h"
#include "agent/push.h"
#include "agent/store.h"
#include "profile/filter.h"
#include "sampler/sampler.h"

#define DEFAULT_INTERVAL (60 * SECOND)
#define DEFAULT_KEEP (86400 * SECOND * 7)
#define DEFAULT_MAX_SIZE (1024 * MIB)
#define DEFAULT_MAX_MEMORY (512 * MIB)
#define LEAST_MEMORY (32 * MIB)

/* A number that is 0 takes its default. */
struct agent_settings {
	const char *dir;
	uint64_t interval, keep, max_size, max_memory;
	double max_cpu;
	const char *exec, *metrics_file; /* or NULL */
	struct push_settings push;
	format_vec formats;
	const struct write_options *write;
	const struct filter *filter;
	warn_fn *warn;
};

struct agent {
	struct agent_settings *settings;
	const struct event *event;
	struct sampler *sampler;
	struct store store;
	struct hook hook;
	struct pusher pusher;
	struct notifier notifier;
	struct pace pace;

	uint64_t slot; /* the wall clock over the interval's length, when the interval began */
	uint64_t last_look, last_flush, last_metrics;
	uint64_t kept, filtered, unnamed; /* samples */
	uint64_t early_dumps;
	bool crowded; /* an interval has ended early for memory */
	bool metrics_fail, slowed;
};

/* Checks each member that is set, by itself. */
struct error *agent_check(const struct agent_settings *settings);
/*
 * Takes the folder, and sets in @sampler what continuous mode needs. It forks, so call it before
 * sampler_open(). Call agent_close() in any case.
 */
struct error *agent_open(struct agent *agent, struct agent_settings *settings,
			 struct sampler_settings *sampler);
/* Once @sampler has been started. */
void agent_start(struct agent *agent, struct sampler *sampler);
/* When the interval ends, on the monotonic clock. */
uint64_t agent_deadline(const struct agent *agent);
/* Does what is due, and if @asked ends the interval in any case. */
struct error *agent_step(struct agent *agent, bool asked);
/* Stores the last interval, and gives hooks and pushes a few seconds. */
struct error *agent_finish(struct agent *agent, struct profile *last);
/* The sampler's counters, with what the agent had to drop. */
struct sampler_stats agent_stats(const struct agent *agent);
void agent_close(struct agent *agent);
