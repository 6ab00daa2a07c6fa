/* stacktally diff */
#include <inttypes.h>

#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/print.h"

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

static struct error *compare(const struct options *options, struct outputs *outputs,
			     char names[2][PATH_MAX], struct diff *diff)
{
	const struct diff_options comparing = { options->by_share, &options->write.view,
						&options->filter };
	scoped(pair_free) struct pair pair = { 0 };
	char *const *paths = options->operands;
	bool one_folder =
		options->ranges[BEFORE] && options->ranges[AFTER] && paths[0] && !paths[1];

	if (!one_folder && (!paths[BEFORE] || !paths[AFTER] || paths[2]))
		return error_usage("diff takes two profiles; give BEFORE and AFTER, or a dump "
				   "folder with --before and --after");
	TRY(inputs_prepare(options, outputs));
	for (int i = BEFORE; i <= AFTER; i++)
		TRY(load_side(options, outputs, paths[one_folder ? 0 : i], i, &pair.of[i],
			      names[i]));
	TRY(labels_check(options, pair.of, COUNT_OF(pair.of)));
	return diff_build(diff, pair.of, (const char *const[]){ names[BEFORE], names[AFTER] },
			  &comparing);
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
	if (verdict->row)
		print_detail("%+.1f%%, give or take %.1f%%: %.200s", 100 * verdict->growth,
			     100 * verdict->margin, verdict->row->frame->name);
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
