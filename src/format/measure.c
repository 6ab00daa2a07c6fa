#include "format/measure.h"

#include "profile/answers.h"

const struct unit *measure_unit(const struct profile *profile)
{
	static const struct unit waits = {
		.noun = "microseconds", .period = 1, .step = 1000, .scales = { "us", "ms", "s" }
	};

	return profile_is_waits(profile) || profile_has_answers(profile) ? &waits :
									   unit_of(profile);
}

const char *measure_of_waits(const struct profile *profile)
{
	if (!profile_has_answers(profile))
		return "";
	/* Folded stacks have no type. */
	return !strcmp(profile_string(profile, profile->type), "wall") ||
			       profile_has_string(profile, OFF_CPU_NAME) ?
		       "on and off the CPU" :
		       "off the CPU";
}
