/* The library's ways to make a profile, and to write one. */
#include "api/api.h"

#include "api/apart.h"
#include "base/outfile.h"
#include "base/text.h"
#include "catalogue/recorded.h"
#include "format/format.h"
#include "load/load.h"
#include "resolve/sites.h"
#include "session/session.h"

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
	dict_free(&profile->warnings);
	free(profile);
}

static void keep_warning(const char *message)
{
	autovec struct buffer clean = { 0 };

	text_clean(&clean, message);
	dict_add(&being_made->warnings, clean.at, clean.len);
}

struct making {
	make_fn *make;
	const void *request;
	struct stacktally_profile *made;
};

static struct error *make_here(void *context)
{
	const struct making *making = context;

	being_made = making->made;
	TRY(making->make(making->request, &being_made->profile, keep_warning));
	return being_made->warnings.failed ? error_nomem() : NULL;
}

static struct stacktally_error *make_profile(make_fn *make, const void *request,
					     struct stacktally_profile **profile)
{
	struct making making = { make, request, calloc(1, sizeof(*making.made)) };
	struct error *error = making.made ? NULL : error_nomem();

	if (!error) {
		profile_init(&making.made->profile);
		error = on_own_thread(make_here, &making);
	}
	if (error)
		stacktally_profile_free(take(&making.made));
	*profile = making.made;
	return api_error(error);
}

struct record_request {
	uint32_t pid;
	const char *cgroup;
	unsigned int frequency;
	uint64_t milliseconds;
};

static struct error *record_here(const void *given, struct profile *profile, warn_fn *warn)
{
	struct record_request request = *(const struct record_request *)given;
	struct sampler_settings settings = { .pids = { &request.pid, !!request.pid, 1 },
					     .cgroups = { &request.cgroup, !!request.cgroup, 1 },
					     .user_frames = true,
					     .kernel_frames = true,
					     .warn = warn };
	scoped(session_close) struct session session = { .settings = &settings };
	struct error *error;

	TRY(event_parse(&settings.event, DEFAULT_EVENT, request.frequency, 0));
	TRY(session_open(&session));
	TRY(session_start(
		&session,
		MAX(MIN(request.milliseconds, INT64_MAX / MILLISECOND) * MILLISECOND, 1)));
	session_run(&session, -1, NULL);
	error = session_finish(&session);
	profile_free(profile);
	*profile = session.profile;
	session.profile = (struct profile){ 0 };
	if (!error || !profile_has_samples(profile))
		return error;
	/* A caller gets no profile beside an error. */
	warn_with(warn, "the recording has ended early: %s", error->message);
	error_free(error);
	return NULL;
}

static struct error *record(const void *request, struct profile *profile, warn_fn *warn)
{
	return in_own_process(record_here, request, profile, warn);
}

struct stacktally_error *stacktally_record(int pid, const char *cgroup, unsigned int frequency,
					   uint64_t milliseconds,
					   struct stacktally_profile **profile)
{
	return make_profile(
		record, &(struct record_request){ pid, cgroup, frequency, milliseconds }, profile);
}

struct read_request {
	const char *path, *event;
};

static struct error *read_file(const void *given, struct profile *profile, warn_fn *warn)
{
	struct read_request request = *(const struct read_request *)given;
	const struct naming_options naming = { 0 };
	const struct load_options options = { .event = request.event,
					      .naming = &naming,
					      .warn = warn };

	return load_profiles(&request.path, 1, &options, profile);
}

struct stacktally_error *stacktally_read(const char *path, const char *event,
					 struct stacktally_profile **profile)
{
	return make_profile(read_file, &(struct read_request){ path, event }, profile);
}

struct symbolize_request {
	const char *path;
	const uint64_t *offsets;
	size_t count;
};

static struct error *symbolize(const void *given, struct profile *profile, warn_fn *warn)
{
	const struct symbolize_request *request = given;
	const uint64_t *offsets = request->offsets;
	const char *path = request->path;
	size_t count = request->count;
	autofree uint32_t *locations = calloc(count + 1, sizeof(*locations));
	autofree char *absolute = realpath(path, NULL);
	const struct naming_options options = { 0 };
	scoped(binaries_free) struct binaries binaries = { 0 };
	const struct recorded_file file = { .id = FILE_REAL, .path = absolute, .build_id = "" };
	scoped(dict_free) struct dict frames = { 0 };

	if (!absolute)
		return error_hint(error_os(errno, "read %s", path), "check its name");
	TRY(binaries_init(&binaries, &options, warn));
	TRY(recorded_begin(&binaries, &file));
	TRY(recorded_finish(&binaries, &file));
	if (binaries_find(&binaries, FILE_REAL)->state != BINARY_LOADED)
		return error_new("%s is no readable ELF file; give a program or a library", path);
	for (size_t i = 0; i < count; i++)
		dict_add(&frames, &(struct frame){ FILE_REAL, offsets[i] }, sizeof(struct frame));
	if (!locations || frames.failed)
		return error_nomem();
	TRY(sites_resolve(&binaries, NULL, &frames, profile, locations));
	for (size_t i = 0; i < count; i++) {
		uint32_t frame = dict_find(&frames, &(struct frame){ FILE_REAL, offsets[i] },
					   sizeof(struct frame));
		char index[24]; /* keeps equal offsets apart */

		snprintf(index, sizeof(index), "%zu", i);
		profile_add_sample(
			profile, profile_add_stack(profile, &locations[frame], 1),
			profile_add_labels(profile, (const char *[]){ "index", index }, 2),
			(struct amount){ .count = 1, .weight = 1 });
	}
	return profile_check(profile);
}

struct stacktally_error *stacktally_symbolize(const char *path, const uint64_t *offsets,
					      size_t count, struct stacktally_profile **profile)
{
	return make_profile(symbolize, &(struct symbolize_request){ path, offsets, count },
			    profile);
}

struct write_request {
	const struct profile *profile;
	const char *path, *format;
};

static struct error *write_file(void *given)
{
	const struct write_request *request = given;
	const char *path = request->path, *name = request->format;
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
	TRY(format->write(file.stream, request->profile, &options));
	return outfile_commit(&file);
}

struct stacktally_error *stacktally_write(const struct stacktally_profile *profile,
					  const char *path, const char *format)
{
	return api_error(on_own_thread(write_file,
				       &(struct write_request){ &profile->profile, path, format }));
}
