/* Callgrind's format, for KCachegrind, callgrind_annotate and gprof2dot. */
#include <inttypes.h>

#include "format/format.h"
#include "profile/graph.h"
#include "stacktally.h"

/* Each kind of name is numbered on its own. */
struct writer {
	FILE *out;
	struct dict *objects, *files, *functions;
};

static void put_name(struct writer *writer, const char *key, struct dict *names, const char *name)
{
	uint32_t known = dict_count(names), id;

	/* The readers would drop these, and could be left with nothing. */
	name += strspn(name, " ");
	if (!*name)
		name = "???";
	id = dict_add(names, name, strlen(name));
	fprintf(writer->out, "%s=(%u)%s%s\n", key, id + 1, id == known ? " " : "",
		id == known ? name : "");
}

static void put_node(struct writer *writer, const struct graph_node *node, bool called)
{
	put_name(writer, called ? "cob" : "ob", writer->objects, node->frame->object);
	put_name(writer, called ? "cfi" : "fl", writer->files, node->frame->file);
	put_name(writer, called ? "cfn" : "fn", writer->functions, node->name);
}

static void put_edges(struct writer *writer, const struct graph *graph)
{
	vec_each(edge, &graph->edges) {
		if (edge == graph->edges.at || edge[-1].caller != edge->caller) {
			fputc('\n', writer->out);
			put_node(writer, &graph->nodes.at[edge->caller], false);
			/* callgrind_annotate trips over a file with calls and no costs. */
			if (edge->callee != GRAPH_ROOT)
				fprintf(writer->out, "%u 0\n", edge->line);
		}
		/* Calls are not counted, so samples stand in for them; zero would mean own cost. */
		if (edge->callee != GRAPH_ROOT) {
			put_node(writer, &graph->nodes.at[edge->callee], true);
			fprintf(writer->out, "calls=%" PRIu64 " 0\n", edge->count);
		}
		fprintf(writer->out, "%u %" PRIu64 "\n", edge->line, edge->count);
	}
}

static const char *event_of(const struct profile *profile, bool weights)
{
	const struct unit *unit = unit_of_counts(profile);

	if (unit)
		return weights && unit->period > 1 ? "Nanoseconds" : unit->counted;
	return profile_unit_is(profile, "microseconds") ? "Microseconds" :
	       weights					? "Weight" :
							  "Samples";
}

struct error *callgrind_write(FILE *out, const struct profile *profile,
			      const struct write_options *options)
{
	scoped(graph_free) struct graph graph = { 0 };
	scoped(dict_free) struct dict objects = { 0 }, files = { 0 }, functions = { 0 };
	struct writer writer = { out, &objects, &files, &functions };

	TRY(graph_build(&graph, profile, &options->view, true));
	fprintf(out,
		"# callgrind format\nversion: 1\ncreator: stacktally " STACKTALLY_VERSION "\n"
		"cmd: stacktally\npositions: line\nevents: %s\nsummary: %" PRIu64 "\n",
		event_of(profile, options->view.weights), graph.view.total);
	put_edges(&writer, &graph);
	fprintf(out, "\ntotals: %" PRIu64 "\n", graph.view.total);
	return objects.failed || files.failed || functions.failed ? error_nomem() : NULL;
}
