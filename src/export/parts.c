#include "export/parts.h"

#include "base/text.h"
#include "export/settings.h"
#include "profile/merge.h"

struct regrouped {
	uint64_t group;
	struct profile_sample sample;
	struct amount amount;
};

bool sent_label_add(sent_label_vec *labels, struct sent_label label)
{
	vec_each(known, labels)
		if (!strcmp(known->key, label.key))
			return true;
	return vec_push(labels, label);
}

/* Programs choose these, and one that is too long would have the others' samples refused too. */
static const char *fitting(struct profile *profile, const char *prefix, const char *text)
{
	autovec struct buffer clean = { 0 };

	buffer_text(&clean, prefix);
	text_clean(&clean, text);
	if (clean.len > MAX_LABEL_VALUE)
		for (clean.len = MAX_LABEL_VALUE; (clean.at[clean.len] & 0xc0) == 0x80;)
			clean.len--;
	text = profile_string(profile, profile_add_string(profile, buffer_string(&clean)));
	profile->failed |= clean.failed;
	return text;
}

static uint32_t relabel(struct profile *profile, uint32_t set, const sent_label_vec *labels,
			bool only_groups)
{
	autovec string_vec pairs = { 0 };

	vec_each(label, labels) {
		const char *value = profile_label(profile, set, label->key);

		if (!value && !strcmp(label->key, "service"))
			value = profile_label(profile, set, "process");
		if (value && (label->groups || !only_groups))
			profile->failed |=
				!vec_push(&pairs, fitting(profile, label->prefix, label->key)) ||
				!vec_push(&pairs, fitting(profile, "", value));
	}
	return profile_add_labels(profile, pairs.at, pairs.len);
}

static struct error *regroup(struct outgoing *outgoing, const sent_label_vec *labels)
{
	struct profile *profile = &outgoing->profile;
	uint32_t count = dict_count(&profile->samples), sets = dict_count(&profile->label_sets);
	autofree struct regrouped *samples = calloc(count + 1, sizeof(*samples));
	autofree struct regrouped *of_set = calloc(sets + 1, sizeof(*of_set));

	if (!samples || !of_set || !vec_reserve(&outgoing->groups, count))
		return error_nomem();
	for (uint32_t set = 0; set < sets; set++) {
		of_set[set].group = relabel(profile, set, labels, true);
		of_set[set].sample.labels = relabel(profile, set, labels, false);
	}
	for (uint32_t id = 0; id < count; id++) {
		samples[id] = of_set[profile_sample(profile, id)->labels];
		samples[id].sample.stack = profile_sample(profile, id)->stack;
		samples[id].amount = *profile_amount(profile, id);
	}
	sort_by_key(samples, count, sizeof(*samples));
	dict_free(&profile->samples);
	profile->samples = DICT_OF(struct amount);
	profile->added = 0;
	for (const struct regrouped *at = samples; at < samples + count; at++) {
		profile_add_sample(profile, at->sample.stack, at->sample.labels, at->amount);
		if (outgoing->groups.len < dict_count(&profile->samples))
			outgoing->groups.at[outgoing->groups.len++] = at->group;
	}
	return profile_check(profile);
}

struct error *outgoing_make(struct outgoing *outgoing, const struct profile *whole,
			    const sent_label_vec *labels)
{
	autovec string_vec keys = { 0 };

	*outgoing = (struct outgoing){ 0 };
	profile_init_like(&outgoing->profile, whole);
	vec_each(label, labels)
		if (!vec_push(&keys, label->key))
			return error_nomem();
	TRY(profile_copy_samples(&outgoing->profile, whole,
				 &(struct copy_options){ .keys = &keys }));
	return regroup(outgoing, labels);
}

void outgoing_to_nanoseconds(struct outgoing *outgoing)
{
	struct profile *profile = &outgoing->profile;

	profile->unit = profile_add_string(profile, "nanoseconds");
	profile->imported = true; /* or its events, which only count samples, would be a column */
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		struct amount *amount = profile_amount(profile, id);

		*amount =
			(struct amount){ .count = amount->count, .weight = amount->weight * 1000 };
	}
}

void outgoing_free(struct outgoing *outgoing)
{
	profile_free(&outgoing->profile);
	vec_free(&outgoing->groups);
}

static void part_free(struct part *part)
{
	vec_free(&part->path);
	vec_free(&part->body);
}

struct error *parts_add(part_vec *parts, struct sample_range range, part_fn *encode,
			const void *context)
{
	uint32_t end = range.end, step = MAX_PART_SAMPLES;

	while (range.first < end) {
		scoped(part_free) struct part part = { 0 };
		size_t size;

		step = MIN(step, end - range.first);
		range.end = range.first + step;
		TRY(encode(context, range, &part, &size));
		if (part.path.failed || part.body.failed)
			return error_nomem();
		/* As many as would nearly fill a part, if they were all like these. */
		step = MAX(1, MIN(step * (MAX_PART_BYTES / 8 * 7) / size, MAX_PART_SAMPLES));
		if (range.end - range.first > 1 && size > MAX_PART_BYTES)
			continue;
		/* The limit on the rate would put it off for ever, and all parts behind it. */
		if (size + part.path.len > MAX_BURST_BYTES)
			vec_free(&part.body);
		if (!vec_push(parts, part))
			return error_nomem();
		part = (struct part){ 0 };
		range.first = range.end;
		/* Pyroscope takes profiles of one series and time for replicas, and keeps one. */
		range.start_ns += MILLISECOND;
	}
	return NULL;
}

void parts_free(part_vec *parts)
{
	vec_each(part, parts)
		part_free(part);
	vec_free(parts);
}
