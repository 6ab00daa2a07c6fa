/* A call graph for Graphviz. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/format.h"
#include "profile/graph.h"

#define LABEL_WIDTH 48
#define LABEL_LINES 4

static void put_label(FILE *out, const char *name)
{
	for (int line = 0; *name && line < LABEL_LINES; line++) {
		for (const char *end = name + text_fit(name, LABEL_WIDTH); name < end; name++) {
			if (*name == '"' || *name == '\\')
				fputc('\\', out);
			if (*name == '&')
				fputs("&amp;", out);
			else
				fputc(*name, out);
		}
		fputs(*name && line + 1 == LABEL_LINES ? "...\\n" : "\\n", out);
	}
}

/* From pale yellow to red, as hue, saturation and value; black text stays legible on all. */
static void put_heat(FILE *out, const char *attribute, double share, double strength, double value)
{
	fprintf(out, ", %s=\"%.3f %.3f %.2f\"", attribute, 0.15 * (1 - sqrt(share)),
		strength * sqrt(share), value);
}

static void put_node(FILE *out, const struct graph *graph, const struct graph_node *node)
{
	double total = (double)node->total / (double)graph->view.total;
	double self = (double)node->self / (double)graph->view.total;

	fprintf(out, "\tn%td [label=\"", node - graph->nodes.at);
	put_label(out, node->name);
	fprintf(out, "total %.2f%%\\nself %.2f%%\", fontsize=%.0f", 100 * total, 100 * self,
		11 + 17 * sqrt(self));
	put_heat(out, "fillcolor", total, 0.65, 1);
	fprintf(out, "%s];\n",
		node->frame->kind == FRAME_GROUP   ? ", shape=ellipse" :
		node->frame->kind == FRAME_INLINED ? ", style=\"filled,dashed\"" :
						     "");
}

static bool is_shown(const struct graph *graph, uint32_t node, double threshold)
{
	return node != GRAPH_ROOT &&
	       (double)graph->nodes.at[node].total >= threshold * (double)graph->view.total;
}

struct error *dot_write(FILE *out, const struct profile *profile,
			const struct write_options *options)
{
	scoped(graph_free) struct graph graph = { 0 };
	const struct unit *unit = unit_of_counts(profile);
	const struct view_options viewed =
		unit ? view_exactly(profile, options->view) : options->view;
	char total[SPELT_SIZE];
	size_t shown = 0;

	TRY(graph_build(&graph, profile, &viewed, false));
	fputs("digraph profile {\n\tgraph [fontname=\"sans-serif\", labelloc=t, ranksep=0.3];\n"
	      "\tnode [fontname=\"sans-serif\", shape=box, style=filled];\n"
	      "\tedge [fontname=\"sans-serif\", fontsize=10];\n",
	      out);
	for (uint32_t id = 0; id < graph.nodes.len; id++) {
		if (is_shown(&graph, id, options->node_threshold)) {
			put_node(out, &graph, &graph.nodes.at[id]);
			shown++;
		}
	}
	vec_each(edge, &graph.edges) {
		double share = (double)edge->count / (double)graph.view.total;

		if (share < options->edge_threshold ||
		    !is_shown(&graph, edge->caller, options->node_threshold) ||
		    !is_shown(&graph, edge->callee, options->node_threshold))
			continue;
		fprintf(out, "\tn%u -> n%u [label=\" %.2f%%\", penwidth=%.2f, weight=%.0f",
			edge->caller, edge->callee, 100 * share, 0.7 + 4.3 * share, 1 + 99 * share);
		put_heat(out, "color", share, 1, 0.7);
		fputs("];\n", out);
	}
	fprintf(out,
		"\tlabel=\"Total %s. Shown: the %zu of %zu nodes with %g%% or more, and "
		"edges with %g%% or more.\";\n}\n",
		unit_spell(unit, graph.view.total, total), shown, graph.nodes.len - 1,
		100 * options->node_threshold, 100 * options->edge_threshold);
	return NULL;
}
