/* The page's JSON: places, and the source lines and instructions that they are at. */
#include <inttypes.h>

#include "base/text.h"
#include "format/html_data.h"

struct describer {
	struct buffer *json;
	const struct listing *listing;
	struct dict paths;
	struct dict files; /* an object and an id in @paths */
	struct dict lines; /* a file's number and a line's: the text that is shown */
	u32_vec numbers;
};

static void describer_free(struct describer *describer)
{
	dict_free(&describer->paths);
	dict_free(&describer->files);
	dict_free(&describer->lines);
	vec_free(&describer->numbers);
}

/* -1 for none. */
static int32_t file_number(struct describer *describer, uint32_t frame, const char *path)
{
	const uint32_t key[] = { describer->listing->functions[frame].object,
				 *path ? dict_add(&describer->paths, path, strlen(path)) :
					 DICT_NONE };

	return key[1] == DICT_NONE ? -1 : (int32_t)dict_add(&describer->files, key, sizeof(key));
}

static void show_line(struct describer *describer, int32_t file, uint32_t line)
{
	const uint32_t key[] = { file, line };

	if (file >= 0 && line)
		dict_add(&describer->lines, key, sizeof(key));
}

static void put_places(struct describer *describer)
{
	const struct view *view = &describer->listing->view;

	buffer_text(describer->json, "\"places\":[");
	for (uint32_t id = 0; id < dict_count(&view->places); id++) {
		const struct view_place *place = view_place(view, id);

		buffer_printf(describer->json,
			      "%s[%" PRIu32 ",%d,%" PRId32 ",%" PRIu32 ",%" PRId64 "]",
			      id ? "," : "", place->frame, place->kind,
			      file_number(describer, place->frame, place->file), place->line,
			      listing_instruction_of(describer->listing, place));
	}
	buffer_text(describer->json, "],");
}

static void put_excerpts(struct describer *describer, uint32_t frame)
{
	struct buffer *json = describer->json;

	for (struct file_run run = { 0 }; listing_next_file(describer->listing, frame, &run);) {
		int32_t file = file_number(describer, frame, run.path);

		json->failed |= !listing_excerpt(describer->listing, &run, &describer->numbers);
		json_next(json);
		buffer_printf(json, "[%" PRId32, file);
		vec_each(line, &describer->numbers) {
			buffer_printf(json, ",%" PRIu32, *line);
			show_line(describer, file, *line);
		}
		buffer_byte(json, ']');
	}
}

static void put_instructions(struct describer *describer, const struct listed_code *code,
			     int64_t before)
{
	const struct listed_instruction *at = describer->listing->instructions.at + code->first;
	struct buffer *json = describer->json;
	uint64_t expected = before ? 0 : code->start;

	for (size_t i = 0; i < code->count; i++, at++) {
		int64_t target =
			at->target ? listing_instruction_at(describer->listing, code, at->target) :
				     -1;
		int32_t file = file_number(describer, code->frame, at->file);

		json_next(json);
		buffer_printf(json, "[\"%" PRIx64 "\",", at->address);
		text_json(json, at->text);
		buffer_printf(json, ",%" PRId32 ",%" PRIu32 ",%" PRId64 ",%d]", file, at->line,
			      target < 0 ? target : before + target, at->address != expected);
		show_line(describer, file, at->line);
		expected = at->address + at->size;
	}
}

static void put_listing(struct describer *describer, uint32_t frame)
{
	const struct listed_function *function = &describer->listing->functions[frame];
	struct buffer *json = describer->json;
	int64_t before = 0;

	json_next(json);
	buffer_printf(json, "{\"fn\":%" PRIu32 ",\"excerpts\":[", frame);
	if (function->wants_source)
		put_excerpts(describer, frame);
	buffer_text(json, "],\"code\":[");
	vec_each(code, &function->codes) {
		put_instructions(describer, code, before);
		before += (int64_t)code->count;
	}
	buffer_text(json, "]}");
}

static const struct listed_file *listed(const struct describer *describer, uint32_t number,
					const char **path)
{
	const uint32_t *key = dict_key(&describer->files, number);

	*path = dict_key(&describer->paths, key[1]);
	return listing_file(describer->listing, key[0], *path);
}

/* Only the lines that are shown leave the machine, not whole files. */
static void put_files(struct describer *describer)
{
	struct buffer *json = describer->json;
	const char *path;

	buffer_text(json, "\"files\":[");
	for (uint32_t number = 0; number < dict_count(&describer->files); number++) {
		const struct listed_file *file = listed(describer, number, &path);

		buffer_text(json, number ? ",[" : "[");
		text_json(json, file && !file->trouble ? file->found : path);
		buffer_byte(json, ',');
		text_json(json, file && file->trouble ? file->trouble : "");
		buffer_byte(json, ']');
	}
	buffer_text(json, "],\"lines\":[");
	for (uint32_t id = 0; id < dict_count(&describer->lines); id++) {
		const uint32_t *key = dict_key(&describer->lines, id);
		const struct listed_file *file = listed(describer, key[0], &path);

		if (!file || key[1] > file->count)
			continue;
		json_next(json);
		buffer_printf(json, "[%" PRIu32 ",%" PRIu32 ",", key[0], key[1]);
		text_json(json, describer->listing->lines.at[file->first + key[1] - 1]);
		buffer_byte(json, ']');
	}
	buffer_text(json, "],");
}

void html_describe_places(struct buffer *json, const struct listing *listing)
{
	scoped(describer_free) struct describer describer = { .json = json, .listing = listing };

	put_places(&describer);
	buffer_text(json, "\"listings\":[");
	for (uint32_t frame = 0; frame < dict_count(&listing->view.frames); frame++)
		if (listing->functions[frame].wants_source || listing->functions[frame].wants_code)
			put_listing(&describer, frame);
	buffer_text(json, "],");
	put_files(&describer);
	json->failed |= describer.paths.failed || describer.files.failed || describer.lines.failed;
}
