/* A diff's rows, as text and as JSON. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/format.h"
#include "format/measure.h"
#include "profile/title.h"

#define SCREENFUL 20
#define GROUP_ROWS 5
#define NAME_WIDTH 120
#define LEAST_NAME 16
#define CHANGE_WIDTH 27

struct writer {
	struct buffer text;
	const struct diff *diff;
	size_t columns; /* or 0 */
};

static const char *status_of(const struct diff_row *row)
{
	if (row->total.of[BEFORE] > 0 && row->total.of[AFTER] > 0)
		return "";
	return row->total.of[AFTER] > 0 ? "new" : "vanished";
}

static void put_change(struct buffer *text, const struct diff *diff, const struct change *change)
{
	char mark = diff_is_real(diff, change) ? '*' : ' ';
	int digits = diff->sides[AFTER].scale == 1 && diff->sides[AFTER].unit ? 0 : 3;

	if (diff_unit(diff))
		buffer_printf(text, "%8.*f %8.*f %+8.*f%c", digits, change->of[BEFORE], digits,
			      change->of[AFTER], digits, change_of(change), mark);
	else
		buffer_printf(text, "%7.2f%% %7.2f%% %+8.2f%c", 100 * change->of[BEFORE],
			      100 * change->of[AFTER], 100 * change_of(change), mark);
}

static void put_side(struct buffer *text, const struct diff *diff, enum side which)
{
	const struct diff_side *side = &diff->sides[which];
	char spelt[SPELT_SIZE];

	buffer_printf(text, "%-7s ", which == BEFORE ? "before:" : "after:");
	if (side->unit)
		buffer_text(text, unit_spell(side->unit, side->weight, spelt));
	else if (*measure_of_waits(&diff->both))
		buffer_printf(text, "%.3f s %s", (double)side->weight / 1e6,
			      measure_of_waits(&diff->both));
	else
		buffer_printf(text, "%" PRIu64 " samples", side->samples);
	if (side->duration_ns)
		buffer_printf(text, " in %.1f s", (double)side->duration_ns / SECOND);
	if (diff_unit(diff) && !side->unit)
		buffer_printf(text, ", %.3f %s", side->total,
			      diff->in_cores ? "cores" : "s in all");
	buffer_text(text, ", ");
	text_clean(text, side->name);
	buffer_byte(text, '\n');
}

static int compare_totals(const void *left, const void *right)
{
	const struct diff_row *a = *(const struct diff_row *const *)left,
			      *b = *(const struct diff_row *const *)right;
	int order = COMPARE(fabs(change_of(&b->total)), fabs(change_of(&a->total)));

	return order ? order : COMPARE(a, b);
}

/* Ends a line on which @used columns are taken. */
static void put_name(struct writer *writer, const struct diff_row *row, size_t used)
{
	const char *status = status_of(row);
	size_t width = NAME_WIDTH;

	used += 2 + (*status ? strlen(status) + strlen(" ()") : 0);
	if (writer->columns)
		width = MAX(writer->columns, used + LEAST_NAME) - used;
	buffer_text(&writer->text, "  ");
	title_add(&writer->text, row->frame, width);
	buffer_printf(&writer->text, *status ? " (%s)\n" : "%s\n", status);
}

static void put_more(struct writer *writer, size_t count, uint64_t limit, int indent)
{
	if (count > limit)
		buffer_printf(&writer->text, "%*s%" PRIu64 " more; --top shows them\n", indent, "",
			      count - limit);
}

