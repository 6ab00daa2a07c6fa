/* gprof's flat profile and call graph. Samples stand in for calls: readers weigh edges by them. */
#include <inttypes.h>

#include "format/format.h"
#include "profile/graph.h"

#define RULE "-----------------------------------------------\n"

struct writer {
	FILE *out;
	struct graph graph;
	const struct unit *unit; /* or NULL */
	double seconds;		 /* of one sample; 1 if that is unknown */
	ranking by_self, by_total, callers, callees;
	uint32_t *indices; /* each node's place in the call graph, from 1 */
};

static void writer_free(struct writer *writer)
{
	graph_free(&writer->graph);
	vec_free(&writer->by_self);
	vec_free(&writer->by_total);
	vec_free(&writer->callers);
	vec_free(&writer->callees);
	free(writer->indices);
}

/* Each key becomes its entry's index. The sort is stable, so the heaviest stay first within one. */
static void sort_edges(const struct writer *writer, ranking *edges, bool by_callee)
{
	vec_sort_by_key(edges);
	vec_each(item, edges) {
		const struct graph_edge *edge = &writer->graph.edges.at[item->id];

		item->key = writer->indices[by_callee ? edge->callee : edge->caller];
	}
	vec_sort_by_key(edges);
}

static bool arrange(struct writer *writer)
{
	const struct graph *graph = &writer->graph;

	writer->indices = calloc(graph->nodes.len, sizeof(*writer->indices));
	if (!writer->indices)
		return false;
	for (uint32_t id = 0; id < graph->nodes.len; id++)
		if (!vec_push(&writer->by_self, (struct ranked){ ~graph->nodes.at[id].self, id }) ||
		    !vec_push(&writer->by_total, (struct ranked){ ~graph->nodes.at[id].total, id }))
			return false;
	vec_sort_by_key(&writer->by_self);
	vec_sort_by_key(&writer->by_total);
	for (uint32_t i = 0; i < writer->by_total.len; i++)
		writer->indices[writer->by_total.at[i].id] = i + 1;
	for (uint32_t id = 0; id < graph->edges.len; id++) {
		const struct ranked item = { ~graph->edges.at[id].count, id };

		if (graph->edges.at[id].callee != GRAPH_ROOT &&
		    (!vec_push(&writer->callers, item) || !vec_push(&writer->callees, item)))
			return false;
	}
	sort_edges(writer, &writer->callers, true);
	sort_edges(writer, &writer->callees, false);
	return true;
}

/* Readers find a name by its first character that is not blank, and take <cycle N> for gprof's. */
static void put_name(const struct writer *writer, uint32_t id)
{
	const char *name = writer->graph.nodes.at[id].name;
	bool quoted = *name == ' ' || strstr(name, "<cycle ");

	fprintf(writer->out, quoted ? "'%s'" : "%s", name);
}

static void put_heading(const struct writer *writer)
{
	const struct unit *unit = writer->unit;
	const char *times = unit && writer->seconds == 1 ? unit->noun : "seconds";

	fputs("Flat profile:\n\n", writer->out);
	if (!unit)
		fprintf(writer->out, "Each sample counts as %g seconds%s.\n", writer->seconds,
			writer->seconds == 1 ? ": the times below are really counts" : "");
	else if (writer->seconds == 1)
		fprintf(writer->out, "The times and calls below are really %s.\n", unit->noun);
	else
		fprintf(writer->out, "Each count or call below is %g seconds.\n", writer->seconds);
	fprintf(writer->out, "  %%     cumulative         self\n time %12s %12s %10s  name\n",
		times, times, unit ? "count" : "samples");
}

static void put_flat(const struct writer *writer)
{
	uint64_t sum = 0;

	put_heading(writer);
	vec_each(item, &writer->by_self) {
		uint64_t self = writer->graph.nodes.at[item->id].self;

		if (!self)
			break;
		sum += self;
		fprintf(writer->out, "%6.2f %11.6f %12.6f %10" PRIu64 "  ",
			percent_of(self, writer->graph.view.total), (double)sum * writer->seconds,
			(double)self * writer->seconds, self);
		put_name(writer, item->id);
		fputc('\n', writer->out);
	}
}

/* As in gprof, the edge's time is split into self and children in the callee's own proportion. */
static void put_edges(const struct writer *writer, const ranking *edges, size_t *next,
		      uint32_t index, bool callers)
{
	for (; *next < edges->len && edges->at[*next].key == index; ++*next) {
		const struct graph_edge *edge = &writer->graph.edges.at[edges->at[*next].id];
		const struct graph_node *callee = &writer->graph.nodes.at[edge->callee];
		uint32_t other = callers ? edge->caller : edge->callee;
		double time = (double)edge->count * writer->seconds / (double)callee->total;

		fprintf(writer->out, "%14s %12.6f %12.6f %8" PRIu64 "/%-8" PRIu64 "     ", "",
			time * (double)callee->self, time * (double)(callee->total - callee->self),
			edge->count, callee->total);
		put_name(writer, other);
		fprintf(writer->out, " [%u]\n", writer->indices[other]);
	}
}

static void put_graph(const struct writer *writer)
{
	size_t caller = 0, callee = 0;

	fputs("\n\t\t\tCall graph\n\nindex   % time         self     children   called          "
	      "name\n",
	      writer->out);
	vec_each(item, &writer->by_total) {
		const struct graph_node *node = &writer->graph.nodes.at[item->id];
		uint32_t index = writer->indices[item->id];
		char label[16], called[24] = "";

		if (item->id == GRAPH_ROOT)
			fprintf(writer->out, "%63s<spontaneous>\n", "");
		else
			snprintf(called, sizeof(called), "%" PRIu64, node->total);
		put_edges(writer, &writer->callers, &caller, index, true);
		snprintf(label, sizeof(label), "[%u]", index);
		fprintf(writer->out, "%-7s %6.1f %12.6f %12.6f %8s          ", label,
			percent_of(node->total, writer->graph.view.total),
			(double)node->self * writer->seconds,
			(double)(node->total - node->self) * writer->seconds, called);
		put_name(writer, item->id);
		fprintf(writer->out, " %s\n", label);
		put_edges(writer, &writer->callees, &callee, index, false);
		fputs(RULE, writer->out);
	}
	fputs("\f\n", writer->out);
}

struct error *gprof_write(FILE *out, const struct profile *profile,
			  const struct write_options *options)
{
	scoped(writer_free) struct writer writer = { .out = out,
						     .unit = unit_of_counts(profile),
						     .seconds = 1 };

	TRY(graph_build(&writer.graph, profile, &options->view, false));
	/* Six decimals would round a finer period away. */
	if (profile_unit_is(profile, "nanoseconds") &&
	    (writer.unit ? !options->view.weights : profile->period >= 10000))
		writer.seconds = (double)writer.graph.view.period / SECOND;
	if (profile_unit_is(profile, "microseconds"))
		writer.seconds = (double)writer.graph.view.period / 1e6;
	if (!arrange(&writer))
		return error_nomem();
	put_flat(&writer);
	put_graph(&writer);
	return NULL;
}
