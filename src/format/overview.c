/* One screen that tells where the time went. */
#include <inttypes.h>

#include "base/text.h"
#include "format/format.h"
#include "format/overview_waits.h"
#include "profile/title.h"
#include "profile/units.h"

#define USUAL_WIDTH 100
#define LEAST_WIDTH 48
#define FIGURES_WIDTH 17
#define GROUP_ROWS 5
#define SELF_ROWS 10
#define TOTAL_ROWS 10
#define PATH_ROWS 5
#define MANY_CALLEES UINT32_MAX

struct tally {
	struct cost cost;
	uint32_t callee; /* the only one, plus one; or MANY_CALLEES */
};

struct writer {
	FILE *out;
	const struct profile *profile;
	const struct unit *unit; /* or NULL */
	struct view view;
	bool waits;
	struct answers answers; /* only with @waits */
	size_t group_depth;
	size_t width, name_width;
	bool wraps;    /* sentences are broken at the width; in a file each stays one line */
	uint64_t rows; /* of each list, or 0 for a screenful in all */
	struct tally *tallies;
	struct dict groups; /* the first steps of paths, to a count */
	ranking ranks;
	struct buffer line;
};

static void writer_free(struct writer *writer)
{
	view_free(&writer->view);
	answers_free(&writer->answers);
	free(writer->tallies);
	dict_free(&writer->groups);
	vec_free(&writer->ranks);
	vec_free(&writer->line);
}

static void count_path(struct writer *writer, uint32_t id)
{
	uint64_t count = dict_total(&writer->view.paths, id);
	size_t depth;
	const struct view_step *path = view_path(&writer->view, id, &depth);

	dict_tally(&writer->groups, path, writer->group_depth * sizeof(*path), count);
	for (size_t i = 0; i < depth; i++) {
		struct tally *tally = &writer->tallies[path[i].frame];
		uint32_t callee = i + 1 < depth ? path[i + 1].frame + 1 : MANY_CALLEES;

		if (i < MIN(writer->group_depth, depth - 1) &&
		    !view_frame(&writer->view, path[i].frame)->may_be_code)
			continue;
		cost_add(&tally->cost, id, count, i + 1 == depth);
		tally->callee = !tally->callee || tally->callee == callee ? callee : MANY_CALLEES;
	}
}

/* Writes the line, and empties it. */
static void put_sentence(struct writer *writer)
{
	const char *text = buffer_string(&writer->line), *space;

	while (writer->wraps && text_length(text) > writer->width &&
	       (space = memrchr(text, ' ', text_fit(text, writer->width + 1)))) {
		fprintf(writer->out, "%.*s\n", (int)(space - text), text);
		text = space + 1;
	}
	fprintf(writer->out, "%s\n", text);
	writer->line.len = 0;
}

static void put_scale(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	struct amount total = profile_total(profile);
	double cores = profile_cores(profile, (double)profile_busy_weight(profile));
	const char *type = profile_string(profile, profile->type);
	struct buffer *line = &writer->line;
	time_t start = (time_t)(profile->start_ns / SECOND);
	struct tm parts;
	char date[32], spelt[SPELT_SIZE];

	line->len = 0;
	if (writer->waits) {
		waits_spell_scale(line, profile, &writer->answers);
	} else if (writer->unit) {
		buffer_text(line, unit_spell(writer->unit, total.weight, spelt));
	} else {
		buffer_printf(line, "%" PRIu64 " ",
			      profile->unsampled ? total.weight : total.count);
		text_clean(line, profile_count_unit(profile));
	}
	/* Unless the type has just served as the unit. */
	if (!writer->waits &&
	    strcmp(type, writer->unit ? writer->unit->noun : profile_count_unit(profile)) != 0) {
		buffer_text(line, " of ");
		text_clean(line, type);
	}
	if (writer->unit && total.events && !profile_unit_is(profile, "count"))
		buffer_printf(line, " (%" PRIu64 " %s%s)", total.events,
			      profile_is_heap(profile) ? "object" : "hit",
			      total.events == 1 ? "" : "s");
	if (profile->duration_ns)
		buffer_printf(line, " in %.1f s", (double)profile->duration_ns / SECOND);
	if (start && gmtime_r(&start, &parts) && strftime(date, sizeof(date), "%F %T", &parts))
		buffer_printf(line, " from %s UTC", date);
	if (cores >= 0)
		buffer_printf(line, ": %.2f cores busy", cores);
	put_sentence(writer);
}

static enum frame_kind kind_of(const struct profile *profile, uint32_t location)
{
	return profile_location(profile, location, NULL)->kind;
}

