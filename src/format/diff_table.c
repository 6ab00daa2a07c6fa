/* A diff's rows, as text and as JSON. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/format.h"

#define SCREENFUL 20
#define NAME_WIDTH 120

static const char *status_of(const struct diff_row *row)
{
	if (row->total.of[BEFORE] > 0 && row->total.of[AFTER] > 0)
		return "";
	return row->total.of[AFTER] > 0 ? "new" : "vanished";
}

static void put_change(struct buffer *text, const struct diff *diff, const struct change *change)
{
	char mark = diff_is_real(diff, change) ? '*' : ' ';

	if (diff->in_cores)
		buffer_printf(text, "%8.3f %8.3f %+8.3f%c", change->of[BEFORE], change->of[AFTER],
			      change_of(change), mark);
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
	else
		buffer_printf(text, "%" PRIu64 " samples", side->samples);
	if (side->duration_ns)
		buffer_printf(text, " in %.1f s", (double)side->duration_ns / SECOND);
	if (diff->in_cores)
		buffer_printf(text, ", %.3f cores", side->total);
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

static void put_rows(struct buffer *text, const struct diff *diff, bool by_total, uint64_t limit)
{
	autovec VEC(const struct diff_row *) rows = { 0 };

	vec_each(row, &diff->rows)
		if (by_total || row->self.of[BEFORE] > 0 || row->self.of[AFTER] > 0)
			text->failed |= !vec_push(&rows, row);
	if (by_total)
		vec_sort(&rows, compare_totals);
	buffer_printf(text, "\n%-27s %s\n%8s %8s %8s  %8s %8s %8s   by change of %s\n", "  self",
		      "  total", "before", "after", "change", "before", "after", "change",
		      by_total ? "total" : "self");
	for (size_t i = 0; i < MIN(rows.len, limit); i++) {
		const char *name = rows.at[i]->frame->name, *status = status_of(rows.at[i]);
		int len = text_fit(name, NAME_WIDTH);

		put_change(text, diff, &rows.at[i]->self);
		buffer_byte(text, ' ');
		put_change(text, diff, &rows.at[i]->total);
		buffer_printf(text, "  %.*s%s", len, name, name[len] ? "..." : "");
		buffer_printf(text, *status ? " (%s)\n" : "%s\n", status);
	}
	if (rows.len > limit)
		buffer_printf(text, "%57s%" PRIu64 " more; --top shows them\n", "",
			      rows.len - limit);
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
	autovec struct buffer text = { 0 };

	put_side(&text, diff, BEFORE);
	put_side(&text, diff, AFTER);
	buffer_text(
		&text,
		diff->in_cores ?
			"In cores. " :
			"By share, so untouched code appears to grow when other code shrinks. ");
	buffer_text(&text, "* is beyond sampling error.\n");
	put_rows(&text, diff, false, options->rows ? options->rows : SCREENFUL);
	put_rows(&text, diff, true, options->rows ? options->rows : SCREENFUL / 2);
	return put_out(out, &text);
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

struct error *diff_write_json(FILE *out, const struct diff *diff,
			      const struct write_options *options)
{
	static const char *const verdicts[] = { [VERDICT_PASSED] = "passed",
						[VERDICT_UNSURE] = "too_few_samples",
						[VERDICT_REGRESSED] = "regressed" };
	autovec struct buffer text = { 0 };

	buffer_printf(&text, "{\n  \"unit\": \"%s\",\n", diff->in_cores ? "cores" : "share");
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
	buffer_text(&text, "  \"functions\": [");
	for (size_t i = 0; i < diff->rows.len && (!options->rows || i < options->rows); i++) {
		const struct diff_row *row = &diff->rows.at[i];

		buffer_printf(&text, "%s\n    {\"name\": ", i ? "," : "");
		text_json(&text, row->frame->name);
		buffer_printf(&text, ", \"status\": \"%s\"",
			      *status_of(row) ? status_of(row) : "present");
		json_change(&text, diff, "self", &row->self);
		json_change(&text, diff, "total", &row->total);
		buffer_byte(&text, '}');
	}
	buffer_text(&text, "\n  ]\n}\n");
	return put_out(out, &text);
}
