#include "top/lines.h"

#include <inttypes.h>
#include <limits.h>
#include <wchar.h>

#include "base/moment.h"
#include "base/text.h"
#include "profile/title.h"

#define NUMBERS_WIDTH 26
#define ADDRESS_WIDTH 18
#define PLAIN_ROWS 20
#define PLAIN_COLUMNS 110
#define MAX_DETAIL_WIDTH 36

int line_append(struct buffer *line, const char *text, int columns)
{
	autovec struct buffer clean = { 0 };
	int used = 0;

	text_clean(&clean, text);
	for (text = buffer_string(&clean); *text;) {
		size_t len = text_fit(text, 1);
		wchar_t character;
		int width = mbrtowc(&character, text, len, &(mbstate_t){ 0 }) == len ?
				    wcwidth(character) :
				    -1;
		/* What the terminal's character set lacks. A pipe takes the bytes as they are. */
		bool replaced = width < 0 && columns < INT_MAX;

		if (abs(width) > columns - used)
			break;
		buffer_add(line, replaced ? "?" : text, replaced ? 1 : len);
		used += abs(width);
		text += len;
	}
	line->failed |= clean.failed;
	return used;
}

int line_append_name(struct buffer *line, const char *name, int columns)
{
	autovec struct buffer clean = { 0 }, fitted = { 0 };

	text_clean(&clean, name);
	title_add_name(&fitted, buffer_string(&clean), (size_t)columns);
	line->failed |= clean.failed || fitted.failed;
	return line_append(line, buffer_string(&fitted), columns);
}

static uint64_t shown_of(const struct unit *unit, struct amount amount)
{
	return unit ? amount.weight : amount.count;
}

const char *line_status(struct buffer *line, const struct profile *profile, const struct rows *rows)
{
	const struct unit *unit = unit_of(profile);
	uint64_t all = shown_of(unit, profile_total(profile)), whole = shown_of(unit, rows->whole);
	char time[MOMENT_SIZE], spelt[SPELT_SIZE];

	line->len = 0;
	buffer_printf(line, "%s  %s",
		      profile->start_ns ?
			      moment_print(profile->start_ns + profile->duration_ns, time) :
			      "undated",
		      unit_spell(unit, whole, spelt));
	if (!unit)
		buffer_printf(line, " %s%s",
			      profile_unit_is(profile, "microseconds") ? "microsecond" : "sample",
			      whole == 1 ? "" : "s");
	/* -K and -U leave the others with no frames. */
	if (all != whole)
		buffer_printf(line, " of %s", unit_spell_cell(unit, all, spelt));
	if (profile->duration_ns)
		buffer_printf(line, " in %.1f s", (double)profile->duration_ns / SECOND);
	else
		buffer_text(line, " in an unknown time");
	if (profile_cores(profile, 0) >= 0)
		buffer_printf(line, ", %.2f cores",
			      profile_cores(profile, (double)MIN(rows->whole.weight,
								 profile_busy_weight(profile))));
	buffer_printf(line, ", %" PRIu64 " lost", profile->lost);
	return buffer_string(line);
}

static const char *add_names(struct buffer *line, const struct line_layout *layout,
			     const char *name, const char *detail)
{
	int width = layout->cut ? line_append_name(line, name, layout->name_width) :
				  line_append(line, name, INT_MAX);

	if (*detail)
		buffer_printf(line, "%*s", MAX(layout->name_width - width, 0) + 2, "");
	line_append(line, detail, layout->cut ? MAX_DETAIL_WIDTH : INT_MAX);
	return buffer_string(line);
}

const char *line_heading(struct buffer *line, const struct line_layout *layout)
{
	static const char *const titles[][2] = { [ROWS_FUNCTIONS] = { "Function", "Binary" },
						 [ROWS_PROCESSES] = { "Process", "PID" },
						 [ROWS_CONTAINERS] = { "Container", "Pod or name" },
						 [ROWS_CALLERS] = { "Caller", "Binary" },
						 [ROWS_CALLEES] = { "Callee", "Binary" } };

	line->len = 0;
	buffer_printf(line, "%7s %7s %8s  %-*s", "Self", "Total",
		      layout->unit	   ? layout->unit->title :
		      layout->microseconds ? "Microsec" :
					     "Samples",
		      layout->addresses ? ADDRESS_WIDTH : 0, layout->addresses ? "Address" : "");
	return add_names(line, layout, titles[layout->kind][0], titles[layout->kind][1]);
}

