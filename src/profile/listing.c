#include "profile/listing.h"

#include "base/text.h"

#define MAX_LINE_SHOWN 400 /* bytes */
#define TAB_STOP 4
#define CONTEXT 4      /* lines around those with samples */
#define LONGEST_GAP 24 /* that is shown rather than skipped */

size_t listing_leaf(const struct listing *listing, const struct view_step *path, size_t depth)
{
	while (--depth && view_place(&listing->view, path[depth].place)->kind == FRAME_INLINED)
		continue;
	return depth;
}

static void count_path(struct listing *listing, uint32_t id)
{
	uint64_t count = dict_total(&listing->view.paths, id);
	size_t depth;
	const struct view_step *path = view_path(&listing->view, id, &depth);

	listing->functions[path[listing_leaf(listing, path, depth)].frame].own += count;
	for (size_t i = 0; i < depth; i++)
		cost_add(&listing->functions[path[i].frame].cost, id, count, i + 1 == depth);
}

static int compare_places(const void *left, const void *right)
{
	const struct view_place *a = *(const struct view_place *const *)left,
				*b = *(const struct view_place *const *)right;

	if (a->frame != b->frame)
		return COMPARE(a->frame, b->frame);
	return a->file != b->file ? strcmp(a->file, b->file) : COMPARE(a->line, b->line);
}

static bool is_on_line(const struct view_place *place)
{
	return place->line && *place->file;
}

static bool index_places(struct listing *listing)
{
	for (uint32_t id = 0; id < dict_count(&listing->view.places); id++) {
		const struct view_place *place = view_place(&listing->view, id);
		struct listed_function *function = &listing->functions[place->frame];

		if (!vec_push(&listing->places, place))
			return false;
		if (place->location != DICT_NONE)
			function->object = listing_location(listing, place)->object;
		listing->has_binaries |= place->kind == FRAME_USER &&
					 *view_frame(&listing->view, place->frame)->object;
		function->has_code |= place->kind == FRAME_USER;
		function->has_lines |= is_on_line(place);
	}
	vec_sort(&listing->places, compare_places);
	vec_each(place, &listing->places) {
		struct place_slice *own = &listing->functions[(*place)->frame].places;

		if (!own->len++)
			own->at = place;
	}
	return true;
}

struct error *listing_build(struct listing *listing, const struct profile *profile,
			    const struct view_options *options)
{
	const struct view_options exact = view_exactly(profile, *options);

	*listing = (struct listing){ .profile = profile, .files = DICT_OF(struct listed_file) };
	TRY(view_build(&listing->view, profile, &exact, VIEW_PLACES));
	listing->functions =
		calloc(dict_count(&listing->view.frames) + 1, sizeof(*listing->functions));
	if (!listing->functions || !index_places(listing))
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(&listing->view.paths); id++)
		count_path(listing, id);
	return NULL;
}

void listing_free(struct listing *listing)
{
	for (uint32_t id = 0; listing->functions && id < dict_count(&listing->view.frames); id++)
		vec_free(&listing->functions[id].codes);
	view_free(&listing->view);
	free(listing->functions);
	vec_free(&listing->places);
	dict_free(&listing->texts);
	dict_free(&listing->files);
	vec_free(&listing->lines);
	vec_free(&listing->instructions);
}

const char *listing_keep(struct listing *listing, const char *text)
{
	autovec struct buffer clean = { 0 };
	uint32_t id;

	text_clean(&clean, text);
	id = dict_add(&listing->texts, buffer_string(&clean), clean.len);
	listing->failed |= id == DICT_NONE || clean.failed;
	return id == DICT_NONE ? "" : dict_key(&listing->texts, id);
}

const struct listed_file *listing_file(const struct listing *listing, uint32_t object,
				       const char *path)
{
	const uint32_t key[] = { object, dict_find(&listing->texts, path, strlen(path)) };

	return dict_get(&listing->files, key, sizeof(key));
}

struct listed_file *listing_add_file(struct listing *listing, uint32_t object, const char *path)
{
	const uint32_t key[] = { object, dict_add(&listing->texts, path, strlen(path)) };
	struct listed_file *file =
		key[1] == DICT_NONE ? NULL : dict_put(&listing->files, key, sizeof(key));

	listing->failed |= !file;
	return file;
}

/* Takes a line from @text, with its tabs as blanks. */
static void take_line(struct cursor *text, struct buffer *line)
{
	bool cut = false;

	line->len = 0;
	for (uint8_t byte; cursor_left(text) && (byte = cursor_u8(text)) != '\n';) {
		cut |= line->len >= MAX_LINE_SHOWN && (byte & 0xc0) != 0x80;
		if (cut || byte == '\r' || line->len > MAX_LINE_SHOWN + TAB_STOP)
			continue;
		if (byte == '\t')
			buffer_printf(line, "%*s", (int)(TAB_STOP - line->len % TAB_STOP), "");
		else
			buffer_byte(line, (char)byte);
	}
	if (cut)
		buffer_text(line, "...");
}

