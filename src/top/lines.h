/* top's table as text, the same on the screen and in a pipe. All of it is clean. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "profile/units.h"
#include "top/rows.h"

/* What a line is made of, so that the screen can fit it to its width. */
struct line_layout {
	enum row_kind kind;
	bool addresses;
	int name_width; /* in columns */
	bool cut;	/* a longer name is cut, and else pushes the rest to the right */
	bool microseconds;
	const struct unit *unit; /* or NULL */
};

/* Each replaces the contents of @line, and gives them. */
const char *line_status(struct buffer *line, const struct profile *profile,
			const struct rows *rows);
const char *line_heading(struct buffer *line, const struct line_layout *layout);
const char *line_row(struct buffer *line, const struct line_layout *layout, const struct rows *rows,
		     const struct row *row);
/* Gives names the width that leaves the rest room on a line of @columns. */
struct line_layout line_lay_out(const struct profile *profile, const struct rows *rows,
				enum row_kind kind, int columns, bool cut);
/* Appends as much of @text as fits @columns, cleaned, and gives the columns that it takes. */
int line_append(struct buffer *line, const char *text, int columns);
/* The same for a function's name, of which the method stays. */
int line_append_name(struct buffer *line, const char *name, int columns);

/* A whole plain table of functions. */
struct error *lines_print(FILE *out, const struct profile *profile,
			  const struct top_settings *settings);
