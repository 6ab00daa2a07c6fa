#include "format/overview_waits.h"

#include "base/text.h"
#include "format/measure.h"

#define TEXT_WIDTH 80
#define NAME_WIDTH 30
#define FUNCTION_ROWS 10
#define OTHER_ROWS 5

typedef void spell_fn(struct buffer *line, const struct answer *row);

static double seconds(uint64_t microseconds)
{
	return (double)microseconds / 1e6;
}

void waits_spell_scale(struct buffer *line, const struct profile *profile,
		       const struct answers *answers)
{
	buffer_printf(line, "%.3f s %s", seconds(answers->total), measure_of_waits(profile));
	if (answers->thread_count > 1)
		buffer_printf(line, ", summed over %u threads,", answers->thread_count);
}

/* With a @width it is a column, and else the rest of the line. */
static void add_cell(struct buffer *line, const char *text, size_t width)
{
	size_t start = line->len;

	text_clean(line, *text ? text : "[unknown]");
	if (!width || line->failed)
		return;
	if (line->len - start > width) {
		line->len = start + text_fit(buffer_string(line) + start, width - 3);
		buffer_text(line, "...");
	}
	buffer_printf(line, "%*s", (int)(width + 2 - MIN(line->len - start, width)), "");
}

static void spell_state(struct buffer *line, const struct answer *row)
{
	buffer_text(line, state_names[row->state]);
}

static void add_state(struct buffer *line, const struct answer *row)
{
	add_cell(line, state_names[row->state], 9);
}

static void spell_function(struct buffer *line, const struct answer *row)
{
	add_state(line, row);
	add_cell(line, row->function, 0);
}

static void spell_waker(struct buffer *line, const struct answer *row)
{
	add_state(line, row);
	add_cell(line, row->function, NAME_WIDTH);
	add_cell(line, row->name, 0);
	if (*row->detail) {
		buffer_text(line, ": ");
		add_cell(line, row->detail, 0);
	}
}

static void spell_thread(struct buffer *line, const struct answer *row)
{
	add_cell(line, row->detail, 7);
	add_cell(line, row->name, 15);
	spell_function(line, row);
}

static void spell_pool(struct buffer *line, const struct answer *row)
{
	buffer_printf(line, "%-9u", row->threads);
	add_cell(line, row->name, 15);
	spell_function(line, row);
}

/* The shares are of @whole. False if memory has run out. */
static bool put_table(FILE *out, const char *title, const answer_vec *rows, size_t most,
		      uint64_t whole, spell_fn *spell)
{
	autovec struct buffer line = { 0 };

	if (rows->len)
		fprintf(out, "\n   seconds   share  %s\n", title);
	for (size_t i = 0; i < MIN(rows->len, most); i++) {
		const char *text;
		bool fits;

		line.len = 0;
		spell(&line, &rows->at[i]);
		text = buffer_string(&line);
		fits = !text[text_fit(text, TEXT_WIDTH)];
		fprintf(out, "%10.3f %6.1f%%  %.*s%s\n", seconds(rows->at[i].weight),
			percent_of(rows->at[i].weight, whole),
			text_fit(text, TEXT_WIDTH - (fits ? 0 : 3)), text, fits ? "" : "...");
	}
	if (rows->len > most)
		fprintf(out, "%19s and %zu more\n", "", rows->len - most);
	return !line.failed;
}

struct error *waits_write_answers(FILE *out, const struct answers *answers, size_t rows)
{
	uint64_t busy = answers->total - answers->idle;
	size_t many = rows ? rows : FUNCTION_ROWS, few = rows ? rows : OTHER_ROWS;

	if (answers->idle)
		fprintf(out,
			"%.3f s are of idle threads, which stand apart; shares are of the rest\n",
			seconds(answers->idle));
	return put_table(out, "state", &answers->states, STATE_COUNT, busy, spell_state) &&
			       put_table(out, "state      own function", &answers->functions, many,
					 busy, spell_function) &&
			       put_table(out, "state      waiter                          woken by",
					 &answers->wakers, many, busy, spell_waker) &&
			       put_table(out, "tid      thread           longest in",
					 &answers->threads, few, busy, spell_thread) &&
			       put_table(out, "threads  of process       idle in", &answers->pools,
					 few, answers->idle, spell_pool) ?
		       NULL :
		       error_nomem();
}