void listing_set_text(struct listing *listing, struct listed_file *file, struct cursor text)
{
	autovec struct buffer line = { 0 };

	file->first = listing->lines.len;
	while (cursor_left(&text) && !listing->failed) {
		const char *kept;

		take_line(&text, &line);
		kept = listing_keep(listing, buffer_string(&line));
		listing->failed |= line.failed || !vec_push(&listing->lines, kept);
	}
	file->count = listing->lines.len - file->first;
}

int64_t listing_instruction_at(const struct listing *listing, const struct listed_code *code,
			       uint64_t address)
{
	const struct listed_instruction *at = listing->instructions.at + code->first;
	size_t count = count_up_to(at, code->count, sizeof(*at), address);

	return count && address - at[count - 1].address < at[count - 1].size ? (int64_t)count - 1 :
									       -1;
}

int64_t listing_instruction_of(const struct listing *listing, const struct view_place *place)
{
	int64_t before = 0;

	if (place->kind != FRAME_USER)
		return -1;
	vec_each(code, &listing->functions[place->frame].codes) {
		int64_t index = listing_instruction_at(listing, code,
						       listing_location(listing, place)->address);

		if (index >= 0)
			return before + index;
		before += (int64_t)code->count;
	}
	return -1;
}

#define NO_CODE "it is a mark that stacktally adds, not code"
#define ONLY_NAMES \
	"the input has only names; a .pb.gz from stacktally record has lines and addresses"

const char *listing_why_no_lines(const struct listing *listing, uint32_t frame)
{
	const struct view_frame *function = view_frame(&listing->view, frame);

	if (listing->functions[frame].has_lines)
		return NULL;
	if (function->kind == FRAME_MARK)
		return NO_CODE;
	if (function->kind == FRAME_KERNEL)
		return "the kernel's lines are not read";
	if (function->kind == FRAME_JIT || function->kind == FRAME_RUNTIME)
		return "its runtime gave no lines for it";
	if (!listing->has_binaries)
		return "the profile has no lines for it, as " ONLY_NAMES;
	if (!*function->object)
		return "it is in no known binary";
	if (*function->name == '[')
		return "its binary is stripped of this function's name and lines; they need -g and "
		       "no "
		       "strip, or a debug file (--debug-dir, --debuginfod)";
	return "the profile has no lines for it, as its binary is stripped or lacks debug data; "
	       "they "
	       "need -g or a debug file (--debug-dir, --debuginfod), and no --no-inline, which is "
	       "top's default";
}

const char *listing_why_no_code(const struct listing *listing, uint32_t frame)
{
	const struct view_frame *function = view_frame(&listing->view, frame);

	if (listing->functions[frame].no_code)
		return listing->functions[frame].no_code;
	if (function->kind == FRAME_MARK)
		return NO_CODE;
	if (function->kind != FRAME_USER && function->kind != FRAME_INLINED &&
	    !function->may_be_code)
		return "only the code of programs and libraries is read";
	if (!*function->object)
		return listing->has_binaries ? "it is in no known binary" : ONLY_NAMES;
	return listing->functions[frame].has_code ?
		       NULL :
		       "it is inlined; name the function that calls it";
}

bool listing_next_file(const struct listing *listing, uint32_t frame, struct file_run *run)
{
	const struct place_slice *all = &listing->functions[frame].places;
	size_t next = run->path ? run->places.at + run->places.len - all->at : 0;

	while (next < all->len && !is_on_line(all->at[next]))
		next++;
	if (next == all->len)
		return false;
	*run = (struct file_run){ { &all->at[next], 0 }, all->at[next]->file };
	while (next < all->len && all->at[next++]->file == run->path)
		run->places.len++;
	return true;
}

static bool show_around(u32_vec *numbers, uint32_t line, uint32_t before, uint64_t lines)
{
	uint64_t next = numbers->len ? *vec_last(numbers) + 1ULL : 1;
	uint64_t from = line - MIN(before, line - 1);

	if (from < next || (numbers->len && from - next <= LONGEST_GAP))
		from = next;
	for (; from <= MIN((uint64_t)line + CONTEXT, lines); from++)
		if (!vec_push(numbers, (uint32_t)from))
			return false;
	return true;
}

bool listing_excerpt(const struct listing *listing, const struct file_run *run, u32_vec *numbers)
{
	const struct view_place *first = *run->places.at;
	const struct view_frame *frame = view_frame(&listing->view, first->frame);
	const struct listed_file *file =
		listing_file(listing, listing->functions[first->frame].object, run->path);
	uint64_t lines = file ? file->count : 0;
	bool declared = frame->file == run->path && frame->first_line &&
			frame->first_line <= MIN(first->line, lines);

	numbers->len = 0;
	if (declared && !show_around(numbers, frame->first_line, 0, lines))
		return false;
	vec_each(place, &run->places) {
		uint32_t line = (*place)->line;

		if (line <= lines ? !show_around(numbers, line, CONTEXT, lines) :
				    (!numbers->len || *vec_last(numbers) < line) &&
					    !vec_push(numbers, line))
			return false;
	}
	return true;
}
