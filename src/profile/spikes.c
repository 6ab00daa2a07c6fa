#include "profile/spikes.h"

#include <math.h>

#include "profile/merge.h"
#include "profile/slices.h"
#include "profile/title.h"

#define TYPICAL_SPIKE (200 * MILLISECOND)
#define MOST_FUNCTIONS 200
#define TITLE_LENGTH 60

/* A function marks spikes by itself if */
#define LEAST_BURST_SLICES 10 /* it is in so many slices, */
#define MOST_BURST_TIME 0.25  /* but at most this share of all, */
#define LEAST_BURST_SHARE 0.8 /* its peaks have this share of its samples, */
#define NOTABLE_BURST 0.5     /* it has this share of theirs, */
#define LEAST_BURST_LOAD 0.9  /* and they have this share of the usual load */

struct search {
	const struct profile *profile;
	const uint64_t *weights; /* of each slice */
	double grain;		 /* the weight of a sample */
	struct peaks peaks;
};

/* DICT_NONE for a sample that has been dropped, or is of an idle CPU. */
static uint32_t slice_of(const struct profile *profile, uint32_t sample)
{
	uint32_t labels = profile_sample(profile, sample)->labels;
	const char *process = profile_label(profile, labels, "process");

	if (!profile_amount(profile, sample)->count || (process && !strcmp(process, "swapper")))
		return DICT_NONE;
	return slices_find(profile, labels);
}

/* Where weights differ, a sample is worth their mean as weighted by weight. */
static double weigh_slices(const struct profile *profile, uint64_t *weights)
{
	enum basis basis = basis_of(profile);
	double variance = 0, total = 0;

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const struct amount *amount = profile_amount(profile, id);
		uint32_t slice = slice_of(profile, id);

		if (slice == DICT_NONE)
			continue;
		weights[slice] += amount->weight;
		total += (double)amount->weight;
		variance += chance_of(profile, basis, *amount).variance;
	}
	return total > 0 && isfinite(variance) ? MAX(variance / total, 1) : 1;
}

static bool has_frame(const struct view *view, uint32_t path, uint32_t frame)
{
	size_t depth = 0;
	const struct view_step *steps = path == DICT_NONE ? NULL : view_path(view, path, &depth);

	while (depth && steps[depth - 1].frame != frame)
		depth--;
	return depth;
}

/* Whether a function runs almost only in several short stretches, which are busy ones. */
static struct error *try_function(struct search *search, const struct view *view, uint32_t frame,
				  bool *found)
{
	struct peaks *peaks = &search->peaks;
	autofree double *own = calloc(peaks->count, sizeof(*own));
	double all[2] = { 0 }, its[2] = { 0 }, slices[2] = { 0 };
	uint32_t occupied = 0, stretches = 0;

	if (!own)
		return error_nomem();
	for (uint32_t id = 0; id < view->sample_paths.len; id++) {
		uint32_t slice = has_frame(view, view->sample_paths.at[id], frame) ?
					 slice_of(search->profile, id) :
					 DICT_NONE;

		if (slice == DICT_NONE)
			continue;
		occupied += own[slice] <= 0;
		own[slice] += (double)profile_amount(search->profile, id)->weight / search->grain;
	}
	if (occupied < LEAST_BURST_SLICES || occupied > MOST_BURST_TIME * peaks->count)
		return NULL;
	memcpy(peaks->load, own, peaks->count * sizeof(*own));
	if (!peaks_find(peaks))
		return error_nomem();
	for (uint32_t at = 0; at < peaks->count; at++) {
		bool busy = peaks->busy[at];

		stretches += busy && (!at || !peaks->busy[at - 1]);
		all[busy] += (double)search->weights[at];
		its[busy] += own[at];
		slices[busy]++;
	}
	*found = stretches >= 2 && its[true] >= LEAST_BURST_SHARE * (its[false] + its[true]) &&
		 its[true] * search->grain >= NOTABLE_BURST * all[true] &&
		 all[true] / slices[true] >= LEAST_BURST_LOAD * all[false] / slices[false];
	return NULL;
}

/* Where the load is too noisy to show spikes, or cannot rise, the work in them may still differ. */
static struct error *search_functions(struct search *search, struct spikes *spikes)
{
	scoped(view_free) struct view view = { 0 };
	autofree struct cost *costs = NULL;
	autovec ranking heaviest = { 0 };

