#include "profile/unnamed.h"

#include <limits.h>

#include "profile/merge.h"

struct binaries {
	const char **gathered; /* by object: the name under which, or NULL */
	uint32_t lone, lones;  /* those with unnamed code whose name the other run does not have */
};

bool is_placeholder(const char *name)
{
	return *name == '[' && strstr(name, "+0x") && ends_with(name, "]");
}

static bool has_no_name(const struct profile *profile, uint32_t id)
{
	size_t lines;
	const struct profile_location *location = profile_location(profile, id, &lines);

	return location->object &&
	       is_placeholder(profile_function_name(profile, location->lines[lines - 1].function));
}

static const char *name_of(const struct profile *profile, uint32_t object)
{
	return base_name(profile_object_path(profile, object));
}

static void compare_binary(const struct profile *own, uint32_t object, const struct profile *other,
			   struct binaries *binaries)
{
	bool namesake = false, same = false;

	for (uint32_t id = 1; id < dict_count(&other->objects); id++) {
		if (strcmp(name_of(other, id), name_of(own, object)) != 0)
			continue;
		namesake = true;
		same |= !strcmp(profile_build_id(other, id), profile_build_id(own, object));
	}
	if (namesake && !same)
		binaries->gathered[object] = name_of(own, object);
	if (!namesake) {
		binaries->lone = object;
		binaries->lones++;
	}
}

static bool compare_binaries(const struct profile *own, const struct profile *other,
			     struct binaries *binaries)
{
	autofree bool *seen = calloc(dict_count(&own->objects) + 1, sizeof(*seen));

	for (uint32_t id = 0; seen && id < dict_count(&own->locations); id++) {
		uint32_t object = profile_location(own, id, NULL)->object;

		if (seen[object] || !has_no_name(own, id))
			continue;
		seen[object] = true;
		compare_binary(own, object, other, binaries);
	}
	return seen;
}

static struct error *gather(struct profile *profile, const struct binaries *binaries)
{
	uint32_t count = dict_count(&profile->locations);
	autofree uint32_t *locations = calloc(count + 1, sizeof(*locations));
	char name[NAME_MAX + sizeof(UNNAMED_PREFIX "]")];
	bool any = false;

	if (!locations)
		return error_nomem();
	for (uint32_t id = 0; id < count; id++) {
		const struct profile_location *old = profile_location(profile, id, NULL);

		locations[id] = id;
		if (!binaries->gathered[old->object] || !has_no_name(profile, id))
			continue;
		snprintf(name, sizeof(name), UNNAMED_PREFIX "%.255s]",
			 binaries->gathered[old->object]);
		locations[id] = profile_add_named(
			profile,
			&(struct profile_location){ .object = old->object, .kind = old->kind },
			name);
		any = true;
	}
	TRY(profile_check(profile));
	return any ? profile_replace_locations(profile, locations) : NULL;
}

/* As app-1.0 and app-1.1 are, or the programs of two commands. */
static bool is_renamed(const struct profile profiles[2], uint32_t before, uint32_t after)
{
	const char *old = name_of(&profiles[0], before), *new = name_of(&profiles[1], after);
	size_t stem = strcspn(old, "-_.0123456789");

	if (stem && stem == strcspn(new, "-_.0123456789") && !strncmp(old, new, stem))
		return true;
	return !strstr(old, ".so") && !strstr(new, ".so") &&
	       profile_has_comment(&profiles[0], WHOLE_RUN_COMMENT) &&
	       profile_has_comment(&profiles[1], WHOLE_RUN_COMMENT);
}

struct error *unnamed_gather(struct profile profiles[2])
{
	autofree const char **first = calloc(dict_count(&profiles[0].objects) + 1, sizeof(*first));
	autofree const char **second =
		calloc(dict_count(&profiles[1].objects) + 1, sizeof(*second));
	struct binaries before = { .gathered = first }, after = { .gathered = second };

	if (!first || !second || !compare_binaries(&profiles[0], &profiles[1], &before) ||
	    !compare_binaries(&profiles[1], &profiles[0], &after))
		return error_nomem();
	if (before.lones == 1 && after.lones == 1 && is_renamed(profiles, before.lone, after.lone))
		first[before.lone] = second[after.lone] = name_of(&profiles[1], after.lone);
	TRY(gather(&profiles[0], &before));
	return gather(&profiles[1], &after);
}
