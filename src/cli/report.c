/* stacktally report */
#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/listings.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "format/timeline.h"
#include "load/glance.h"

static struct error *select_inputs(const struct options *options, selection *files)
{
	char *standard[] = { "-" };
	size_t count = 0;

	while (options->operands[count])
		count++;
	if (!count && isatty(STDIN_FILENO))
		return error_usage("nothing to report on; name a profile's file, or pipe one in");
	return inputs_select(count ? options->operands : standard, MAX(count, 1), options->since,
			     options->until, files);
}

/* Naming later, from --debug-dir and the like, goes by addresses. */
static bool wants_names_only(const struct options *options, const struct outputs *outputs)
{
	const struct naming_options *naming = &options->sampler.naming;

	vec_each(output, &outputs->all)
		if (!output->format->names_only)
			return false;
	return !naming->for_listings && !naming->debug_dirs.len && !naming->debuginfod &&
	       !naming->kallsyms;
}

static struct error *prepare(struct options *options, struct outputs *outputs,
			     struct profile *profile)
{
	scoped(selection_free) selection files = { 0 };
	bool had_samples;

	if (!options->wire) {
		TRY(inputs_prepare(options, outputs));
		options->sampler.naming.for_listings = listings_asked(&options->write.listing);
		options->sampler.naming.names_only = wants_names_only(options, outputs);
	}
	TRY(select_inputs(options, &files));
	TRY(inputs_load(options, outputs, &files, profile));
	inputs_describe("", &files);
	if (options->wire)
		return wire_send_profile(options->wire, profile);
	TRY(labels_check(options, profile, 1));
	had_samples = dict_count(&profile->samples);
	TRY(filter_apply(&options->filter, &options->write.view, profile));
	if (!profile_total(profile).count)
		print_warning(had_samples ? "the filters have dropped every sample" :
					    "the input has no samples");
	return NULL;
}

struct lister {
	const struct options *options;
	struct timeline timeline;
	struct profile *seen;
};

static struct error *add_row(void *context, const struct selected *file, struct profile *profile)
{
	struct lister *lister = context;

	TRY(labels_note(lister->seen, profile));
	TRY(filter_apply(&lister->options->filter, &lister->options->write.view, profile));
	return timeline_row(&lister->timeline, profile, file->start, file->dump.host);
}

static struct error *write_timeline(FILE *out, const void *context)
{
	scoped(selection_free) selection files = { 0 };
	const struct options *options = context;
	size_t widest = strlen("Host");
	scoped(profile_free) struct profile seen;
	const string_vec *keys = &options->write.view.group_by;
	const string_vec services = { (const char *[]){ SERVICE_KEY }, 1, 0 };
	struct lister lister = { options, { .out = out, .keys = keys }, &seen };
	struct load_options loading = inputs_loading(options);
	bool several = false, by_service = false;

	profile_init(&seen);
	TRY(select_inputs(options, &files));
	vec_each(file, &files) {
		if (!file->dump.format)
			return error_usage(
				"%s is no dump; give --timeline the --dir of stacktally record",
				file->path);
		several |= strcmp(file->dump.host, files.at->dump.host) != 0;
		widest = MAX(widest, strlen(file->dump.host));
	}
	lister.timeline.host_width = several ? (int)widest : 0;
	if (!options->grouped && keys->len)
		TRY(glance_for_services(&files, options->event, &by_service));
	if (by_service)
		lister.timeline.keys = &services;
	/* There the rows show the progress. */
	if (isatty(fileno(out)))
		loading.progress = NULL;
	TRY(load_each(&files, &loading, add_row, &lister));
	TRY(timeline_head(&lister.timeline, NULL, files.len ? files.at->start : 0));
	fflush(out); /* the caller finds a failure in ferror() */
	inputs_describe("", &files);
	return labels_check(options, &seen, 1);
}

static struct error *check_timeline(const struct options *options, const char *path)
{
	const struct format *format = options->format ? options->format : format_of_path(path);

	if (options->timeline && options->spikes)
		return error_usage("--timeline lists a folder's dumps, and --spikes looks into one "
				   "profile; give one of them");
	if (options->timeline &&
	    (options->outputs.len > 1 || (format && format != format_named("text"))))
		return error_usage("--timeline is one table of text; for a timeline to look at, "
				   "use -o FILE.html without it");
	return NULL;
}

static struct error *deliver_timeline(const struct options *options, const char *path)
{
	scoped(outfile_close) struct outfile out = { 0 };

	if (options->wire)
		return wire_send_written(options->wire, WIRE_TEXT, write_timeline, options);
	TRY(outfile_open(&out, path));
	TRY(write_timeline(out.stream, options));
	return outfile_commit(&out);
}

int report_run(struct options *options)
{
	scoped(outputs_close) struct outputs outputs = { 0 };
	scoped(profile_free) struct profile profile = { 0 };
	const char *path = options->outputs.len ? *options->outputs.at : "-";
	struct error *error = check_timeline(options, path);

	if (error)
		return print_error(error);
	if (options->remote.host)
		return remote_run(options, "report");
	if (options->timeline)
		return print_error(deliver_timeline(options, path));
	error = prepare(options, &outputs, &profile);
	return error ? print_error(error) : outputs_write(&outputs, &profile, &options->write);
}
