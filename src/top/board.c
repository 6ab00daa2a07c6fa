#include "top/board.h"

#include <stdio.h>

#include "base/moment.h"
#include "profile/merge.h"

#define ESCAPE 27
#define CONTROL(letter) ((letter)&31)
#define MAX_SUMMED (1U << 19) /* distinct samples; about 150 MiB */

static void forget_view(struct board_view *view)
{
	char *const owned[] = { view->query.function, view->query.binary,    view->query.pid,
				view->query.process,  view->query.container, view->chosen[0],
				view->chosen[1],      view->chosen[2],	     view->query.file };

	for (size_t i = 0; i < COUNT_OF(owned); i++)
		free(owned[i]);
	*view = (struct board_view){ 0 };
}

void board_free(struct board *board)
{
	for (size_t i = 0; i <= board->depth; i++)
		forget_view(&board->views[i]);
	profile_free(&board->last);
	profile_free(&board->sum);
	profile_free(&board->frozen);
	vec_free(&board->rows.all);
	pager_close(&board->pager);
}

const struct profile *board_profile(const struct board *board)
{
	if (board->paused)
		return &board->frozen;
	return board->cumulative ? &board->sum : &board->last;
}

/* The selection stays with its row as the order changes. */
static struct error *rebuild(struct board *board)
{
	const struct board_view *view = &board->views[board->depth];
	const struct row chosen = { view->chosen[0], view->chosen[1], view->chosen[2],
				    .line = view->chosen_line };

	if (!board->has_data)
		return NULL;
	TRY(rows_build(&board->rows, board_profile(board), &view->query, &board->settings,
		       view->filter));
	board->selected =
		view->chosen[0] ? MIN(board->selected, MAX(board->rows.all.len, 1) - 1) : 0;
	vec_each(row, &board->rows.all)
		if (chosen.name && row_is(row, &chosen))
			board->selected = row - board->rows.all.at;
	return NULL;
}

static struct error *copy(struct profile *to, const struct profile *from)
{
	profile_free(to);
	profile_init_like(to, from);
	return profile_copy_samples(to, from, &(struct copy_options){ 0 });
}

struct error *board_add(struct board *board, struct profile *interval)
{
	bool full = dict_count(&board->sum.samples) > MAX_SUMMED;

	profile_free(&board->last);
	board->last = *interval;
	*interval = (struct profile){ 0 };
	if (full)
		snprintf(board->message, sizeof(board->message),
			 "The sum has grown too large, and starts anew.");
	if (!board->input && (!board->has_data || full)) {
		TRY(copy(&board->sum, &board->last));
	} else if (!board->input) {
		board->sum.duration_ns += board->last.duration_ns;
		board->sum.lost += board->last.lost;
		TRY(profile_copy_samples(&board->sum, &board->last, &(struct copy_options){ 0 }));
	}
	board->has_data = true;
	return rebuild(board);
}

/* Copies a text that may be NULL. */
static bool duplicate(char **to, const char *text)
{
	free(*to);
	*to = text ? strdup(text) : NULL;
	return *to || !text;
}

static struct error *select_row(struct board *board, int64_t index)
{
	struct board_view *view = &board->views[board->depth];
	const struct row *row;

	if (!board->rows.all.len)
		return NULL;
	board->selected = MIN((size_t)MAX(index, 0), board->rows.all.len - 1);
	row = &board->rows.all.at[board->selected];
	view->chosen_line = row->line;
	return duplicate(&view->chosen[2], row->file) && duplicate(&view->chosen[1], row->detail) &&
			       duplicate(&view->chosen[0], row->name) ?
		       NULL :
		       error_nomem();
}

/* A container leads to its processes, a process to its functions, a function to @related. */
static struct error *open_row(struct board *board, enum row_kind related)
{
	const struct row_query *from = &board->views[board->depth].query;
	bool of_process = from->kind == ROWS_PROCESSES,
	     of_container = from->kind == ROWS_CONTAINERS;
	const struct row *row;
	struct row_query *to;

	if (!board->rows.all.len || board->depth + 1 == MAX_VIEWS ||
	    (lists_functions(from->kind) && !board->rows.all.at[board->selected].file))
		return NULL;
	TRY(select_row(board, (int64_t)board->selected));
	row = &board->rows.all.at[board->selected];
	to = &board->views[++board->depth].query;
	to->kind = of_container ? ROWS_PROCESSES : of_process ? ROWS_FUNCTIONS : related;
	to->line = row->line;
	if (!duplicate(&to->container, of_container ? row->name : from->container) ||
	    !duplicate(&to->process, of_process ? row->name : from->process) ||
	    !duplicate(&to->pid, of_process ? row->detail : from->pid) ||
	    (to->kind == related &&
	     (!duplicate(&to->function, row->name) || !duplicate(&to->binary, row->detail) ||
	      !duplicate(&to->file, row->file))))
		return error_nomem();
	return NULL;
}

/* A failure here is no reason to quit. */
static void list_row(struct board *board, bool code, size_t page)
{
	const struct row *row = board->rows.all.len ? &board->rows.all.at[board->selected] : NULL;
	struct error *error;

	if (!row || !row->file) {
		snprintf(board->message, sizeof(board->message), "Select a function first.");
		return;
	}
	error = board->list(board->context, board_profile(board), row, code, &board->pager.text);
	if (!error && !pager_open(&board->pager, page))
		error = error_nomem();
	if (error)
		snprintf(board->message, sizeof(board->message), "Not listed: %s", error->message);
	if (error || !board->pager.lines.len)
		pager_close(&board->pager);
	error_free(error);
}

