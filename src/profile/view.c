#include "profile/view.h"

#include "base/text.h"
#include "profile/answers.h"
#include "profile/apportion.h"
#include "profile/homonyms.h"
#include "profile/units.h"

typedef VEC(struct view_step) step_vec;

/* Where a location's or a label set's steps are in @steps. */
struct span {
	uint32_t first, count;
	bool known;
};

/* A function's step where it was last met, which holds for as long as the rest is the same. */
struct known_step {
	uint32_t object, kind, outer_kind;
	uint32_t frame; /* + 1, or 0 */
};

/* A stack's path where it was last met. Many processes of one name have the same stacks. */
struct known_path {
	uint32_t labels;
	uint32_t path; /* + 1, or 0 */
};

struct viewer {
	struct view *view;
	const struct profile *profile;
	const struct view_options *options;
	enum view_detail detail;
	step_vec steps;
	struct known_step *known;	 /* by function; only where steps have no lines */
	struct span *locations, *groups; /* by location, and by label set */
	struct known_path *paths;	 /* by stack */
	struct span empty;
	step_vec path;
	struct buffer text;
	uint64_t weight; /* that has been counted off */
	bool unsure_roots, has_wakers;
	bool failed;
};

const struct view_frame view_root = { "[all]", "", "", .kind = FRAME_MARK };

static const char *clean(struct viewer *viewer, const char *text, const char *suffix)
{
	uint32_t id;

	viewer->text.len = 0;
	text_clean(&viewer->text, text);
	buffer_text(&viewer->text, suffix);
	id = dict_add(&viewer->view->texts, viewer->text.at, viewer->text.len);
	viewer->failed |= id == DICT_NONE || viewer->text.failed;
	return id == DICT_NONE ? "" : dict_key(&viewer->view->texts, id);
}

static const char *suffix_of(const struct viewer *viewer, enum frame_kind kind)
{
	if (!viewer->options->annotate)
		return "";
	return kind == FRAME_KERNEL  ? "_[k]" :
	       kind == FRAME_INLINED ? "_[i]" :
	       kind == FRAME_JIT     ? "_[j]" :
				       "";
}

/* A frame keeps the first file that it is seen with; a line in another counts as unknown. */
static void add_step(struct viewer *viewer, struct view_frame raw, uint32_t line, uint32_t location)
{
	bool lines = viewer->detail != VIEW_NAMES, places = viewer->detail == VIEW_PLACES;
	const char *file = clean(viewer, lines ? raw.file : "", "");
	const char *object = clean(viewer, raw.object, "");
	const uintptr_t key[] = {
		(uintptr_t)clean(viewer, *raw.name ? raw.name : "[unknown]",
				 suffix_of(viewer, raw.kind)),
		(uintptr_t)(lines && !(raw.scripted && viewer->detail == VIEW_FUNCTIONS) ? object :
											   NULL),
		lines && raw.kind == FRAME_GROUP && !raw.may_be_code,
		lines ? raw.first_line : 0,
		(uintptr_t)(raw.scripted && *file ? file : NULL),
		/* Two builds at one path must not share their addresses. */
		places && location != DICT_NONE ?
			profile_location(viewer->profile, location, NULL)->object :
			0,
	};
	uint32_t id = dict_add(&viewer->view->frames, key, sizeof(key));
	struct view_frame *frame = dict_value(&viewer->view->frames, id);
	struct view_step step = { .frame = id };

	if (frame && !frame->name)
		*frame = (struct view_frame){
			(const char *)key[0],	 object, file, raw.kind, key[3],
			.scripted = raw.scripted
		};
	if (frame)
		frame->may_be_code |= raw.may_be_code;
	if (frame && lines && frame->kind == FRAME_GROUP) /* it may prove to be a function */
		frame->kind = raw.kind;
	if (frame && frame->object != object)
		frame->object = ""; /* it stands for several */
	if (frame && !*frame->file)
		frame->file = file;
	if (places)
		step.place = dict_add(&viewer->view->places,
				      &(struct view_place){ file, id, line, location, raw.kind },
				      sizeof(struct view_place));
	else if (frame && viewer->detail == VIEW_LINES && frame->file == file)
		step.line = line;
	viewer->failed |= !frame || viewer->view->places.failed || !vec_push(&viewer->steps, step);
}

