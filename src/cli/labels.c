#include "cli/labels.h"

#include "cli/print.h"

static bool is_ours(const char *key)
{
	static const char *const keys[] = { "process",	"pid",		 "thread", "tid",
					    "cgroup",	"container",	 "pod",	   "host",
					    "state",	"service",	 "unit",   "namespace",
					    "pod_name", "container_name" };

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (!strcmp(keys[i], key))
			return true;
	return false;
}

static struct error *check_key(const char *option, const char *key, const struct profile *profiles,
			       size_t count)
{
	bool any_samples = false;

	for (size_t i = 0; i < count; i++) {
		if (profile_has_label(&profiles[i], key))
			return NULL;
		any_samples |= dict_count(&profiles[i].samples) > 0;
	}
	/* Only samples have labels, and any dump may be without samples. */
	if (count && !any_samples)
		return NULL;
	if (!is_ours(key))
		return error_usage("bad key '%.80s' for --%s; give " LABEL_KEYS "%s", key, option,
				   count ? ", or a label that the input has" : "");
	if (any_samples)
		warn_with(print_warning, "no sample has the label %s, which --%s names", key,
			  option);
	return NULL;
}

struct error *labels_check(const struct options *options, const struct profile *profiles,
			   size_t count)
{
	for (size_t i = 0; options->grouped && i < options->write.view.group_by.len; i++)
		TRY(check_key("group-by", options->write.view.group_by.at[i], profiles, count));
	vec_each(condition, &options->filter.where)
		TRY(check_key("where", condition->key, profiles, count));
	return NULL;
}

struct error *labels_note(struct profile *seen, const struct profile *profile)
{
	if (dict_count(&profile->samples))
		profile_add_sample(seen, profile_add_stack(seen, NULL, 0),
				   profile_add_labels(seen, NULL, 0),
				   (struct amount){ .count = 1 });
	for (uint32_t set = 0; set < dict_count(&profile->label_sets); set++) {
		size_t count;

		for (const struct profile_label *label = profile_labels(profile, set, &count);
		     count--; label++) {
			const char *pair[] = { profile_string(profile, label->key), "-" };

			if (!profile_has_label(seen, *pair))
				profile_add_sample(seen, profile_add_stack(seen, NULL, 0),
						   profile_add_labels(seen, pair, 2),
						   (struct amount){ .count = 1 });
		}
	}
	return profile_check(seen);
}
