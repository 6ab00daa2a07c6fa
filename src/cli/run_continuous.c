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
	agent_start(&run->agent, run->sampler);
}

static struct error *work(struct run *run, uint64_t deadline)
{
	TRY(agent_step(&run->agent, run->dump_now));
	run->dump_now = false;
	return sampler_run(run->sampler, run->signals, MIN(deadline, agent_deadline(&run->agent)));
}

static struct error *finish_dumps(struct run *run)
{
	struct agent *agent = &run->agent;
	struct error *error = agent_finish(agent, &run->profile);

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

const struct mode continuous_mode = { .has_intervals = true,
				      .has_backlog = true,
				      .signal = SIGUSR1,
				      .prepare = prepare,
				      .start = start,
				      .work = work,
				      .settle = finish_dumps,
				      .tell = tell };
