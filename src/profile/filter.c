#include "profile/filter.h"

#include <fnmatch.h>

enum {
	FOCUSED = 1,
	IGNORED = 2
};

static bool key_matches(const struct filter *filter, const char *key, const char *value)
{
	vec_each(condition, &filter->where)
		if (!strcmp(condition->key, key) &&
		    !fnmatch(condition->glob, value ? value : "", 0))
			return true;
	return false;
}

static void apply_where(const struct filter *filter, struct profile *profile)
{
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		uint32_t labels = profile_sample(profile, id)->labels;

		vec_each(condition, &filter->where)
			if (!key_matches(filter, condition->key,
					 profile_label(profile, labels, condition->key)))
				*profile_amount(profile, id) = (struct amount){ 0 };
	}
}

static int compare_paths(const void *left, const void *right, void *context)
{
	const struct ranked *a = left, *b = right;
	const struct view *view = context;
	size_t depth_a, depth_b;
	const struct view_step *path_a = view_path(view, a->id, &depth_a);
	const struct view_step *path_b = view_path(view, b->id, &depth_b);
	int order = COMPARE(a->key, b->key);

	/* Ties go by name, so that the result does not depend on the order of the input. */
	for (size_t i = 0; !order && i < MIN(depth_a, depth_b); i++)
		if (path_a[i].frame != path_b[i].frame)
			order = strcmp(view_frame(view, path_a[i].frame)->name,
				       view_frame(view, path_b[i].frame)->name);
	return order ? order : COMPARE(depth_a, depth_b);
}

static bool passes(const struct filter *filter, const struct view *view, const uint8_t *marks,
		   uint32_t id)
{
	size_t depth;
	const struct view_step *path = view_path(view, id, &depth);
	uint8_t seen = filter->focus.len ? 0 : FOCUSED;

	while (depth--)
		seen |= marks[path[depth].frame];
	return seen == FOCUSED && dict_total(&view->paths, id) >= filter->min_count;
}

static struct error *apply_to_paths(const struct filter *filter, struct view *view,
				    struct profile *profile)
{
	autofree bool *kept = calloc(dict_count(&view->paths) + 1, sizeof(*kept));
	autofree uint8_t *marks = calloc(dict_count(&view->frames) + 1, 1);
	autovec ranking ranked = { 0 };

	if (!kept || !marks || !vec_reserve(&ranked, dict_count(&view->paths) + 1))
		return error_nomem();
	patterns_settle(&filter->focus, view);
	patterns_settle(&filter->ignore, view);
	for (uint32_t id = 0; id < dict_count(&view->frames); id++) {
		const struct view_frame *frame = view_frame(view, id);

		marks[id] = (patterns_match(&filter->focus, frame) ? FOCUSED : 0) |
			    (patterns_match(&filter->ignore, frame) ? IGNORED : 0);
	}
	for (uint32_t id = 0; id < dict_count(&view->paths); id++)
		if (passes(filter, view, marks, id))
			ranked.at[ranked.len++] =
				(struct ranked){ ~dict_total(&view->paths, id), id };
	if (filter->top && ranked.len > filter->top) {
		qsort_r(ranked.at, ranked.len, sizeof(*ranked.at), compare_paths, view);
		ranked.len = filter->top;
	}
	vec_each(path, &ranked)
		kept[path->id] = true;
	for (uint32_t id = 0; id < view->sample_paths.len; id++)
		if (view->sample_paths.at[id] != DICT_NONE && !kept[view->sample_paths.at[id]])
			*profile_amount(profile, id) = (struct amount){ 0 };
	return NULL;
}

struct error *filter_apply(const struct filter *filter, const struct view_options *grouping,
			   struct profile *profile)
{
	const struct view_options plain = { .group_by = grouping->group_by };
	scoped(view_free) struct view view = { 0 };
	bool origins =
		patterns_have_origin(&filter->focus) || patterns_have_origin(&filter->ignore);

	apply_where(filter, profile);
	if (!filter->focus.len && !filter->ignore.len && !filter->min_count && !filter->top)
		return NULL;
	TRY(view_build(&view, profile, &plain, origins ? VIEW_FUNCTIONS : VIEW_NAMES));
	return apply_to_paths(filter, &view, profile);
}

void filter_free(struct filter *filter)
{
	patterns_free(&filter->focus);
	patterns_free(&filter->ignore);
	vec_free(&filter->where);
}
