#include "resolve/sites.h"

#include "resolve/kernel.h"

#define NAME_TIME_LIMIT (30 * SECOND)
#define DOWNLOAD_TIME_LIMIT (300 * SECOND)
#define MAX_INLINE_DEPTH 1024

struct naming {
	struct binaries *binaries;
	struct profile *profile;
	struct binary *binary;
	struct site_run run;
	bool pending;
	const struct sites *sites;
};

static uint32_t object_of(const struct naming *naming, bool by_offset)
{
	const struct binary *binary = naming->binary;

	return profile_add_object(naming->profile, binary->path + binary->in_root, binary->build_id,
				  by_offset);
}

/* Without the file there are no function bounds either, and the offset stands for the address. */
static void leave_unnamed(const struct naming *naming)
{
	uint32_t object = object_of(naming, true);

	for (const struct site *site = naming->run.at; site < naming->run.at + naming->run.count;
	     site++) {
		const struct profile_line line = { profile_add_placeholder(naming->profile,
									   naming->binary->path,
									   site->frame.offset, ""),
						   0 };

		*site->location = profile_add_location(
			naming->profile,
			&(struct profile_location){ site->frame.offset, object, FRAME_USER }, &line,
			1);
	}
}

/* A frame of the parser's answer. */
struct told_frame {
	const char *name, *system_name, *file;
	uint64_t start;
	uint32_t first_line, function;
};

/* Neighbours are mostly in one function, and to compare is cheaper than to look up. */
static uint32_t function_of(const struct naming *naming, struct told_frame told,
			    struct told_frame *last)
{
	if (last->name && last->start == told.start && last->first_line == told.first_line &&
	    !strcmp(last->system_name, told.system_name) && !strcmp(last->file, told.file))
		return last->function;
	told.function = *told.name ?
				profile_add_function(naming->profile, told.name, told.system_name,
						     told.file, told.first_line) :
				profile_add_placeholder(naming->profile, naming->binary->path,
							told.start, told.file);
	*last = told;
	return told.function;
}

/* With @keep, the answers are good for later intervals too. */
static bool take_names(const struct naming *naming, struct cursor output, bool keep)
{
	struct profile_location place = { .object = object_of(naming, false), .kind = FRAME_USER };
	struct profile_line lines[MAX_INLINE_DEPTH];
	struct told_frame recent[8] = { 0 };
	const char *complaint = cursor_string(&output);

	if (*complaint)
		binaries_complain(naming->binaries, naming->binary,
				  "its frames may lack names or lines", complaint);

	for (const struct site *site = naming->run.at; site < naming->run.at + naming->run.count;
	     site++) {
		struct cursor answer = output;
		uint64_t start, count;

		place.address = cursor_u64(&output);
		start = cursor_u64(&output);
		count = cursor_u64(&output);
		if (naming->sites->starts)
			naming->sites->starts[site->location - naming->sites->locations] = start;
		if (!count && site != naming->run.at && !output.overrun) {
			*site->location = *site[-1].location;
			continue;
		}
		if (!count || count > MAX_INLINE_DEPTH)
			return false;
		for (uint64_t i = 0; i < count; i++) {
			struct told_frame told = { .start = start };

			told.name = cursor_string(&output);
			told.system_name = cursor_string(&output);
			told.file = cursor_string(&output);
			lines[i].line = cursor_u64(&output);
			told.first_line = cursor_u64(&output);
			lines[i].function =
				function_of(naming, told, &recent[(count - i) % COUNT_OF(recent)]);
		}
		*site->location = profile_add_location(naming->profile, &place, lines, count);
		if (keep && !*complaint && !output.overrun)
			name_cache_put(&naming->binaries->names, &site->frame,
				       cursor_slice(&answer, output.pos - answer.pos));
	}
	return !output.overrun;
}

/* All or none: a job costs much the same for one frame as for many. */
static bool recall_names(const struct naming *naming)
{
	autovec struct buffer output = { 0 };

	buffer_cstring(&output, "");
	for (size_t i = 0; i < naming->run.count; i++) {
		struct cursor answer =
			name_cache_get(&naming->binaries->names, &naming->run.at[i].frame);

		if (!answer.size)
			return false;
		buffer_add(&output, answer.data, answer.size);
	}
	return !output.failed && take_names(naming, buffer_cursor(&output), false);
}

