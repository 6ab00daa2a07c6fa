#include "profile/homonyms.h"

#include "base/name.h"
#include "base/text.h"
#include "profile/title.h"

#define WHOLE_PATH 1000
#define BOTH_SIDES 3

static const struct wording {
	unsigned int parts;
	bool line, object;
} wordings[] = { { .parts = 1 },     { .parts = 2 },	{ .parts = 3 },
		 { 1, true, false }, { 1, true, true }, { WHOLE_PATH, true, true } };

static void add_origin(struct buffer *text, const struct view_frame *frame,
		       const struct wording *how)
{
	buffer_text(text, path_tail(*frame->file ? frame->file : frame->object, how->parts));
	if (how->line && frame->first_line)
		buffer_printf(text, ":%u", frame->first_line);
	if (how->object && *frame->file && *frame->object)
		buffer_printf(text, " in %s", path_tail(frame->object, how->parts));
}

/* The name, a NUL, and the origin. */
static void word(struct buffer *text, const struct view_frame *frame, const struct wording *how)
{
	text->len = 0;
	buffer_cstring(text, frame->name);
	add_origin(text, frame, how);
}

static bool describe(struct view *view, const u32_vec *shared, const struct wording *how)
{
	scoped(dict_free) struct dict counts = DICT_OF(uint64_t);
	autovec struct buffer text = { 0 };

	vec_each(id, shared) {
		word(&text, view_frame(view, *id), how);
		dict_tally(&counts, text.at, text.len, 1);
	}
	vec_each(id, shared) {
		struct view_frame *frame = dict_value(&view->frames, *id);
		size_t start = strlen(frame->name) + 1;
		uint32_t origin;

		word(&text, frame, how);
		if (text.failed || counts.failed)
			return false;
		if (frame->origin || text.len == start ||
		    (how->parts != WHOLE_PATH &&
		     dict_total(&counts, dict_find(&counts, text.at, text.len)) > 1))
			continue;
		origin = dict_add(&view->texts, text.at + start, text.len - start);
		if (origin == DICT_NONE)
			return false;
		frame->origin = dict_key(&view->texts, origin);
	}
	return true;
}

struct error *homonyms_describe(struct view *view)
{
	scoped(dict_free) struct dict counts = DICT_OF(uint64_t); /* by the name's address */
	autovec u32_vec shared = { 0 };

	for (uint32_t id = 0; id < dict_count(&view->frames); id++) {
		struct view_frame *frame = dict_value(&view->frames, id);

		frame->origin = NULL;
		dict_tally(&counts, &frame->name, sizeof(frame->name), frame->kind != FRAME_GROUP);
	}
	for (uint32_t id = 0; id < dict_count(&view->frames); id++) {
		const struct view_frame *frame = view_frame(view, id);
		const uint64_t *count = dict_get(&counts, &frame->name, sizeof(frame->name));

		if (!count || (*count > 1 && !vec_push(&shared, id)))
			return error_nomem();
	}
	for (size_t i = 0; i < COUNT_OF(wordings); i++)
		if (!describe(view, &shared, &wordings[i]))
			return error_nomem();
	return NULL;
}

bool homonyms_has_title(const struct view_frame *frame, const char *title)
{
	autovec struct buffer text = { 0 };
	bool found = false;

	/* The page's origins always have the line. */
	for (size_t i = 0; i < 2 * COUNT_OF(wordings) && !found; i++) {
		struct wording how = wordings[i / 2];

		how.line |= i % 2;
		text.len = 0;
		buffer_printf(&text, "%s [", frame->name);
		add_origin(&text, frame, &how);
		buffer_byte(&text, ']');
		found = name_has(buffer_string(&text), title);
	}
	return found;
}

/* What two frames must have in common, beside their name. */
struct likeness {
	unsigned int parts; /* of the file's path */
	bool line, object, language;
	bool moved; /* the names may differ in the lines that they mention */
};

struct candidate {
	uint64_t key; /* its group, and then its line */
	uint32_t id;
};

struct matcher {
	const struct view *view;
	const uint8_t *sides;
	uint32_t *same; /* the frame that each is to become, or DICT_NONE while it has no partner */
	struct dict names; /* how many frames each name has in each language */
};

static uint64_t *namesakes(struct matcher *matcher, const struct view_frame *frame)
{
	const uintptr_t key[] = { (uintptr_t)frame->name, frame->scripted };

	return dict_put(&matcher->names, key, sizeof(key));
}

/*
 * Equally many on each side are paired in the order of their lines. Otherwise nothing tells which
 * is which, and they are added up rather than shown as new and gone.
 */
