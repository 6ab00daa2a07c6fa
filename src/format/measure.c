#include "format/measure.h"

const struct unit *measure_unit(const struct profile *profile)
{
	static const struct unit waits = {
		.noun = "microseconds", .period = 1, .step = 1000, .scales = { "us", "ms", "s" }
	};

	return profile_is_waits(profile) ? &waits : unit_of(profile);
}

const char *measure_of_waits(const struct profile *profile)
{
	const char *type = profile_string(profile, profile->type);

	if (!profile_is_waits(profile))
		return "";
	return !strcmp(type, "wall")	? "on and off the CPU" :
	       !strcmp(type, "off_cpu") ? "off the CPU" :
					  "";
}