static void add_location(struct viewer *viewer, uint32_t id)
{
	const struct profile *profile = viewer->profile;
	size_t count;
	const struct profile_location *location = profile_location(profile, id, &count);

	for (size_t i = count; i--;) {
		enum frame_kind kind = i + 1 < count ? FRAME_INLINED : location->kind;
		uint32_t number = location->lines[i].function;
		struct known_step *known = viewer->known ? &viewer->known[number] : NULL;
		const struct profile_function *function;

		if (known && known->frame && known->object == location->object &&
		    known->kind == kind && known->outer_kind == location->kind) {
			viewer->failed |= !vec_push(
				&viewer->steps, (struct view_step){ .frame = known->frame - 1 });
			continue;
		}
		function = profile_function(profile, number);
		add_step(viewer,
			 (struct view_frame){
				 .name = profile_string(profile, function->name),
				 .object = profile_object_path(profile, location->object),
				 .file = profile_string(profile, function->file),
				 .kind = kind,
				 .first_line = function->first_line,
				 .scripted = profile_identity(profile, location, i).file,
			 },
			 location->lines[i].line, id);
		if (known && !viewer->failed)
			*known = (struct known_step){ location->object, kind, location->kind,
						      vec_last(&viewer->steps)->frame + 1 };
	}
}

static void add_groups(struct viewer *viewer, uint32_t labels)
{
	vec_each(key, &viewer->options->group_by) {
		const char *value = profile_label(viewer->profile, labels, *key);
		bool may_be_code = value && viewer->unsure_roots && !strcmp(*key, "process");

		if (!value)
			value = profile_group(viewer->profile, labels, *key);
		add_step(viewer,
			 (struct view_frame){ value, "", "", FRAME_GROUP,
					      .may_be_code = may_be_code },
			 0, DICT_NONE);
	}
}

static void extend(struct viewer *viewer, step_vec *path, struct span *spans, uint32_t id,
		   void (*add)(struct viewer *viewer, uint32_t id))
{
	struct span *span = &spans[id];

	if (!span->known) {
		span->first = viewer->steps.len;
		add(viewer, id);
		span->count = viewer->steps.len - span->first;
		span->known = true;
	}
	if (!vec_reserve(path, span->count)) {
		viewer->failed = true;
		return;
	}
	for (uint32_t i = 0; viewer->steps.at && i < span->count; i++)
		path->at[path->len++] = viewer->steps.at[span->first + i];
}

static void add_empty(struct viewer *viewer, uint32_t unused)
{
	(void)unused;
	add_step(viewer, (struct view_frame){ "[no frames]", "", "", .kind = FRAME_MARK }, 0,
		 DICT_NONE);
}

/* What is left over is carried on, so that rounding has no bias. */
static uint64_t count_off(struct viewer *viewer, uint64_t weight)
{
	uint64_t period = viewer->view->period, before = viewer->view->total;

	viewer->weight += weight;
	viewer->view->total = (viewer->weight + period / 2) / period;
	return viewer->view->total - before;
}

static bool is_same_group(const struct viewer *viewer, uint32_t labels, uint32_t others)
{
	const struct span *a = &viewer->groups[labels], *b = &viewer->groups[others];

	return a->count == b->count &&
	       (!a->count || !memcmp(viewer->steps.at + a->first, viewer->steps.at + b->first,
				     a->count * sizeof(struct view_step)));
}

static void reverse_from(step_vec *path, size_t first)
{
	for (size_t last = path->len; first + 1 < last; first++) {
		struct view_step step = path->at[first];

		path->at[first] = path->at[--last];
		path->at[last] = step;
	}
}

static uint32_t path_of(struct viewer *viewer, const struct profile_sample *sample)
{
	struct known_path *known = &viewer->paths[sample->stack];
	step_vec *path = &viewer->path;
	const uint32_t *stack;
	size_t depth, wakers;
	uint32_t id;

	path->len = 0;
	extend(viewer, path, viewer->groups, sample->labels, add_groups);
	if (known->path && is_same_group(viewer, sample->labels, known->labels))
		return known->path - 1;
	stack = profile_stack(viewer->profile, sample->stack, &depth);
	wakers = viewer->has_wakers ? count_wakers(viewer->profile, stack, depth) : 0;
	while (depth--) {
		size_t first = path->len;

		extend(viewer, path, viewer->locations, stack[depth], add_location);
		/* A waker runs from its leaf outwards, and so do its inlined functions. */
		if (depth < wakers)
			reverse_from(path, first);
	}
	if (!path->len)
		extend(viewer, path, &viewer->empty, 0, add_empty);
	id = dict_add(&viewer->view->paths, path->at, path->len * sizeof(*path->at));
	*known = (struct known_path){ sample->labels, id + 1 };
	return id;
}

