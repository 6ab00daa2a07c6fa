/* stacktally report */
#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/print.h"

static struct error *prepare(const struct options *options, struct outputs *outputs,
			     struct profile *profile)
{
	char *standard[] = { "-" };
	size_t count = 0;
	bool had_samples;

	while (options->operands[count])
		count++;
	if (!count && isatty(STDIN_FILENO))
		return error_usage("nothing to report on; name a profile's file, or pipe one in");
	TRY(inputs_prepare(options, outputs));
	TRY(inputs_load(options, count ? options->operands : standard, MAX(count, 1), profile));
	TRY(labels_check(options, profile, 1));
	had_samples = table_count(&profile->samples);
	TRY(filter_apply(&options->filter, &options->write.view, profile));
	if (!profile_total(profile).count)
		print_warning(had_samples ? "the filters have dropped every sample" :
					    "the input has no samples");
	return NULL;
}

int report_run(struct options *options)
{
	scoped(outputs_close) struct outputs outputs = { 0 };
	scoped(profile_free) struct profile profile = { 0 };
	struct error *error = prepare(options, &outputs, &profile);

	return error ? print_error(error) : outputs_write(&outputs, &profile, &options->write);
}
