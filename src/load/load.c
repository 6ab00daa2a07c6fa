#include "load/load.h"

#include <inttypes.h>

#include "load/ahead.h"
#include "load/recognise.h"
#include "perfdata/perfdata.h"
#include "profile/answers.h"
#include "profile/slices.h"
#include "resolve/rename.h"
#include "resolve/system_map.h"

#define MAX_SLICES 240

struct loader {
	const struct load_options *options;
	const selection *files;
	struct merger rated, bare;
	uint64_t period; /* of all inputs in @rated; 0 if they differ */
	bool all_named;
	bool wants_bare;	    /* some of that is no stray */
	const char *waits, *others; /* an input of each kind, but for dumps */
	uint64_t slice_length;	    /* 0 if there are to be none */
};

static void loader_free(struct loader *loader)
{
	merger_free(&loader->rated);
	merger_free(&loader->bare);
}

/* @named is set if the frames were named just now, and so with all that there is. */
static struct error *read_file(const char *path, const struct load_options *options,
			       enum root_kind root, struct profile *profile, bool *named)
{
	scoped(input_close) struct input input = { 0 };
	const struct read_options reading = { options->event, options->warn, root };
	uint64_t slice = options->slice || !options->likes_time ? options->slice : DEFAULT_SLICE;

	TRY(input_open(&input, path));
	*named = perfdata_detect(input_peek(&input, HEAD_BYTES));
	TRY(*named ? perfdata_read(&input, options->event, slice, options->naming, options->warn,
				   profile) :
		     recognise_and_read(&input, &reading, profile));
	return profile_check(profile);
}

/* If a dump's pprof is damaged, its folded stacks still have the samples. */
static struct error *read_twin(const struct selected *file, const struct load_options *options,
			       struct profile *profile, struct error *error)
{
	struct dump_name twin = file->dump;
	char name[NAME_MAX + 1], path[PATH_MAX];
	struct error *second;
	bool named;

	twin.format = format_named("folded");
	snprintf(path, sizeof(path), "%.*s%s", (int)(base_name(file->path) - file->path),
		 file->path, dump_name_print(&twin, name));
	profile_free(profile);
	profile_init(profile);
	second = read_file(path, options, ROOT_PROCESS, profile, &named);
	if (!second) {
		warn_with(options->warn, "%s; %s is taken instead", error->message, name);
		error_free(take(&error));
	}
	error_free(second);
	return error;
}

/* A crash can leave a dump empty, which would pass for folded stacks without samples. */
static struct error *check_content(const struct selected *file, const struct profile *profile)
{
	return file->dump.format && file->dump.format->binary && profile_is_bare(profile) &&
			       !dict_count(&profile->samples) && !profile->start_ns ?
		       error_new("%s is empty", file->path) :
		       NULL;
}

static bool are_mostly_pprof(const selection *files)
{
	size_t count = 0;

	vec_each(file, files)
		count += file->dump.format && file->dump.format->binary;
	return 2 * count > files->len;
}

/* Folded stacks among pprof dumps must neither take the sum's duration away, nor invent groups. */
static struct error *fit_in(struct selected *file, const struct load_options *options,
			    struct profile *profile)
{
	if (options->needs_labels)
		return error_new("%s has none of the labels that the other dumps have", file->path);
	file->stray = true;
	profile->start_ns = file->start;
	profile->duration_ns = file->end - file->start;
	return NULL;
}

/* 0 unless they are several dumps. */
static uint64_t slice_length(const selection *files)
{
	if (files->len < 2 || !files->at->dump.format)
		return 0;
	return howmany(vec_last(files)->start - files->at->start + 1, MAX_SLICES * SECOND) * SECOND;
}

/* The second in which it begins. */
static uint64_t slice_of(const struct loader *loader, const struct selected *file)
{
	return file->dump.start / loader->slice_length * loader->slice_length / SECOND;
}

/* A slice lasts as long as its dumps did, whether they have samples or not. */
static void describe_slices(const struct loader *loader, const selection *files,
			    struct profile *profile)
{
	uint64_t start = 0, end = 0, covered = 0;
	char comment[128];

	vec_each(file, files) {
		if (file->end) {
			start = end ? MIN(start, file->start) : file->start;
			covered += file->end - MIN(MAX(file->start, end), file->end);
			end = MAX(end, file->end);
		}
		if (!end || (file != vec_last(files) &&
			     slice_of(loader, file + 1) == slice_of(loader, file)))
			continue;
		snprintf(comment, sizeof(comment),
			 SLICE_LABEL ": %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
			 slice_of(loader, file), start, end, covered);
		profile_add_comment(profile, comment);
		end = covered = 0;
	}
}

