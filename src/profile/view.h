/*
 * A profile as the writers see it: distinct paths of frames, root first. The group's frames come
 * first, inlined functions are frames of their own, and every name is clean text. A count is a
 * weight in periods. Where those are uneven, the samples are shared out among the paths by weight.
 */
#pragma once

#include "profile/profile.h"

struct view_options {
	string_vec group_by; /* label keys */
	bool annotate;	     /* add FlameGraph's _[k], _[i] and _[j] */
	bool weights;	     /* count in the profile's unit, not in periods */
};

enum view_detail {
	VIEW_NAMES,  /* frames with one name are one frame, and all lines are 0 */
	VIEW_LINES,  /* functions of one name are kept apart by object and declaration */
	VIEW_PLACES, /* they are by struct identity, and a step has a place; needs view_exactly() */
	VIEW_FUNCTIONS, /* they are by that too, and have origins; all lines are 0 */
};

/* The strings are borrowed from the view, and may be empty. */
struct view_frame {
	const char *name, *object, *file;
	enum frame_kind kind;
	uint32_t first_line;
	bool may_be_code;   /* a group's frame that is to be listed among the functions too */
	bool scripted;	    /* it is not native code, and its file is part of its identity */
	const char *origin; /* what tells it from other functions of its name, or NULL */
};

struct view_step {
	uint32_t frame;
	union {
		uint32_t line, place;
	};
};

/* Where in a frame's function a step is. */
struct view_place {
	const char *file;
	uint32_t frame, line;
	uint32_t location;    /* the profile's; DICT_NONE for a frame that has none */
	enum frame_kind kind; /* a function may be inlined in one place and not in another */
};

struct view {
	struct dict texts;
	struct dict frames;   /* the values are struct view_frame */
	struct dict paths;    /* arrays of struct view_step, to a count */
	u32_vec sample_paths; /* each sample's path; DICT_NONE for one that was dropped */
	uint64_t total;
	uint64_t period;  /* the weight that counts as one */
	const char *unit; /* of the counts; not cleaned, and borrowed from the profile */
	double shifted;	  /* the share that light paths have gained by counting at least 1 */

	/* With VIEW_PLACES only. */
	struct dict places; /* the keys are struct view_place */
	u64_vec sample_counts;
};

/* Of a function, a line or an instruction. */
struct cost {
	uint64_t self, total;
	uint32_t visit; /* the last path that it was in, plus one */
};

/* An id with the inverse of its count, so that vec_sort_by_key() puts the heaviest first. */
struct ranked {
	uint64_t key;
	uint32_t id;
};

typedef VEC(struct ranked) ranking;

/* The root that call graphs and diffs put above all paths. */
extern const struct view_frame view_root;

/* Call view_free() in any case. */
struct error *view_build(struct view *view, const struct profile *profile,
			 const struct view_options *options, enum view_detail detail);
void view_free(struct view *view);
/* Makes each frame the one that @same gives, which stays itself. Only for VIEW_FUNCTIONS. */
struct error *view_join_frames(struct view *view, const uint32_t *same);

/* For a writer that shows shares, or names its unit: it takes weights unless samples are exact. */
static inline struct view_options view_exactly(const struct profile *profile,
					       struct view_options options)
{
	options.weights |= profile->uneven || profile->unsampled;
	return options;
}

static inline const struct view_frame *view_frame(const struct view *view, uint32_t id)
{
	return dict_value(&view->frames, id);
}

static inline const struct view_place *view_place(const struct view *view, uint32_t id)
{
	return dict_key(&view->places, id);
}

/* A path has at least one step. */
static inline const struct view_step *view_path(const struct view *view, uint32_t id, size_t *depth)
{
	*depth = dict_key_len(&view->paths, id) / sizeof(struct view_step);
	return dict_key(&view->paths, id);
}

/* A path counts once towards a total, however often it recurses. */
static inline void cost_add(struct cost *cost, uint32_t path, uint64_t count, bool leaf)
{
	cost->self += leaf ? count : 0;
	cost->total += cost->visit != path + 1 ? count : 0;
	cost->visit = path + 1;
}
