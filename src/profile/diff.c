#include "profile/diff.h"

#include <math.h>

#include "profile/merge.h"

#define SIDE_KEY "stacktally.side"
#define FALSE_ALARMS 0.001 /* the chance of one in a whole comparison */

/*
 * Samples are counted as independent. Where their weights differ, the heavy ones weigh more in the
 * error too, so one sample's worth is the mean weight as weighted by weight.
 */
static void measure_side(struct diff *diff, enum side which, uint32_t first, uint32_t end,
			 const struct profile *profile)
{
	struct diff_side *side = &diff->sides[which];
	double weight;

	side->unit = unit_of(profile);
	side->basis = basis_of(profile);
	for (uint32_t id = first; id < end; id++) {
		const struct amount *amount = profile_amount(&diff->both, id);
		uint32_t path = diff->view.sample_paths.at[id];

		if (!amount->count)
			continue;
		diff->weights[path][which] += amount->weight;
		diff->variances[path][which] += chance_of(profile, side->basis, *amount).variance;
	}
	/* Totals are those before the filters, or a focused function would always have 100%. */
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		struct chance chance =
			chance_of(profile, side->basis, *profile_amount(profile, id));

		side->samples += chance.samples;
		side->variance += chance.variance;
		side->weight += profile_amount(profile, id)->weight;
	}
	weight = (double)side->weight;
	side->duration_ns = profile->duration_ns;
	side->period = unit_period(profile);
	side->scale = diff->in_cores ? profile_cores(profile, 1) : 1 / MAX(weight, 1);
	side->total = weight * side->scale;
	side->sample =
		(weight > 0 ? side->variance / weight : (double)profile->period) * side->scale;
}

/*
 * A share also moves with the samples outside it; for equal weights this is the binomial error. One
 * sample is added, for none seen proves little.
 */
static void settle(const struct diff *diff, struct change *change)
{
	double variance = 0;

	for (int i = BEFORE; i <= AFTER; i++) {
		const struct diff_side *side = &diff->sides[i];
		double value = change->of[i] *= side->scale, share = diff->in_cores ? 0 : value;
		double inside = change->variances[i], outside = MAX(side->variance - inside, 0);

		variance += ((1 - share) * (1 - share) * inside + share * share * outside) *
				    side->scale * side->scale +
			    side->sample * side->sample;
	}
	change->error = sqrt(variance);
}

static void add_path(const struct diff *diff, uint32_t path, struct change *change)
{
	for (int side = BEFORE; side <= AFTER; side++) {
		change->of[side] += (double)diff->weights[path][side];
		change->variances[side] += diff->variances[path][side];
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = COMPARE(fabs(change_of(&b->self)), fabs(change_of(&a->self)));

	if (!order)
		order = COMPARE(fabs(change_of(&b->total)), fabs(change_of(&a->total)));
	return order ? order : strcmp(a->frame->name, b->frame->name);
}

static struct error *add_rows(struct diff *diff)
{
	const struct view *view = &diff->view;
	autofree uint32_t *visits = calloc(dict_count(&view->frames) + 1, sizeof(*visits));

	if (!visits || !vec_reserve(&diff->rows, dict_count(&view->frames) + 1))
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(&view->frames); id++)
		diff->rows.at[diff->rows.len++] =
			(struct diff_row){ .frame = view_frame(view, id) };
	for (uint32_t id = 0; id < dict_count(&view->paths); id++) {
		size_t depth;
		const struct view_step *path = view_path(view, id, &depth);

		add_path(diff, id, &diff->all.total);
		for (size_t i = 0; i < depth; i++) {
			struct diff_row *row = &diff->rows.at[path[i].frame];

			if (i + 1 == depth)
				add_path(diff, id, &row->self);
			if (visits[path[i].frame] != id + 1)
				add_path(diff, id, &row->total);
			visits[path[i].frame] = id + 1;
		}
	}
	vec_each(row, &diff->rows) {
		settle(diff, &row->self);
		settle(diff, &row->total);
	}
	diff->all.frame = &view_root;
	settle(diff, &diff->all.total);
	vec_sort(&diff->rows, compare_rows);
	return NULL;
}

/* The more functions are compared, the further one of them strays by chance (Bonferroni). */
static double sigmas_for(size_t comparisons)
{
	int hundredths = 300;

	while (erfc(hundredths / 100.0 / M_SQRT2) / 2 * (double)comparisons > FALSE_ALARMS)
		hundredths++;
	return hundredths / 100.0;
}