const char *line_row(struct buffer *line, const struct line_layout *layout, const struct rows *rows,
		     const struct row *row)
{
	double percent = 100.0 / (double)MAX(rows->whole.weight, 1);
	struct amount amount = rows->order == ORDER_TOTAL ? row->total : row->self;
	char spelt[SPELT_SIZE], detail[3 * NAME_MAX];

	line->len = 0;
	buffer_printf(line, "%6.1f%% %6.1f%% %8s  ", (double)row->self.weight * percent,
		      (double)row->total.weight * percent,
		      unit_spell_cell(layout->unit, shown_of(layout->unit, amount), spelt));
	if (layout->addresses)
		buffer_printf(line, "%016" PRIx64 "  ", row->address);
	if (layout->kind == ROWS_CONTAINERS) {
		char id[SHORT_ID + 1];

		snprintf(id, sizeof(id), "%.*s", SHORT_ID, row->name);
		snprintf(detail, sizeof(detail), "%.*s",
			 title_is_id(row->detail) ? SHORT_ID : NAME_MAX, row->detail);
		return add_names(line, layout, id, detail);
	}
	if (!row->source)
		return add_names(line, layout, row->name, row->detail);
	snprintf(detail, sizeof(detail), "%s%s%s:%u", row->detail, *row->detail ? " " : "",
		 *row->detail ? base_name(row->source) : path_tail(row->source, 2), row->line);
	return add_names(line, layout, row->name, detail);
}

struct line_layout line_lay_out(const struct profile *profile, const struct rows *rows,
				enum row_kind kind, int columns, bool cut)
{
	bool addresses = rows->order == ORDER_ADDRESS && lists_functions(kind);
	int room = columns - NUMBERS_WIDTH - (addresses ? ADDRESS_WIDTH : 0) - 2, width;
	size_t name = strlen("Container"), detail = strlen("Binary");

	vec_each(row, &rows->all) {
		name = MAX(name, strlen(row->name));
		detail = MAX(detail, strlen(row->detail));
	}
	/* On the screen the columns stand still from one interval to the next. */
	if (cut)
		width = room - MIN(room / 3, MAX_DETAIL_WIDTH);
	else
		width = (int)MIN(name, (size_t)MAX(room - (int)MIN(detail, MAX_DETAIL_WIDTH), 0));
	return (struct line_layout){ kind,
				     addresses,
				     MAX(width, 10),
				     cut,
				     profile_unit_is(profile, "microseconds"),
				     unit_of(profile) };
}

struct error *lines_print(FILE *out, const struct profile *profile,
			  const struct top_settings *settings)
{
	struct line_layout layout;
	struct top_settings limited = *settings;
	autovec struct buffer line = { 0 };
	autovec struct rows rows = { 0 };
	char spelt[SPELT_SIZE];

	if (!limited.rows && settings->sort <= ORDER_TOTAL)
		limited.rows = PLAIN_ROWS;
	TRY(rows_build(&rows, profile, &(struct row_query){ .kind = ROWS_FUNCTIONS }, &limited,
		       ""));
	layout = line_lay_out(profile, &rows, ROWS_FUNCTIONS, PLAIN_COLUMNS, false);
	fprintf(out, "%s\n", line_status(&line, profile, &rows));
	fprintf(out, "%s\n", line_heading(&line, &layout));
	vec_each(row, &rows.all)
		fprintf(out, "%s\n", line_row(&line, &layout, &rows, row));
	fprintf(out, "%6.1f%% %7s %8s  [total]\n\n", rows.whole.count ? 100.0 : 0.0, "",
		unit_spell_cell(layout.unit, shown_of(layout.unit, rows.whole), spelt));
	if (line.failed)
		return error_nomem();
	return fflush(out) || ferror(out) ? error_os(errno, "write standard output") : NULL;
}
