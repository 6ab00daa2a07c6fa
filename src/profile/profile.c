#include "profile/profile.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "profile/states.h"

#define MAX_COMMENTS 256

static uint32_t intern(struct profile *profile, struct dict *table, const void *key, size_t len)
{
	uint32_t id = dict_add(table, key, len);

	profile->failed |= id == DICT_NONE;
	return id == DICT_NONE ? 0 : id;
}

void profile_init(struct profile *profile)
{
	*profile = (struct profile){ .samples = DICT_OF(struct amount), .period = 1 };
	profile_add_object(profile, "", "", false);
	profile_set_unit(profile, "samples", "samples");
}

void profile_free(struct profile *profile)
{
	dict_free(&profile->strings);
	dict_free(&profile->objects);
	dict_free(&profile->functions);
	dict_free(&profile->locations);
	dict_free(&profile->stacks);
	dict_free(&profile->label_sets);
	dict_free(&profile->samples);
	vec_free(&profile->comments);
	vec_free(&profile->scratch);
}

struct error *profile_check(const struct profile *profile)
{
	if (profile->added > INT64_MAX)
		return error_new(
			"the counts add up to more than the limit of 2^63; scale them down");
	return profile->failed ? error_nomem() : NULL;
}

uint32_t profile_add_string(struct profile *profile, const char *text)
{
	return intern(profile, &profile->strings, text, strlen(text));
}

uint32_t profile_add_object(struct profile *profile, const char *path, const char *build_id,
			    bool by_offset)
{
	struct profile_object object = { .by_offset = by_offset };

	object.path = profile_add_string(profile, path);
	object.build_id = profile_add_string(profile, build_id);
	return intern(profile, &profile->objects, &object, sizeof(object));
}

uint32_t profile_add_function(struct profile *profile, const char *name, const char *system_name,
			      const char *file, uint32_t first_line)
{
	struct profile_function function = { .first_line = first_line };

	function.name = profile_add_string(profile, name);
	function.system_name = profile_add_string(profile, system_name);
	function.file = profile_add_string(profile, file);
	return profile_add_function_by_ids(profile, function);
}

uint32_t profile_add_function_by_ids(struct profile *profile, struct profile_function function)
{
	return intern(profile, &profile->functions, &function, sizeof(function));
}

uint32_t profile_add_location(struct profile *profile, const struct profile_location *place,
			      const struct profile_line *lines, size_t count)
{
	struct buffer *key = &profile->scratch;

	key->len = 0;
	buffer_add(key, place, sizeof(*place));
	buffer_add(key, lines, count * sizeof(*lines));
	profile->failed |= key->failed;
	return key->failed ? 0 : intern(profile, &profile->locations, key->at, key->len);
}

uint32_t profile_add_named(struct profile *profile, const struct profile_location *place,
			   const char *name)
{
	const struct profile_line line = { profile_add_function(profile, name, name, "", 0), 0 };

	return profile_add_location(profile, place, &line, 1);
}

uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t count)
{
	return intern(profile, &profile->stacks, locations, count * sizeof(*locations));
}

uint32_t profile_add_labels(struct profile *profile, const char *const *pairs, size_t count)
{
	autovec VEC(struct profile_label) labels = { 0 };

	for (size_t i = 0; i + 1 < count; i += 2) {
		struct profile_label label;

		if (!*pairs[i + 1])
			continue;
		label.key = profile_add_string(profile, pairs[i]);
		label.value = profile_add_string(profile, pairs[i + 1]);
		profile->failed |= !vec_push(&labels, label);
	}
	return intern(profile, &profile->label_sets, labels.at, labels.len * sizeof(*labels.at));
}

void profile_add_sample(struct profile *profile, uint32_t stack, uint32_t labels,
			struct amount amount)
{
	const struct profile_sample sample = { stack, labels };
	struct amount *total = dict_put(&profile->samples, &sample, sizeof(sample));
	uint64_t most = MAX(amount.count, amount.weight);

	if (__builtin_add_overflow(profile->added, MAX(most, amount.events), &profile->added))
		profile->added = UINT64_MAX;
	if (total)
		amount_add(total, amount);
	profile->failed |= !total;
}

void profile_add_comment(struct profile *profile, const char *text)
{
	uint32_t comment = profile_add_string(profile, text);

	if (profile->comments.len == MAX_COMMENTS)
		return;
	vec_each(known, &profile->comments)
		if (*known == comment)
			return;
	profile->failed |= !vec_push(&profile->comments, comment);
}

void profile_drop_comment(struct profile *profile, const char *text)
{
	size_t kept = 0;

	vec_each(comment, &profile->comments)
		if (strcmp(profile_string(profile, *comment), text) != 0)
			profile->comments.at[kept++] = *comment;
	profile->comments.len = kept;
}

uint32_t profile_add_placeholder(struct profile *profile, const char *path, uint64_t address,
				 const char *file)
{
	char name[NAME_MAX + 32];

	snprintf(name, sizeof(name), "[%.255s+0x%" PRIx64 "]", *path ? base_name(path) : "unknown",
		 address);
	return profile_add_function(profile, name, name, file, 0);
}

uint32_t profile_add_truncated(struct profile *profile)
{
	return profile_add_named(profile, &(struct profile_location){ .kind = FRAME_MARK },
				 TRUNCATED_NAME);
}