static double before_factor(const struct diff *diff, bool by_share)
{
	const struct diff_side *before = &diff->sides[BEFORE], *after = &diff->sides[AFTER];

	if (!diff->in_cores && !by_share)
		return 1;
	return before->scale * (double)before->period / (after->scale * (double)after->period);
}

struct error *diff_build(struct diff *diff, const struct profile profiles[2],
			 const char *const names[2], const struct diff_options *options)
{
	uint32_t ends[2];

	*diff = (struct diff){ .sides = { { .name = names[BEFORE] }, { .name = names[AFTER] } } };
	profile_init(&diff->both);
	if (!profile_is_bare(&profiles[BEFORE]) && !profile_is_bare(&profiles[AFTER]))
		TRY(profiles_agree(&profiles[BEFORE], names[BEFORE], &profiles[AFTER],
				   names[AFTER]));
	diff->in_cores = !options->by_share && profile_cores(&profiles[BEFORE], 1) > 0 &&
			 profile_cores(&profiles[AFTER], 1) > 0;
	/* Filters see both together, so that none makes a stack seem to vanish. */
	diff->both.period = MIN(unit_period(&profiles[BEFORE]), unit_period(&profiles[AFTER]));
	for (int i = BEFORE; i <= AFTER; i++) {
		TRY(profile_copy_samples(
			&diff->both, &profiles[i],
			&(struct copy_options){ .key = SIDE_KEY,
						.value = i ? "after" : "before" }));
		ends[i] = dict_count(&diff->both.samples);
	}
	TRY(filter_apply(options->filter, options->view, &diff->both));
	TRY(view_build(&diff->view, &diff->both, options->view, VIEW_NAMES));
	diff->weights = calloc(dict_count(&diff->view.paths) + 1, sizeof(*diff->weights));
	diff->variances = calloc(dict_count(&diff->view.paths) + 1, sizeof(*diff->variances));
	if (!diff->weights || !diff->variances)
		return error_nomem();
	for (int i = BEFORE; i <= AFTER; i++) {
		measure_side(diff, i, i ? ends[BEFORE] : 0, ends[i], &profiles[i]);
		if (!diff->in_cores && !diff->sides[i].weight)
			return error_new("%s has no samples to take shares of; record for longer",
					 names[i]);
	}
	diff->before_factor = before_factor(diff, options->by_share);
	TRY(add_rows(diff));
	diff->sigmas = sigmas_for(2 * diff->rows.len);
	return NULL;
}

void diff_free(struct diff *diff)
{
	profile_free(&diff->both);
	view_free(&diff->view);
	free(diff->weights);
	free(diff->variances);
	vec_free(&diff->rows);
}

static void judge_change(const struct diff *diff, const struct diff_row *row,
			 const struct change *change, double limit, struct verdict *worst)
{
	double whole = MAX(diff->sides[BEFORE].total, diff->sides[BEFORE].sample);
	struct verdict verdict = { VERDICT_PASSED, row, change_of(change) / whole,
				   diff->sigmas * change->error / whole };

	if (verdict.growth + verdict.margin > limit)
		verdict.kind = verdict.growth - verdict.margin > limit ? VERDICT_REGRESSED :
									 VERDICT_UNSURE;
	/* Callers grow with their callees, so the first to be told of is a function's own cost. */
	if (!worst->row || verdict.kind > worst->kind ||
	    (verdict.kind == worst->kind && verdict.growth > worst->growth &&
	     (change == &row->self || verdict.kind != VERDICT_REGRESSED)))
		*worst = verdict;
}

struct verdict diff_judge(const struct diff *diff, double limit)
{
	struct verdict worst = { .kind = VERDICT_UNSURE };

	/* A run that never got going must not pass. */
	if (!diff->rows.len || !diff->sides[AFTER].samples)
		return worst;
	vec_each(row, &diff->rows)
		judge_change(diff, row, &row->self, limit, &worst);
	/* A process that has only been renamed is no regression. */
	vec_each(row, &diff->rows)
		if (row->frame->kind != FRAME_GROUP)
			judge_change(diff, row, &row->total, limit, &worst);
	judge_change(diff, &diff->all, &diff->all.total, limit, &worst);
	return worst;
}