/* Folded stacks have no unit by which a merge could be refused. */
static void warn_of_mixing(struct loader *loader, const struct profile *profile, const char *name)
{
	bool told = loader->waits && loader->others;

	if (dict_count(&profile->samples))
		*(profile_has_answers(profile) ? &loader->waits : &loader->others) = name;
	if (!told && loader->waits && loader->others &&
	    (loader->bare.first || profile_is_bare(profile)))
		warn_with(loader->options->warn,
			  "%s counts microseconds of waits, and %s seems to count samples; take "
			  "them one at a time",
			  loader->waits, loader->others);
}

static enum root_kind root_of_dumps(const struct load_options *options)
{
	return options->root == ROOT_UNSAID ? ROOT_PROCESS : options->root;
}

static const char *name_of(const struct selected *file)
{
	return strcmp(file->path, "-") ? file->path : "standard input";
}

static struct error *choose_time(struct profile *profile, const char *name,
				 const struct load_options *options, struct time_range offsets)
{
	if (!profile->slice_ns && options->needs_time)
		return error_new("%s keeps no time, which %s needs; record with --slice 20ms as a "
				 ".pb.gz, or give a perf.data with timestamps",
				 name, options->needs_time);
	if (options->slice)
		TRY(slices_widen(profile, name, options->slice));
	return range_is_bounded(offsets) ? slices_keep(profile, name, offsets) : NULL;
}

/* @named is as read_file() sets it. */
typedef struct error *take_fn(void *context, const struct selected *file, struct profile *profile,
			      bool named);

static struct error *read_one(struct ahead *ahead, struct selected *file, bool among_pprof,
			      const struct load_options *options, take_fn *take_it, void *context)
{
	scoped(profile_free) struct profile profile = { 0 };
	struct error *error = NULL;
	bool named = false;

	if (!ahead_take(ahead, &profile)) {
		profile_init(&profile);
		error = read_file(file->path, options,
				  file->dump.format ? root_of_dumps(options) : options->root,
				  &profile, &named);
	}
	if (!error && (error = check_content(file, &profile)) && !file->listed) {
		warn_with(options->warn, "%s", error->message);
		error_free(take(&error));
	}
	if (error && file->listed && file->dump.format && file->dump.format->binary &&
	    !options->needs_labels)
		error = read_twin(file, options, &profile, error);
	if (!error && file->listed && file->dump.format && !profile.start_ns && among_pprof)
		error = fit_in(file, options, &profile);
	/* One bad dump, or one that has just expired, leaves a gap; it must not hide the night. */
	if (error && file->listed && error->code != EACCES && error->code != ENOMEM) {
		warn_with(options->warn, "%s; it is left out", error->message);
		error_free(error);
		file->end = 0;
		return NULL;
	}
	TRY(error);
	TRY(choose_time(&profile, name_of(file), options, ahead->files->offsets));
	if (options->naming->kallsyms && !named)
		TRY(system_map_rename(&profile, name_of(file), options->naming->kallsyms,
				      options->warn));
	if (profile.start_ns && profile.duration_ns) {
		file->start = profile.start_ns;
		file->end = profile.start_ns + profile.duration_ns;
	}
	if (profile_is_bare(&profile) && options->frequency)
		TRY(profile_set_rate(&profile, MAX(SECOND / options->frequency, 1)));
	return take_it(context, file, &profile, named);
}

/* Says what the options and the range together ask of time. */
static struct error *settle_time(const selection *files, struct load_options *options)
{
	if (!options->needs_time && range_is_bounded(files->offsets))
		options->needs_time = "a range such as +3.1s";
	if (!options->needs_time && options->slice)
		options->needs_time = "--slice";
	options->likes_time = options->needs_time || (options->likes_time && files->len == 1);
	if (options->needs_time && files->len > 1)
		return error_usage("%s needs one profile, and a sum of %zu keeps no time; name one "
				   "file",
				   options->needs_time, files->len);
	return NULL;
}

static struct error *read_each(selection *files, const struct load_options *given, take_fn *take_it,
			       void *context)
{
	struct load_options settled = *given, *options = &settled;
	bool among_pprof = are_mostly_pprof(files);
	struct error *error = NULL;
	struct ahead ahead;

	TRY(settle_time(files, options));
	ahead_start(
		&ahead, files,
		(struct read_options){ .event = options->event, .root = root_of_dumps(options) });
	for (size_t i = 0; i < files->len && !error; i++) {
		if (options->progress)
			options->progress(i, files->len);
		error = read_one(&ahead, &files->at[i], among_pprof, options, take_it, context);
	}
	ahead_stop(&ahead);
	if (options->progress)
		options->progress(files->len, files->len);
	return error;
}

