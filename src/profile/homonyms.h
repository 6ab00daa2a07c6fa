/* Different functions of one name, in a view with VIEW_FUNCTIONS. */
#pragma once

#include "profile/view.h"

/* Gives each function whose name another has too the shortest origin that tells them apart. */
struct error *homonyms_describe(struct view *view);
/* Whether @title is part of "NAME [ORIGIN]", with any origin that @frame could be given. */
bool homonyms_has_title(const struct view_frame *frame, const char *title);
/*
 * For a view of two runs, whose paths, binaries and lines may all differ: makes one frame of what
 * is one function in both. @sides has for each frame bit 0 if it is in the first, bit 1 the second.
 */
struct error *homonyms_match(struct view *view, const uint8_t *sides);
