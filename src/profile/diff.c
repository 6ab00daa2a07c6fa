#include "profile/diff.h"

#include <math.h>

#include "profile/homonyms.h"
#include "profile/merge.h"
#include "profile/states.h"

#define SIDE_KEY "stacktally.side"
#define FALSE_ALARMS 0.001 /* the chance of one in a whole comparison */

const char *const measure_names[MEASURE_COUNT] = { "", "cores", "share", "time" };

/* What totals are given in; NULL for weights that only a share can be taken of. */
static const char *unit_of_totals(const struct profile *profile)
{
	const struct unit *unit = unit_of_counts(profile);

	if (profile_unit_is(profile, "nanoseconds") || profile_unit_is(profile, "microseconds"))
		return "s";
	return !unit ? NULL : profile_unit_is(profile, "bytes") ? "MiB" : unit->noun;
}

/* One weight in that unit, or 0. */
static double scale_of_totals(const struct profile *profile)
{
	return !unit_of_totals(profile)			? 0 :
	       profile_unit_is(profile, "nanoseconds")	? 1e-9 :
	       profile_unit_is(profile, "microseconds") ? 1e-6 :
	       profile_unit_is(profile, "bytes")	? 1.0 / MIB :
							  1;
}

static struct error *check_measure(const struct profile *profile, const char *name,
				   enum measure measure)
{
	if (measure == MEASURE_SHARE ||
	    (measure == MEASURE_TIME ? scale_of_totals(profile) : profile_cores(profile, 1)) > 0)
		return NULL;
	if (profile_is_bare(profile) && measure == MEASURE_TIME)
		return error_new(
			"%s does not say its rate, which --measure time needs; give it with -F",
			name);
	if (measure == MEASURE_TIME)
		return error_new("%s counts %.60s, which are no time; use --measure share", name,
				 profile_weight_unit(profile));
	return error_new(
		"%s does not have both CPU time and a duration, which --measure cores needs; "
		"use --measure share or time",
		name);
}

/* A command that does fixed work uses as many cores when it gets slower, only for longer. */
static enum measure usual_measure(const struct profile profiles[2])
{
	uint64_t shorter = MIN(profiles[BEFORE].duration_ns, profiles[AFTER].duration_ns);
	uint64_t longer = MAX(profiles[BEFORE].duration_ns, profiles[AFTER].duration_ns);
	bool whole_runs = true, in_cores = true, of_probes = true;

	for (int i = BEFORE; i <= AFTER; i++) {
		in_cores &= profile_cores(&profiles[i], 1) > 0;
		of_probes &= unit_of_counts(&profiles[i]) != NULL;
		whole_runs &= profile_has_comment(&profiles[i], WHOLE_RUN_COMMENT);
	}
	if (in_cores)
		return whole_runs ? MEASURE_TIME : MEASURE_CORES;
	/* A leak that has grown tenfold has the same share. */
	return of_probes && (whole_runs || (shorter && longer - shorter <= shorter / 50)) ?
		       MEASURE_TIME :
		       MEASURE_SHARE;
}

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
	side->scale = diff->in_cores		    ? profile_cores(profile, 1) :
		      diff->measure == MEASURE_TIME ? scale_of_totals(profile) :
						      1 / MAX(weight, 1);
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
		double value = change->of[i] *= side->scale,
		       share = diff->measure == MEASURE_SHARE ? value : 0;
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
	if (!order)
		order = strcmp(a->frame->name, b->frame->name);
	return order || !a->frame->origin || !b->frame->origin ?
		       order :
		       strcmp(a->frame->origin, b->frame->origin);
}

static int compare_groups(const void *left, const void *right)
{
	return compare_rows(&((const struct diff_group *)left)->all,
			    &((const struct diff_group *)right)->all);
}

/* Where a frame's row is, for as long as the rows of one group or of all are gathered. */
struct place {
	const diff_rows *rows;
	uint32_t index, visit;
};

static bool count_path(const struct diff *diff, uint32_t id, size_t from, struct place *places,
		       diff_rows *rows)
{
	size_t depth;
	const struct view_step *path = view_path(&diff->view, id, &depth);

	/* The time is the waiter's. Its waker did not spend it. */
	for (size_t i = 1; i < depth; i++)
		if (!strcmp(view_frame(&diff->view, path[i].frame)->name, WAKER_MARK))
			depth = i;
	for (size_t i = from; i < depth; i++) {
		struct place *place = &places[path[i].frame];

		if (place->rows != rows) {
			*place = (struct place){ rows, rows->len, 0 };
			if (!vec_push(rows,
				      (struct diff_row){
					      .frame = view_frame(&diff->view, path[i].frame) }))
				return false;
		}
		if (i + 1 == depth)
			add_path(diff, id, &rows->at[place->index].self);
		if (place->visit != id + 1)
			add_path(diff, id, &rows->at[place->index].total);
		place->visit = id + 1;
	}
	return true;
}

