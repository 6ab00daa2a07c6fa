#include "load/load.h"

#include "format/format.h"
#include "perfdata/perfdata.h"
#include "resolve/rename.h"

#define HEAD_BYTES 4096

/* What people mistake for an input, so that they are told more than of a bad first line. */
static const struct {
	const char *start, *what, *remedy;
} others[] = {
	{ "\x28\xb5\x2f\xfd", "compressed with zstd", "pipe it through zstdcat" },
	{ "\xfd"
	  "7zXZ",
	  "compressed with xz", "pipe it through xzcat" },
	{ "BZh91AY", "compressed with bzip2", "pipe it through bzcat" },
	{ "PK\3\4", "a zip archive", "unpack it" },
	{ "\x7f"
	  "ELF",
	  "a program", "profile it with stacktally record" },
	{ "# callgrind format", "in callgrind's format, which is only written",
	  "keep a .pb.gz to report from" },
	{ "{\"name\":", "JSON, which is only written", "keep a .pb.gz to report from" },
};

static struct error *read_text(struct input *input, const struct read_options *options,
			       struct profile *profile)
{
	autofree char *first = NULL;
	const char *line;
	size_t len;

	input_expect_text(input);
	while ((line = input_line(input, &len)) && (!len || line[strspn(line, " \t")] == '#'))
		continue;
	if (!line)
		return input_check(input);
	first = strdup(line);
	if (!first)
		return error_nomem();
	if (perf_script_detect(first, input_peek(input, HEAD_BYTES)))
		return perf_script_read(input, first, options, profile);
	if (options->event)
		warn_with(options->warn, "%s has folded stacks, which name no event; all are taken",
			  input->name);
	return folded_read(input, first, options, profile);
}

/* @named is set if the frames were named just now, and so with all that there is. */
static struct error *read_one(struct input *input, const struct load_options *options,
			      struct profile *profile, bool *named)
{
	const struct read_options reading = { options->event, options->warn };
	struct cursor head = input_peek(input, HEAD_BYTES);

	*named = perfdata_detect(head);
	if (*named)
		return perfdata_read(input, options->event, options->naming, options->warn,
				     profile);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (head.size >= strlen(others[i].start) &&
		    !memcmp(head.data, others[i].start, strlen(others[i].start)))
			return error_new("%s is %s; %s", input->name, others[i].what,
					 others[i].remedy);
	return pprof_detect(head) ? pprof_read(input, &reading, profile) :
				    read_text(input, &reading, profile);
}

struct loader {
	const struct load_options *options;
	struct merger rated, bare;
	uint64_t period; /* of all inputs in @rated; 0 if they differ */
	bool all_named;
};

static void loader_free(struct loader *loader)
{
	merger_free(&loader->rated);
	merger_free(&loader->bare);
}

static struct error *load_one(struct loader *loader, const char *path)
{
	scoped(profile_free) struct profile profile;
	scoped(input_close) struct input input = { 0 };
	bool named;

	profile_init(&profile);
	TRY(input_open(&input, path));
	TRY(read_one(&input, loader->options, &profile, &named));
	TRY(profile_check(&profile));
	loader->all_named &= named;
	if (profile_is_bare(&profile) && loader->options->frequency)
		TRY(profile_set_rate(&profile, MAX(SECOND / loader->options->frequency, 1)));
	if (profile_is_bare(&profile))
		return merger_add(&loader->bare, &profile, input.name);
	loader->period =
		!loader->rated.first || loader->period == profile.period ? profile.period : 0;
	return merger_add(&loader->rated, &profile, input.name);
}

/* Where all other inputs are of CPU time at one rate, that is the best guess for those with none.
 */
static struct error *join_bare(struct loader *loader)
{
	const struct profile *rated = &loader->rated.sum;
	scoped(profile_free) struct profile bare = { 0 };

	merger_finish(&loader->bare, &bare);
	if (table_count(&bare.samples) && loader->rated.first && loader->period &&
	    profile_unit_is(rated, "nanoseconds") &&
	    !strcmp(profile_string(rated, rated->type), "cpu")) {
		warn_with(loader->options->warn,
			  "%s does not say its rate, and is taken to have the %.0f Hz of %s; -F "
			  "gives another",
			  loader->bare.first, (double)SECOND / (double)loader->period,
			  loader->rated.first);
		TRY(profile_set_rate(&bare, loader->period));
	}
	return merger_add(&loader->rated, &bare, loader->bare.first);
}

struct error *load_profiles(const char *const *paths, size_t count,
			    const struct load_options *options, struct profile *profile)
{
	scoped(loader_free) struct loader loader = { .options = options, .all_named = true };
	const struct naming_options *naming = options->naming;

	for (size_t i = 0; i < count; i++)
		TRY(load_one(&loader, paths[i]));
	if (loader.bare.first)
		TRY(join_bare(&loader));
	merger_finish(&loader.rated, profile);
	if (!loader.all_named && (naming->debug_dirs.len || naming->debuginfod))
		TRY(profile_rename(profile, naming, options->warn));
	return options->trim ? profile_trim(profile, options->trim) : NULL;
}
