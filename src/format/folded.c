/* Folded stacks: root;...;leaf COUNT */
#include <inttypes.h>

#include "base/buffer.h"
#include "format/format.h"

/* flamegraph.pl would take "worker 1 500" for a line of a differential graph. */
static void guard_leaf(struct buffer *line, size_t leaf)
{
	size_t at = line->len;

	while (at > leaf && strchr("0123456789.", line->at[at - 1]))
		at--;
	if (at == line->len || at == leaf || line->at[at - 1] != ' ')
		return;
	buffer_byte(line, '\0');
	if (!line->failed) {
		memmove(line->at + at + 1, line->at + at, line->len - 1 - at);
		line->at[at] = '#';
	}
}

static void spell(const struct view *view, uint32_t id, struct buffer *line)
{
	size_t depth, start = 0;
	const struct view_step *path = view_path(view, id, &depth);

	line->len = 0;
	for (size_t i = 0; i < depth && !line->failed; i++) {
		if (i)
			buffer_byte(line, ';');
		start = line->len;
		buffer_text(line, view_frame(view, path[i].frame)->name);
		for (char *at = line->at + start;
		     !line->failed && (at = memchr(at, ';', line->at + line->len - at));)
			*at = ':';
	}
	if (!line->failed)
		guard_leaf(line, start);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct error *folded_write(FILE *out, const struct profile *profile,
			   const struct write_options *options)
{
	scoped(table_free) struct table stacks = TABLE_OF(uint64_t);
	scoped(view_free) struct view view = { 0 };
	autovec struct buffer line = { 0 };
	autovec string_vec sorted = { 0 };

	TRY(view_build(&view, profile, &options->view, VIEW_NAMES));
	for (uint32_t id = 0; id < table_count(&view.paths); id++) {
		spell(&view, id, &line);
		table_tally(&stacks, line.at, line.len, table_total(&view.paths, id));
	}
	if (line.failed || stacks.failed || !vec_reserve(&sorted, table_count(&stacks)))
		return error_nomem();
	for (uint32_t id = 0; id < table_count(&stacks); id++)
		sorted.at[sorted.len++] = table_key(&stacks, id);
	vec_sort(&sorted, compare_lines);
	vec_each(stack, &sorted)
		fprintf(out, "%s %" PRIu64 "\n", *stack,
			*(const uint64_t *)table_get(&stacks, *stack, strlen(*stack)));
	return NULL;
}