static void settle_rows(const struct diff *diff, diff_rows *rows)
{
	vec_each(row, rows) {
		settle(diff, &row->self);
		settle(diff, &row->total);
	}
	vec_sort(rows, compare_rows);
}

static bool add_groups(struct diff *diff, struct place *places)
{
	const struct view *view = &diff->view;
	autovec ranking paths = { 0 }; /* by their first frames */
	size_t depth, count = 0;

	for (uint32_t id = 0; id < dict_count(&view->paths); id++)
		if (!vec_push(&paths, (struct ranked){ view_path(view, id, &depth)->frame, id }))
			return false;
	vec_sort_by_key(&paths);
	vec_each(path, &paths)
		count += path == paths.at || path[-1].key != path->key;
	/* The groups must not move while @places points to them. */
	if (!vec_reserve(&diff->groups, count))
		return false;
	vec_each(path, &paths) {
		if (path == paths.at || path[-1].key != path->key)
			diff->groups.at[diff->groups.len++] =
				(struct diff_group){ .all.frame = view_frame(view, path->key) };
		add_path(diff, path->id, &vec_last(&diff->groups)->all.total);
		if (!count_path(diff, path->id, 1, places, &vec_last(&diff->groups)->rows))
			return false;
	}
	vec_each(group, &diff->groups) {
		settle(diff, &group->all.total);
		settle_rows(diff, &group->rows);
	}
	vec_sort(&diff->groups, compare_groups);
	return true;
}

static struct error *add_rows(struct diff *diff)
{
	autofree struct place *places = calloc(dict_count(&diff->view.frames) + 1, sizeof(*places));

	if (!places)
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(&diff->view.paths); id++) {
		add_path(diff, id, &diff->all.total);
		if (!count_path(diff, id, 0, places, &diff->rows))
			return error_nomem();
	}
	settle_rows(diff, &diff->rows);
	diff->all.frame = &view_root;
	settle(diff, &diff->all.total);
	return !diff->by || add_groups(diff, places) ? NULL : error_nomem();
}

/* The more functions are compared, the further one of them strays by chance (Bonferroni). */
static double sigmas_for(size_t comparisons)
{
	int hundredths = 300;

	while (erfc(hundredths / 100.0 / M_SQRT2) / 2 * (double)comparisons > FALSE_ALARMS)
		hundredths++;
	return hundredths / 100.0;
}

static double before_factor(const struct diff *diff, enum measure asked)
{
	const struct diff_side *before = &diff->sides[BEFORE], *after = &diff->sides[AFTER];

	if (diff->measure == MEASURE_SHARE && !asked)
		return 1;
	return before->scale * (double)before->period / (after->scale * (double)after->period);
}

static struct error *match_sides(struct diff *diff, uint32_t first_after)
{
	struct view *view = &diff->view;
	autofree uint8_t *sides = calloc(dict_count(&view->frames) + 1, 1);

	if (!sides)
		return error_nomem();
	for (uint32_t id = 0; id < view->sample_paths.len; id++) {
		size_t depth;

		if (view->sample_paths.at[id] == DICT_NONE)
			continue;
		for (const struct view_step *step =
			     view_path(view, view->sample_paths.at[id], &depth);
		     depth--; step++)
			sides[step->frame] |= id < first_after ? 1 : 2;
	}
	return homonyms_match(view, sides);
}

