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

static struct error *compare(const struct options *options, struct outputs *outputs,
			     struct diff *diff)
{
	const struct diff_options comparing = { options->by_share ? DIFF_SHARE : DIFF_BEST,
						&options->write.view, &options->filter };
	scoped(pair_free) struct pair pair = { 0 };
	char *const *paths = options->operands;

	if (!paths[BEFORE] || !paths[AFTER] || paths[2])
		return error_usage("diff takes two profiles; give BEFORE and AFTER, and merge "
				   "several with report first");
	TRY(inputs_prepare(options, outputs));
	for (int i = BEFORE; i <= AFTER; i++)
		TRY(inputs_load(options, &paths[i], 1, &pair.of[i]));
	TRY(labels_check(options, pair.of, COUNT_OF(pair.of)));
	return diff_build(diff, pair.of, (const char *const *)paths, &comparing);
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
			   "longer, or raise -F",
			   diff->sides[BEFORE].samples, diff->sides[AFTER].samples, 100 * limit);
	if (verdict->row)
		print_detail("%+.1f%%, give or take %.1f%%: %.200s", 100 * verdict->growth,
			     100 * verdict->margin, verdict->row->frame->name);
}

int diff_run(struct options *options)
{
	scoped(outputs_close) struct outputs outputs = { .of_diff = true };
	scoped(diff_free) struct diff diff = { 0 };
	struct error *error = compare(options, &outputs, &diff);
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
	return status || verdict.kind != VERDICT_REGRESSED ? status : EXIT_REGRESSION;
}
