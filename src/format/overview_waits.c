#include "format/overview_waits.h"

#include "base/text.h"
#include "format/measure.h"
#include "profile/title.h"

#define FIGURES_WIDTH 20
#define STATE_WIDTH 9
#define TASK_WIDTH 15
#define LEAST_CELL 3
#define ROOM_FOR_ALL 56 /* with less, a table that has two names leaves out the state */
#define FUNCTION_ROWS 10
#define OTHER_ROWS 5

struct table {
	FILE *out;
	size_t room; /* to the right of the figures */
	bool has_states;
	struct buffer line;
};

typedef void spell_fn(struct table *table, const struct answer *row);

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

static size_t room_left(struct table *table)
{
	return table->room - MIN(text_length(buffer_string(&table->line)), table->room);
}

static void add_name(struct table *table, const char *text, size_t width)
{
	autovec struct buffer clean = { 0 };

	text_clean(&clean, *text ? text : "[unknown]");
	title_add_name(&table->line, buffer_string(&clean), MAX(width, LEAST_CELL));
	table->line.failed |= clean.failed;
}

static void add_column(struct table *table, const char *text, size_t width)
{
	size_t before = room_left(table);

	add_name(table, text, width);
	buffer_printf(&table->line, "%*s", (int)(width + 2 - (before - room_left(table))), "");
}

/* It is laid out as a row is. */
static struct answer heading(const char *function, const char *name, const char *detail)
{
	return (struct answer){ 0, STATE_COUNT, function, name, detail, 0 };
}

static bool is_heading(const struct answer *row)
{
	return row->state == STATE_COUNT;
}

static const char *state_of(const struct answer *row)
{
	return is_heading(row) ? "state" : state_names[row->state];
}

static void spell_state(struct table *table, const struct answer *row)
{
	buffer_text(&table->line, state_of(row));
}

static void add_state(struct table *table, const struct answer *row, size_t least_room)
{
	if (table->has_states && table->room >= least_room)
		add_column(table, state_of(row), STATE_WIDTH);
}

static void spell_function(struct table *table, const struct answer *row)
{
	add_state(table, row, 0);
	add_name(table, row->function, room_left(table));
}

static void spell_waker(struct table *table, const struct answer *row)
{
	size_t room, wanted = *row->detail ? text_length(row->detail) + strlen(": ") : 0;

	add_state(table, row, ROOM_FOR_ALL);
	add_column(table, row->function, (room_left(table) - 2) * 2 / 5);
	room = room_left(table);
	/* The function goes before its process. */
	add_name(table, row->name, MAX(room - MIN(wanted, room), room / 4));
	if (*row->detail) {
		buffer_text(&table->line, ": ");
		add_name(table, row->detail, room_left(table));
	}
}

static void spell_tasks(struct table *table, const struct answer *row, const char *number)
{
	add_column(table, number, 7);
	add_column(table, row->name, MIN(TASK_WIDTH, table->room / 4));
	if (!is_heading(row))
		add_state(table, row, ROOM_FOR_ALL);
	add_name(table, row->function, room_left(table));
}

static void spell_thread(struct table *table, const struct answer *row)
{
	spell_tasks(table, row, row->detail);
}

static void spell_pool(struct table *table, const struct answer *row)
{
	char threads[16];

	snprintf(threads, sizeof(threads), "%u", row->threads);
	spell_tasks(table, row, is_heading(row) ? "threads" : threads);
}

static void put_row(struct table *table, const struct answer *row, spell_fn *spell)
{
	const char *text;

	table->line.len = 0;
	spell(table, row);
	text = buffer_string(&table->line);
	fprintf(table->out, "%.*s\n", text_fit(text, table->room), text);
}

/* The shares are of @whole. */
static void put_table(struct table *table, struct answer head, const answer_vec *rows, size_t most,
		      uint64_t whole, spell_fn *spell)
{
	if (!rows->len)
		return;
	fputs("\n   seconds   share  ", table->out);
	put_row(table, &head, spell);
	for (size_t i = 0; i < MIN(rows->len, most); i++) {
		fprintf(table->out, "%10.3f %6.1f%%  ", seconds(rows->at[i].weight),
			percent_of(rows->at[i].weight, whole));
		put_row(table, &rows->at[i], spell);
	}
	if (rows->len > most)
		fprintf(table->out, "%19s and %zu more\n", "", rows->len - most);
}

void waits_spell_idle(struct buffer *line, const struct answers *answers)
{
	buffer_printf(line, "%.3f s are of idle threads, which stand apart; shares are of the rest",
		      seconds(answers->idle));
}

struct error *waits_write_answers(FILE *out, const struct answers *answers, size_t rows,
				  size_t width)
{
	struct table table = { .out = out,
			       .room = width - FIGURES_WIDTH,
			       .has_states = answers->states.len };
	uint64_t busy = answers->total - answers->idle;
	size_t many = rows ? rows : FUNCTION_ROWS, few = rows ? rows : OTHER_ROWS;
	bool failed;

	put_table(&table, heading("", "", ""), &answers->states, STATE_COUNT, busy, spell_state);
	put_table(&table, heading("own function", "", ""), &answers->functions, many, busy,
		  spell_function);
	put_table(&table, heading("waiter", "woken by", ""), &answers->wakers, many, busy,
		  spell_waker);
	put_table(&table, heading("longest in", "thread", "tid"), &answers->threads, few, busy,
		  spell_thread);
	put_table(&table, heading("idle in", "of process", ""), &answers->pools, few, answers->idle,
		  spell_pool);
	failed = table.line.failed;
	vec_free(&table.line);
	return failed ? error_nomem() : NULL;
}
