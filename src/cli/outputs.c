#include "cli/outputs.h"

#include <sys/stat.h>

#include "cli/print.h"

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
		*format = format_named("folded");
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

struct error *outputs_open(struct outputs *outputs, const struct options *options)
{
	static const char *const standard[] = { "-" };
	const char *const *paths = options->outputs.len ? options->outputs.at : standard;
	size_t count = MAX(options->outputs.len, 1);

	for (size_t i = 0; i < count; i++) {
		if (!vec_push(&outputs->all, (struct output){ 0 }))
			return error_nomem();

		TRY(choose_format(options, paths[i], &outputs->all.at[i].format));
	}
	for (size_t i = 0; i < count; i++) {
		TRY(outfile_open(&outputs->all.at[i].file, paths[i]));
		TRY(outputs_check_apart(outputs, &outputs->all.at[i].file));
		outputs->standard |= is_standard_output(&outputs->all.at[i].file);
	}
	return NULL;
}

static struct error *write_one(struct output *output, const struct profile *profile,
			       const struct write_options *options)
{
	TRY(output->format->write(output->file.stream, profile, options));
	return outfile_commit(&output->file);
}

static bool save_in(const char *folder, const struct format *format, const struct profile *profile,
		    const struct write_options *options, char path[PATH_MAX])
{
	const char *ending = format->patterns[0] + 1;
	struct output spare = { .format = format };
	autoclose int fd = -1;
	struct error *error;

	if (!folder ||
	    snprintf(path, PATH_MAX, "%s/stacktally-XXXXXX%s", folder, ending) >= PATH_MAX)
		return false;
	fd = mkstemps(path, (int)strlen(ending));
	if (fd < 0)
		return false;
	error = outfile_open(&spare.file, path);
	if (!error)
		error = write_one(&spare, profile, options);
	outfile_close(&spare.file);
	if (error)
		unlink(path);
	error_free(error);
	return !error;
}

/* The samples cannot be taken again, so they go wherever there is room. */
static struct error *rescue(struct error *error, const struct format *format,
			    const struct profile *profile, const struct write_options *options)
{
	const char *const folders[] = { getenv("TMPDIR"), "/var/tmp", "/tmp", "/dev/shm" };
	char path[PATH_MAX];

	for (size_t i = 0; i < COUNT_OF(folders); i++)
		if (save_in(folders[i], format, profile, options, path))
			return error_hint(error, "the profile was saved as %s", path);
	return error_hint(error, "it could not be saved elsewhere either");
}

int outputs_write(struct outputs *outputs, const struct profile *profile,
		  const struct write_options *options)
{
	int status = EXIT_DONE;

	vec_each(output, &outputs->all) {
		struct error *error = write_one(output, profile, options);

		/* A reader such as head has had all that it wanted. */
		if (error && error->code == EPIPE)
			error_free(take(&error));
		if (error)
			status = print_error(rescue(error, output->format, profile, options));
	}
	return status;
}

void outputs_close(struct outputs *outputs)
{
	vec_each(output, &outputs->all)
		outfile_close(&output->file);
	vec_free(&outputs->all);
}
