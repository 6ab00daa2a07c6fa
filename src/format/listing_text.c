/* Functions line by line and instruction by instruction, for a terminal. */
#include <inttypes.h>

#include "base/name.h"
#include "format/format.h"

#define MAX_NAME 200
#define HOT 0.1 /* of the function's samples */

struct writer {
	FILE *out;
	const struct listing *listing;
	struct dict lines;	  /* frame, file and line to struct cost */
	struct dict instructions; /* frame and number to struct cost */
	u32_vec numbers;
};

static void writer_free(struct writer *writer)
{
	dict_free(&writer->lines);
	dict_free(&writer->instructions);
	vec_free(&writer->numbers);
}

static void count_path(struct writer *writer, uint32_t id)
{
	const struct listing *listing = writer->listing;
	uint64_t count = dict_total(&listing->view.paths, id);
	size_t depth;
	const struct view_step *path = view_path(&listing->view, id, &depth);
	size_t leaf = listing_leaf(listing, path, depth);

	for (size_t i = 0; i < depth; i++) {
		const struct view_place *place = view_place(&listing->view, path[i].place);
		const struct listed_function *function = &listing->functions[place->frame];
		uint64_t key[] = { place->frame, (uintptr_t)place->file, place->line };
		struct cost *cost;

		if (function->wants_source && (cost = dict_put(&writer->lines, key, sizeof(key))))
			cost_add(cost, id, count, i + 1 == depth);
		if (function->wants_code && place->kind == FRAME_USER) {
			key[1] = listing_instruction_of(listing, place);
			cost = dict_put(&writer->instructions, key, 2 * sizeof(*key));
			if (cost)
				cost_add(cost, id, count, i == leaf);
		}
	}
}

static void put_share(const struct writer *writer, uint64_t count)
{
	if (count)
		fprintf(writer->out, " %6.2f%%", percent_of(count, writer->listing->view.total));
	else
		fprintf(writer->out, "%8s", "");
}

static void put_cost(const struct writer *writer, uint32_t frame, const struct cost *cost)
{
	uint64_t self = cost ? cost->self : 0, total = cost ? cost->total : 0;
	bool hot = total &&
		   (double)total >= HOT * (double)writer->listing->functions[frame].cost.total;

	fputc(hot ? '>' : ' ', writer->out);
	put_share(writer, self);
	put_share(writer, total);
}

static const char *text_of(const struct listing *listing, const struct listed_file *file,
			   uint32_t line)
{
	return file && line && line <= file->count ? listing->lines.at[file->first + line - 1] : "";
}

static bool put_source(struct writer *writer, uint32_t frame)
{
	const struct listing *listing = writer->listing;

	for (struct file_run run = { 0 }; listing_next_file(listing, frame, &run);) {
		const struct listed_file *file =
			listing_file(listing, listing->functions[frame].object, run.path);

		if (!listing_excerpt(listing, &run, &writer->numbers))
			return false;
		fprintf(writer->out, "\n     self   total    line  %s\n",
			file && !file->trouble ? file->found : run.path);
		if (file && file->trouble)
			fprintf(writer->out, "  no source: %s\n", file->trouble);
		vec_each(line, &writer->numbers) {
			const uint64_t key[] = { frame, (uintptr_t)run.path, *line };
			const char *text = text_of(listing, file, *line);

			if (line != writer->numbers.at && line[-1] + 1 != *line && file &&
			    !file->trouble)
				fprintf(writer->out, "%25s\n", "...");
			put_cost(writer, frame, dict_put(&writer->lines, key, sizeof(key)));
			fprintf(writer->out, " %7" PRIu32 "%s%s\n", *line, *text ? "  " : "", text);
		}
	}
	return true;
}

/* @number is that of its first instruction. */
static void put_code(struct writer *writer, const struct listed_code *code, uint64_t number)
{
	const struct listing *listing = writer->listing;
	const struct listed_instruction *at = listing->instructions.at + code->first, *last = NULL;
	uint32_t object = listing->functions[code->frame].object;

	fputs("\n     self   total   address\n", writer->out);
	for (size_t i = 0; i < code->count; i++, last = at++) {
		const uint64_t key[] = { code->frame, number + i };

		if (at->line && (!last || last->line != at->line || last->file != at->file)) {
			const char *text =
				text_of(listing, listing_file(listing, object, at->file), at->line);

			fprintf(writer->out, "%29s; %s:%" PRIu32 "%s%s\n", "", base_name(at->file),
				at->line, *text ? "  " : "", text + strspn(text, " "));
		}
		put_cost(writer, code->frame, dict_put(&writer->instructions, key, sizeof(key)));
		fprintf(writer->out, " %9" PRIx64 "  %s\n", at->address, at->text);
	}
}

static bool put_function(struct writer *writer, uint32_t id)
{
	const struct listing *listing = writer->listing;
	const struct view_frame *frame = view_frame(&listing->view, id);
	const struct listed_function *function = &listing->functions[id];
	double percent = 100 / (double)MAX(listing->view.total, 1);
	const char *no_lines = listing_why_no_lines(listing, id),
		   *no_code = listing_why_no_code(listing, id);
	autovec struct buffer name = { 0 };
	char total[SPELT_SIZE];
	uint64_t number = 0;

	fprintf(writer->out, "%s%s%s: self %.2f%%, total %.2f%% of %s\n",
		name_fit(&name, frame->name, MAX_NAME), *frame->object ? " in " : "", frame->object,
		(double)function->cost.self * percent, (double)function->cost.total * percent,
		unit_spell(unit_of(listing->profile), listing->view.total, total));
	if (function->wants_source && no_lines)
		fprintf(writer->out, "  no source: %s\n", no_lines);
	if (function->wants_source && !put_source(writer, id))
		return false;
	if (function->wants_code && no_code)
		fprintf(writer->out, "  no disassembly: %s\n", no_code);
	vec_each(code, &function->codes) {
		put_code(writer, code, number);
		number += code->count;
	}
	return !name.failed;
}

struct error *listing_write_text(FILE *out, const struct listing *listing)
{
	scoped(writer_free) struct writer writer = {
		out, listing, DICT_OF(struct cost), DICT_OF(struct cost), { 0 }
	};
	autovec ranking ranks = { 0 };

	for (uint32_t id = 0; id < dict_count(&listing->view.paths); id++)
		count_path(&writer, id);
	for (uint32_t id = 0; id < dict_count(&listing->view.frames); id++) {
		const struct listed_function *function = &listing->functions[id];

		if ((function->wants_source || function->wants_code) &&
		    !vec_push(&ranks, (struct ranked){ ~function->cost.total, id }))
			return error_nomem();
	}
	vec_sort_by_key(&ranks);
	vec_each(ranked, &ranks) {
		if (ranked != ranks.at)
			fputc('\n', out);
		if (!put_function(&writer, ranked->id))
			return error_nomem();
	}
	return writer.lines.failed || writer.instructions.failed ? error_nomem() : NULL;
}
