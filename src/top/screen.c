#include "top/screen.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>

#define NCURSES_NOMACROS
#include <curses.h>

#include "profile/title.h"
#include "top/lines.h"

#define HEAD_LINES 3
#define FOOT_LINES 1
#define KERNEL_COLOUR 1
#define ESCAPE_DELAY_MS 50

static const char *const help_lines[] = {
	"Self is the share of a function itself; Total includes what it calls.",
	"",
	"  Up Down PgUp PgDn Home End   select a row",
	"  Enter, Right                 a function's callers, a process's functions,",
	"                               a container's processes",
	"  e                            a function's callees",
	"  l d                          its source lines, its instructions",
	"  Esc, Left                    clear the filter, or go back",
	"  f p c, Tab                   functions, processes, containers",
	"  s                            sort by self, total, address or not at all",
	"  /                            filter the rows by a part of their name or binary",
	"  Space                        pause the table; sampling goes on",
	"  a                            the last interval, or the sum of all",
	"  z                            start that sum anew",
	"  w                            save what is shown; the name gives the format",
	"  q                            quit",
	"",
	"Any key goes back.",
};

static SCREEN *screen;
static size_t first_row;

static void on_crash(int number)
{
	/* Not safe in a handler, but nothing is left to spoil. */
	if (screen)
		endwin(); /* NOLINT(bugprone-signal-handler) */
	if (signal(number, SIG_DFL) != SIG_ERR)
		raise(number);
}

bool screen_open(void)
{
	static const int fatal[] = { SIGSEGV, SIGBUS,  SIGABRT, SIGILL, SIGFPE,
				     SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU };
	const char *addressing;

	screen = newterm(NULL, stdout, stdin);
	addressing = screen ? tigetstr("cup") : NULL;
	if (!addressing || addressing == (char *)-1) {
		screen_close();
		return false;
	}
	for (size_t i = 0; i < COUNT_OF(fatal); i++)
		signal(fatal[i], on_crash);
	/* A terminal that lacks one of these is still of use. */
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	if (!getenv("NO_COLOR") && start_color() == OK && use_default_colors() == OK)
		init_pair(KERNEL_COLOUR, COLOR_CYAN, -1);
	return true;
}

void screen_close(void)
{
	if (screen) {
		endwin();
		delscreen(take(&screen));
	}
}

bool screen_is_open(void)
{
	return screen;
}

void screen_resize(void)
{
	struct winsize size;

	if (screen && !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col) {
		resizeterm(size.ws_row, size.ws_col);
		clearok(stdscr, true);
	}
}

static size_t page_rows(void)
{
	return MAX(LINES - HEAD_LINES - FOOT_LINES, 1);
}

/* 0 for one that means nothing here. */
static int translate(int key)
{
	static const int keys[][2] = {
		{ KEY_UP, PRESS_UP },
		{ KEY_DOWN, PRESS_DOWN },
		{ KEY_PPAGE, PRESS_PAGE_UP },
		{ KEY_NPAGE, PRESS_PAGE_DOWN },
		{ KEY_HOME, PRESS_HOME },
		{ KEY_END, PRESS_END },
		{ KEY_LEFT, PRESS_LEFT },
		{ KEY_RIGHT, PRESS_RIGHT },
		{ KEY_BACKSPACE, PRESS_ERASE },
		{ 127, PRESS_ERASE },
		{ '\b', PRESS_ERASE },
		{ KEY_ENTER, '\n' },
		{ '\r', '\n' },
	};

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (keys[i][0] == key)
			return keys[i][1];
	return key < PRESS_UP ? key : 0;
}

struct error *screen_take_keys(struct board *board)
{
	struct pollfd terminal = { .fd = STDIN_FILENO };

	for (int key; screen && (key = wgetch(stdscr)) != ERR;) {
		if (key == '\f')
			clearok(stdscr, true);
		else if (translate(key))
			TRY(board_press(board, translate(key), page_rows()));
	}
	/* Under nohup no signal tells that it has gone. */
	board->quit |= screen && poll(&terminal, 1, 0) > 0;
	return NULL;
}

static void put(int y, attr_t style, const char *text)
{
	autovec struct buffer line = { 0 };
	int width = line_append(&line, text, COLS);

	buffer_printf(&line, "%*s", COLS - width, "");
	wattrset(stdscr, (int)style);
	if (wmove(stdscr, y, 0) == OK)
		waddstr(stdscr, buffer_string(&line));
}