static bool look_up_names(const struct naming *naming)
{
	autovec u64_vec offsets = { 0 };
	autovec struct buffer output = { 0 };

	for (size_t i = 0; i < naming->run.count; i++)
		if (!vec_push(&offsets, naming->run.at[i].frame.offset))
			return false;
	buffer_cstring(&output, "");
	return binary_look_up(naming->binary, &offsets, &output) &&
	       take_names(naming, buffer_cursor(&output), false);
}

static struct error *ask_for_names(struct naming *naming, bool symbols_only);

static struct error *on_named(const struct job *job, struct job_result *result)
{
	struct naming *naming = job->context;
	bool done = result->reply.status == JOB_DONE;
	const char *why = done ? "its parser's answer makes no sense" : result->reply.why;
	struct error *error = NULL;

	naming->pending = false;
	if (done && take_names(naming, result->output,
			       !job->request.symbols_only && !naming->binary->index.pending))
		return NULL;
	/* The symbols are safe in the symfile, whatever has become of the file. */
	if (!job->request.symbols_only) {
		binaries_complain(naming->binaries, naming->binary,
				  job->hurried_by ? "its frames lack what debuginfod may have" :
						    "its frames have no inlined functions or lines",
				  why);
		naming->binary->symbols_only = result->reply.status != JOB_NOT_FOUND;
		if (naming->binary->symbols_only)
			naming->binary->failed_at = now_ns();
		error = ask_for_names(naming, true);
		if (!error)
			return NULL;
	}
	binaries_complain(naming->binaries, naming->binary, "its frames have no names", why);
	leave_unnamed(naming);
	return error;
}

static struct error *ask_for_names(struct naming *naming, bool symbols_only)
{
	bool downloads = naming->binaries->options->debuginfod && !symbols_only;
	struct binary *binary = naming->binary;
	struct job job = {
		.request = binary_request(binary, JOB_NAME,
					  downloads ? DOWNLOAD_TIME_LIMIT : NAME_TIME_LIMIT),
		.binary = take_fd(&binary->fd),
		.root = take_fd(&binary->root),
		.hurried_by = downloads ? HURRY_DOWNLOADS : 0,
		.done = on_named,
		.context = naming,
	};

	job.request.symbols_only = symbols_only;
	buffer_u64(&job.input, naming->run.count * sizeof(uint64_t));
	for (size_t i = 0; i < naming->run.count; i++)
		buffer_u64(&job.input, naming->run.at[i].frame.offset);
	TRY(binaries_add_job(naming->binaries, &job));
	naming->pending = true;
	return NULL;
}

static void name_all(struct profile *profile, struct site_run run, enum frame_kind kind,
		     const char *name)
{
	const struct profile_location place = {
		.object =
			profile_add_object(profile, kind == FRAME_JIT ? JIT_OBJECT : "", "", false),
		.kind = kind
	};
	uint32_t location = profile_add_named(profile, &place, name);

	for (size_t i = 0; i < run.count; i++)
		*run.at[i].location = location;
}

static const char *cost_of_trouble(const struct naming *naming)
{
	if (naming->binary->state == BINARY_LOADED)
		return "some of its frames may have no names";
	if (naming->binary->table.buckets || naming->binaries->options->no_unwinding)
		return "its frames have no names";
	return "its frames have no names, and stacks through it may be truncated or lack callers";
}

static struct error *resolve_run(struct naming *naming, const struct kernel_source *kernel)
{
	uint64_t file = naming->run.at->frame.file;
	struct binary *binary = naming->binary;