static void settle(struct matcher *matcher, const struct likeness *how,
		   const struct candidate *group, size_t count)
{
	const struct view_frame *first = view_frame(matcher->view, group->id);
	size_t after = 0, next = 0;
	uint32_t last = DICT_NONE;
	bool vague = false;

	for (size_t i = 0; i < count; i++) {
		const struct view_frame *frame = view_frame(matcher->view, group[i].id);

		vague |= !*frame->file && (how->language || !*frame->object);
		if (matcher->sides[group[i].id] & 2) {
			after++;
			last = group[i].id;
		}
	}
	if (!after || after == count)
		return;
	/* In different files they are one only if nothing else has the name, as after a renaming.
	 */
	if (!how->parts && !vague && !(how->language && *namesakes(matcher, first) == 2))
		return;
	for (size_t i = 0; i < count; i++) {
		uint32_t id = group[i].id;

		if (2 * after != count || (!how->parts && count > 2)) {
			matcher->same[id] = last;
		} else if (matcher->sides[id] & 2) {
			matcher->same[id] = id;
		} else {
			while (!(matcher->sides[group[next].id] & 2))
				next++;
			matcher->same[id] = group[next++].id;
		}
	}
}

/* Leaves out lines as in {lambda at line 7} and {closure:a.php:7}. Gives the first, or 0. */
static uint32_t add_without_lines(struct buffer *key, const char *name)
{
	uint32_t first = 0;

	for (const char *at = name; *at; at++) {
		size_t digits = strspn(at + 1, DIGITS);

		buffer_byte(key, *at);
		if (digits && (*at == ' ' || *at == ':') &&
		    (at[1 + digits] == '}' || at[1 + digits] == ']')) {
			first = first ? first : (uint32_t)strtoul(at + 1, NULL, 10);
			at += digits;
		}
	}
	buffer_byte(key, '\0');
	return first;
}

static bool match(struct matcher *matcher, const struct likeness *how)
{
	autovec VEC(struct candidate) all = { 0 };
	scoped(dict_free) struct dict groups = { 0 };
	autovec struct buffer key = { 0 };

	for (uint32_t id = 0; id < dict_count(&matcher->view->frames); id++) {
		const struct view_frame *frame = view_frame(matcher->view, id);
		uint32_t line = frame->first_line;
		uint64_t group;

		if (matcher->same[id] != DICT_NONE || (how->parts && !*frame->file) ||
		    (how->language && !*frame->file && !*frame->object))
			continue;
		key.len = 0;
		if (how->moved)
			line = add_without_lines(&key, frame->name);
		else
			buffer_u64(&key, (uintptr_t)frame->name);
		if (how->moved && !line)
			continue;
		buffer_u64(&key, how->line ? frame->first_line : 0);
		buffer_byte(&key, how->language && frame->scripted ? 's' : 'n');
		buffer_cstring(&key,
			       how->object && !frame->scripted ? base_name(frame->object) : "");
		buffer_text(&key, how->parts ? path_tail(frame->file, how->parts) : "");
		group = dict_add(&groups, key.at, key.len);
		if (!vec_push(&all, (struct candidate){ group << 32 | line, id }))
			return false;
	}
	if (groups.failed || key.failed)
		return false;
	vec_sort_by_key(&all);
	for (size_t i = 0, end; i < all.len; i = end) {
		for (end = i + 1; end < all.len && all.at[end].key >> 32 == all.at[i].key >> 32;
		     end++)
			continue;
		settle(matcher, how, all.at + i, end - i);
	}
	return true;
}

/* From the strictest likeness to the loosest, which is for inputs that have only names. */
static bool match_all(struct matcher *matcher)
{
	static const unsigned int parts[] = { WHOLE_PATH, 3, 2, 1 };
	bool room = true;

	for (int object = 1; object >= 0; object--)
		for (size_t i = 0; i < 2 * COUNT_OF(parts); i++)
			room = room && match(matcher, &(struct likeness){ parts[i / 2], i % 2 == 0,
									  object, true, false });
	return room && match(matcher, &(struct likeness){ .object = true, .language = true }) &&
	       match(matcher, &(struct likeness){ .language = true }) &&
	       match(matcher, &(struct likeness){ 0 }) &&
	       match(matcher, &(struct likeness){ .parts = 1, .language = true, .moved = true });
}

struct error *homonyms_match(struct view *view, const uint8_t *sides)
{
	uint32_t count = dict_count(&view->frames);
	autofree uint32_t *same = calloc(count + 1, sizeof(*same));
	struct matcher matcher = { view, sides, same, DICT_OF(uint64_t) };
	bool room = same;

	for (uint32_t id = 0; room && id < count; id++) {
		const struct view_frame *frame = view_frame(view, id);
		uint64_t *known = namesakes(&matcher, frame);

		same[id] = sides[id] == BOTH_SIDES || frame->kind == FRAME_GROUP ? id : DICT_NONE;
		room = known;
		if (known)
			*known += frame->kind != FRAME_GROUP;
	}
	room = room && match_all(&matcher);
	dict_free(&matcher.names);
	if (!room)
		return error_nomem();
	for (uint32_t id = 0; id < count; id++)
		same[id] = same[id] == DICT_NONE ? id : same[id];
	TRY(view_join_frames(view, same));
	return homonyms_describe(view);
}
