/* The search for the binary that was sampled: one candidate after another. */
#include <stdio.h>

#include "annotate/subject.h"
#include "catalogue/binaries.h"

#define CODE_TIME_LIMIT (30 * SECOND)
#define GIVE_IT "; put a copy of the sampled binary in a folder, and name that with --debug-dir"

enum layout {
	AT_PATH,
	LOOSE,
	PERF_CACHE,
	ITSELF, /* the user has named a file */
	/* These have no code, but vouch for the source. */
	DEBUG_TREE,
	DEBUG_LOOSE,
	LAYOUTS,
};

static bool path_in_folder(const struct subject *subject, const char *folder, enum layout layout,
			   struct mapped_file *mapped)
{
	autofree char *top = realpath(folder, NULL);
	const char *id = subject->build_id;
	autovec struct buffer path = { 0 };

	if (!top || strlen(id) < 4 || id[strspn(id, "0123456789abcdef")])
		return false;
	if (layout == ITSELF)
		buffer_text(&path, top);
	else if (layout == AT_PATH)
		buffer_printf(&path, "%s/%s", top, subject->path);
	else if (layout == LOOSE || layout == DEBUG_LOOSE)
		buffer_printf(&path, "%s/%s%s", top, base_name(subject->path),
			      layout == LOOSE ? "" : ".debug");
	else
		buffer_printf(&path, "%s/.build-id/%.2s/%s%s", top, id, id + 2,
			      layout == PERF_CACHE ? "/elf" : ".debug");
	return snprintf(mapped->path, PATH_MAX, "%s", buffer_string(&path)) < PATH_MAX &&
	       !path.failed;
}

/* Its path under our root, then under its processes' roots, then each --debug-dir. */
static bool next_candidate(struct subject *subject, struct mapped_file *mapped)
{
	const string_vec *folders = &subject->options->naming->debug_dirs;
	const size_t roots = 1 + COUNT_OF(subject->pids);

	while (subject->tried < roots + LAYOUTS * folders->len) {
		size_t index = subject->tried++;

		*mapped = (struct mapped_file){ .id = FILE_REAL };
		if (index >= roots) {
			index -= roots;
			if (path_in_folder(subject, folders->at[index % folders->len],
					   index / folders->len, mapped))
				return true;
			continue;
		}
		mapped->pids[0] = index ? subject->pids[index - 1] : 0;
		if ((index ? mapped->pids[0] && *subject->path == '/' : *subject->path) &&
		    snprintf(mapped->path, PATH_MAX, "%s", subject->path) < PATH_MAX)
			return true;
	}
	return false;
}

static void add_addresses(const struct subject *subject, bool for_code, struct buffer *out)
{
	const struct listing *listing = subject->listing;
	autovec u64_vec addresses = { 0 };

	vec_each(frame, &subject->frames) {
		const struct listed_function *function = &listing->functions[*frame];

		if (for_code && !function->wants_code)
			continue;
		vec_each(place, &function->places)
			if ((*place)->kind == FRAME_USER ||
			    (!for_code && (*place)->kind == FRAME_INLINED))
				out->failed |= !vec_push(
					&addresses, listing_location(listing, *place)->address);
	}
	vec_sort_by_key(&addresses);
	buffer_block(out, addresses.at, addresses.len * sizeof(*addresses.at));
}

static void explain_missing_code(const struct subject *subject, const char *why)
{
	vec_each(frame, &subject->frames)
		if (subject->listing->functions[*frame].no_code)
			subject->listing->functions[*frame].no_code = why;
}

static struct error *on_code(const struct job *job, struct job_result *result)
{
	struct subject *subject = job->context;
	uint64_t flags = cursor_u64(&result->output);
	char why[sizeof(result->reply.why) + 64];

	if (result->reply.status == JOB_FAILED) {
		snprintf(why, sizeof(why), "its binary could not be read: %s", result->reply.why);
		subject->trouble = listing_keep(subject->listing, why);
	}
	if (result->reply.status != JOB_DONE)
		return subject_find(subject);
	if (!(flags & CODE_SAME_BUILD) || !subject_take_code(subject, result->output)) {
		subject->trouble =
			*subject->build_id ?
				"the file at its binary's path is another build" GIVE_IT :
				"its binary has no build id, and may have changed since it was "
				"sampled; link it with --build-id";
		return subject_find(subject);
	}
	subject->found = true;
	/* A copy belongs to whoever made it, which tells nothing of whoever built it. */
	subject->owner = subject->tried > 1 + COUNT_OF(subject->pids) && !result->reply.owner ?
				 NO_OWNER :
				 result->reply.owner;
	explain_missing_code(subject, !(flags & CODE_PRESENT) ?
					      "only its debug file is here" GIVE_IT :
				      !(flags & CODE_KNOWN_MACHINE) ?
					      "only x86-64 and arm64 code is disassembled" :
					      "its binary does not say where it begins and "
					      "ends; keep the symbols when you build");
	return subject_read_sources(subject, take_fd(&result->fds[JOB_FD_ROOT]));
}

struct error *subject_find(struct subject *subject)
{
	const struct profile *profile = subject->listing->profile;
	struct job job = { .request = { .kind = JOB_CODE, .time_limit = CODE_TIME_LIMIT },
			   .binary = -1,
			   .root = -1,
			   .done = on_code,
			   .context = subject };

	if (!subject->object || profile_object(profile, subject->object)->by_offset)
		subject->trouble =
			"the profile does not have its addresses; stacktally record keeps "
			"them, as does its .pb.gz";
	else if (next_candidate(subject, &job.request.mapped)) {
		if (!strcmp(job.request.mapped.path, VDSO_PATH))
			job.binary = binaries_open_vdso();
		buffer_cstring(&job.input, subject->build_id);
		buffer_u64(&job.input, subject->options->reach);
		add_addresses(subject, false, &job.input);
		add_addresses(subject, true, &job.input);
		return jobs_add(subject->jobs, &job);
	}
	if (!subject->trouble)
		subject->trouble = "its binary is not here" GIVE_IT;
	explain_missing_code(subject, subject->trouble);
	return subject_read_sources(subject, -1);
}