/* A narrow terminal gets only the figures that the rows are sorted by. */
static void put_rows(struct writer *writer, const diff_rows *all, bool by_total, uint64_t limit)
{
	bool both = !writer->columns || writer->columns >= 2 * CHANGE_WIDTH + 3 * LEAST_NAME - 2;
	autovec VEC(const struct diff_row *) rows = { 0 };
	int used = both ? 2 * CHANGE_WIDTH + 1 : CHANGE_WIDTH;
	struct buffer *text = &writer->text;

	vec_each(row, all)
		if (by_total || row->self.of[BEFORE] > 0 || row->self.of[AFTER] > 0)
			text->failed |= !vec_push(&rows, row);
	if (by_total)
		vec_sort(&rows, compare_totals);
	if (both)
		buffer_printf(text, "%-27s %s\n%8s %8s %8s  ", "  self", "  total", "before",
			      "after", "change");
	buffer_printf(text, "%8s %8s %8s   by change of %s\n", "before", "after", "change",
		      by_total ? "total" : "self");
	for (size_t i = 0; i < MIN(rows.len, limit); i++) {
		if (both || !by_total)
			put_change(text, writer->diff, &rows.at[i]->self);
		buffer_text(text, both ? " " : "");
		if (both || by_total)
			put_change(text, writer->diff, &rows.at[i]->total);
		put_name(writer, rows.at[i], used);
	}
	put_more(writer, rows.len, limit, used + 2);
}

static bool has_changed(const struct diff *diff, const struct diff_group *group)
{
	vec_each(row, &group->rows)
		if (diff_is_real(diff, &row->self) || diff_is_real(diff, &row->total))
			return true;
	return diff_is_real(diff, &group->all.total);
}

static void put_groups(struct writer *writer, uint64_t limit)
{
	const struct diff *diff = writer->diff;
	uint64_t most = limit ? limit : SCREENFUL / 2;
	struct buffer *text = &writer->text;
	size_t changed = 0;

	buffer_printf(text, "\n%8s %8s %8s   ", "before", "after", "change");
	text_clean(text, diff->by);
	buffer_byte(text, '\n');
	for (size_t i = 0; i < MIN(diff->groups.len, most); i++) {
		put_change(text, diff, &diff->groups.at[i].all.total);
		put_name(writer, &diff->groups.at[i].all, CHANGE_WIDTH);
	}
	put_more(writer, diff->groups.len, most, CHANGE_WIDTH + 2);
	vec_each(group, &diff->groups) {
		if ((group != diff->groups.at && !has_changed(diff, group)) || ++changed > most)
			continue;
		buffer_byte(text, '\n');
		text_clean(text, diff->by);
		buffer_byte(text, ':');
		put_name(writer, &group->all, strlen(diff->by) + 1);
		put_rows(writer, &group->rows, false, limit ? limit : GROUP_ROWS);
	}
	if (changed > most)
		buffer_printf(text, "\n%" PRIu64 " more have changed; --top shows them\n",
			      changed - most);
}

static struct error *put_out(FILE *out, const struct buffer *text)
{
	if (text->failed)
		return error_nomem();
	fwrite(text->at, 1, text->len, out);
	return NULL;
}

struct error *diff_write_text(FILE *out, const struct diff *diff,
			      const struct write_options *options)
{
	static const char *const legends[] = {
		[MEASURE_CORES] = "In cores.",
		[MEASURE_SHARE] =
			"By share, so untouched code appears to grow when other code shrinks.",
		[MEASURE_TIME] = "In seconds, for each run as a whole.",
	};
	autovec struct writer writer = { .diff = diff, .columns = options->columns };
	bool narrow = writer.columns && writer.columns < strlen(legends[diff->measure]) + 30;
	const char *legend = legends[diff->measure];
	char own[64];

	if (diff->measure == MEASURE_TIME && strcmp(diff_unit(diff), "s") != 0) {
		snprintf(own, sizeof(own), "In %s, for each run as a whole.", diff_unit(diff));
		legend = own;
	}
	put_side(&writer.text, diff, BEFORE);
	put_side(&writer.text, diff, AFTER);
	buffer_printf(&writer.text, "%s%c* is beyond sampling error.\n", legend,
		      narrow ? '\n' : ' ');
	if (diff->by)
		put_groups(&writer, options->rows);
	for (int by_total = 0; !diff->by && by_total < 2; by_total++) {
		buffer_byte(&writer.text, '\n');
		put_rows(&writer, &diff->rows, by_total,
			 options->rows ? options->rows : (uint64_t)SCREENFUL >> by_total);
	}
	return put_out(out, &writer.text);
}