static void add_samples(struct viewer *viewer)
{
	const struct profile *profile = viewer->profile;
	struct view *view = viewer->view;
	bool shared_out = profile->uneven && !viewer->options->weights;
	bool by_path = shared_out || viewer->known;

	for (uint32_t id = 0; id < dict_count(&profile->samples) && !viewer->failed; id++) {
		const struct amount *amount = profile_amount(profile, id);
		uint64_t count = by_path ? amount->weight : count_off(viewer, amount->weight);
		uint32_t path_id =
			amount->count ? path_of(viewer, profile_sample(profile, id)) : DICT_NONE;

		if (path_id != DICT_NONE)
			*(uint64_t *)dict_value(&view->paths, path_id) += count;
		viewer->failed |= view->paths.failed || !vec_push(&view->sample_paths, path_id);
		if (viewer->detail == VIEW_PLACES)
			viewer->failed |= !vec_push(&view->sample_counts, count);
	}
	if (shared_out) {
		view->total = profile_total(profile).count;
		viewer->failed |= !apportion(&view->paths, view->total, &view->shifted);
		return;
	}
	/* Rounded by path, the counts do not depend on how finely the samples were told apart. */
	for (uint32_t id = 0; by_path && id < dict_count(&view->paths); id++) {
		uint64_t *total = dict_value(&view->paths, id);

		*total = count_off(viewer, *total);
	}
}

struct error *view_build(struct view *view, const struct profile *profile,
			 const struct view_options *options, enum view_detail detail)
{
	bool no_lines = detail == VIEW_NAMES || detail == VIEW_FUNCTIONS;
	autofree struct span *locations =
		calloc(dict_count(&profile->locations) + 1, sizeof(*locations));
	autofree struct span *groups =
		calloc(dict_count(&profile->label_sets) + 1, sizeof(*groups));
	autofree struct known_step *known =
		no_lines ? calloc(dict_count(&profile->functions) + 1, sizeof(*known)) : NULL;
	autofree struct known_path *paths =
		calloc(dict_count(&profile->stacks) + 1, sizeof(*paths));
	struct viewer viewer = { .view = view,
				 .profile = profile,
				 .options = options,
				 .detail = detail,
				 .known = known,
				 .locations = locations,
				 .groups = groups,
				 .paths = paths };

	*view = (struct view){ .frames = DICT_OF(struct view_frame), .paths = DICT_OF(uint64_t) };
	viewer.has_wakers = profile_has_string(profile, WAKER_MARK);
	view->period = options->weights ? 1 : unit_period(profile);
	view->unit = options->weights ? profile_weight_unit(profile) : profile_count_unit(profile);
	if (!locations || !groups || !paths || (no_lines && !known))
		return error_nomem();
	viewer.unsure_roots = profile_has_comment(profile, UNSURE_ROOTS_COMMENT);
	add_samples(&viewer);
	vec_free(&viewer.path);
	vec_free(&viewer.steps);
	vec_free(&viewer.text);
	if (viewer.failed)
		return error_nomem();
	return detail == VIEW_FUNCTIONS ? homonyms_describe(view) : NULL;
}

static bool renumber_paths(struct view *view, const uint32_t *frames)
{
	scoped(dict_free) struct dict old = view->paths;
	autofree uint32_t *paths = calloc(dict_count(&old) + 1, sizeof(*paths));
	autovec step_vec path = { 0 };

	view->paths = DICT_OF(uint64_t);
	for (uint32_t id = 0; paths && id < dict_count(&old); id++) {
		const struct view_step *steps = dict_key(&old, id);

		for (path.len = 0; path.len < dict_key_len(&old, id) / sizeof(*steps);)
			if (!vec_push(&path,
				      (struct view_step){ .frame = frames[steps[path.len].frame] }))
				return false;
		paths[id] = dict_add(&view->paths, path.at, path.len * sizeof(*path.at));
		if (paths[id] == DICT_NONE)
			return false;
		*(uint64_t *)dict_value(&view->paths, paths[id]) += dict_total(&old, id);
	}
	vec_each(id, &view->sample_paths)
		*id = paths && *id != DICT_NONE ? paths[*id] : DICT_NONE;
	return paths;
}

struct error *view_join_frames(struct view *view, const uint32_t *same)
{
	scoped(dict_free) struct dict old = view->frames;
	autofree uint32_t *frames = calloc(dict_count(&old) + 1, sizeof(*frames));

	view->frames = DICT_OF(struct view_frame);
	if (!frames)
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(&old); id++) {
		const struct view_frame *own = dict_value(&old, id);
		struct view_frame *frame;

		frames[id] = dict_add(&view->frames, &same[id], sizeof(*same));
		frame = dict_value(&view->frames, frames[id]);
		if (!frame)
			return error_nomem();
		if (!frame->name)
			*frame = *(const struct view_frame *)dict_value(&old, same[id]);
		if (!*frame->object)
			frame->object = own->object;
	}
	return dict_count(&view->frames) == dict_count(&old) || renumber_paths(view, frames) ?
		       NULL :
		       error_nomem();
}

void view_free(struct view *view)
{
	dict_free(&view->texts);
	dict_free(&view->frames);
	dict_free(&view->paths);
	vec_free(&view->sample_paths);
	dict_free(&view->places);
	vec_free(&view->sample_counts);
}