static struct error *merge_one(void *context, const struct selected *file, struct profile *profile,
			       bool named)
{
	struct loader *loader = context;
	struct copy_options copying = { 0 };
	char slice[24];

	if ((size_t)(vec_last(loader->files) - file) >= loader->options->whole)
		copying.keys = loader->options->keys;
	if (loader->options->churn) {
		copying.rename = churn_rename;
		copying.context = loader->options->churn;
	}
	if (loader->slice_length) {
		snprintf(slice, sizeof(slice), "%" PRIu64, slice_of(loader, file));
		copying.key = SLICE_LABEL;
		copying.value = slice;
	}
	loader->all_named &= named;
	if (copying.keys) /* they leave out the time */
		profile->slice_ns = 0;
	if (!file->dump.format)
		warn_of_mixing(loader, profile, name_of(file));
	loader->wants_bare |= profile_is_bare(profile) && !file->stray;
	if (profile_is_bare(profile))
		return merger_add(&loader->bare, profile, name_of(file), &copying);
	loader->period =
		!loader->rated.first || loader->period == profile->period ? profile->period : 0;
	return merger_add(&loader->rated, profile, name_of(file), &copying);
}

static struct error *finish(struct profile *profile, const struct load_options *options, bool named)
{
	const struct naming_options *naming = options->naming;

	if (!named && (naming->debug_dirs.len || naming->debuginfod))
		TRY(profile_rename(profile, naming, options->warn));
	return options->trim ? profile_trim(profile, options->trim) : NULL;
}

static bool has_one_rate(const struct loader *loader)
{
	return loader->rated.first && loader->period && profile_is_cpu_time(&loader->rated.sum);
}

/* A damaged dump must not hide the night because its twin has no unit. */
static void drop_strays(struct loader *loader, selection *files)
{
	vec_each(file, files) {
		if (!file->stray)
			continue;
		warn_with(loader->options->warn,
			  "the folded stacks for %s have no unit or rate, and the other dumps do "
			  "not tell it; they are left out",
			  file->path);
		file->end = 0;
	}
}

/* If all other inputs are of CPU time at one rate, that is the best guess for those with none. */
static struct error *join_bare(struct loader *loader)
{
	scoped(profile_free) struct profile bare = { 0 };

	merger_finish(&loader->bare, &bare);
	/* They may lie far apart, so each keeps its own time. */
	if (bare.duration_ns && loader->bare.spans.len) {
		vec_each(span, &loader->bare.spans)
			if (!vec_push(&loader->rated.spans, *span))
				return error_nomem();
		bare.duration_ns = loader->bare.spans.at->end - bare.start_ns;
	}
	if (dict_count(&bare.samples) && has_one_rate(loader)) {
		warn_with(loader->options->warn,
			  "%s does not say its rate, and is taken to have the %.0f Hz of %s; -F "
			  "gives another",
			  loader->bare.first, (double)SECOND / (double)loader->period,
			  loader->rated.first);
		TRY(profile_set_rate(&bare, loader->period));
	}
	return merger_add(&loader->rated, &bare, loader->bare.first, &(struct copy_options){ 0 });
}

struct error *load_selection(selection *files, const struct load_options *options,
			     struct profile *profile)
{
	scoped(loader_free) struct loader loader = { options, files, .all_named = true };

	loader.slice_length = options->slices ? slice_length(files) : 0;
	TRY(read_each(files, options, merge_one, &loader));
	if (files->len && !loader.bare.first && !loader.rated.first)
		return error_new("none of the dumps can be read; see the warnings above");
	if (loader.bare.first && loader.rated.first && !loader.wants_bare && !has_one_rate(&loader))
		drop_strays(&loader, files);
	else if (loader.bare.first)
		TRY(join_bare(&loader));
	merger_finish(&loader.rated, profile);
	if (loader.slice_length)
		describe_slices(&loader, files, profile);
	return finish(profile, options, loader.all_named);
}

struct visitor {
	const struct load_options *options;
	visit_fn *visit;
	void *context;
};

static struct error *visit_one(void *context, const struct selected *file, struct profile *profile,
			       bool named)
{
	const struct visitor *visitor = context;

	TRY(finish(profile, visitor->options, named));
	return visitor->visit(visitor->context, file, profile);
}

struct error *load_each(selection *files, const struct load_options *options, visit_fn *visit,
			void *context)
{
	return read_each(files, options, visit_one, &(struct visitor){ options, visit, context });
}

struct error *load_profiles(const char *const *paths, size_t count,
			    const struct load_options *options, struct profile *profile)
{
	scoped(selection_free) selection files = { 0 };

	TRY(selection_make(&files, paths, count, ALL_TIME));
	return load_selection(&files, options, profile);
}