static const char *title(struct buffer *line, const struct board *board)
{
	static const char *const kinds[] = { "Functions", "Processes", "Containers", "Callers of ",
					     "Callees of " };
	const struct board_view *view = &board->views[board->depth];
	const struct row_query *query = &view->query;

	line->len = 0;
	buffer_printf(line, "%s%s", board->paused ? "PAUSED  " : "", kinds[query->kind]);
	if (query->function)
		line_append_name(line, query->function, MAX(COLS / 2, 10));
	if (query->function && query->file && *query->file)
		buffer_printf(line, " [%s:%u]", path_tail(query->file, 2), query->line);
	if (query->process)
		buffer_printf(line, *query->pid ? " in %s (%s)" : " in %s%s", query->process,
			      query->pid);
	else if (query->container)
		buffer_printf(line, " in %.12s", query->container);
	if (board->depth)
		buffer_printf(line, ", %.1f%% of all",
			      percent_of(board->rows.shown.weight, board->rows.whole.weight));
	if (*view->filter)
		buffer_printf(line, ", matching '%s'", view->filter);
	buffer_printf(line, "; %s; sort: %s",
		      board->input	? board->input :
		      board->cumulative ? "cumulative" :
					  "last interval",
		      order_names[board->rows.order]);
	if (board->host)
		buffer_printf(line, "; on %s", board->host);
	return buffer_string(line);
}

static void draw_table(struct buffer *line, const struct board *board)
{
	enum row_kind kind = board->views[board->depth].query.kind;
	const struct rows *rows = &board->rows;
	struct line_layout layout = line_lay_out(board_profile(board), rows, kind, COLS, true);

	first_row = MIN(first_row,
			MIN(board->selected, rows->all.len - MIN(rows->all.len, page_rows())));
	if (board->selected >= first_row + page_rows())
		first_row = board->selected + 1 - page_rows();
	put(0, A_NORMAL, line_status(line, board_profile(board), rows));
	put(1, A_BOLD, title(line, board));
	put(2, A_REVERSE | A_BOLD, line_heading(line, &layout));
	if (!rows->all.len)
		put(HEAD_LINES, A_DIM,
		    rows->whole.count ? "  Nothing here matches." : "  Nothing in this time.");
	for (size_t i = first_row; i < MIN(rows->all.len, first_row + page_rows()); i++)
		put(HEAD_LINES + (int)(i - first_row),
		    (i == board->selected ? A_REVERSE : A_NORMAL) |
			    (rows->all.at[i].kernel ? COLOR_PAIR(KERNEL_COLOUR) : 0),
		    line_row(line, &layout, rows, &rows->all.at[i]));
}

static void draw_pager(const struct pager *pager)
{
	put(0, A_REVERSE | A_BOLD, *pager->lines.at);
	for (size_t y = 1; y + FOOT_LINES < (size_t)LINES && pager->first + y < pager->lines.len;
	     y++) {
		const char *line = pager->lines.at[pager->first + y];

		put((int)y, *line == '>' ? A_BOLD : A_NORMAL, line);
	}
}

static void draw_foot(struct buffer *line, const struct board *board)
{
	line->len = 0;
	if (board->prompt)
		buffer_printf(line, "%s: %s_", board->prompt == PROMPT_SAVE ? "Save as" : "Filter",
			      board->typed);
	else if (*board->message)
		buffer_text(line, board->message);
	else if (board->pager.lines.len)
		buffer_text(line, "Up Down PgUp PgDn scroll  Esc back  q quit");
	else if (board->input)
		buffer_text(line, "? help  q quit  Enter callers  e callees  l source  Tab view  s "
				  "sort  / find");
	else
		buffer_text(line, "? help  q quit  Enter open  Tab view  s sort  / find  a sum  "
				  "Space pause  w save");
	put(LINES - 1, board->prompt || *board->message ? A_BOLD : A_DIM, buffer_string(line));
}

void screen_draw(const struct board *board)
{
	autovec struct buffer line = { 0 };

	if (!screen)
		return;
	werase(stdscr);
	for (size_t i = 0; board->help && i < COUNT_OF(help_lines); i++)
		put((int)i, A_NORMAL, help_lines[i]);
	if (!board->help) {
		if (board->pager.lines.len)
			draw_pager(&board->pager);
		else if (board->has_data)
			draw_table(&line, board);
		else
			put(0, A_NORMAL, "Sampling the first interval...");
		draw_foot(&line, board);
	}
	wrefresh(stdscr);
}
