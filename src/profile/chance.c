#include "profile/chance.h"

#include <math.h>

#include "profile/merge.h"
#include "profile/units.h"

#define DEFAULT_PERIOD_US 10101 /* at 99 Hz */

static bool has_off_cpu_frame(const struct profile *profile)
{
	return profile_has_string(profile, OFF_CPU_NAME);
}

enum basis basis_of(const struct profile *profile)
{
	/* Only --wall writes that frame. */
	if (profile_is_bare(profile))
		return has_off_cpu_frame(profile) ? BASIS_MICROSECONDS : BASIS_BARE;
	if (!profile->imported || profile_is_heap(profile) || profile_unit_is(profile, "count"))
		return BASIS_COUNTED;
	return profile_is_waits(profile) ? BASIS_MICROSECONDS : BASIS_WEIGHTS;
}

/* The variance of a sum of independent samples is estimated by the sum of their squares. */
struct chance chance_of(const struct profile *profile, enum basis basis, struct amount amount)
{
	uint64_t samples = profile_is_waits(profile) ? amount.events : amount.count;
	double weight = (double)amount.weight;

	if (basis == BASIS_MICROSECONDS)
		return (struct chance){ howmany(amount.weight, DEFAULT_PERIOD_US),
					weight * MIN(weight, DEFAULT_PERIOD_US) };
	if (amount.squares > 0)
		return (struct chance){ samples, amount.squares };
	/* Sizes and times are not all alike. Unless told, they are taken to be exponential. */
	if (profile->unsampled && amount.weight != samples)
		return (struct chance){ samples, 2 * weight * weight / ((double)samples + 1) };
	return (struct chance){ samples, weight * weight / (double)MAX(samples, 1) };
}

/* An object is sampled with a chance of 1 - exp(-size / period), and was scaled up by that. */
uint64_t heap_samples(uint64_t objects, uint64_t bytes, uint64_t period)
{
	double size = (double)bytes / (double)MAX(objects, 1);
	double chance = period > 1 ? -expm1(-size / (double)period) : 1;

	return MAX((uint64_t)round((double)MIN(objects, INT64_MAX) * chance), 1);
}