static void put_overview(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	struct buffer *line = &writer->line;
	uint64_t all = 0, kernel = 0, truncated = 0, unnamed = 0;
	/* Plain folded stacks do not say whose a frame is. */
	bool knows_kernel = dict_count(&profile->objects) > 1;

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		uint64_t weight = profile_amount(profile, id)->weight;
		size_t depth;
		const uint32_t *stack =
			profile_stack(profile, profile_sample(profile, id)->stack, &depth);

		all += weight;
		if (!depth)
			continue;
		/* Below [off-cpu] is where the thread waits. */
		if (kind_of(profile, stack[depth > 1 && kind_of(profile, *stack) == FRAME_MARK]) ==
		    FRAME_KERNEL)
			kernel += weight;
		truncated += kind_of(profile, stack[depth - 1]) == FRAME_MARK ? weight : 0;
		unnamed += profile_is_unnamed(profile, *stack) && !writer->answers.wakers.len ?
				   weight :
				   0;
	}
	if (knows_kernel && all && !writer->waits)
		buffer_printf(line, "%.1f%% user, %.1f%% kernel; ", percent_of(all - kernel, all),
			      percent_of(kernel, all));
	buffer_printf(line, "%.1f%% truncated, %.1f%% unnamed", percent_of(truncated, all),
		      percent_of(unnamed, all));
	if (profile->lost)
		buffer_printf(line, "; %" PRIu64 " more %s were lost", profile->lost,
			      profile_lost_noun(profile));
	put_sentence(writer);
	if (writer->answers.idle) {
		waits_spell_idle(line, &writer->answers);
		put_sentence(writer);
	}
}

static void rank(struct writer *writer, uint32_t id, uint64_t count)
{
	writer->line.failed |= count && !vec_push(&writer->ranks, (struct ranked){ ~count, id });
}

static void keep_best(struct writer *writer, size_t count)
{
	vec_sort_by_key(&writer->ranks);
	writer->ranks.len = MIN(writer->ranks.len, writer->rows ? writer->rows : count);
}

static void put_fitted(const struct writer *writer, const char *text, size_t width)
{
	bool fits = !text[text_fit(text, width)];

	fprintf(writer->out, "%.*s%s", text_fit(text, fits ? width : width - 3), text,
		fits ? "" : "...");
}

static void put_share(const struct writer *writer, uint64_t count)
{
	fprintf(writer->out, "%6.1f%%", percent_of(count, writer->view.total));
}

static void spell_group(struct writer *writer, const struct view_step *path)
{
	for (size_t i = 0; i < writer->group_depth; i++) {
		const char *name = view_frame(&writer->view, path[i].frame)->name;

		buffer_text(&writer->line, i ? " " : "");
		if (!title_add_id(&writer->line, name))
			buffer_add(&writer->line, name, text_fit(name, writer->name_width + 8));
	}
}

static void put_groups(struct writer *writer, const string_vec *keys)
{
	bool in_cores = profile_cores(writer->profile, 1) > 0;
	int width = writer->unit ? 9 : 7;
	char spelt[SPELT_SIZE];

	writer->ranks.len = writer->line.len = 0;
	for (uint32_t id = 0; id < dict_count(&writer->groups); id++)
		rank(writer, id, dict_total(&writer->groups, id));
	keep_best(writer, GROUP_ROWS);
	vec_each(key, keys) {
		buffer_byte(&writer->line, ' ');
		text_clean(&writer->line, *key);
	}
	fprintf(writer->out, "\n  share %*s %s\n", width,
		in_cores	   ? "cores" :
		writer->waits	   ? "seconds" :
		!writer->unit	   ? "count" :
		writer->unit->step ? "amount" :
				     writer->unit->noun,
		buffer_string(&writer->line));
	vec_each(group, &writer->ranks) {
		put_share(writer, ~group->key);
		if (in_cores)
			fprintf(writer->out, " %7.2f  ",
				profile_cores(writer->profile,
					      (double)~group->key * (double)writer->view.period));
		else if (writer->waits)
			fprintf(writer->out, " %7.2f  ", (double)~group->key / 1e6);
		else
			fprintf(writer->out, " %*s  ", width,
				unit_spell_cell(writer->unit, ~group->key, spelt));
		writer->line.len = 0;
		spell_group(writer, dict_key(&writer->groups, group->id));
		put_fitted(writer, buffer_string(&writer->line), writer->width - 10 - width);
		fputc('\n', writer->out);
	}
}

