/*
 * A binary's source files. A path counts only if the binary's own DWARF has it: one that only the
 * profile has could be anything, and is looked for in the user's folders alone.
 */
#include "annotate/subject.h"

#define SOURCE_TIME_LIMIT (10 * SECOND)
#define MAX_LINES 4000000 /* no further file is taken once there are this many */
#define NAME_IT "; name a folder that has it with --source-dir"

static const char *const troubles[SOURCE_STATUSES] = {
	[SOURCE_MISSING] = "the file is not here" NAME_IT,
	[SOURCE_FORBIDDEN] = "the binary's owner may not read the file; give --source-dir a copy "
			     "that everyone can read",
	[SOURCE_PRIVATE] = "the file is not readable by all" NAME_IT,
	[SOURCE_NEWER] = "the file has changed since the binary was built; name a folder that has "
			 "the right version with --source-dir",
	[SOURCE_NOT_TEXT] = "the file is empty, or is not text" NAME_IT,
	[SOURCE_TOO_LARGE] = "the file is past the limit of 16 MiB, or of 256 MiB for one binary",
};

static const char *trouble_of(const struct subject *subject, uint64_t status, uint64_t flags)
{
	if (status == SOURCE_MISSING && !(flags & SOURCE_OF_BINARY))
		return subject->found ?
			       "the binary's debug data does not name the file" NAME_IT :
		       subject->options->source_dirs->len ?
			       "no --source-dir has the file" NAME_IT :
			       "a path that only the profile gives, such as a script's, is "
			       "not opened" NAME_IT;
	return troubles[status < SOURCE_STATUSES ? status : SOURCE_MISSING];
}

static void drop_namesakes(const struct subject *subject)
{
	struct listing *listing = subject->listing;

	vec_each(frame, &subject->frames) {
		for (struct file_run run = { 0 }; listing_next_file(listing, *frame, &run);) {
			struct listed_file *file =
				listing_add_file(listing, subject->object, run.path);

			if (!file || file->trouble)
				continue;
			if ((*vec_last(&run.places))->line > file->count)
				file->trouble = "the file of that name lacks lines that were "
						"sampled" NAME_IT;
			else if (!file->is_checked && !subject_is_like(subject, run.path, file))
				file->trouble =
					"the file of that name in --source-dir seems to be "
					"another, or another version; give a folder that has it "
					"under its whole path";
			file->is_checked = true;
			if (file->trouble)
				file->count = 0;
		}
	}
}

static struct error *on_sources(const struct job *job, struct job_result *result)
{
	const struct subject *subject = job->context;
	struct listing *listing = subject->listing;
	struct cursor asked = buffer_cursor(&job->input), *output = &result->output;

	cursor_block(&asked);
	while (cursor_left(&asked)) {
		uint64_t flags = cursor_u64(&asked), status = cursor_u64(output);
		const char *found = cursor_string(output);
		struct cursor text = cursor_block(output);
		struct listed_file *file;

		cursor_u64(&asked);
		file = listing_add_file(listing, subject->object, cursor_string(&asked));
		if (!file || output->overrun)
			break;
		file->trouble = trouble_of(subject, status, flags);
		if (!file->trouble && listing->lines.len >= MAX_LINES)
			file->trouble = "the listing is past its limit of 4 million lines; narrow "
					"it with --focus";
		file->found = listing_keep(listing, found);
		if (!file->trouble)
			listing_set_text(listing, file, text);
	}
	drop_namesakes(subject);
	return NULL;
}

/* As Python's <frozen os> and <string>, and Node's node:fs. */
static bool is_no_file(const char *path)
{
	return (*path == '<' && ends_with(path, ">")) || starts_with(path, "node:");
}

static void ask_for(struct subject *subject, const char *path, struct buffer *input)
{
	bool vouched = dict_find(&subject->files, path, strlen(path)) != DICT_NONE;
	struct listed_file *file = listing_add_file(subject->listing, subject->object, path);

	if (!file || file->trouble)
		return;
	file->found = "";
	if (is_no_file(path)) {
		file->trouble =
			"the code is built into its runtime or was made from a string, so it "
			"has no file";
		return;
	}
	if (!vouched && !subject->options->source_dirs->len) {
		file->trouble = trouble_of(subject, SOURCE_MISSING, 0);
		return;
	}
	file->trouble = "the file could not be read in time, or as the binary's owner" NAME_IT;
	buffer_u64(input, vouched ? SOURCE_OF_BINARY : 0);
	buffer_u64(input, subject->built);
	buffer_cstring(input, path);
}

struct error *subject_read_sources(struct subject *subject, int root)
{
	struct job job = { .request = { .kind = JOB_SOURCE,
					.owner = subject->found ? subject->owner : NO_OWNER,
					.time_limit = SOURCE_TIME_LIMIT },
			   .binary = -1,
			   .root = root,
			   .done = on_sources,
			   .context = subject };
	autovec struct buffer folders = { 0 };
	size_t bare;

	vec_each(folder, subject->options->source_dirs)
		buffer_cstring(&folders, *folder);
	buffer_block(&job.input, folders.at, folders.len);
	job.input.failed |= folders.failed;
	bare = job.input.len;
	vec_each(frame, &subject->frames)
		for (struct file_run run = { 0 };
		     listing_next_file(subject->listing, *frame, &run);)
			ask_for(subject, run.path, &job.input);
	if (job.input.len > bare || job.input.failed)
		return jobs_add(subject->jobs, &job);
	vec_free(&job.input);
	close_fd(&job.root);
	return NULL;
}