static void go_back(struct board *board)
{
	if (*board->views[board->depth].filter)
		*board->views[board->depth].filter = '\0';
	else if (board->depth)
		forget_view(&board->views[board->depth--]);
}

static void show(struct board *board, enum row_kind kind)
{
	for (; board->depth; board->depth--)
		forget_view(&board->views[board->depth]);
	forget_view(board->views);
	board->views->query.kind = kind;
}

static void save(struct board *board)
{
	struct error *error = board->save(board->context, board_profile(board), board->typed);

	if (error && error->code)
		snprintf(board->message, sizeof(board->message), "Cannot write %s: %s",
			 board->typed, strerror(error->code));
	else if (error)
		snprintf(board->message, sizeof(board->message), "Not saved: %s", error->message);
	else
		snprintf(board->message, sizeof(board->message), "Saved %.1f s as %s",
			 (double)board_profile(board)->duration_ns / SECOND, board->typed);
	error_free(error);
}

static void type(struct board *board, int key)
{
	size_t len = strlen(board->typed);

	if (key == ESCAPE || key == CONTROL('u')) {
		*board->typed = '\0';
	} else if (key == PRESS_ERASE) {
		while (len && (board->typed[--len] & 0xc0) == 0x80)
			continue;
		board->typed[len] = '\0';
	} else if (key >= ' ' && key < PRESS_UP && len < MAX_TYPED) {
		board->typed[len] = (char)key;
		board->typed[len + 1] = '\0';
	}
	if (board->prompt == PROMPT_FILTER)
		memcpy(board->views[board->depth].filter, board->typed, sizeof(board->typed));
	else if (key == '\n' && *board->typed)
		save(board);
	if (key == '\n' || key == ESCAPE)
		board->prompt = PROMPT_NONE;
}

static struct error *toggle_pause(struct board *board)
{
	if (!board->paused)
		TRY(copy(&board->frozen, board_profile(board)));
	board->paused = !board->paused;
	return NULL;
}

/* By how many lines a key moves; 0 for another key. */
static int64_t motion_of(int key, int64_t page)
{
	switch (key) {
	case PRESS_UP:
	case 'k':
		return -1;
	case PRESS_DOWN:
	case 'j':
		return 1;
	case PRESS_PAGE_UP:
		return -page;
	case PRESS_PAGE_DOWN:
		return page;
	case PRESS_HOME:
		return -INT32_MAX;
	case PRESS_END:
		return INT32_MAX;
	default:
		return 0;
	}
}

static struct error *move(struct board *board, int64_t by, size_t page)
{
	if (board->pager.lines.len) {
		pager_scroll(&board->pager, by, page);
		return NULL;
	}
	TRY(select_row(board, (int64_t)board->selected + by));
	/* Home stays at the top, whichever row comes there. */
	if (by == -INT32_MAX)
		free(take(&board->views[board->depth].chosen[0]));
	return NULL;
}

static struct error *command(struct board *board, int key)
{
	char stamp[MOMENT_SIZE];

	/* A stored profile has no intervals. */
	if (board->input && (key == ' ' || key == 'a' || key == 'z'))
		return NULL;
	switch (key) {
	case PRESS_RIGHT:
	case '\n':
		return open_row(board, ROWS_CALLERS);
	case 'e':
		return open_row(board, ROWS_CALLEES);
	case PRESS_LEFT:
	case PRESS_ERASE:
	case ESCAPE:
		go_back(board);
		break;
	case 'f':
	case 'p':
	case 'c':
		show(board, key == 'f' ? ROWS_FUNCTIONS :
			    key == 'p' ? ROWS_PROCESSES :
					 ROWS_CONTAINERS);
		break;
	case '\t':
		show(board, (board->views->query.kind + 1) % ROWS_CALLERS);
		break;
	case 's':
		board->settings.sort = (board->settings.sort + 1) % ORDER_COUNT;
		break;
	case ' ':
		return toggle_pause(board);
	case 'a':
		board->cumulative = !board->cumulative;
		board->paused = false;
		break;
	case 'z':
		return copy(&board->sum, &board->last);
	case '/':
		board->prompt = PROMPT_FILTER;
		memcpy(board->typed, board->views[board->depth].filter, sizeof(board->typed));
		break;
	case 'w':
		board->prompt = PROMPT_SAVE;
		snprintf(board->typed, sizeof(board->typed), "stacktally-%s.pb.gz",
			 stamp_print(clock_ns(CLOCK_REALTIME), stamp));
		break;
	default:
		break;
	}
	return NULL;
}

struct error *board_press(struct board *board, int key, size_t page)
{
	int64_t motion = motion_of(key, (int64_t)page);

	*board->message = '\0';
	/* Without counting the samples again, of which a stored profile may have millions. */
	if (motion && !board->help && !board->prompt)
		return move(board, motion, page);
	if (board->help)
		board->help = false;
	else if (board->prompt)
		type(board, key);
	else if (key == 'q')
		board->quit = true;
	else if (key == '?' || key == 'h')
		board->help = true;
	else if (board->pager.lines.len)
		pager_close(&board->pager);
	else if (key == 'l' || key == 'd')
		list_row(board, key == 'd', page);
	else if (board->has_data)
		TRY(command(board, key));
	return rebuild(board);
}
