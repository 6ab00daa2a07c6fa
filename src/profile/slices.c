#include "profile/slices.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/merge.h"

bool slice_is_valid(uint64_t ns)
{
	return ns && ns % MILLISECOND == 0 && SECOND % ns == 0;
}

/* Without @offset the set has none. */
static uint32_t relabel(struct profile *profile, uint32_t labels, const char *offset)
{
	struct profile_label own = { profile_add_string(profile, OFFSET_LABEL),
				     offset ? profile_add_string(profile, offset) : 0 };
	struct buffer *set = &profile->scratch;
	size_t count;
	uint32_t id;

	set->len = 0;
	for (const struct profile_label *at = profile_labels(profile, labels, &count); count--;
	     at++)
		if (at->key != own.key)
			buffer_add(set, at, sizeof(*at));
	if (offset)
		buffer_add(set, &own, sizeof(own));
	id = set->failed ? DICT_NONE : dict_add(&profile->label_sets, set->at, set->len);
	profile->failed |= id == DICT_NONE;
	return id == DICT_NONE ? 0 : id;
}

/* A run of 30 s lasts a little longer, and that sliver belongs to the slice before it. */
static uint64_t within_duration(const struct profile *profile, uint64_t slice)
{
	uint64_t duration = profile->duration_ns, ns = profile->slice_ns;

	return duration ? MIN(slice, (duration - MIN(duration, ns / 4)) / ns) : slice;
}

uint32_t slices_label(struct profile *profile, uint32_t labels, uint32_t slice)
{
	char offset[24];

	if (profile->failed) /* @labels may be no set */
		return labels;
	snprintf(offset, sizeof(offset), "%" PRIu64,
		 within_duration(profile, slice) * (uint64_t)(profile->slice_ns / MILLISECOND));
	return relabel(profile, labels, offset);
}

uint32_t slices_find(const struct profile *profile, uint32_t labels)
{
	const char *text = profile->slice_ns ? profile_label(profile, labels, OFFSET_LABEL) : NULL;
	uint64_t length = profile->slice_ns / MILLISECOND, offset;

	if (!text || !parse_number(text, MOST_SLICES * length - 1, &offset))
		return DICT_NONE;
	return (uint32_t)within_duration(profile, offset / length);
}

uint32_t slices_count(const struct profile *profile)
{
	uint32_t count = 0;

	if (!profile->slice_ns)
		return 0;
	if (profile->duration_ns)
		return (uint32_t)within_duration(profile, MOST_SLICES - 1) + 1;
	for (uint32_t id = 0; id < dict_count(&profile->label_sets); id++)
		count = MAX(count, slices_find(profile, id) + 1); /* DICT_NONE becomes 0 */
	return count;
}

void slices_adopt(struct profile *profile, uint64_t ns)
{
	bool fits = slice_is_valid(ns) && profile->duration_ns / ns < MOST_SLICES;

	profile->slice_ns = fits && !profile->failed ? ns : 0;
	for (uint32_t id = 0; profile->slice_ns && id < dict_count(&profile->samples); id++)
		if (slices_find(profile, profile_sample(profile, id)->labels) == DICT_NONE)
			profile->slice_ns = 0;
}

/* The old slices from @first up to @end stay, in new ones of @ns. With 0 they stay in none. */
static struct error *reslice(struct profile *profile, uint32_t first, uint32_t end, uint64_t ns,
			     uint64_t duration)
{
	uint32_t count = dict_count(&profile->label_sets);
	autofree uint32_t *sets = calloc(count + 1, sizeof(*sets));
	scoped(dict_free) struct dict samples = { 0 };
	uint64_t before = profile->slice_ns;

	if (!sets)
		return error_nomem();
	for (uint32_t id = 0; id < count; id++)
		sets[id] = ns ? slices_find(profile, id) : 0;
	profile->slice_ns = ns;
	profile->duration_ns = duration;
	for (uint32_t id = 0; id < count; id++) {
		if (sets[id] < first || sets[id] >= end)
			sets[id] = DICT_NONE;
		else
			sets[id] =
				ns ? slices_label(profile, id, (sets[id] - first) * before / ns) :
				     relabel(profile, id, NULL);
	}
	samples = profile->samples;
	profile->samples = DICT_OF(struct amount);
	profile->added = 0;
	for (uint32_t id = 0; id < dict_count(&samples); id++) {
		const struct profile_sample *sample = dict_key(&samples, id);

		if (sets[sample->labels] != DICT_NONE)
			profile_add_sample(profile, sample->stack, sets[sample->labels],
					   *(const struct amount *)dict_value(&samples, id));
	}
	/* The copy leaves the old labels behind. */
	return profile_replace_locations(profile, NULL);
}

struct error *slices_drop(struct profile *profile)
{
	return profile->slice_ns ? reslice(profile, 0, 1, 0, profile->duration_ns) : NULL;
}

struct error *slices_widen(struct profile *profile, const char *name, uint64_t ns)
{
	uint64_t own = profile->slice_ns / MILLISECOND;

	if (ns % profile->slice_ns)
		return error_new("%s has slices of %" PRIu64
				 "ms, which cannot be split; give --slice a multiple of that",
				 name, own);
	return ns == profile->slice_ns ? NULL :
					 reslice(profile, 0, MOST_SLICES, ns, profile->duration_ns);
}

static uint32_t first_from(const struct profile *profile, uint64_t offset, uint32_t count)
{
	return MIN(offset / profile->slice_ns + (offset % profile->slice_ns != 0), count);
}

struct error *slices_keep(struct profile *profile, const char *name, struct time_range offsets)
{
	uint32_t count = slices_count(profile);
	uint32_t first = first_from(profile, offsets.since, count);
	uint32_t end = first_from(profile, offsets.until, count);
	uint64_t ns = profile->slice_ns, milliseconds = ns / MILLISECOND;
	uint64_t duration = profile->duration_ns ? profile->duration_ns : count * ns;
	char last[MOMENT_SIZE];

	if (first >= end)
		return error_new("no slice of %s begins in that range; it has one every %" PRIu64
				 "ms, and ends at %s",
				 name, milliseconds, offset_print(duration, last));
	if (end - first < count)
		profile_drop_comment(profile, WHOLE_RUN_COMMENT);
	if (profile->start_ns)
		profile->start_ns += first * ns;
	return reslice(profile, first, end, ns, (end < count ? end * ns : duration) - first * ns);
}
