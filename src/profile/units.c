#include "profile/units.h"

#include <inttypes.h>
#include <stdio.h>

static const struct unit bytes = { "bytes", "Bytes", "Bytes",
				   1,	    1024,    { "B", "KiB", "MiB", "GiB", "TiB" } };
static const struct unit times = { "nanoseconds", "Time", "Microseconds",
				   1000,	  1000,	  { "ns", "us", "ms", "s" } };
static const struct unit hits = { "hits", "Hits", "Hits", .period = 1 };
static const struct unit objects = { "objects", "Objects", "Objects", .period = 1 };
static const struct unit units = { "units", "Units", "Units", .period = 1 };

const struct unit *unit_of(const struct profile *profile)
{
	if (!profile->unsampled)
		return NULL;
	if (profile_unit_is(profile, "bytes"))
		return &bytes;
	if (profile_unit_is(profile, "nanoseconds"))
		return &times;
	if (profile_unit_is(profile, "count"))
		return profile_is_heap(profile) ? &objects : profile->imported ? NULL : &hits;
	return profile_unit_is(profile, "units") ? &units : NULL;
}

const struct unit *unit_of_counts(const struct profile *profile)
{
	return profile->imported ? NULL : unit_of(profile);
}

uint64_t unit_period(const struct profile *profile)
{
	const struct unit *unit = unit_of_counts(profile);

	return unit ? unit->period : profile->period;
}

/* To three digits, as src/page/figures.js has it too. */
const char *unit_spell_cell(const struct unit *unit, uint64_t weight, char text[SPELT_SIZE])
{
	double value = (double)weight;
	size_t scale = 0;

	if (!unit || !unit->step) {
		snprintf(text, SPELT_SIZE, "%" PRIu64, weight);
		return text;
	}
	for (; value >= unit->step - 0.5 && unit->scales[scale + 1]; scale++)
		value /= unit->step;
	snprintf(text, SPELT_SIZE, "%.*f %s", scale ? (value < 99.95) + (value < 9.995) : 0, value,
		 unit->scales[scale]);
	return text;
}

const char *unit_spell(const struct unit *unit, uint64_t weight, char text[SPELT_SIZE])
{
	if (!unit || unit->step)
		return unit_spell_cell(unit, weight, text);
	snprintf(text, SPELT_SIZE, "%" PRIu64 " %.*s", weight,
		 (int)strlen(unit->noun) - (weight == 1), unit->noun);
	return text;
}

bool profile_is_heap(const struct profile *profile)
{
	static const char *const types[] = { "alloc_objects", "alloc_space", "inuse_objects",
					     "inuse_space" };

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (!strcmp(profile_string(profile, profile->type), types[i]))
			return profile->unsampled;
	return false;
}

bool profile_is_waits(const struct profile *profile)
{
	return profile->unsampled && profile_unit_is(profile, "microseconds");
}

const char *profile_lost_noun(const struct profile *profile)
{
	return !unit_of(profile) ? "samples" : profile_is_heap(profile) ? "allocations" : "hits";
}
