#include <sys/utsname.h>

#include "annotate/subject.h"
#include "base/text.h"

#define TIME_LIMIT (120 * SECOND)

struct annotator {
	struct jobs jobs;
	struct subject *subjects; /* for each object */
	size_t count;
};

static void annotator_free(struct annotator *annotator)
{
	jobs_free(&annotator->jobs);
	for (size_t i = 0; annotator->subjects && i < annotator->count; i++) {
		vec_free(&annotator->subjects[i].frames);
		dict_free(&annotator->subjects[i].files);
	}
	free(annotator->subjects);
}

static void note_process(struct subject *subject, uint32_t pid)
{
	for (size_t i = 0; i < COUNT_OF(subject->pids) && subject->pids[i] != pid; i++) {
		if (!subject->pids[i]) {
			subject->pids[i] = pid;
			return;
		}
	}
}

/* A container's binaries are under the roots of its processes, for as long as those live. */
static void note_processes(struct annotator *annotator, const struct profile *profile)
{
	struct utsname ours = { 0 };
	bool named = !uname(&ours);

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const struct profile_sample *sample = profile_sample(profile, id);
		const char *host = profile_label(profile, sample->labels, "host");
		const char *text = profile_label(profile, sample->labels, "pid");
		bool foreign = !named || !host || strcmp(host, ours.nodename) != 0;
		size_t depth;
		const uint32_t *stack = profile_stack(profile, sample->stack, &depth);
		uint64_t pid;

		if (foreign || !text || !parse_number(text, INT32_MAX, &pid))
			pid = 0;
		while (depth--) {
			uint32_t object = profile_location(profile, stack[depth], NULL)->object;

			annotator->subjects[object].foreign_host |= foreign;
			note_process(&annotator->subjects[object], pid);
		}
	}
}

static bool gather_frames(struct annotator *annotator, struct listing *listing, bool *any)
{
	for (uint32_t id = 0; id < dict_count(&listing->view.frames); id++) {
		struct listed_function *function = &listing->functions[id];
		bool code = function->wants_code && function->has_code;

		if (!code && !(function->wants_source && function->has_lines))
			continue;
		if (code)
			function->no_code = "its binary was not read in time; narrow the profile "
					    "with --focus or --where";
		if (!vec_push(&annotator->subjects[function->object].frames, id))
			return false;
		*any = true;
	}
	return true;
}

struct error *annotate(struct listing *listing, const struct annotate_options *options)
{
	const struct profile *profile = listing->profile;
	scoped(annotator_free) struct annotator annotator = {
		.subjects = calloc(dict_count(&profile->objects) + 1, sizeof(struct subject)),
		.count = dict_count(&profile->objects)
	};
	bool any = false;

	if (!annotator.subjects || !gather_frames(&annotator, listing, &any))
		return error_nomem();
	if (!any)
		return NULL;
	note_processes(&annotator, profile);
	TRY(jobs_init(&annotator.jobs, options->naming));
	for (uint32_t id = 0; id < annotator.count; id++) {
		struct subject *subject = &annotator.subjects[id];

		subject->listing = listing;
		subject->options = options;
		subject->jobs = &annotator.jobs;
		subject->object = id;
		subject->path = profile_object_path(profile, id);
		subject->build_id = profile_build_id(profile, id);
		if (subject->frames.len)
			TRY(subject_find(subject));
	}
	TRY(jobs_finish(&annotator.jobs, now_ns() + TIME_LIMIT));
	return listing->failed ? error_nomem() : NULL;
}
