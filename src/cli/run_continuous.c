/* The mode of record --dir, whose intervals go to the agent. */
#include <inttypes.h>
#include <signal.h>

#include "cli/print.h"
#include "cli/run.h"

static struct error *prepare(struct run *run)
{
	struct options *options = run->options;

	options->agent.write = &options->write;
	options->agent.filter = &options->filter;
	options->agent.warn = print_warning;
	return agent_open(&run->agent, &options->agent, &options->sampler);
}

static void start(struct run *run)
{
	agent_start(&run->agent, &run->session);
}

static struct error *poll_agent(void *context, uint64_t *wake)
{
	struct run *run = context;

	return agent_poll(&run->agent, &run->dump_now, wake);
}

static struct error *take_dump(void *context, struct profile *profile, bool last)
{
	struct run *run = context;
	struct agent *agent = &run->agent;
	struct error *error = last ? agent_finish(agent, profile) : agent_take(agent, profile);

	run->has_result = last && !error;
	run->totals = agent_stats(agent);
	run->summary.stats = &run->totals;
	run->summary.written = agent->kept - agent->store.dropped_samples;
	run->summary.filtered = agent->filtered;
	run->summary.unnamed = agent->unnamed;
	return error;
}

static struct error *explain_failure(const struct agent *agent)
{
	if (agent->store.rescued)
		return error_new("%s cannot be written, so %" PRIu64
				 " dumps were saved in %s and %" PRIu64
				 " were dropped; move them back once it can",
				 agent->settings->dir, agent->store.rescued, agent->store.rescue,
				 agent->store.dropped_dumps);
	return error_new("%s cannot be written, so %" PRIu64
			 " dumps were dropped; see the warning above",
			 agent->settings->dir, agent->store.dropped_dumps);
}

static int tell(struct run *run)
{
	summary_print(&run->summary);
	return run->agent.store.failing ? print_error(explain_failure(&run->agent)) : EXIT_DONE;
}

const struct mode continuous_mode = { .signal = SIGUSR1,
				      .prepare = prepare,
				      .start = start,
				      .sink = { poll_agent, take_dump },
				      .tell = tell };
