/* A call tree as text, the heaviest branch first. */
#include "format/format.h"
#include "profile/title.h"

#define FIGURES_WIDTH 17
#define LEAST_NAME 24

/* Node 0 is the root. */
struct node {
	uint64_t self, total;
	uint32_t frame, first_child, next, children;
};

struct writer {
	FILE *out;
	struct view view;
	struct dict nodes; /* a parent and a frame, to struct node */
	size_t columns;	   /* or 0 */
	struct buffer name;
};

/* A node whose children are being written. */
struct level {
	uint32_t next;
	size_t margin; /* the length of what stands before their lines */
	bool branches;
};

static void writer_free(struct writer *writer)
{
	view_free(&writer->view);
	dict_free(&writer->nodes);
	vec_free(&writer->name);
}

static struct node *node_at(const struct writer *writer, uint32_t id)
{
	return dict_value(&writer->nodes, id);
}

static bool add_path(struct writer *writer, uint32_t id)
{
	uint64_t count = dict_total(&writer->view.paths, id);
	size_t depth;
	const struct view_step *path = view_path(&writer->view, id, &depth);
	uint32_t at = 0;

	for (size_t i = 0; i < depth; i++) {
		at = dict_add(&writer->nodes, (uint32_t[]){ at, path[i].frame }, 2 * sizeof(at));
		if (at == DICT_NONE)
			return false;
		node_at(writer, at)->frame = path[i].frame;
		node_at(writer, at)->total += count;
	}
	node_at(writer, at)->self += count;
	return true;
}

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct writer *writer = context;
	uint32_t id_a = *(const uint32_t *)left, id_b = *(const uint32_t *)right;
	const struct node *a = node_at(writer, id_a), *b = node_at(writer, id_b);
	int order = COMPARE(b->total, a->total);

	/* A parent has a lower id than its children, and so is never cut off before them. */
	return order ? order : COMPARE(id_a, id_b);
}

/* Links the nodes that are shown, and counts the others. */
static bool link_nodes(struct writer *writer, const struct write_options *options, size_t *hidden)
{
	autovec u32_vec shown = { 0 };

	for (uint32_t id = 1; id < dict_count(&writer->nodes); id++) {
		double total = (double)node_at(writer, id)->total;

		*hidden += total > 0;
		if (total > 0 && total >= options->node_threshold * (double)writer->view.total &&
		    !vec_push(&shown, id))
			return false;
	}
	if (shown.len > 1)
		qsort_r(shown.at, shown.len, sizeof(*shown.at), compare_nodes, writer);
	if (options->rows)
		shown.len = MIN(shown.len, options->rows);
	*hidden -= shown.len;
	while (shown.len) {
		uint32_t id = shown.at[--shown.len];
		struct node *parent =
			node_at(writer, *(const uint32_t *)dict_key(&writer->nodes, id));

		node_at(writer, id)->next = parent->first_child;
		parent->first_child = id;
		parent->children++;
	}
	return true;
}

/* A deep margin loses its left end, so that the name keeps some room. */
static void put_node(struct writer *writer, const struct node *node, const char *margin)
{
	const struct view_frame *frame = view_frame(&writer->view, node->frame);
	size_t room = writer->columns ?
			      MAX(writer->columns, FIGURES_WIDTH + LEAST_NAME) - FIGURES_WIDTH :
			      SIZE_MAX;
	size_t indent = MIN(strlen(margin), room - LEAST_NAME);

	fprintf(writer->out, "%6.1f%% ", percent_of(node->total, writer->view.total));
	if (node->self)
		fprintf(writer->out, "%6.1f%%  ", percent_of(node->self, writer->view.total));
	else
		fprintf(writer->out, "%9s", "");
	writer->name.len = 0;
	title_add(&writer->name, frame, room - indent);
	fprintf(writer->out, "%s%s\n", margin + strlen(margin) - indent,
		buffer_string(&writer->name));
}

/* An only child stands right below its parent, so that long chains of calls need no width. */
static bool put_nodes(struct writer *writer)
{
	autovec VEC(struct level) levels = { 0 };
	autovec struct buffer margin = { 0 };

	if (!vec_push(&levels, (struct level){ node_at(writer, 0)->first_child, 0,
					       node_at(writer, 0)->children > 1 }))
		return false;
	while (levels.len) {
		struct level *level = vec_last(&levels);
		const struct node *node = node_at(writer, level->next);

		if (!level->next) {
			levels.len--;
			continue;
		}
		level->next = node->next;
		margin.len = level->margin;
		buffer_text(&margin, !level->branches ? "" : node->next ? "|- " : "`- ");
		put_node(writer, node, buffer_string(&margin));
		margin.len = level->margin;
		buffer_text(&margin, !level->branches ? "" : node->next ? "|  " : "   ");
		if (margin.failed ||
		    !vec_push(&levels,
			      (struct level){ node->first_child, margin.len, node->children > 1 }))
			return false;
	}
	return !writer->name.failed;
}

struct error *tree_write(FILE *out, const struct profile *profile,
			 const struct write_options *options)
{
	scoped(writer_free) struct writer writer = { out, .nodes = DICT_OF(struct node),
						     .columns = options->columns };
	const struct view_options exact = view_exactly(profile, options->view);
	size_t hidden = 0;
	bool room;

	TRY(view_build(&writer.view, profile, &exact, VIEW_FUNCTIONS));
	room = dict_put(&writer.nodes, "", 0);
	for (uint32_t id = 0; room && id < dict_count(&writer.view.paths); id++)
		room = add_path(&writer, id);
	if (!room || !link_nodes(&writer, options, &hidden))
		return error_nomem();
	fputs("  total    self  calls\n", out);
	if (!put_nodes(&writer))
		return error_nomem();
	if (hidden)
		fprintf(out, "%zu lighter call%s left out; see %s\n", hidden,
			hidden == 1 ? " is" : "s are",
			options->rows ? "--top" : "--node-threshold");
	return NULL;
}
