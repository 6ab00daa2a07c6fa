#include "profile/graph.h"

#include "base/buffer.h"

struct edge_key {
	uint32_t caller, callee, line;
};

struct grapher {
	struct graph *graph;
	bool lines;
	uint32_t *nodes; /* two for each frame: its first entry, and all later ones */
	u32_vec visits;	 /* for each node, the last path that was in it, plus one */
	struct dict edges;
};

/* GRAPH_ROOT when memory runs out. */
static uint32_t node_for(struct grapher *grapher, uint32_t frame, bool again)
{
	struct graph *graph = grapher->graph;
	uint32_t *node = &grapher->nodes[2 * frame + again];

	if (!*node && vec_push(&grapher->visits, 0) &&
	    vec_push(&graph->nodes,
		     (struct graph_node){ .name = again ? "'2" : "",
					  .frame = view_frame(&graph->view, frame) }))
		*node = graph->nodes.len - 1;
	return *node;
}

static bool add_path(struct grapher *grapher, uint32_t id)
{
	struct graph *graph = grapher->graph;
	uint64_t count = dict_total(&graph->view.paths, id);
	struct edge_key edge = { .caller = GRAPH_ROOT };
	size_t depth;
	const struct view_step *path = view_path(&graph->view, id, &depth);

	for (size_t i = 0; i < depth; i++) {
		if (!i || path[i].frame != path[i - 1].frame) {
			edge.callee = node_for(grapher, path[i].frame, false);
			if (grapher->visits.at[edge.callee] == id + 1)
				edge.callee = node_for(grapher, path[i].frame, true);
			if (edge.callee == GRAPH_ROOT)
				return false;
			if (grapher->visits.at[edge.callee] != id + 1) {
				grapher->visits.at[edge.callee] = id + 1;
				graph->nodes.at[edge.callee].total += count;
				dict_tally(&grapher->edges, &edge, sizeof(edge), count);
			}
			edge.caller = edge.callee;
		}
		edge.line = grapher->lines ? path[i].line : 0;
	}
	edge.callee = GRAPH_ROOT;
	graph->nodes.at[edge.caller].self += count;
	dict_tally(&grapher->edges, &edge, sizeof(edge), count);
	return !grapher->edges.failed;
}

/* Functions before processes, then the heaviest: the first to ask for a name gets it as it is. */
static int compare_claims(const void *left, const void *right)
{
	const struct graph_node *a = *(struct graph_node *const *)left,
				*b = *(struct graph_node *const *)right;
	int order = COMPARE(a->frame->kind == FRAME_GROUP, b->frame->kind == FRAME_GROUP);

	if (!order)
		order = COMPARE(b->total, a->total);
	if (!order)
		order = strcmp(a->frame->object, b->frame->object);
	return order ? order : COMPARE(a->frame->first_line, b->frame->first_line);
}

/* Until now a node's name holds only its suffix. */
static bool name_node(struct graph *graph, struct graph_node *node, struct buffer *name)
{
	const struct view_frame *frame = node->frame;
	uint32_t known = dict_count(&graph->names), id = DICT_NONE;

	for (uint32_t attempt = 0; id != known; attempt++) {
		name->len = 0;
		buffer_printf(name, "%s%s", frame->name, node->name);
		if (attempt && *frame->file && frame->first_line)
			buffer_printf(name, " [%s, line %u", base_name(frame->file),
				      frame->first_line);
		else if (attempt)
			buffer_printf(name, " [%s",
				      frame->kind == FRAME_GROUP ? "group" :
				      *frame->object		 ? base_name(frame->object) :
								   "function");
		if (attempt > 1)
			buffer_printf(name, " #%u", known + attempt);
		if (attempt)
			buffer_byte(name, ']');
		id = dict_add(&graph->names, name->at, name->len);
		if (id == DICT_NONE || name->failed)
			return false;
	}
	node->name = dict_key(&graph->names, id);
	return true;
}

static bool name_nodes(struct graph *graph)
{
	autovec VEC(struct graph_node *) claims = { 0 };
	autovec struct buffer name = { 0 };

	vec_each(node, &graph->nodes)
		if (!vec_push(&claims, node))
			return false;
	vec_sort(&claims, compare_claims);
	vec_each(node, &claims)
		if (!name_node(graph, *node, &name))
			return false;
	return true;
}

static int compare_edges(const void *left, const void *right)
{
	const struct graph_edge *a = left, *b = right;

	if (a->caller != b->caller)
		return COMPARE(a->caller, b->caller);
	return a->callee != b->callee ? COMPARE(a->callee, b->callee) : COMPARE(a->line, b->line);
}

static bool connect(struct grapher *grapher)
{
	struct graph *graph = grapher->graph;

	if (!grapher->nodes || !vec_push(&grapher->visits, 0) ||
	    !vec_push(&graph->nodes, (struct graph_node){ "", &view_root, 0, graph->view.total }))
		return false;
	for (uint32_t id = 0; id < dict_count(&graph->view.paths); id++)
		if (dict_total(&graph->view.paths, id) && !add_path(grapher, id))
			return false;
	for (uint32_t id = 0; id < dict_count(&grapher->edges); id++) {
		const struct edge_key *key = dict_key(&grapher->edges, id);

		if (!vec_push(&graph->edges,
			      (struct graph_edge){ key->caller, key->callee, key->line,
						   dict_total(&grapher->edges, id) }))
			return false;
	}
	vec_sort(&graph->edges, compare_edges);
	return name_nodes(graph);
}

struct error *graph_build(struct graph *graph, const struct profile *profile,
			  const struct view_options *options, bool lines)
{
	struct grapher grapher = { .graph = graph, .lines = lines, .edges = DICT_OF(uint64_t) };
	bool done;

	*graph = (struct graph){ 0 };
	TRY(view_build(&graph->view, profile, options, VIEW_LINES));
	grapher.nodes =
		calloc(2 * (size_t)dict_count(&graph->view.frames) + 1, sizeof(*grapher.nodes));
	done = connect(&grapher);
	free(grapher.nodes);
	vec_free(&grapher.visits);
	dict_free(&grapher.edges);
	return done ? NULL : error_nomem();
}

void graph_free(struct graph *graph)
{
	view_free(&graph->view);
	dict_free(&graph->names);
	vec_free(&graph->nodes);
	vec_free(&graph->edges);
}