struct error *diff_build(struct diff *diff, const struct profile profiles[2],
			 const char *const names[2], const struct diff_options *options)
{
	uint32_t ends[2];
	size_t rows;

	*diff = (struct diff){ .sides = { { .name = names[BEFORE] }, { .name = names[AFTER] } } };
	profile_init(&diff->both);
	if (!profile_is_bare(&profiles[BEFORE]) && !profile_is_bare(&profiles[AFTER]))
		TRY(profiles_agree(&profiles[BEFORE], names[BEFORE], &profiles[AFTER],
				   names[AFTER]));
	diff->measure = options->measure ? options->measure : usual_measure(profiles);
	diff->in_cores = diff->measure == MEASURE_CORES;
	diff->unit_of_totals = unit_of_totals(&profiles[AFTER]);
	/* Filters see both together, so that none makes a stack seem to vanish. */
	diff->both.period = MIN(unit_period(&profiles[BEFORE]), unit_period(&profiles[AFTER]));
	for (int i = BEFORE; i <= AFTER; i++) {
		TRY(check_measure(&profiles[i], names[i], diff->measure));
		TRY(profile_copy_samples(
			&diff->both, &profiles[i],
			&(struct copy_options){ .key = SIDE_KEY,
						.value = i ? "after" : "before" }));
		ends[i] = dict_count(&diff->both.samples);
	}
	TRY(filter_apply(options->filter, options->view, &diff->both));
	TRY(view_build(&diff->view, &diff->both, options->view, VIEW_FUNCTIONS));
	TRY(match_sides(diff, ends[BEFORE]));
	diff->weights = calloc(dict_count(&diff->view.paths) + 1, sizeof(*diff->weights));
	diff->variances = calloc(dict_count(&diff->view.paths) + 1, sizeof(*diff->variances));
	if (!diff->weights || !diff->variances)
		return error_nomem();
	for (int i = BEFORE; i <= AFTER; i++) {
		measure_side(diff, i, i ? ends[BEFORE] : 0, ends[i], &profiles[i]);
		if (diff->measure == MEASURE_SHARE && !diff->sides[i].weight)
			return error_new("%s has no samples to take shares of; record for longer",
					 names[i]);
	}
	diff->before_factor = before_factor(diff, options->measure);
	diff->by = options->by_group ? *options->view->group_by.at : NULL;
	TRY(add_rows(diff));
	rows = diff->rows.len;
	vec_each(group, &diff->groups)
		rows += group->rows.len;
	diff->sigmas = sigmas_for(2 * rows);
	if (profile_is_waits(&profiles[BEFORE]) && profile_is_waits(&profiles[AFTER])) {
		profile_set_unit(&diff->both, profile_string(profiles, profiles->type),
				 profile_string(profiles, profiles->unit));
		diff->both.unsampled = true;
	}
	return profile_check(&diff->both);
}

void diff_free(struct diff *diff)
{
	profile_free(&diff->both);
	view_free(&diff->view);
	free(diff->weights);
	free(diff->variances);
	vec_free(&diff->rows);
	vec_each(group, &diff->groups)
		vec_free(&group->rows);
	vec_free(&diff->groups);
}

static void judge_change(const struct diff *diff, const struct diff_group *group,
			 const struct diff_row *row, const struct change *change, double limit,
			 struct verdict *worst)
{
	double whole = MAX(diff->sides[BEFORE].total, diff->sides[BEFORE].sample);
	struct verdict verdict = { VERDICT_PASSED, row, change_of(change) / whole,
				   diff->sigmas * change->error / whole, group };

	if (verdict.growth + verdict.margin > limit)
		verdict.kind = verdict.growth - verdict.margin > limit ? VERDICT_REGRESSED :
									 VERDICT_UNSURE;
	/* Callers grow with their callees, so the first to be told of is a function's own cost. */
	if (!worst->row || verdict.kind > worst->kind ||
	    (verdict.kind == worst->kind && verdict.growth > worst->growth &&
	     (change == &row->self || verdict.kind != VERDICT_REGRESSED)))
		*worst = verdict;
}

static void judge_rows(const struct diff *diff, const struct diff_group *group, double limit,
		       struct verdict *worst)
{
	const diff_rows *rows = group ? &group->rows : &diff->rows;
	const struct diff_row *all = group ? &group->all : &diff->all;

	vec_each(row, rows)
		judge_change(diff, group, row, &row->self, limit, worst);
	/* A process that has only been renamed is no regression. */
	vec_each(row, rows)
		if (row->frame->kind != FRAME_GROUP)
			judge_change(diff, group, row, &row->total, limit, worst);
	judge_change(diff, NULL, all, &all->total, limit, worst);
}

struct verdict diff_judge(const struct diff *diff, double limit)
{
	struct verdict worst = { .kind = VERDICT_UNSURE };

	/* A run that never got going must not pass. */
	if (!diff->rows.len || !diff->sides[AFTER].samples)
		return worst;
	vec_each(group, &diff->groups)
		judge_rows(diff, group, limit, &worst);
	judge_rows(diff, NULL, limit, &worst);
	return worst;
}
