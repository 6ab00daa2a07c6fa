/*
 * The page's stacks, as LEB128 numbers: how many stacks, steps and samples there are; for each
 * stack how many steps it shares with the one before and how many follow; those steps; and for each
 * stack how many samples it has, each a context, a count and, with --slice, a slice.
 *
 * Few places ever follow a given one, so a step is its index among the first FOLLOWERS that have
 * followed the step before it, or else FOLLOWERS plus the place.
 */
#include "format/html_data.h"

#define FOLLOWERS 16

struct packer {
	const struct view *view;
	bool has_places;
	uint32_t (*followers)[FOLLOWERS]; /* places count from 1 here, and 0 is the root */
	struct buffer shapes, steps, samples;
};

static void packer_free(struct packer *packer)
{
	free(packer->followers);
	vec_free(&packer->shapes);
	vec_free(&packer->steps);
	vec_free(&packer->samples);
}

static uint32_t place_of(const struct packer *packer, const struct view_step *step)
{
	return packer->has_places ? step->place : step->frame;
}

static int compare_samples(const void *left, const void *right, void *view)
{
	const struct html_sample *a = left, *b = right;
	size_t depth_a, depth_b;
	const struct view_step *path_a = view_path(view, a->path, &depth_a),
			       *path_b = view_path(view, b->path, &depth_b);
	int order;

	if (a->path == b->path)
		return a->context != b->context ? COMPARE(a->context, b->context) :
						  COMPARE(a->slice, b->slice);
	order = memcmp(path_a, path_b, MIN(depth_a, depth_b) * sizeof(*path_a));
	return order ? order : COMPARE(depth_a, depth_b);
}

/* Sorts them, and leaves one for each path, context and slice. */
static void merge_samples(html_sample_vec *samples, const struct view *view)
{
	size_t kept = 0;

	if (samples->len)
		qsort_r(samples->at, samples->len, sizeof(*samples->at), compare_samples,
			(void *)view);
	vec_each(sample, samples) {
		if (kept && samples->at[kept - 1].path == sample->path &&
		    samples->at[kept - 1].context == sample->context &&
		    samples->at[kept - 1].slice == sample->slice)
			samples->at[kept - 1].count += sample->count;
		else
			samples->at[kept++] = *sample;
	}
	samples->len = kept;
}

static void put_step(struct packer *packer, uint32_t before, uint32_t place)
{
	uint32_t *known = packer->followers[before], index = 0;

	while (index < FOLLOWERS && known[index] && known[index] != place + 1)
		index++;
	buffer_uleb(&packer->steps,
		    index < FOLLOWERS && known[index] ? index : (uint64_t)FOLLOWERS + place);
	if (index < FOLLOWERS)
		known[index] = place + 1;
}

/* Gives the depth. */
static size_t put_path(struct packer *packer, uint32_t id, const struct html_sample *last)
{
	size_t depth, last_depth = 0, shared = 0;
	const struct view_step *path = view_path(packer->view, id, &depth);
	const struct view_step *before =
		last ? view_path(packer->view, last->path, &last_depth) : NULL;

	while (shared < MIN(depth, last_depth) &&
	       place_of(packer, &path[shared]) == place_of(packer, &before[shared]))
		shared++;
	buffer_uleb(&packer->shapes, shared);
	buffer_uleb(&packer->shapes, depth - shared);
	for (size_t i = shared; i < depth; i++)
		put_step(packer, i ? place_of(packer, &path[i - 1]) + 1 : 0,
			 place_of(packer, &path[i]));
	return depth;
}

struct error *html_pack_stacks(struct html_data *data, const struct view *view)
{
	size_t places = MAX(dict_count(&view->places), dict_count(&view->frames));
	scoped(packer_free) struct packer packer = {
		.view = view,
		.has_places = dict_count(&view->places),
		.followers = calloc(places + 1, sizeof(*packer.followers)),
	};
	const struct html_sample *at = data->samples.at;
	uint64_t stacks = 0, steps = 0;

	if (!packer.followers)
		return error_nomem();
	merge_samples(&data->samples, view);
	for (size_t i = 0, end; i < data->samples.len; stacks++) {
		for (end = i; end < data->samples.len && at[end].path == at[i].path;)
			end++;
		steps += put_path(&packer, at[i].path, i ? &at[i - 1] : NULL);
		buffer_uleb(&packer.samples, end - i);
		for (; i < end; i++) {
			buffer_uleb(&packer.samples, at[i].context);
			buffer_uleb(&packer.samples, at[i].count);
			if (at[i].slice)
				buffer_uleb(&packer.samples, at[i].slice - 1);
		}
	}
	buffer_uleb(&data->stacks, stacks);
	buffer_uleb(&data->stacks, steps);
	buffer_uleb(&data->stacks, data->samples.len);
	buffer_add(&data->stacks, packer.shapes.at, packer.shapes.len);
	buffer_add(&data->stacks, packer.steps.at, packer.steps.len);
	buffer_add(&data->stacks, packer.samples.at, packer.samples.len);
	return packer.shapes.failed || packer.steps.failed || packer.samples.failed ?
		       error_nomem() :
		       NULL;
}
