#include "profile/order.h"

/* Paths that are equal up to @depth. */
struct run {
	size_t first, count, depth;
};

struct spelling {
	const char *text;
	uint32_t *rank;
	size_t tie;
};

static int compare_spellings(const void *left, const void *right)
{
	const struct spelling *a = left, *b = right;
	int order = strcmp(a->text, b->text);

	return order ? order : COMPARE(a->tie, b->tie);
}

/* Two ranks for each frame, inner and last, from 1 up. Gives the highest, or 0 without memory. */
static uint32_t rank_spellings(const struct spellings *spellings, uint32_t *ranks)
{
	autovec VEC(struct spelling) all = { 0 };
	size_t apart = spellings->inner.at == spellings->last.at;
	uint32_t rank = 1;

	for (size_t i = 0; i < spellings->inner.len; i++)
		if (!vec_push(&all, (struct spelling){ spellings->inner.at[i], &ranks[2 * i],
						       apart * i }) ||
		    !vec_push(&all, (struct spelling){ spellings->last.at[i], &ranks[2 * i + 1],
						       apart * i }))
			return 0;
	vec_sort(&all, compare_spellings);
	vec_each(spelling, &all) {
		rank += spelling != all.at && compare_spellings(spelling - 1, spelling);
		*spelling->rank = rank;
	}
	return rank;
}

/* A key holds the ranks of as many steps as fit. */
static void set_key(struct ordered_path *path, const uint32_t *ranks, size_t from,
		    unsigned int bits)
{
	path->key = 0;
	for (size_t i = from; i < from + 64 / bits; i++)
		path->key = path->key << bits |
			    (i < path->depth ?
				     ranks[2 * path->steps[i].frame + (i + 1 == path->depth)] :
				     0);
}

struct error *view_order(const struct view *view, const struct spellings *spellings,
			 path_vec *paths)
{
	autofree uint32_t *ranks = calloc(2 * spellings->inner.len + 1, sizeof(*ranks));
	uint32_t highest = ranks ? rank_spellings(spellings, ranks) : 0;
	autovec VEC(struct run) runs = { 0 };
	unsigned int bits;

	if (!highest || !vec_reserve(paths, dict_count(&view->paths) + 1) ||
	    !vec_push(&runs, (struct run){ 0, dict_count(&view->paths), 0 }))
		return error_nomem();
	bits = 32 - __builtin_clz(highest);
	for (uint32_t id = 0; id < dict_count(&view->paths); id++) {
		size_t depth;
		const struct view_step *steps = view_path(view, id, &depth);

		paths->at[paths->len++] = (struct ordered_path){ 0, steps, depth, id };
	}
	while (runs.len) {
		struct run run = runs.at[--runs.len];
		struct ordered_path *at = paths->at + run.first;

		for (size_t i = 0; i < run.count; i++)
			set_key(&at[i], ranks, run.depth, bits);
		sort_by_key(at, run.count, sizeof(*at));
		for (size_t i = 0, end; i < run.count; i = end) {
			for (end = i + 1; end < run.count && at[end].key == at[i].key; end++)
				continue;
			if (end - i > 1 && at[i].key &&
			    !vec_push(&runs, (struct run){ run.first + i, end - i,
							   run.depth + 64 / bits }))
				return error_nomem();
		}
	}
	return NULL;
}