static void json_change(struct buffer *text, const struct diff *diff, const char *key,
			const struct change *change)
{
	buffer_printf(text,
		      ", \"%s\": {\"before\": %.9g, \"after\": %.9g, \"change\": %.9g, \"margin\": "
		      "%.9g, \"significant\": %s}",
		      key, change->of[BEFORE], change->of[AFTER], change_of(change),
		      diff->sigmas * change->error, diff_is_real(diff, change) ? "true" : "false");
}

static void json_text(struct buffer *text, const char *key, const char *value)
{
	if (!value || !*value)
		return;
	buffer_printf(text, ", \"%s\": ", key);
	text_json(text, value);
}

/* Leaves its object open. */
static void json_row(struct buffer *text, const struct diff *diff, const struct diff_row *row,
		     bool self)
{
	buffer_text(text, "{\"name\": ");
	text_json(text, row->frame->name);
	json_text(text, "origin", row->frame->origin);
	json_text(text, "binary", row->frame->object);
	json_text(text, "file", row->frame->file);
	json_text(text, "status", *status_of(row) ? status_of(row) : "present");
	if (self)
		json_change(text, diff, "self", &row->self);
	json_change(text, diff, "total", &row->total);
}

static void json_rows(struct buffer *text, const struct diff *diff, const diff_rows *rows,
		      uint64_t limit, int indent)
{
	buffer_text(text, "\"functions\": [");
	for (size_t i = 0; i < MIN(rows->len, limit); i++) {
		buffer_printf(text, "%s\n%*s", i ? "," : "", indent + 2, "");
		json_row(text, diff, &rows->at[i], true);
		buffer_byte(text, '}');
	}
	buffer_printf(text, "\n%*s]", indent, "");
}

static void json_groups(struct buffer *text, const struct diff *diff, uint64_t limit)
{
	buffer_text(text, "  \"by\": ");
	text_json(text, diff->by);
	buffer_text(text, ",\n  \"groups\": [");
	for (size_t i = 0; i < MIN(diff->groups.len, limit); i++) {
		buffer_printf(text, "%s\n    ", i ? "," : "");
		json_row(text, diff, &diff->groups.at[i].all, false);
		buffer_text(text, ", ");
		json_rows(text, diff, &diff->groups.at[i].rows, limit, 4);
		buffer_byte(text, '}');
	}
	buffer_text(text, "\n  ],\n");
}

struct error *diff_write_json(FILE *out, const struct diff *diff,
			      const struct write_options *options)
{
	static const char *const verdicts[] = { [VERDICT_PASSED] = "passed",
						[VERDICT_UNSURE] = "too_few_samples",
						[VERDICT_REGRESSED] = "regressed" };
	uint64_t limit = options->rows ? options->rows : UINT64_MAX;
	autovec struct buffer text = { 0 };

	buffer_printf(&text, "{\n  \"unit\": \"%s\",\n", measure_names[diff->measure]);
	for (int i = BEFORE; i <= AFTER; i++) {
		const struct diff_side *side = &diff->sides[i];

		buffer_printf(&text, "  \"%s\": {\"input\": ", i == BEFORE ? "before" : "after");
		text_json(&text, side->name);
		buffer_printf(&text,
			      ", \"samples\": %" PRIu64 ", \"weight\": %" PRIu64
			      ", \"duration_ns\": %" PRIu64 ", \"total\": %.9g},\n",
			      side->samples, side->weight, side->duration_ns, side->total);
	}
	if (options->verdict)
		buffer_printf(&text, "  \"verdict\": \"%s\",\n", verdicts[options->verdict->kind]);
	if (diff->by)
		json_groups(&text, diff, limit);
	buffer_text(&text, "  ");
	json_rows(&text, diff, &diff->rows, limit, 2);
	buffer_text(&text, "\n}\n");
	return put_out(out, &text);
}
