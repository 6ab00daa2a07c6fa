/* Whether a file from a --source-dir is the one that was sampled, or only has its name. */
#include <ctype.h>

#include "annotate/subject.h"
#include "base/name.h"
#include "base/text.h"
#include "profile/title.h"

/* A function's first line may be that of a decorator, or of its first statement. */
#define NEAR 8
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool has_any(const char *text, const char *const *parts)
{
	while (*parts && !strstr(text, *parts))
		parts++;
	return *parts;
}

/* Not one that a compiler has made up, as for a closure or a module's body. */
static bool is_written_name(const char *name)
{
	static const char *const marks[] = { "{",	 "operator", ".func",
					     "$",	 ".<",	     " in ",
					     "__ANON__", "_GLOBAL_", "__static_init",
					     NULL };

	return (isalpha((unsigned char)*name) || *name == '_') && !has_any(name, marks);
}

static bool has_word(const char *line, const char *word, size_t length)
{
	for (const char *at = line; (at = memmem(at, strlen(at), word, length)); at++)
		if ((at == line || !isalnum((unsigned char)at[-1])) &&
		    !isalnum((unsigned char)at[length]))
			return true;
	return false;
}

static bool declares(const struct listing *listing, const struct listed_file *file,
		     const char *name, uint64_t line)
{
	uint64_t from = line - MIN(line, NEAR), to = MIN(line + NEAR, file->count);

	while (*(name += strcspn(name, LETTERS))) {
		size_t length = strspn(name, LETTERS DIGITS "_");

		for (uint64_t i = from; i < to; i++)
			if (has_word(listing->lines.at[file->first + i], name, length))
				return true;
		name += length;
	}
	return false;
}

static bool is_installed(const char *path)
{
	static const char *const folders[] = { "/usr/lib",	 "/usr/local/lib", "/usr/include/",
					       "/usr/share/",	 "/lib/python",	   "-packages/",
					       "/node_modules/", "/sysdeps/",	   NULL };

	return has_any(path, folders);
}

/* The base name proves nothing for a library's file, nor if two of the user's files have it. */
static bool needs_folder(const struct view *view, const char *path)
{
	for (uint32_t id = 0; id < dict_count(&view->frames); id++) {
		const char *other = view_frame(view, id)->file;

		if (!strcmp(base_name(other), base_name(path)) && !is_installed(other) &&
		    strcmp(path_tail(other, 2), path_tail(path, 2)) != 0)
			return true;
	}
	return is_installed(path);
}

bool subject_is_like(const struct subject *subject, const char *path,
		     const struct listed_file *file)
{
	struct listing *listing = subject->listing;
	autovec struct buffer name = { 0 };
	bool refuted = false;

	if (ends_with(file->found, path))
		return true;
	if (!ends_with(file->found, path_tail(path, 2)) && needs_folder(&listing->view, path))
		return false;
	for (uint32_t id = 0; id < dict_count(&listing->view.frames); id++) {
		const struct view_frame *frame = view_frame(&listing->view, id);

		if (frame->file != path || !frame->first_line ||
		    listing->functions[id].object != subject->object ||
		    !is_written_name(name_fold(&name, frame->name)))
			continue;
		if (declares(listing, file, buffer_string(&name), frame->first_line))
			return true;
		refuted = true;
	}
	listing->failed |= name.failed;
	return !refuted;
}
