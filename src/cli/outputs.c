#include "cli/outputs.h"

#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/moment.h"
#include "cli/listings.h"
#include "cli/print.h"
#include "cli/spikes.h"
#include "profile/merge.h"

/* A gate's log is read too. */
static bool is_for_people(const struct options *options)
{
	return !options->outputs.len && (isatty(STDOUT_FILENO) || options->fail_above >= 0 ||
					 options->by || options->spikes);
}

static bool is_page(const struct format *format)
{
	return format->write == html_write;
}

static bool has_listing(const struct format *format, const struct write_options *options)
{
	return is_page(format) ||
	       (format->write == text_write && listings_asked(&options->listing));
}

static struct error *check_listings(const struct outputs *outputs,
				    const struct write_options *options)
{
	if (!listings_asked(&options->listing))
		return NULL;
	vec_each(output, &outputs->all)
		if (has_listing(output->format, options))
			return listings_check(&options->listing);
	return error_usage("no output can show --source or --disasm; write text or html");
}

static struct error *choose_format(const struct options *options, const char *path,
				   const struct format **format)
{
	*format = options->format && options->outputs.len <= 1 ? NULL : format_of_path(path);
	if (!*format)
		*format = options->format;
	/* An ending that we do not know is more likely a slip than a wish for folded stacks. */
	if (!*format && strchr(base_name(path), '.'))
		return error_usage("the name %s gives no format; add -f FORMAT, or use an ending "
				   "that --help lists",
				   path);
	if (!*format)
		*format = format_named(is_for_people(options) ||
						       listings_asked(&options->write.listing) ?
					       "text" :
					       "folded");
	if ((*format)->binary && !strcmp(path, "-") && isatty(STDOUT_FILENO))
		return error_usage("%s is not for a terminal; redirect it, or name a file with -o",
				   (*format)->name);
	return NULL;
}

static bool is_standard_output(const struct outfile *file)
{
	struct stat ours, standard;

	return !fstat(fileno(file->stream), &ours) && !fstat(STDOUT_FILENO, &standard) &&
	       ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino;
}

struct error *outputs_check_apart(const struct outputs *outputs, const struct outfile *file)
{
	vec_each(other, &outputs->all)
		if (&other->file != file && other->file.stream && outfile_same(&other->file, file))
			return error_usage(
				"two outputs would go to %s; give each a file of its own",
				strcmp(file->path, "-") ? file->path : "standard output");
	return NULL;
}

/* In the present folder if that can be written, and never over another file. */
static struct error *add_saved(struct outputs *outputs)
{
	const char *temporary = getenv("TMPDIR");
	const char *folder = !access(".", W_OK) ? "" : temporary ? temporary : "/var/tmp";
	char stamp[MOMENT_SIZE];
	struct stat status;

	stamp_print(clock_ns(CLOCK_REALTIME), stamp);
	for (int i = getpid(); !*outputs->saved || !lstat(outputs->saved, &status); i++)
		snprintf(outputs->saved, sizeof(outputs->saved), "%.4000s%sstacktally-%s-%d.pb.gz",
			 folder, *folder ? "/" : "", stamp, i);
	if (!vec_push(&outputs->all, (struct output){ .format = format_named("pprof") }))
		return error_nomem();
	return outfile_open(&vec_last(&outputs->all)->file, outputs->saved);
}

/* Text must see all stacks, or its totals would be those of a few. */
static void defer_top(struct outputs *outputs, struct options *options)
{
	vec_each(output, &outputs->all) {
		if (!options->filter.top || !output->format->has_rows ||
		    has_listing(output->format, &options->write))
			continue;
		outputs->top = options->write.rows = options->filter.top;
		options->filter.top = 0;
	}
}

static struct error *expect_spikes(struct outputs *outputs, struct options *options)
{
	struct time_range offsets;

	if (listings_asked(&options->write.listing))
		return error_usage(
			"--spikes writes a diff, which has no --source or --disasm; list "
			"one spike with --since and --until");
	outputs->of_diff = outputs->of_spikes = true;
	if (!offsets_parse(options->since, NULL, &offsets))
		outputs->since = offsets.since;
	options->write.rows = options->filter.top;
	options->filter.top = 0;
	return NULL;
}

static void warn_of_lost_time(const struct outputs *outputs, const struct options *options)
{
	if (!outputs->precious || !options->sampler.slice)
		return;
	vec_each(output, &outputs->all)
		if (output->format->has_labels || is_page(output->format))
			return;
	print_warning("no output keeps the time of --slice; add -o FILE.pb.gz or -o FILE.html");
}

struct error *outputs_open(struct outputs *outputs, struct options *options)
{
	static const char *const standard[] = { "-" };
	const char *const *paths = options->outputs.len ? options->outputs.at : standard;
	size_t count = MAX(options->outputs.len, 1);

	if (options->spikes)
		TRY(expect_spikes(outputs, options));
	for (size_t i = 0; i < count; i++) {
		if (!vec_push(&outputs->all, (struct output){ 0 }))
			return error_nomem();

		TRY(choose_format(options, paths[i], &outputs->all.at[i].format));
		if (outputs->of_diff && !outputs->all.at[i].format->write_diff)
			return error_usage("a diff cannot be written as %s; use text, html, svg, "
					   "json or folded",
					   outputs->all.at[i].format->name);
	}
	TRY(check_listings(outputs, &options->write));
	defer_top(outputs, options);
	outputs->naming = &options->sampler.naming;
	for (size_t i = 0; i < count; i++) {
		TRY(outfile_open(&outputs->all.at[i].file, paths[i]));
		TRY(outputs_check_apart(outputs, &outputs->all.at[i].file));
		outputs->standard |= is_standard_output(&outputs->all.at[i].file);
	}
	if (outputs->precious && !options->format && is_for_people(options))
		TRY(add_saved(outputs));
	warn_of_lost_time(outputs, options);
	return NULL;
}

