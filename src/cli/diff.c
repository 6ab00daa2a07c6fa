/* stacktally diff */
#include <inttypes.h>
#include <math.h>

#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/print.h"
#include "profile/title.h"
#include "profile/unnamed.h"

#define TITLE_WIDTH 200
#define NOTABLE 0.05	     /* a difference in duration */
#define NOTABLE_UNNAMED 0.01 /* of a side's total */

struct pair {
	struct profile of[2];
};

static void pair_free(struct pair *pair)
{
	profile_free(&pair->of[BEFORE]);
	profile_free(&pair->of[AFTER]);
}

/* Sets @name to what the side is called. */
static struct error *load_side(const struct options *options, const struct outputs *outputs,
			       char *path, int side, struct profile *profile, char name[PATH_MAX])
{
	const char *range = options->ranges[side], *dots = range ? strstr(range, "..") : NULL;
	autofree char *since = dots ? strndup(range, dots - range) : NULL;
	scoped(selection_free) selection files = { 0 };

	if (range && !dots)
		return error_usage(
			"bad range '%.80s'; give SINCE..UNTIL, as in 02:00..02:15 or 1h..", range);
	if (dots && !since)
		return error_nomem();
	snprintf(name, PATH_MAX, "%s%s%s", path, range ? " " : "", range ? range : "");
	TRY(inputs_select(&path, 1, since && *since ? since : NULL,
			  dots && dots[2] ? dots + 2 : NULL, &files));
	TRY(inputs_load(options, outputs, &files, profile));
	inputs_describe(side == BEFORE ? "before: " : "after: ", &files);
	return NULL;
}

/* The key of --by comes first among the root frames, and replaces the default. */
static struct error *group_by_key(struct options *options)
{
	string_vec *keys = &options->write.view.group_by;
	size_t kept = 0;

	vec_each(key, keys)
		if (options->grouped && strcmp(*key, options->by) != 0)
			keys->at[kept++] = *key;
	keys->len = kept;
	if (!vec_push(keys, options->by))
		return error_nomem();
	memmove(keys->at + 1, keys->at, kept * sizeof(*keys->at));
	*keys->at = options->by;
	return NULL;
}

static struct error *check_by(const char *key, const struct pair *pair, char names[2][PATH_MAX])
{
	bool in_after = profile_names_services(&pair->of[AFTER]);

	if (!profile_has_label(&pair->of[BEFORE], key) && !profile_has_label(&pair->of[AFTER], key))
		return error_usage(
			"no sample has the label '%.80s', which --by names; give one that the "
			"inputs have, such as service or process",
			key);
	if (!strcmp(key, SERVICE_KEY) && profile_names_services(&pair->of[BEFORE]) != in_after &&
	    dict_count(&pair->of[!in_after].samples))
		warn_with(print_warning,
			  "%s names no services, so its processes stand for them; --by process "
			  "compares like with like",
			  names[!in_after]);
	return NULL;
}

/* Ranges of a folder are as long as the user has chosen. */
static void warn_of_fixed_work(const struct pair *pair)
{
	double cores[2], seconds[2], longer;

	for (int i = BEFORE; i <= AFTER; i++) {
		cores[i] = profile_cores(&pair->of[i], (double)profile_total(&pair->of[i]).weight);
		seconds[i] = (double)pair->of[i].duration_ns / SECOND;
		if (cores[i] <= 0)
			return;
	}
	longer = fabs(log(seconds[AFTER] / seconds[BEFORE]));
	if (longer > NOTABLE &&
	    fabs(log(cores[AFTER] / cores[BEFORE])) < MIN(longer / 2, 2 * NOTABLE))
		warn_with(print_warning,
			  "the runs kept about as many cores busy (%.2f and %.2f), but took %.2f s "
			  "and %.2f s; "
			  "if they did the same work, compare them with --measure time",
			  cores[BEFORE], cores[AFTER], seconds[BEFORE], seconds[AFTER]);
}

static void warn_of_names(const struct diff *diff)
{
	double shares[2] = { 0 };

	vec_each(row, &diff->rows) {
		bool on_one_side = !(row->total.of[BEFORE] > 0 && row->total.of[AFTER] > 0);

		if (!starts_with(row->frame->name, UNNAMED_PREFIX) &&
		    !(is_placeholder(row->frame->name) && on_one_side &&
		      diff_is_real(diff, &row->self)))
			continue;
		for (int i = BEFORE; i <= AFTER; i++)
			shares[i] +=
				row->self.of[i] > 0 ? row->self.of[i] / diff->sides[i].total : 0;
	}
	if (MAX(shares[BEFORE], shares[AFTER]) >= NOTABLE_UNNAMED)
		warn_with(print_warning,
			  "%.0f%% of the samples before and %.0f%% after are in functions without "
			  "names, which "
			  "cannot be matched from one build to another; give their debug files "
			  "with --debug-dir",
			  100 * shares[BEFORE], 100 * shares[AFTER]);
}