static void put_functions(struct writer *writer, const char *title)
{
	fprintf(writer->out, "\n   self   total  %s\n", title);
	vec_each(function, &writer->ranks) {
		const struct view_frame *frame = view_frame(&writer->view, function->id);
		const char *object = base_name(frame->object);

		put_share(writer, writer->tallies[function->id].cost.self);
		fputc(' ', writer->out);
		put_share(writer, writer->tallies[function->id].cost.total);
		fputs("  ", writer->out);
		writer->line.len = 0;
		title_add(&writer->line, frame,
			  *object ? writer->name_width : writer->width - FIGURES_WIDTH);
		fputs(buffer_string(&writer->line), writer->out);
		if (*object && *frame->name != '[') {
			fprintf(writer->out, "%*s",
				(int)(writer->name_width + 2 -
				      MIN(text_length(buffer_string(&writer->line)),
					  writer->name_width)),
				"");
			put_fitted(writer, object,
				   writer->width - FIGURES_WIDTH - 2 - writer->name_width);
		}
		fputc('\n', writer->out);
	}
}

/* If not all fit, a function that only passes its samples on to one other is left out. */
static void put_by_cost(struct writer *writer)
{
	uint32_t frames = dict_count(&writer->view.frames);

	writer->ranks.len = 0;
	for (uint32_t id = 0; id < frames; id++)
		rank(writer, id, writer->tallies[id].cost.self);
	keep_best(writer, SELF_ROWS);
	put_functions(writer, "functions by self");
	writer->ranks.len = 0;
	for (uint32_t id = 0; id < frames; id++) {
		const struct tally *tally = &writer->tallies[id];

		if (frames <= (writer->rows ? writer->rows : TOTAL_ROWS) + writer->group_depth ||
		    tally->callee == MANY_CALLEES)
			rank(writer, id, tally->cost.total);
	}
	keep_best(writer, TOTAL_ROWS);
	put_functions(writer, "functions by total");
}

static void put_paths(struct writer *writer)
{
	writer->ranks.len = 0;
	for (uint32_t id = 0; id < dict_count(&writer->view.paths); id++)
		rank(writer, id, dict_total(&writer->view.paths, id));
	keep_best(writer, PATH_ROWS);
	fputs("\n  share  hottest paths, leaf first\n", writer->out);
	vec_each(ranked, &writer->ranks) {
		size_t depth;
		const struct view_step *path = view_path(&writer->view, ranked->id, &depth);

		writer->line.len = 0;
		spell_group(writer, path);
		for (size_t i = depth;
		     i-- > writer->group_depth && writer->line.len < 4 * writer->width;) {
			const char *name = view_frame(&writer->view, path[i].frame)->name;

			if (i + 1 < depth || writer->group_depth)
				buffer_text(&writer->line, i + 1 < depth ? " < " : ": ");
			title_add_name(&writer->line, name, writer->width * 2 / 5);
		}
		put_share(writer, ~ranked->key);
		fputs("  ", writer->out);
		put_fitted(writer, buffer_string(&writer->line), writer->width - 9);
		fputc('\n', writer->out);
	}
}

struct error *text_write(FILE *out, const struct profile *profile,
			 const struct write_options *options)
{
	scoped(writer_free) struct writer writer = { .out = out,
						     .profile = profile,
						     .unit = unit_of(profile),
						     .waits = profile_has_answers(profile),
						     .group_depth = options->view.group_by.len,
						     .groups = DICT_OF(uint64_t) };
	const struct view_options exact = view_exactly(profile, options->view);

	if (options->listed)
		return listing_write_text(out, options->listed);
	writer.rows = options->rows;
	writer.wraps = options->columns;
	writer.width = options->columns ? MAX(options->columns, LEAST_WIDTH) : USUAL_WIDTH;
	writer.name_width = writer.width - FIGURES_WIDTH - 2 - MIN(writer.width, USUAL_WIDTH) / 4;
	TRY(view_build(&writer.view, profile, &exact, VIEW_FUNCTIONS));
	writer.tallies = calloc(dict_count(&writer.view.frames) + 1, sizeof(*writer.tallies));
	if (!writer.tallies)
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(&writer.view.paths); id++)
		count_path(&writer, id);
	if (writer.waits)
		TRY(answers_find(&writer.answers, profile));
	put_scale(&writer);
	put_overview(&writer);
	if (writer.waits)
		TRY(waits_write_answers(out, &writer.answers, options->rows, writer.width));
	if (writer.view.total && writer.group_depth)
		put_groups(&writer, &options->view.group_by);
	if (writer.view.total && !writer.waits) {
		put_by_cost(&writer);
		put_paths(&writer);
	}
	return writer.groups.failed || writer.line.failed ? error_nomem() : NULL;
}
