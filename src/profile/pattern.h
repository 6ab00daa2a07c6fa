/* The user's regular expressions, and the names that are given in their place. */
#pragma once

#include <regex.h>

#include "profile/view.h"

struct pattern {
	char *text;
	regex_t regex;
	bool is_regex;	 /* else @text is a part of a name, as it stands */
	bool is_name;	 /* for now @text is that too, since the profile has such a name */
	bool has_origin; /* it may be "NAME [ORIGIN]" */
};

typedef VEC(struct pattern) pattern_vec;

/* Compiles @text, as grep -E would, unless it is past the limits that keep that quick. */
struct error *patterns_add(pattern_vec *patterns, const char *text);
/* Before a view's frames are matched: finds the patterns that are names copied from it. */
void patterns_settle(const pattern_vec *patterns, const struct view *view);
/* Then the view must keep the functions of one name apart. */
bool patterns_have_origin(const pattern_vec *patterns);
bool patterns_match(const pattern_vec *patterns, const struct view_frame *frame);
void patterns_free(pattern_vec *patterns);
