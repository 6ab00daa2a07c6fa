/* Names and paths made short enough for a line of text. */
#pragma once

#include "profile/view.h"

#define SHORT_ID 12 /* as much of an id as a screen shows */

bool title_is_id(const char *text);
/* Appends an id, or a unit such as docker-ID.scope, with the id cut. False if @name is neither. */
bool title_add_id(struct buffer *text, const char *name);
/* The last @parts names of a path. */
const char *path_tail(const char *path, unsigned int parts);
/* Appends what name_fit() makes of @name. */
void title_add_name(struct buffer *text, const char *name, size_t width);
/* Appends "NAME", or "NAME [ORIGIN]", in at most @width characters, which are 16 or more. */
void title_add(struct buffer *text, const struct view_frame *frame, size_t width);
