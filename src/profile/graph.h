/*
 * A view as a call graph, in the form that makes its consumers' inclusive costs exact: one root,
 * unique names, and no node twice in a sample. Direct recursion is folded into one call; a
 * function that is entered again further down becomes NAME'2 there, as Valgrind has it.
 */
#pragma once

#include "profile/view.h"

#define GRAPH_ROOT 0

struct graph_node {
	const char *name;
	const struct view_frame *frame;
	uint64_t self, total;
};

/* A @callee of GRAPH_ROOT stands for the caller's own cost at @line. */
struct graph_edge {
	uint32_t caller, callee, line;
	uint64_t count;
};

struct graph {
	struct view view;
	struct dict names;
	VEC(struct graph_node) nodes;
	VEC(struct graph_edge) edges; /* sorted by caller, callee and line */
};

/* Without @lines there is one edge for each pair of nodes. Call graph_free() in any case. */
struct error *graph_build(struct graph *graph, const struct profile *profile,
			  const struct view_options *options, bool lines);
void graph_free(struct graph *graph);