void profile_set_unit(struct profile *profile, const char *type, const char *unit)
{
	profile->type = profile_add_string(profile, type);
	profile->unit = profile_add_string(profile, unit);
}

static uint64_t mean_period(const struct profile *profile)
{
	struct amount total = profile_total(profile);

	return total.count ? MAX((total.weight + total.count / 2) / total.count, 1) : 1;
}

void profile_take_mean_period(struct profile *profile)
{
	if (profile->unsampled)
		return;
	profile->period = mean_period(profile);
	profile_check_period(profile);
}

/* In a sum of several rates the period is the finest, so no sample is lighter than that. */
void profile_check_period(struct profile *profile)
{
	bool lighter = false, heavier = false;

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const struct amount *amount = profile_amount(profile, id);
		unsigned __int128 even = (unsigned __int128)amount->count * profile->period;

		lighter |= amount->weight < even;
		heavier |= amount->weight > even;
	}
	profile->uneven = lighter || (heavier && profile->period == mean_period(profile));
}

static const char *own_label(const struct profile *profile, uint32_t labels, const char *key)
{
	size_t count;
	const struct profile_label *label = profile_labels(profile, labels, &count);

	for (; count--; label++)
		if (!strcmp(profile_string(profile, label->key), key))
			return profile_string(profile, label->value);
	return NULL;
}

const char *profile_label(const struct profile *profile, uint32_t labels, const char *key)
{
	const char *value = own_label(profile, labels, key);

	return value || strcmp(key, SERVICE_KEY) != 0 ? value :
							own_label(profile, labels, "process");
}

const char *profile_group(const struct profile *profile, uint32_t labels, const char *key)
{
	const char *value = profile_label(profile, labels, key);

	if (value)
		return value;
	return !strcmp(key, "container") || !strcmp(key, "pod") ? "[host]" : "[unknown]";
}

bool profile_names_services(const struct profile *profile)
{
	for (uint32_t id = 0; id < dict_count(&profile->label_sets); id++)
		if (own_label(profile, id, SERVICE_KEY))
			return true;
	return false;
}

bool profile_has_comment(const struct profile *profile, const char *text)
{
	vec_each(comment, &profile->comments)
		if (!strcmp(profile_string(profile, *comment), text))
			return true;
	return false;
}

bool profile_has_label(const struct profile *profile, const char *key)
{
	for (uint32_t id = 0; id < dict_count(&profile->label_sets); id++)
		if (profile_label(profile, id, key))
			return true;
	return false;
}

struct amount profile_total(const struct profile *profile)
{
	struct amount total = { 0 };

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++)
		amount_add(&total, *profile_amount(profile, id));
	return total;
}

uint64_t profile_busy_weight(const struct profile *profile)
{
	uint64_t weight = 0;

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const char *process =
			profile_label(profile, profile_sample(profile, id)->labels, "process");

		if (!process || strcmp(process, "swapper") != 0)
			weight += profile_amount(profile, id)->weight;
	}
	return weight;
}

bool profile_unit_is(const struct profile *profile, const char *unit)
{
	return !strcmp(profile_string(profile, profile->unit), unit);
}

const char *profile_count_unit(const struct profile *profile)
{
	return profile->unsampled ? profile_weight_unit(profile) : "samples";
}

const char *profile_weight_unit(const struct profile *profile)
{
	return profile_string(profile,
			      profile_unit_is(profile, "count") ? profile->type : profile->unit);
}

bool profile_is_cpu_time(const struct profile *profile)
{
	return profile_unit_is(profile, "nanoseconds") &&
	       !strcmp(profile_string(profile, profile->type), "cpu");
}

double profile_cores(const struct profile *profile, double weight)
{
	if (!profile->duration_ns || !profile_is_cpu_time(profile))
		return -1;
	return weight / (double)profile->duration_ns;
}

enum frame_kind frame_kind_of(const char *name, const char *path)
{
	static const char *const of_user[] = { "[vdso",	 "[vsyscall]", "[unknown]", "[anon",
					       "[heap]", "[stack",     "[uprobes" };
	const char *file = base_name(path);

	if (!strcmp(name, TRUNCATED_NAME) || !strcmp(name, OFF_CPU_NAME) ||
	    !strcmp(name, WAKER_MARK))
		return FRAME_MARK;
	if (!*path)
		return FRAME_USER;
	if (!strcmp(path, JIT_OBJECT) || (starts_with(file, "perf-") && ends_with(file, ".map")))
		return FRAME_JIT;
	for (size_t i = 0; i < COUNT_OF(of_user); i++)
		if (starts_with(path, of_user[i]))
			return FRAME_USER;
	return *path == '[' || starts_with(file, "vmlinux") || ends_with(file, ".ko") ||
			       strstr(file, ".ko.") || starts_with(path, "bpf_prog_") ?
		       FRAME_KERNEL :
		       FRAME_USER;
}

bool profile_is_unnamed(const struct profile *profile, uint32_t location)
{
	size_t lines;
	const struct profile_location *place = profile_location(profile, location, &lines);
	const char *name = profile_function_name(profile, place->lines[lines - 1].function);

	return place->kind != FRAME_MARK && *name == '[' && ends_with(name, "]");
}

bool profile_has_samples(const struct profile *profile)
{
	struct error *error = profile_check(profile);

	error_free(error);
	return !error && dict_count(&profile->samples);
}