static size_t columns_of(const struct outfile *file)
{
	struct winsize size;

	return ioctl(fileno(file->stream), TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

/* Without @naming no source or code is looked for. */
static struct error *write_one(struct outfile *file, const struct format *format,
			       const struct profile *profile, const struct write_options *options,
			       const struct naming_options *naming)
{
	scoped(listing_free) struct listing listing = { 0 };
	struct write_options listed = *options;

	listed.columns = columns_of(file);
	if (naming && has_listing(format, options)) {
		TRY(listings_gather(&listing, profile, options, naming, is_page(format)));
		listed.listed = &listing;
	}
	TRY(format->write(file->stream, profile, &listed));
	return outfile_commit(file);
}

static bool save_in(const char *folder, const struct format *format, const struct profile *profile,
		    const struct write_options *options, char path[PATH_MAX])
{
	const char *ending = format->patterns[0] + 1;
	scoped(outfile_close) struct outfile spare = { 0 };
	autoclose int fd = -1;
	struct error *error;

	if (snprintf(path, PATH_MAX, "%s/stacktally-XXXXXX%s", folder, ending) >= PATH_MAX)
		return false;
	fd = mkstemps(path, (int)strlen(ending));
	if (fd < 0)
		return false;
	error = outfile_open(&spare, path);
	if (!error)
		error = write_one(&spare, format, profile, options, NULL);
	if (error)
		unlink(path);
	error_free(error);
	return !error;
}

/* The samples cannot be taken again, so they go wherever there is room. */
static struct error *rescue(struct error *error, const struct format *format,
			    const struct profile *profile, const struct write_options *options)
{
	char path[PATH_MAX];

	for (size_t i = 0; spare_folder(i); i++)
		if (save_in(spare_folder(i), format, profile, options, path))
			return error_hint(error, "the profile was saved as %s", path);
	return error_hint(error, "it could not be saved elsewhere either");
}

/* A reader such as head has had all that it wanted. */
static struct error *unless_unwanted(struct error *error)
{
	if (error && error->code == EPIPE)
		error_free(take(&error));
	return error;
}

void outputs_follow(struct outfile *file)
{
	if (outfile_follow(file))
		warn_with(print_warning,
			  "the folder of %s was removed or replaced; it is written to the new one",
			  file->path);
}

static void warn_of_shift(const struct outputs *outputs, const struct profile *profile,
			  const struct view_options *options)
{
	scoped(view_free) struct view view = { 0 };
	bool in_samples = false;

	vec_each(output, &outputs->all)
		in_samples |= output->format->in_samples;
	if (!in_samples || !profile->uneven || options->weights)
		return;
	warn_of(print_warning, view_build(&view, profile, options, VIEW_NAMES));
	if (view.shifted >= 0.01)
		warn_with(
			print_warning,
			"the samples' periods differ, and light stacks gain %.0f%% of the total by "
			"counting 1 each; --weights gives exact shares",
			100 * view.shifted);
}

static struct error *write_output(const struct outputs *outputs, struct output *output,
				  const struct profile *profile,
				  const struct write_options *options)
{
	scoped(profile_free) struct profile heaviest = { 0 };

	if (outputs->top && !output->format->has_rows && output->file.path != outputs->saved) {
		profile_init_like(&heaviest, profile);
		TRY(profile_copy_samples(&heaviest, profile, &(struct copy_options){ 0 }));
		TRY(filter_apply(&(struct filter){ .top = outputs->top }, &options->view,
				 &heaviest));
		profile = &heaviest;
	}
	return write_one(&output->file, output->format, profile, options, outputs->naming);
}

int outputs_write(struct outputs *outputs, const struct profile *profile,
		  const struct write_options *options)
{
	int status = EXIT_DONE;

	if (outputs->of_spikes)
		return spikes_write(outputs, profile, options);
	warn_of_shift(outputs, profile, &options->view);
	vec_each(output, &outputs->all) {
		struct error *error;

		outputs_follow(&output->file);
		error = unless_unwanted(write_output(outputs, output, profile, options));
		if (error && outputs->precious)
			error = rescue(error, output->format, profile, options);
		if (!error && output->file.path == outputs->saved)
			print_note("saved as %s; stacktally report turns it into other formats",
				   outputs->saved);
		status |= print_error(error);
	}
	return status;
}

struct error *outputs_save(const struct options *options, const struct profile *profile,
			   const char *path)
{
	const struct format *format = format_of_path(path);
	scoped(outfile_close) struct outfile file = { 0 };
	struct stat status;

	if (!format)
		return error_new(
			"the name %s gives no format; end it with .pb.gz, .folded, .html or .svg",
			path);
	if (!lstat(path, &status))
		return error_new("%s is there already; choose another name", path);
	TRY(outfile_open(&file, path));
	return write_one(&file, format, profile, &options->write, &options->sampler.naming);
}

int outputs_write_diff(struct outputs *outputs, const struct diff *diff,
		       const struct write_options *options)
{
	int status = EXIT_DONE;

	vec_each(output, &outputs->all) {
		struct write_options fitted = *options;
		struct error *error;

		fitted.columns = columns_of(&output->file);
		error = output->format->write_diff(output->file.stream, diff, &fitted);
		status |=
			print_error(unless_unwanted(error ? error : outfile_commit(&output->file)));
	}
	return status;
}

void outputs_close(struct outputs *outputs)
{
	vec_each(output, &outputs->all)
		outfile_close(&output->file);
	vec_free(&outputs->all);
}
