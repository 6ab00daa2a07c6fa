/* A view's paths in the order of their names, in time that grows only as the paths do. */
#pragma once

#include "profile/view.h"

struct ordered_path {
	uint64_t key; /* scratch */
	const struct view_step *steps;
	uint32_t depth, id;
};

/* How each frame is spelt within a path, and at its end. Both have an entry for each frame. */
struct spellings {
	string_vec inner, last;
};

typedef VEC(struct ordered_path) path_vec;

/*
 * Paths are compared spelling by spelling. One that another begins with comes first. If @inner and
 * @last are one array, frames that are spelt alike stay apart, as the branches of a tree must.
 */
struct error *view_order(const struct view *view, const struct spellings *spellings,
			 path_vec *paths);
