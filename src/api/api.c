/* The library's ways to make a profile, and to write one. */
#include "api/api.h"

#include "base/outfile.h"
#include "base/text.h"
#include "format/format.h"
#include "load/load.h"
#include "resolve/recorded.h"
#include "resolve/sites.h"
#include "sampler/sampler.h"

static __thread struct stacktally_profile *being_made; /* a warn_fn has no context */

const char *stacktally_version(void)
{
	return STACKTALLY_VERSION;
}

struct stacktally_error *api_error(struct error *error)
{
	autovec struct buffer clean = { 0 };

	if (!error)
		return NULL;
	text_clean(&clean, error->message);
	error_free(error);
	buffer_string(&clean);
	return (struct stacktally_error *)(clean.failed ? error_nomem() :
							  error_new("%s", clean.at));
}

const char *stacktally_error_message(const struct stacktally_error *error)
{
	return error ? ((const struct error *)error)->message : "";
}

void stacktally_error_free(struct stacktally_error *error)
{
	error_free((struct error *)error);
}

void stacktally_profile_free(struct stacktally_profile *profile)
{
	if (!profile)
		return;
	profile_free(&profile->profile);
	table_free(&profile->warnings);
	free(profile);
}

static void keep_warning(const char *message)
{
	autovec struct buffer clean = { 0 };

	text_clean(&clean, message);
	table_add(&being_made->warnings, clean.at, clean.len);
}

/* NULL without memory. */
static struct profile *begin(void)
{
	being_made = calloc(1, sizeof(*being_made));
	if (!being_made)
		return NULL;
	profile_init(&being_made->profile);
	return &being_made->profile;
}

static struct stacktally_error *end(struct error *error, struct stacktally_profile **profile)
{
	if (!error && being_made->warnings.failed)
		error = error_nomem();
	if (error)
		stacktally_profile_free(take(&being_made));
	*profile = take(&being_made);
	return api_error(error);
}

static struct error *record(uint32_t pid, const char *cgroup, unsigned int frequency,
			    uint64_t milliseconds, struct profile *profile)
{
	struct sampler_settings settings = { .pids = { &pid, !!pid, 1 },
					     .cgroups = { &cgroup, !!cgroup, 1 },
					     .user_frames = true,
					     .kernel_frames = true,
					     .warn = keep_warning };
	scoped(sampler_close) struct sampler *sampler = NULL;
	uint64_t deadline;

	TRY(event_parse(&settings.event, DEFAULT_EVENT, frequency, 0));
	TRY(sampler_open(&settings, &sampler));
	TRY(sampler_start(sampler));
	deadline = now_ns() + MIN(milliseconds, INT64_MAX / MILLISECOND) * MILLISECOND;
	while (now_ns() < deadline && sampler_targets_remain(sampler))
		TRY(sampler_run(sampler, -1, deadline));
	TRY(sampler_stop(sampler));
	return sampler_finish(sampler, profile);
}

struct stacktally_error *stacktally_record(int pid, const char *cgroup, unsigned int frequency,
					   uint64_t milliseconds,
					   struct stacktally_profile **profile)
{
	struct profile *made = begin();

	return end(made ? record(pid, cgroup, frequency, milliseconds, made) : error_nomem(),
		   profile);
}

struct stacktally_error *stacktally_read(const char *path, const char *event,
					 struct stacktally_profile **profile)
{
	const struct naming_options naming = { 0 };
	const struct load_options options = { .event = event,
					      .naming = &naming,
					      .warn = keep_warning };
	struct profile *made = begin();

	return end(made ? load_profiles(&path, 1, &options, made) : error_nomem(), profile);
}

static struct error *symbolize(const char *path, const uint64_t *offsets, size_t count,
			       struct profile *profile)
{
	autofree uint32_t *locations = calloc(count + 1, sizeof(*locations));
	autofree char *absolute = realpath(path, NULL);
	const struct naming_options options = { 0 };
	scoped(binaries_free) struct binaries binaries = { 0 };
	const struct recorded_file file = { .id = FILE_REAL, .path = absolute, .build_id = "" };
	scoped(table_free) struct table frames = { 0 };

	if (!absolute)
		return error_hint(error_os(errno, "read %s", path), "check its name");
	TRY(binaries_init(&binaries, &options, keep_warning));
	TRY(recorded_begin(&binaries, &file));
	TRY(recorded_finish(&binaries, &file));
	if (binaries_find(&binaries, FILE_REAL)->state != BINARY_LOADED)
		return error_new("%s is no readable ELF file; give a program or a library", path);
	for (size_t i = 0; i < count; i++)
		table_add(&frames, &(struct frame){ FILE_REAL, offsets[i] }, sizeof(struct frame));
	if (!locations || frames.failed)
		return error_nomem();
	TRY(sites_resolve(&binaries, NULL, &frames, profile, locations));
	for (size_t i = 0; i < count; i++) {
		uint32_t frame = table_find(&frames, &(struct frame){ FILE_REAL, offsets[i] },
					    sizeof(struct frame));
		char index[24]; /* keeps equal offsets apart */

		snprintf(index, sizeof(index), "%zu", i);
		profile_add_sample(
			profile, profile_add_stack(profile, &locations[frame], 1),
			profile_add_labels(profile, (const char *[]){ "index", index }, 2),
			(struct amount){ 1, 1 });
	}
	return profile_check(profile);
}

struct stacktally_error *stacktally_symbolize(const char *path, const uint64_t *offsets,
					      size_t count, struct stacktally_profile **profile)
{
	struct profile *made = begin();

	return end(made ? symbolize(path, offsets, count, made) : error_nomem(), profile);
}

static struct error *write_file(const struct profile *profile, const char *path, const char *name)
{
	const struct format *format = name ? format_named(name) : format_of_path(path);
	const struct write_options options = { .view.group_by = { (const char *[]){ "process" }, 1,
								  1 },
					       .node_threshold = DEFAULT_NODE_THRESHOLD,
					       .edge_threshold = DEFAULT_EDGE_THRESHOLD };
	scoped(outfile_close) struct outfile file = { 0 };

	if (!format)
		return error_new("%s gives no format; name one such as folded or pprof",
				 name ? name : path);
	TRY(outfile_open(&file, path));
	TRY(format->write(file.stream, profile, &options));
	return outfile_commit(&file);
}

struct stacktally_error *stacktally_write(const struct stacktally_profile *profile,
					  const char *path, const char *format)
{
	return api_error(write_file(&profile->profile, path, format));
}
