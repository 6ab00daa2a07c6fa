/* Continuous mode: ends a session's intervals on time, and sees to what becomes of each. */
#pragma once

#include "agent/hook.h"
#include "agent/notify.h"
#include "agent/pace.h"
#include "agent/store.h"
#include "export/push.h"
#include "profile/filter.h"
#include "session/session.h"

#define DEFAULT_INTERVAL (60 * SECOND)
#define DEFAULT_KEEP (86400 * SECOND * 7)
#define DEFAULT_MAX_SIZE (1024 * MIB)

/* A number that is 0 takes its default. */
struct agent_settings {
	const char *dir;
	uint64_t interval, keep, max_size, max_memory;
	double max_cpu;
	const char *exec, *metrics_file; /* or NULL */
	struct push_settings push, otlp; /* the second is given its URL, and borrows the rest */
	format_vec formats;
	const struct write_options *write;
	const struct filter *filter;
	warn_fn *warn;
};

struct agent {
	struct agent_settings *settings;
	const struct event *event;
	struct session *session;
	struct store store;
	struct hook hook;
	pusher_vec pushers; /* one for each server that was given */
	struct notifier notifier;
	struct pace pace;

	uint64_t slot; /* the wall clock over the interval's length, when the interval began */
	uint64_t last_look, last_heartbeat, last_flush, last_metrics;
	uint64_t kept, filtered, unnamed; /* samples */
	uint64_t early_dumps;
	bool crowded; /* an interval has ended early for memory */
	bool metrics_fail, slowed;
};

static inline bool agent_pushes(const struct agent_settings *settings)
{
	return settings->push.url || settings->otlp.url;
}

/* Checks each member that is set, by itself. */
struct error *agent_check(const struct agent_settings *settings);
/*
 * Takes the folder, and sets in @sampler what continuous mode needs. It forks, so call it before
 * session_open(). Call agent_close() in any case.
 */
struct error *agent_open(struct agent *agent, struct agent_settings *settings,
			 struct sampler_settings *sampler);
/* Once @session has been started. */
void agent_start(struct agent *agent, struct session *session);
/* As a sink's. Once it has ended an interval it clears @asked, which has it end one in any case. */
struct error *agent_poll(struct agent *agent, bool *asked, uint64_t *wake);
struct error *agent_take(struct agent *agent, struct profile *profile);
/* Stores the last interval, and gives hooks and pushes a few seconds. */
struct error *agent_finish(struct agent *agent, struct profile *last);
/* The sampler's counters, with what the agent had to drop. */
struct sampler_stats agent_stats(const struct agent *agent);
void agent_close(struct agent *agent);
