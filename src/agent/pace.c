#include "agent/pace.h"

#define AIM 0.8 /* of the limit, so that the next small rise does not pass it */
#define URGENT_AFTER (10 * SECOND)

static double used(const struct pace *pace, uint64_t now, uint64_t cpu_ns)
{
	return (double)(cpu_ns - MIN(cpu_ns, pace->cpu_since)) / (double)MAX(now - pace->since, 1);
}

bool pace_is_urgent(const struct pace *pace, uint64_t now, uint64_t cpu_ns)
{
	return pace->limit > 0 && pace->frequency > 1 && now - pace->since >= URGENT_AFTER &&
	       used(pace, now, cpu_ns) > 2 * pace->limit;
}

void pace_adjust(struct pace *pace, uint64_t now, uint64_t cpu_ns)
{
	double share = used(pace, now, cpu_ns), wanted;

	/* A short interval, as after SIGUSR1, is mostly the cost of the dump before it. */
	if (pace->limit <= 0 || now - pace->since < SECOND / 2)
		return;
	pace->since = now;
	pace->cpu_since = cpu_ns;
	wanted = (double)pace->frequency * (share > 0 ? MIN(AIM * pace->limit / share, 2) : 2);
	if (share > pace->limit)
		pace->frequency = (uint64_t)MAX(wanted, 1);
	else if (share < AIM * pace->limit)
		pace->frequency = MIN((uint64_t)wanted + 1, pace->highest);
}
