#include "profile/merge.h"

#include "profile/slices.h"
#include "profile/states.h"

void profile_init_like(struct profile *to, const struct profile *from)
{
	profile_init(to);
	profile_set_unit(to, profile_string(from, from->type), profile_string(from, from->unit));
	to->period = from->period;
	to->unsampled = from->unsampled;
	to->imported = from->imported;
	to->uneven = from->uneven;
	to->start_ns = from->start_ns;
	to->duration_ns = from->duration_ns;
	to->slice_ns = from->slice_ns;
	to->lost = from->lost;
}

struct error *profile_replace_locations(struct profile *profile, const uint32_t *locations)
{
	scoped(profile_free) struct profile old = *profile;

	profile_init_like(profile, &old);
	return profile_copy_samples(profile, &old,
				    &(struct copy_options){ .locations = locations });
}

struct error *profile_trim(struct profile *profile, enum trim what)
{
	uint32_t count = dict_count(&profile->locations);
	autofree uint32_t *kept = calloc(count + 1, sizeof(*kept));

	if (!kept)
		return error_nomem();
	for (uint32_t id = 0; id < count; id++) {
		size_t lines;
		const struct profile_location *location = profile_location(profile, id, &lines);

		/* Without its mark, a waker's frames would pass for the waiter's. */
		if (what & (location->kind == FRAME_KERNEL ? TRIM_KERNEL : TRIM_USER) &&
		    strcmp(profile_function_name(profile, location->lines->function), WAKER_MARK) !=
			    0)
			kept[id] = DICT_NONE;
		else
			kept[id] = what & TRIM_INLINED ?
					   profile_add_location(profile, location,
								&location->lines[lines - 1], 1) :
					   id;
	}
	TRY(profile_check(profile));
	return profile_replace_locations(profile, kept);
}

bool profile_is_bare(const struct profile *profile)
{
	return profile->type == profile->unit && profile_unit_is(profile, "samples");
}

struct error *profile_set_rate(struct profile *profile, uint64_t period)
{
	if (__builtin_mul_overflow(profile->added, period, &profile->added))
		profile->added = UINT64_MAX;
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++)
		profile_amount(profile, id)->weight *= period;
	profile->period = period;
	profile_set_unit(profile, "cpu", "nanoseconds");
	return profile_check(profile);
}

struct error *profiles_agree(const struct profile *a, const char *name_a, const struct profile *b,
			     const char *name_b)
{
	const char *type_a = profile_string(a, a->type), *unit_a = profile_string(a, a->unit);
	const char *type_b = profile_string(b, b->type), *unit_b = profile_string(b, b->unit);
	bool time_and_bare = (profile_is_bare(a) && !strcmp(type_b, "cpu")) ||
			     (profile_is_bare(b) && !strcmp(type_a, "cpu"));

	if (!strcmp(type_a, type_b) && !strcmp(unit_a, unit_b))
		return NULL;
	return error_new("%s and %s have different units, %.200s/%.40s and %.200s/%.40s; %s",
			 name_a, name_b, type_a, unit_a, type_b, unit_b,
			 time_and_bare ? "give the rate of the one that has none with -F" :
					 "take them one at a time");
}

static bool note_time(struct merger *merger, const struct profile *profile)
{
	merger->timeless |= !profile->duration_ns || !profile->start_ns;
	merger->inputs++;
	if (!profile->start_ns)
		return true;
	return vec_push(&merger->spans,
			(struct span_of_time){ profile->start_ns,
					       profile->start_ns + profile->duration_ns });
}

/* An empty text file says nothing of its unit or time. */
static bool says_nothing(const struct profile *profile)
{
	return profile_is_bare(profile) && !dict_count(&profile->samples);
}

struct error *merger_add(struct merger *merger, struct profile *profile, const char *name,
			 const struct copy_options *copying)
{
	struct profile *sum = &merger->sum;

	if (merger->first && says_nothing(profile))
		return NULL;
	if (!says_nothing(profile) && !note_time(merger, profile))
		return error_nomem();
	if (!merger->first || says_nothing(sum)) {
		profile_free(sum);
		merger->first = name;
		if (copying->key || copying->keys || copying->rename) {
			profile_init_like(sum, profile);
			return profile_copy_samples(sum, profile, copying);
		}
		*sum = *profile;
		*profile = (struct profile){ 0 };
		return NULL;
	}
	TRY(profiles_agree(sum, merger->first, profile, name));
	/* Each counts its time from a start of its own. */
	TRY(slices_drop(sum));
	TRY(slices_drop(profile));
	/* The finest period, so that no sample is rounded away. */
	if (!dict_count(&sum->samples) ||
	    (dict_count(&profile->samples) && profile->period < sum->period))
		sum->period = profile->period;
	sum->unsampled |= profile->unsampled;
	sum->imported |= profile->imported;
	sum->uneven |= profile->uneven;
	sum->lost += profile->lost;
	return profile_copy_samples(sum, profile, copying);
}

void merger_finish(struct merger *merger, struct profile *profile)
{
	uint64_t covered = 0, until = 0;

	vec_sort_by_key(&merger->spans);
	vec_each(span, &merger->spans) {
		covered += span->end - MIN(MAX(span->start, until), span->end);
		until = MAX(until, span->end);
	}
	profile_free(profile);
	*profile = merger->sum;
	merger->sum = (struct profile){ 0 };
	profile->start_ns = merger->spans.len ? merger->spans.at->start : 0;
	if (merger->inputs > 1 && profile->uneven)
		profile_take_mean_period(profile);
	if (merger->inputs > 1) {
		profile->duration_ns = merger->timeless ? 0 : covered;
		profile_drop_comment(profile, WHOLE_RUN_COMMENT);
	}
}

void merger_free(struct merger *merger)
{
	profile_free(&merger->sum);
	vec_free(&merger->spans);
}