	if (file == FILE_KERNEL)
		return kernel_resolve(kernel, naming->run, naming->profile);
	if (!binary) {
		name_all(naming->profile, naming->run, file == FILE_JIT ? FRAME_JIT : FRAME_USER,
			 file == FILE_JIT     ? "[jit]" :
			 file == FILE_VDSO_32 ? "[vdso32]" :
						"[unknown]");
		return NULL;
	}
	binaries_use(naming->binaries, binary);
	if (*binary->trouble)
		binaries_complain(naming->binaries, binary, cost_of_trouble(naming),
				  binary->trouble);
	if (binary->state != BINARY_LOADED) {
		leave_unnamed(naming);
		return NULL;
	}
	TRY(binaries_keep_indexed(naming->binaries, binary));
	return look_up_names(naming) || recall_names(naming) ?
		       NULL :
		       ask_for_names(naming, binary->symbols_only);
}

/* Two stable sorts by one word each. */
static void sort_sites(struct site *sites, size_t count)
{
	for (int pass = 0; pass < 2; pass++) {
		for (struct site *site = sites; site < sites + count; site++)
			site->frame = (struct frame){ site->frame.offset, site->frame.file };
		sort_by_key(sites, count, sizeof(*sites));
	}
}

/* The longest jobs start first, and the kernel's names are read while the worker has the rest. */
static int compare_namings(const void *left, const void *right)
{
	const struct naming *a = left, *b = right;
	int order = COMPARE(b->binary && b->binary->has_dwarf, a->binary && a->binary->has_dwarf);

	return order ? order : COMPARE(b->run.at->frame.file, a->run.at->frame.file);
}

struct error *sites_begin(struct sites *sites, const struct dict *frames, struct profile *profile,
			  uint32_t *locations)
{
	sites->locations = locations;
	name_cache_expire(&sites->binaries->names, now_ns());
	for (uint32_t id = 0; id < dict_count(frames); id++) {
		const struct frame *frame = dict_key(frames, id);
		struct site site = { *frame, &locations[id] };

		/* That is its name unless its process has another. */
		if (file_is_generated(frame->file))
			site.frame = (struct frame){ FILE_JIT, 0 };
		if (!file_is_interpreted(frame->file) && !file_is_marker(frame->file) &&
		    !vec_push(&sites->all, site))
			return error_nomem();
	}
	if (sites->all.len)
		sort_sites(sites->all.at, sites->all.len);
	vec_each(site, &sites->all) {
		if ((site == sites->all.at || site[-1].frame.file != site->frame.file) &&
		    !vec_push(&sites->namings,
			      (struct naming){
				      sites->binaries, profile, NULL, { site, 0 }, false, sites }))
			return error_nomem();
		vec_last(&sites->namings)->run.count++;
	}
	return NULL;
}

struct error *sites_advance(struct sites *sites, bool *done)
{
	*done = false;
	for (; sites->loaded < sites->namings.len; sites->loaded++) {
		struct naming *naming = &sites->namings.at[sites->loaded];

		naming->binary = binaries_find(sites->binaries, naming->run.at->frame.file);
		if (naming->binary && naming->binary->state == BINARY_LOADING)
			return NULL;
	}
	if (!sites->asked) {
		sites->asked = true;
		vec_sort(&sites->namings, compare_namings);
		vec_each(naming, &sites->namings) {
			TRY(resolve_run(naming, sites->kernel));
			TRY(jobs_step(&sites->binaries->jobs, NULL, 0, 0));
		}
	}
	*done = true;
	vec_each(naming, &sites->namings)
		*done &= !naming->pending;
	return NULL;
}

void sites_free(struct sites *sites)
{
	if (sites->asked) /* a failure may have left jobs that point here */
		jobs_cancel(&sites->binaries->jobs, JOB_NAME);
	vec_free(&sites->all);
	vec_free(&sites->namings);
}

struct error *sites_resolve(struct binaries *binaries, const struct kernel_source *kernel,
			    const struct dict *frames, struct profile *profile, uint32_t *locations)
{
	scoped(sites_free) struct sites sites = { .binaries = binaries, .kernel = kernel };
	bool done = false;

	TRY(sites_begin(&sites, frames, profile, locations));
	for (;;) {
		TRY(sites_advance(&sites, &done));
		if (done)
			return profile_check(profile);
		TRY(jobs_wait(&binaries->jobs));
	}
}
