/* What top's screen shows, and what its keys do to that. Nothing here touches the terminal. */
#pragma once

#include "base/buffer.h"
#include "top/pager.h"
#include "top/rows.h"

#define MAX_VIEWS 64
#define MAX_TYPED 200

enum board_prompt {
	PROMPT_NONE,
	PROMPT_FILTER,
	PROMPT_SAVE,
};

struct board_view {
	struct row_query query;
	char filter[MAX_TYPED + 1];
	char *chosen[3]; /* the selected row's name, detail and file; NULL until it is moved */
	uint32_t chosen_line;
};

struct board {
	struct top_settings settings;
	const char *host; /* or NULL */
	/* Writes a new file in the format that its name gives. */
	struct error *(*save)(void *context, const struct profile *profile, const char *path);
	/* Sets the empty @text to a function's source, or with @code to its instructions. */
	struct error *(*list)(void *context, const struct profile *profile, const struct row *row,
			      bool code, struct buffer *text);
	void *context;
	const char *input; /* the stored profile that is shown, as @last; or NULL */
	struct pager pager;

	struct profile last, sum; /* @sum is of all intervals */
	struct profile frozen;	  /* what was shown when it was paused */
	bool has_data, cumulative, paused, help, quit;

	struct board_view views[MAX_VIEWS]; /* each was opened from the one before */
	size_t depth;			    /* the index of the one that is shown */
	struct rows rows;
	size_t selected;

	enum board_prompt prompt;
	char typed[MAX_TYPED + 1];
	char message[512]; /* not yet clean */
};

/* Keys that are no characters. */
enum board_key {
	PRESS_UP = 256,
	PRESS_DOWN,
	PRESS_PAGE_UP,
	PRESS_PAGE_DOWN,
	PRESS_HOME,
	PRESS_END,
	PRESS_LEFT,
	PRESS_RIGHT,
	PRESS_ERASE,
};

void board_free(struct board *board);
/* Takes what @interval holds. */
struct error *board_add(struct board *board, struct profile *interval);
/* @key is a byte or an enum board_key. @page is the number of rows on the screen. */
struct error *board_press(struct board *board, int key, size_t page);
const struct profile *board_profile(const struct board *board);
