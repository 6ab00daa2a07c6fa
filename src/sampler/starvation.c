/* Notices that the sampler waits for a CPU, and raises its priority or says that it cannot. */
#include "host/cgroup.h"
#include "sampler/state.h"

#define WINDOW SECOND
#define CALM_AFTER (60 * SECOND) /* a real-time thread never waits, so it has to try without */
#define WARN_FROM SECOND	 /* of waiting at a stretch, if nothing has been lost yet */

static void set_priority(struct sampler *sampler, bool starved)
{
	sampler->starvation.helpless = !priority_raise(starved);
	if (sampler->binaries && sampler->binaries->jobs.worker.pid)
		priority_of_helper(sampler->binaries->jobs.worker.pid);
	if (sampler->scanner.pid)
		priority_of_helper(sampler->scanner.pid);
}

static void warn_once(struct sampler *sampler, uint64_t queued)
{
	struct starvation *starvation = &sampler->starvation;
	bool quota;

	if (starvation->warned || !starvation->helpless ||
	    (queued < WARN_FROM && !sampler->stats.lost[LOSS_RING_FULL]))
		return;
	starvation->warned = true;
	quota = cgroup_cpu().quota;
	warn_with(
		sampler->settings->warn,
		"the host is overloaded%s, and stacktally has waited %.1f s for a CPU, so samples "
		"can be lost as ring_full and the run can end late; %s",
		quota ? " or the cgroup's CPU quota is used up" : "", (double)queued / SECOND,
		quota ? "raise that quota, or run it outside the cgroup" :
			"let it run in real time (CAP_SYS_NICE, and no nice or chrt), or give it a "
			"cgroup with a larger share, as systemd-run --scope does");
}

/* What has been waited since exec counts, but a session of our own may have mended it since. */
void starvation_begin(struct sampler *sampler)
{
	struct starvation *starvation = &sampler->starvation;

	starvation->window = now_ns();
	starvation->demand = priority_demand();
	if (priority_starved((struct cpu_demand){ 0 }, starvation->demand))
		starvation->since = starvation->window;
	set_priority(sampler, starvation->since);
	if (!priority_by_session())
		warn_once(sampler, starvation->demand.queued);
}

void starvation_watch(struct sampler *sampler)
{
	struct starvation *starvation = &sampler->starvation;
	uint64_t now = now_ns();
	struct cpu_demand demand;
	bool starved;

	if (now - starvation->looked < TICK)
		return;
	starvation->looked = now;
	demand = priority_demand();
	starved = priority_starved(starvation->demand, demand);
	if (starved && !starvation->since)
		set_priority(sampler, true);
	if (starved) {
		starvation->since = now;
		warn_once(sampler, demand.queued - starvation->demand.queued);
	}
	if (starved || now - starvation->window >= WINDOW) {
		starvation->demand = demand;
		starvation->window = now;
	}
}

void starvation_relax(struct sampler *sampler, uint64_t now)
{
	if (!sampler->starvation.since || now - sampler->starvation.since < CALM_AFTER)
		return;
	sampler->starvation.since = 0;
	set_priority(sampler, false);
}