/* As when a program has been renamed. Its functions are matched, but no stack is. */
static void warn_of_groups(const struct diff *diff)
{
	bool grouped = false;

	for (uint32_t id = 0; id < dict_count(&diff->view.paths); id++) {
		size_t depth;
		const struct view_step *path = view_path(&diff->view, id, &depth);

		grouped |= depth && view_frame(&diff->view, path->frame)->kind == FRAME_GROUP;
		if (diff->weights[id][BEFORE] && diff->weights[id][AFTER])
			return;
	}
	if (grouped && !diff->by)
		print_note("no stack is in both inputs; if only the name of the process differs, "
			   "add --group-by none");
}

static struct error *compare(struct options *options, struct outputs *outputs,
			     char names[2][PATH_MAX], struct diff *diff)
{
	const struct diff_options comparing = { options->by_share ? MEASURE_SHARE :
								    options->measure,
						options->by, &options->write.view,
						&options->filter };
	scoped(pair_free) struct pair pair = { 0 };
	char *const *paths = options->operands;
	bool one_folder =
		options->ranges[BEFORE] && options->ranges[AFTER] && paths[0] && !paths[1];

	if (!one_folder && (!paths[BEFORE] || !paths[AFTER] || paths[2]))
		return error_usage("diff takes two profiles; give BEFORE and AFTER, or a dump "
				   "folder with --before and --after");
	if (options->measure && options->measure != comparing.measure)
		return error_usage("--share is --measure share; give one of the two");
	if (options->by)
		TRY(group_by_key(options));
	TRY(inputs_prepare(options, outputs));
	for (int i = BEFORE; i <= AFTER; i++)
		TRY(load_side(options, outputs, paths[one_folder ? 0 : i], i, &pair.of[i],
			      names[i]));
	if (options->by)
		TRY(check_by(options->by, &pair, names));
	TRY(labels_check(options, pair.of, COUNT_OF(pair.of)));
	TRY(unnamed_gather(pair.of));
	TRY(diff_build(diff, pair.of, (const char *const[]){ names[BEFORE], names[AFTER] },
		       &comparing));
	if (!options->measure && diff->measure != MEASURE_TIME && !options->ranges[BEFORE] &&
	    !options->ranges[AFTER])
		warn_of_fixed_work(&pair);
	warn_of_names(diff);
	warn_of_groups(diff);
	return NULL;
}

/* A verdict that rests on a guess says so. Most folded stacks do count samples. */
static void print_basis(const struct diff_side *side, const struct verdict *verdict)
{
	if (side->basis == BASIS_MICROSECONDS)
		warn_with(print_warning,
			  "%s has microseconds but not their samples, so the margin assumes "
			  "one for each 10 ms; record it anew, as a .pb.gz",
			  side->name);
	else if (side->basis == BASIS_WEIGHTS)
		warn_with(print_warning,
			  "%s does not say how it was sampled, so the margin takes each event, "
			  "or else each stack, for one sample",
			  side->name);
	else if (side->basis == BASIS_BARE && verdict->kind == VERDICT_REGRESSED)
		print_detail("the counts of %s are taken for samples; if they are time or bytes, "
			     "the margin is too narrow: compare .pb.gz files",
			     side->name);
}

static void print_verdict(const struct diff *diff, const struct verdict *verdict, double limit)
{
	autovec struct buffer title = { 0 };

	if (verdict->kind == VERDICT_PASSED) {
		print_note("no function grew by more than %g%% of the total", 100 * limit);
		return;
	}
	if (verdict->kind == VERDICT_REGRESSED)
		print_note("regression: a function grew by more than %g%% of the total",
			   100 * limit);
	else
		print_note("too few samples (%" PRIu64 " and %" PRIu64
			   ") to tell whether a function grew by %g%% of the total; record for "
			   "longer%s",
			   diff->sides[BEFORE].samples, diff->sides[AFTER].samples, 100 * limit,
			   diff->sides[AFTER].unit ? "" : ", or raise -F");
	if (!verdict->row)
		return;
	title_add(&title, verdict->row->frame, TITLE_WIDTH);
	print_detail("%+.1f%%, give or take %.1f%%: %s%s%.200s", 100 * verdict->growth,
		     100 * verdict->margin, buffer_string(&title), verdict->group ? " in " : "",
		     verdict->group ? verdict->group->all.frame->name : "");
}

int diff_run(struct options *options)
{
	scoped(outputs_close) struct outputs outputs = { .of_diff = true };
	scoped(diff_free) struct diff diff = { 0 };
	char names[2][PATH_MAX];
	struct error *error = compare(options, &outputs, names, &diff);
	struct write_options write = options->write;
	struct verdict verdict;
	int status;

	if (error)
		return print_error(error);
	if (options->fail_above < 0)
		return outputs_write_diff(&outputs, &diff, &write);
	verdict = diff_judge(&diff, options->fail_above);
	write.verdict = &verdict;
	status = outputs_write_diff(&outputs, &diff, &write);
	print_verdict(&diff, &verdict, options->fail_above);
	for (int i = BEFORE; i <= AFTER; i++)
		print_basis(&diff.sides[i], &verdict);
	return status || verdict.kind != VERDICT_REGRESSED ? status : EXIT_REGRESSION;
}
