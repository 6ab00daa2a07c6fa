/* The terminal, through ncurses. There is one, so this has no state of its own to pass around. */
#pragma once

#include "top/board.h"

/* False if the terminal cannot do it. From here on it is restored at a crash too. */
bool screen_open(void);
/* Does nothing unless it is open. */
void screen_close(void);
bool screen_is_open(void);
/* After SIGWINCH. */
void screen_resize(void);
/* Gives the board the keys that have been pressed. */
struct error *screen_take_keys(struct board *board);
void screen_draw(const struct board *board);