	TRY(view_build(&view, search->profile, &(struct view_options){ 0 }, VIEW_FUNCTIONS));
	costs = calloc(dict_count(&view.frames) + 1, sizeof(*costs));
	if (!costs)
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(&view.paths); id++) {
		size_t depth;
		const struct view_step *path = view_path(&view, id, &depth);

		while (depth--)
			cost_add(&costs[path[depth].frame], id, dict_total(&view.paths, id), false);
	}
	for (uint32_t id = 0; id < dict_count(&view.frames); id++)
		if (2 * costs[id].total <= view.total &&
		    !vec_push(&heaviest, (struct ranked){ ~costs[id].total, id }))
			return error_nomem();
	vec_sort_by_key(&heaviest);
	for (size_t i = 0; i < MIN(heaviest.len, MOST_FUNCTIONS); i++) {
		bool found = false;

		TRY(try_function(search, &view, heaviest.at[i].id, &found));
		if (!found)
			continue;
		title_add(&spikes->function, view_frame(&view, heaviest.at[i].id), TITLE_LENGTH);
		return spikes->function.failed ? error_nomem() : NULL;
	}
	memset(search->peaks.busy, 0, search->peaks.count * sizeof(bool));
	return NULL;
}

static struct error *split(struct spikes *spikes, const struct profile *profile,
			   const struct peaks *peaks)
{
	uint64_t ns = profile->slice_ns;
	uint64_t duration = profile->duration_ns ? profile->duration_ns : peaks->count * ns;

	for (int i = BEFORE; i <= AFTER; i++) {
		struct profile *side = &spikes->sides[i];

		profile_init_like(side, profile);
		TRY(profile_copy_samples(side, profile, &(struct copy_options){ 0 }));
		for (uint32_t id = 0; id < dict_count(&side->samples); id++) {
			uint32_t slice = slice_of(side, id);

			if (slice == DICT_NONE || peaks->busy[slice] != (i == AFTER))
				*profile_amount(side, id) = (struct amount){ 0 };
		}
		TRY(slices_drop(side));
		side->duration_ns = 0;
	}
	for (uint32_t at = 0; at < peaks->count; at++)
		spikes->sides[peaks->busy[at]].duration_ns +=
			at + 1 < peaks->count ? ns : duration - at * ns;
	return NULL;
}

struct error *spikes_find(struct spikes *spikes, const struct profile *profile)
{
	uint32_t count = slices_count(profile);
	uint64_t ns = profile->slice_ns;
	autofree uint64_t *weights = calloc(count, sizeof(*weights));
	autofree double *load = calloc(count, sizeof(*load));
	autofree bool *busy = calloc(count, sizeof(*busy));
	struct search search = { .profile = profile,
				 .weights = weights,
				 .peaks = { .load = load, .busy = busy, .count = count } };

	*spikes = (struct spikes){ 0 };
	if (!weights || !load || !busy)
		return error_nomem();
	search.grain = weigh_slices(profile, weights);
	for (uint32_t at = 0; at < count; at++)
		load[at] = (double)weights[at] / search.grain;
	search.peaks.core = profile_is_cpu_time(profile) ? (double)ns / search.grain : INFINITY;
	search.peaks.limit_width = (TYPICAL_SPIKE + ns - 1) / ns;
	if (!peaks_find(&search.peaks))
		return error_nomem();
	spikes->limit = (uint64_t)MIN(search.peaks.limit * search.grain, 1e18);
	spikes->limit_ns = search.peaks.limit_width * ns;
	if (!memchr(busy, true, count))
		TRY(search_functions(&search, spikes));
	for (uint32_t at = 0; at < count; at++) {
		if (!busy[at])
			continue;
		if ((!at || !busy[at - 1]) &&
		    !vec_push(&spikes->all, (struct spike){ .first = at }))
			return error_nomem();
		vec_last(&spikes->all)->end = at + 1;
		vec_last(&spikes->all)->weight += weights[at];
	}
	return split(spikes, profile, &search.peaks);
}

void spikes_free(struct spikes *spikes)
{
	vec_free(&spikes->all);
	vec_free(&spikes->function);
	profile_free(&spikes->sides[BEFORE]);
	profile_free(&spikes->sides[AFTER]);
}
