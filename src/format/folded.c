/* Writes folded stacks: root;...;leaf COUNT, or with two counts for a diff. */
#include <inttypes.h>

#include "format/format.h"
#include "profile/order.h"

struct folder {
	struct dict texts;
	struct spellings spellings;
	path_vec paths;
	struct buffer line;
};

static void folder_free(struct folder *folder)
{
	dict_free(&folder->texts);
	vec_free(&folder->spellings.inner);
	vec_free(&folder->spellings.last);
	vec_free(&folder->paths);
	vec_free(&folder->line);
}

/* flamegraph.pl would take "worker 1 500" for a line of a differential graph. */
static const char *number_at_end(const char *name)
{
	const char *space = strrchr(name, ' ');

	return space && space[1] && !space[1 + strspn(space + 1, "0123456789.")] ? space + 1 : NULL;
}

/* Readers take # for a comment, and trim blanks. */
static bool spell(struct folder *folder, const char *name, bool last, string_vec *spellings)
{
	const char *number = last ? number_at_end(name) : NULL;
	struct buffer *text = &folder->line;
	uint32_t id;

	text->len = 0;
	for (const char *at = name; *at; at++) {
		if (at == number)
			buffer_byte(text, '#');
		if ((at == name && *at == '#') || (*at == ' ' && (at == name || !at[1])))
			buffer_printf(text, "\\x%02x", *at);
		else
			buffer_byte(text, (char)(*at == ';' ? ':' : *at));
	}
	if (!last)
		buffer_byte(text, ';');
	id = dict_add(&folder->texts, text->at, text->len);
	return id != DICT_NONE && !text->failed &&
	       vec_push(spellings, dict_key(&folder->texts, id));
}

static struct error *arrange(struct folder *folder, const struct view *view)
{
	for (uint32_t id = 0; id < dict_count(&view->frames); id++)
		if (!spell(folder, view_frame(view, id)->name, false, &folder->spellings.inner) ||
		    !spell(folder, view_frame(view, id)->name, true, &folder->spellings.last))
			return error_nomem();
	return view_order(view, &folder->spellings, &folder->paths);
}

static const char *spelling_of(const struct folder *folder, const struct ordered_path *path,
			       size_t step)
{
	return (step + 1 == path->depth ? folder->spellings.last : folder->spellings.inner)
		.at[path->steps[step].frame];
}

/* Different names may be spelt alike, and then their paths are neighbours. */
static bool next_is_the_same(const struct folder *folder, const struct ordered_path *path)
{
	if (path == vec_last(&folder->paths) || path[1].depth != path->depth)
		return false;
	for (size_t i = path->depth; i--;)
		if (spelling_of(folder, path, i) != spelling_of(folder, path + 1, i))
			return false;
	return true;
}

static void put_stack(FILE *out, struct folder *folder, const struct ordered_path *path)
{
	folder->line.len = 0;
	for (size_t i = 0; i < path->depth; i++)
		buffer_text(&folder->line, spelling_of(folder, path, i));
	fwrite(folder->line.at, 1, folder->line.len, out);
}

struct error *folded_write(FILE *out, const struct profile *profile,
			   const struct write_options *options)
{
	scoped(folder_free) struct folder folder = { 0 };
	scoped(view_free) struct view view = { 0 };
	uint64_t count = 0;

	TRY(view_build(&view, profile, &options->view, VIEW_NAMES));
	TRY(arrange(&folder, &view));
	vec_each(path, &folder.paths) {
		count += dict_total(&view.paths, path->id);
		if (!count || next_is_the_same(&folder, path))
			continue;
		put_stack(out, &folder, path);
		fprintf(out, " %" PRIu64 "\n", count);
		count = 0;
	}
	return folder.line.failed ? error_nomem() : NULL;
}

struct error *folded_write_diff(FILE *out, const struct diff *diff,
				const struct write_options *options)
{
	scoped(folder_free) struct folder folder = { 0 };
	uint64_t weights[2] = { 0 };

	(void)options;
	TRY(arrange(&folder, &diff->view));
	vec_each(path, &folder.paths) {
		weights[BEFORE] += diff->weights[path->id][BEFORE];
		weights[AFTER] += diff->weights[path->id][AFTER];
		if (next_is_the_same(&folder, path))
			continue;
		put_stack(out, &folder, path);
		/* 0 means absent, so nothing is rounded to it. */
		for (int i = BEFORE; i <= AFTER; i++) {
			long double count = (long double)weights[i] / diff->sides[i].period *
					    (i == BEFORE ? diff->before_factor : 1);

			fprintf(out, " %.0Lf", weights[i] ? MAX(count, 1) : 0);
			weights[i] = 0;
		}
		fputc('\n', out);
	}
	return folder.line.failed ? error_nomem() : NULL;
}
